/* The report's "sandbox": all that the guest was given. */
#pragma once

#include <jansson.h>

#include "host/launcher/launcher.h"

/* `outcome` is NULL if there has been no launch. */
json_t *describe_sandbox(const struct sandbox *sandbox, const struct outcome *outcome);
