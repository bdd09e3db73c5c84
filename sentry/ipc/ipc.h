/* System V IPC and POSIX message queues, as the rest of the kernel sees them. */
#pragma once

#include "sentry/task.h"

struct ipc_ns *ipc_ns_new(struct user_ns *owner);
struct ipc_ns *ipc_ns_get(struct ipc_ns *ns);
void ipc_ns_put(struct ipc_ns *ns); /* the last may drop the kernel lock */

/* With CLONE_SYSVSEM, the child shares its parent's SEM_UNDO list. Returns 0 or -ENOMEM. */
int ipc_task_clone(struct task *child, struct task *parent, uint64_t clone_flags);

/* Gives up the task's SEM_UNDO list, if it has one; the last to do so applies it. Also undoes
 * ipc_task_clone. Keeps the kernel lock. */
void ipc_task_exit(struct task *t);
