/* The sentry process, from the fork to its exit. */
#pragma once

#include "cmd/launcher.h"

/* Call it in the child of jail_fork, with the kernel lock held. */
_Noreturn void boot(const struct sandbox *sandbox, struct jail *jail, int requests, int events);
