/* What exec does to credentials: set-id bits, no_new_privs, capabilities and securebits. */
#pragma once

#include "sentry/task.h"

struct exec_cred {
	struct cred *cred; /* a reference, for task_set_cred once exec can no longer fail */
	bool secure;	   /* AT_SECURE. Exec then clears the parent-death signal. */
	bool dumpable;	   /* for the new address space */
};

/* `program` is the ELF file that will run: a script's bits count for nothing. Keeps the kernel lock.
 * Returns 0, -EPERM or -ENOMEM. */
int exec_cred_compute(struct task *t, const struct file *program, struct exec_cred *out);

/* Linux's commit_creds. Takes over the reference. A task that becomes someone else, or gains a capability,
 * loses its parent-death signal and is no longer dumpable, so exec sets mm->dumpable after this. */
void task_set_cred(struct task *t, struct cred *cred);
