/* The set of namespaces that a task sees: making it, copying it and letting it go. */
#pragma once

#include <sched.h>

#include "sentry/kernel.h"

struct fs_context;

#define CLONE_NAMESPACES                                                                              \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
	 CLONE_NEWNET)

/* Makes a container's first PID, network, IPC and UTS namespaces, and leaves `mount` NULL. On failure
 * nothing is left to put. */
int namespaces_init(struct namespaces *out, struct user_ns *owner, const char *hostname);

/* Fills *out with references to `from`'s namespaces, or to new ones as the CLONE_NEW flags ask.
 * CLONE_NEWUSER puts *cred and replaces it. CLONE_NEWNS moves the root and working directory of `fs`,
 * which no other task may share, into the copy. On failure nothing is changed.
 *
 * The caller refuses flags that conflict, and CLONE_NEWPID if from->pid is not the task's own. */
int namespaces_clone(struct namespaces *out, const struct namespaces *from, uint64_t clone_flags,
		     struct cred **cred, struct fs_context *fs);

/* Makes those of *to that the CLONE_NEW flags name the same as `from`'s. May drop the kernel lock, but only
 * once the change is complete. */
void namespaces_assign(struct namespaces *to, const struct namespaces *from, uint64_t clone_flags);

/* The credentials of one who enters a user namespace: every capability, in there. NULL for ENOMEM. */
struct cred *cred_entering(const struct cred *from, struct user_ns *ns);

/* Puts those that are not NULL, and zeroes the set. May drop the kernel lock. */
void namespaces_put(struct namespaces *ns);
