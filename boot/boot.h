/* The one way from trusted code into the kernel: a command passes this function to the launcher, which calls
 * it in the fork that becomes the sentry. */
#pragma once

#include "common/protocol/sandbox.h"

_Noreturn void boot(struct sentry_start *start);
