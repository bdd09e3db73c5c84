/* Tasks (guest threads) and processes. Each task runs on a thread of the sentry's own. */
#pragma once

#include <sys/resource.h>

#include "base/x86_64.h"
#include "fs/fd_table.h"
#include "platform/platform.h"
#include "sentry/freeze.h"
#include "sentry/kernel.h"
#include "sentry/paging.h"
#include "sentry/rlimits.h"
#include "sentry/sched.h"
#include "sentry/signal.h"
#include "sentry/task_work.h"
#include "sentry/watchpoints.h"

enum { COMM_SIZE = 16 };

struct cpu_time {
	uint64_t user_ns, system_ns;
};

/* What read, write and their relatives have moved. */
struct io_counts {
	struct io_count {
		uint64_t calls, bytes;
	} reads, writes;
};

struct ptrace_stop {
	int code;	 /* what wait shows above the low byte */
	siginfo_t *info; /* NULL in a job-control stop, unless the task was seized */
	uint64_t message;
};

/* A task's state under ptrace. Zeroed, it is not traced. */
struct tracee {
	struct process *tracer;
	struct list link;
	uint32_t options;
	bool seized;
	bool privileged;	  /* its tracer may see it gain privileges */
	struct ptrace_stop *stop; /* the one that it is in */
	bool unreported, listening, stop_wanted;
	int resumed_by, resume_signal;
	struct watchpoints watchpoints;
};

/* It lives as long as any of its tasks does. */
struct process {
	struct pid *pid;
	struct task *leader; /* stays, as a zombie if need be, until the process is reaped */
	struct list tasks;   /* those that have not exited */
	size_t task_count;

	struct process *parent;
	struct list children, sibling;
	struct task *parent_thread; /* of that parent, which has not exited; NULL stands for its first such */
	struct list tracees;
	struct wait_queue child_events;
	bool subreaper, has_execed;
	bool refuses_exec_gain, children_may_gain_exec; /* PR_SET_MDWE's flags */

	struct pid *group, *session;
	struct list group_link, session_link;
	struct tty *tty; /* its controlling terminal */
	struct pid
		*hung_up_group; /* in the foreground when that hung up: gets SIGHUP when this leader exits */

	struct sighand *sighand;
	struct signal_queue signals;
	size_t queued_signals; /* its tasks' too */
	int exit_signal;
	struct task *execing; /* is waiting for the other tasks to die */
	bool exiting;	      /* every task has been told to exit */
	bool zombie;	      /* and has */
	int exit_status;      /* as wait reports it */

	int stop_signal;       /* not 0 from the start of a job-control stop to SIGCONT */
	size_t stopped_count;  /* tasks that have obeyed it */
	int unreported_status; /* a stop or a continuation that wait has yet to report */

	struct rlimit rlimits[RLIM_NLIMITS];
	struct process_timers *timers;
	struct cpu_time exited_time, children_time; /* of its exited tasks; of its reaped descendants */
	uint64_t space_cpu_counted_ns;		    /* how much of its space's time is not its own to add */
	struct paging past_paging, children_paging; /* of its earlier programs; of its reaped descendants */
	bool reads_child_usage;			    /* it has waited for a child's rusage */
	uint32_t core_filter_changes; /* the bits in which its coredump_filter differs from the default */
	struct core_dump *core_dump;  /* while one is being written */
	struct step_turns step_turns;
	int oom_score_adj;
	struct io_counts io;	      /* with that of its reaped descendants */
	struct record_item *recorded; /* the recorder's */
	uint64_t command;	      /* in a box, the id of the one that it descends from */
	struct process_spec *spec;    /* these two are NULL unless a client started it */
	struct process_watcher *watcher;
};

/* Stands in for the guest's memory during a call that takes one path, and gives one result. */
struct call_capture {
	const char *path; /* is found at CAPTURED_PATH_ADDR */
	size_t output_size;
	char output[PATH_MAX];
};

#define CAPTURED_PATH_ADDR PAGE_BYTES

struct task {
	struct caller caller;
	int refs;
	struct kernel *kernel;
	struct container *container;
	struct process *process;
	struct task *anchor; /* a reference to the leader, with which the process is freed */
	struct list kernel_link, process_link;
	char comm[COMM_SIZE];
	uint64_t start_ns; /* on the monotonic clock */

	/* Each is NULL once the task has exited. */
	struct mm *mm;
	struct context *context;
	struct fd_table *files;
	struct fs_context *fs;
	struct namespaces ns;

	struct task_cache *cache;     /* or NULL: see sentry/cache/cache.h */
	struct call_capture *capture; /* or NULL */

	struct regs regs;
	struct fault fault;   /* the latest, for signal frames */
	uint64_t guest_exits; /* how often it has trapped */
	struct wait_queue guest_exit_waiters;
	bool stop_pending, stop_counted, stopped; /* it is yet to obey a job-control stop; has; is in it */
	bool exited;
	int exit_status;

