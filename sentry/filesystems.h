/* The file systems that show the kernel's own state. */
#pragma once

#include "sentry/kernel.h"

/* Makes "proc", "sysfs" and "mqueue" known to k->vfs. Returns 0 or -ENOMEM. */
int filesystems_register(struct kernel *k);
