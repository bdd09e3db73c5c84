/* The accounts of a container, as its own /etc/passwd and /etc/group have them at this moment. Each function
 * may drop the kernel lock. */
#pragma once

#include "sentry/kernel.h"

/* "HOME=...", from kalloc. */
char *account_home_variable(struct container *c, uid_t uid);

/* Gives a process the identity of USER[:GROUP], each a name or a number. Its groups are added to `storage`.
 * Returns 0, -ESRCH if there is no such account, or -ENOMEM. */
int account_assume(struct container *c, const char *text, struct process_spec *spec, struct list *storage);
