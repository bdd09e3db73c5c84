/* A container's seccomp profile. It is applied to the guest, and never to anything on the host. */
#pragma once

#include <linux/filter.h>

#include "host/json.h"

/* Compiles linux.seccomp, which may be NULL, into the plan's filter. */
void filter_compile(const json_t *profile, struct sock_fprog *plan);

/* The "seccomp" object of `features`. */
json_t *filter_features(void);
