/* The processes of a container, as its sentry lists them. */
#pragma once

#include "cmd/oci/record.h"

int64_t container_count_tasks(const struct record *r); /* 0 once it has stopped */
