/* The test platform, which takes the place of platform/ at link time. It runs no code: a guest thread waits
 * until it is told what to do. */
#pragma once

#include "platform/platform.h"
#include "tests/fuzz/machine/threads.h"

/* Renews the number of bytes that the guest's memory will give and take, which keeps a run short. */
void platform_restart(void);
bool platform_exhausted(void);

bool context_awaits_errand(const struct context *c);
void context_give_errand(struct context *c, struct errand errand);