	struct cpu_time past_time; /* from before its present context; all of it, once it has exited */
	clockid_t worker_clock;	   /* the CPU clock of the sentry's thread, or 0 */
	uint64_t worker_base_ns;
	bool cpu_timers_due;
	struct io_counts io;

	sigmask_t blocked, saved_blocked;
	bool restore_blocked;
	struct signal_queue signals;
	struct abi_stack altstack;
	sigmask_t group_signals; /* sent to many processes since its latest clone began: the child's too */
	int parent_death_signal;

	gaddr_t set_tid, clear_tid, robust_list;
	struct task *vfork_parent; /* asleep until this task execs or exits */
	bool context_borrowed;	   /* from that parent */
	bool no_new_privs;
	struct seccomp_filter *seccomp;
	struct tracee tracee;
	uint32_t personality;
	int memory_policy;
	struct sched sched;
	bool affinity_changed, bound_on_host;  /* see sentry/affinity.c */
	struct recorded_names *recorded_names; /* set while the recorder is watching a call */
	struct sem_undo_list *sem_undo;
	struct task_works works;
	struct freeze_state freeze;

	struct {
		uint64_t number, deadline;
		bool armed, resumed;
	} restart; /* what ERESTART_RESTARTBLOCK leaves for restart_syscall */
};

struct task *task_get(struct task *t);
void task_put(struct task *t);
DEFINE_AUTO(task);

static inline struct task *task_of(struct caller *c)
{
	return container_of(c, struct task, caller);
}

/* Gives a borrowed pointer to the task that `viewer` knows by that number, zombies included, or NULL. */
struct task *task_find(const struct task *viewer, pid_t tid);

/* For the calls in which 0 names the caller. */
static inline struct task *task_or_self(struct task *t, pid_t tid)
{
	return tid ? task_find(t, tid) : t;
}

struct mm *task_get_mm(const struct task *t);	      /* a reference, or NULL if it has none */
void task_set_comm(struct task *t, const char *name); /* reads at most COMM_SIZE - 1 bytes */

static inline struct task *process_parent_thread(const struct process *p)
{
	return p->parent_thread ?: list_first(&p->parent->tasks, struct task, process_link);
}

static inline void io_count_add(struct io_count *sum, struct io_count more)
{
	sum->calls += more.calls;
	sum->bytes += more.bytes;
}

static inline void task_count_io(struct task *t, bool writes, uint64_t bytes)
{
	const struct io_count one = { 1, bytes };
	io_count_add(writes ? &t->io.writes : &t->io.reads, one);
	io_count_add(writes ? &t->process->io.writes : &t->process->io.reads, one);
}

/* The letter that ps shows: R, S, T, t or Z. */
char task_state(const struct task *t);

/* Linux's ptrace_may_access: whether `t` may look inside `target`. */
bool task_may_inspect(const struct task *t, const struct task *target);

/* CPU time so far. task_cpu_time may drop the kernel lock. */
struct cpu_time task_cpu_time(struct task *t);
struct cpu_time process_cpu_time(struct process *p);

/* Whether no member has a parent in another group of the same session. */
bool group_orphaned(const struct pid *group);

/* The deadline for a relative timeout, in a call that returns -ERESTART_RESTARTBLOCK when it is
 * interrupted: the restarted call gets the same one again. */
uint64_t task_deadline(struct task *t, uint64_t timeout_ns);

/* Each drops the kernel lock: see caller.h. */

static inline int copy_in(struct task *t, void *to, gaddr_t from, size_t size)
{
	return caller_copy_in(&t->caller, to, from, size);
}

static inline int copy_out(struct task *t, gaddr_t to, const void *from, size_t size)
{
	return caller_copy_out(&t->caller, to, from, size);
}

/* For a result that the guest declines by passing NULL. */
static inline int copy_out_optional(struct task *t, gaddr_t to, const void *from, size_t size)
{
	return to.raw ? copy_out(t, to, from, size) : 0;
}

/* Returns 0, -EFAULT or -EINVAL. */
static inline int copy_timespec_in(struct task *t, uint64_t *ns, gaddr_t from)
{
	struct timespec time;
	int err = copy_in(t, &time, from, sizeof time);
	*ns = timespec_to_ns(time);
	return err ?: timespec_valid(time) ? 0 : -EINVAL;
}

static inline ssize_t copy_string_in(struct task *t, char *to, gaddr_t from, size_t size)
{
	return caller_copy_string(&t->caller, to, from, size);
}

static inline struct file *fd_get(struct task *t, int fd)
{
	return fd_table_lookup(t->files, fd);
}

static inline int fd_install(struct task *t, struct file *f, bool cloexec)
{
	return fd_table_install(&t->caller, t->files, f, cloexec);
}

static inline void report_unsupported(struct task *t, const char *what, uint64_t value)
{
	t->caller.ops->unsupported(&t->caller, what, value);
}

/* Whether `flags` has a bit outside `known`; if so, that is reported too. */
static inline bool report_unknown_flags(struct task *t, uint64_t flags, uint64_t known)
{
	if (flags & ~known)
		report_unsupported(t, "flags", flags & ~known);
	return flags & ~known;
}
