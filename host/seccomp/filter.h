/* A container's seccomp profile. It is applied to the guest, and never to anything on the host. */
#pragma once

#include <linux/filter.h>

#include "host/json.h"

/* Compiles linux.seccomp. If that is NULL or empty, so is the program. */
int filter_compile(const json_t *profile, struct sock_fprog *out);
