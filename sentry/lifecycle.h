/* Creating, running, ending and waiting for tasks and processes, for sentry/ and the syscalls. */
#pragma once

#include "sentry/task.h"

struct pathname;

/* Fills in what every task has, and takes the references that it needs. It is in no process yet, and
 * nothing can find it. Returns 0, -EAGAIN or -ENOMEM. */
int task_new(struct container *c, struct pid_ns *ns, struct cred *cred, struct task **out);

/* Gives it a process of its own, with nothing set but its identity. */
int task_found_process(struct task *t);
void task_join_process(struct task *t, struct process *p);

/* Makes it visible. A new process must have its parent, group and session by now. */
void task_publish(struct task *t);

/* Gives up all that the task uses: memory, files and namespaces. May sleep. */
void task_release_resources(struct task *t);

/* Gives up the context and the address space for others, which may be NULL, and lets a vfork parent go on.
 * Takes the reference over. May sleep. */
void task_switch_mm(struct task *t, struct mm *mm, struct context *context);

/* The threads of the sentry that run tasks. One is reserved before the task is published, so that
 * starting it cannot fail. Reserving may drop the kernel lock, and gives NULL for EAGAIN. */
struct worker;
struct workers *workers_new(void);
void workers_shrink(struct workers *pool); /* ends all but one of the idle ones */
struct worker *worker_reserve(struct workers *pool);
void worker_start(struct worker *w, struct task *t); /* NULL gives the worker back */

/* Has it call `job` in place of task_run. It takes no reference. */
void worker_call(struct worker *w, struct task *t, void (*job)(struct task *t, void *argument),
		 void *argument);

/* A task's whole life, on its worker. */
void task_run(struct task *t);

/* Fills in the registers that a call by the fast path left out. May drop the kernel lock. */
void task_complete_regs(struct task *t);

/* Makes the task look at its signals soon, wherever it is. Keeps the kernel lock. */
void task_interrupt(struct task *t);

/* Each makes tasks exit, without waiting for that. Only the first status counts. Keeps the kernel lock. */
void task_kill(struct task *t);
void process_kill(struct process *p, int wait_status);

/* Ends the process of `t`, for a signal that `t` has taken. Writes a core file if one is due. May sleep. */
void process_die(struct task *t, const siginfo_t *info);

/* The task's thread calls the first when t->affinity_changed is set, and the last before its context serves
 * another task. Each of the two may drop the kernel lock. */
void affinity_apply(struct task *t);
void affinity_inherit(const struct task *t, struct task *child);
void affinity_leave_context(struct task *t);

/* Returns once every task in `mm` (any, if NULL) has been out of the guest. May sleep. */
int tasks_barrier(struct task *t, const struct mm *mm);

/* The end of task_run. May sleep. */
void task_exit(struct task *t);

/* Each forgets a zombie. */
void task_reap(struct task *t);
void process_reap(struct process *p);

/* Each tells the parent: that a process has exited; that it has stopped or gone on. */
void process_report_exit(struct process *p);
void process_report_stop(struct process *p, int wait_status);

/* What SIGCHLD and waitid say about a child. */
siginfo_t child_info(const struct task *child, const struct task *viewer, int wait_status);

/* clone3's arguments. */
struct clone_request {
	uint64_t flags;
	int exit_signal;
	uint64_t stack_pointer, tls;
	gaddr_t parent_tid, child_tid, pidfd;
	const pid_t *numbers; /* the child's ids, from its own PID namespace outwards */
	size_t number_count;
};

long task_clone(struct task *t, const struct clone_request *request);

/* waitid's. */
struct wait_request {
	enum { AMONG_ALL, AMONG_PID, AMONG_GROUP } among;
	struct pid *pid; /* NULL matches nothing */
	int options;
};

struct wait_result {
	siginfo_t info; /* si_pid is 0 if WNOHANG found nothing */
	int status;
	struct cpu_time time;
	struct paging paging;
};

int task_wait(struct task *t, const struct wait_request *request, struct wait_result *result);

/* Each keeps the kernel lock. Moving takes references. */
void process_move(struct process *p, struct pid *group, struct pid *session);
int process_setpgid(struct task *t, pid_t pid, pid_t pgid);
int process_setsid(struct process *p);

/* Hangs up a group that has just been orphaned, if it has stopped members. */
void group_check_orphaned(struct pid *group);

/* A descriptor that names a process or, with `thread`, one thread. pidfd_pid is NULL for other files. */
struct file *pidfd_new(struct task *t, struct pid *pid, uint32_t flags);
struct pid *pidfd_pid(const struct file *f);
#define ABI_PIDFD_THREAD O_EXCL

/* The first steps of a process that the launcher asked for, on its own worker. */
void container_run_first(struct task *t);
