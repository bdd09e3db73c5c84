/* The kernel as boot/ drives it: make one, lock down, add a container, start a process, run.
 * The thread that calls kernel_new holds the kernel lock from then on, and is the event loop. */
#pragma once

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/x86_64.h"
#include "fs/dev/loop.h"
#include "fs/file.h"
#include "fs/stdio.h"
#include "fs/view.h"
#include "sentry/freeze.h"
#include "sentry/watchdog.h"

struct exec_args;
struct task;

/* What happens to a task outside the dispatch point. Each runs on its thread and keeps the kernel lock. */
struct observer {
	void (*signal)(struct task *t, const siginfo_t *info); /* is being delivered */
	void (*exit)(struct task *t, int wait_status);
	void (*unsupported)(struct task *t, const char *what, uint64_t value);
	void (*exec)(struct task *t, const struct exec_args *args, bool first); /* optional */
};

struct kernel_config {
	const char *platform; /* "seccomp" */
	long (*dispatch)(struct task *t, uint64_t number, const struct sysargs *a);
	const struct observer *observer; /* &tracer, or NULL */
	int trace_fd;			 /* a host descriptor, or -1 */
	cpu_set_t cpus;	       /* numbered as on the host, whose vDSO tells the guest which one it is on */
	uint64_t memory_bytes; /* what the guest is told that it has */
	uint64_t heap_bytes;   /* the limit on kernel objects */
	uint64_t disk_bytes, file_memory_bytes; /* see fs/storage.h */
	bool has_disk;				/* the same */
	uint64_t output_bytes;			/* or 0 */
	uint64_t cpu_quota_us;	  /* what the guest is told that it has of each CPU_PERIOD_US, or 0 */
	size_t host_fd_limit;	  /* the sentry's RLIMIT_NOFILE */
	const char *time_offsets; /* for /proc/PID/timens_offsets; NULL or empty if there are none */
};

/* What usage.c remembers from one reading to the next. */
struct usage_history {
	uint64_t anon_bytes, mapped_bytes, table_bytes, resident_expiry_ns;
	uint64_t loads[3], load_time_ns, load_cpu_ns;
};

struct kernel {
	struct kernel_config config;
	struct core *core;
	struct platform *platform;
	struct vfs *vfs;
	struct user_ns *user_ns;
	struct list containers;
	struct list tasks; /* every one that is not yet reaped */
	struct list mms;
	struct list rewritten;	    /* copies of libc */
	uint64_t traps;		    /* calls that did not take the fast path */
	struct list holding_caches; /* see sentry/cache */
	struct turn {
		const struct task *task;
		struct task *holder; /* the same, if its stub may log changes to files; or NULL */
		uint64_t number;
	} turn;
	struct timer cache_sweep;
	struct list socket_borrowers; /* see sentry/cache/sockets.h */
	struct futex_table *futexes;
	struct workers *workers;
	struct wait_queue signal_arrivals; /* for signalfds */
	uint64_t boot_ns;		   /* on the monotonic clock */
	struct timespec coarse_resolution; /* of the host's coarse clocks */
	uint64_t tasks_started;
	uint64_t trace_open_line; /* the id of the tid whose call ends the trace so far, or 0 */
	struct usage_history usage;
	struct watchdog watchdog;
	struct freezer freezer;
	struct vdso_image *proxied_vdso; /* or NULL: see sentry/snapshot/vdso.h */

	/* Each is zeroed until it is first needed. */
	struct path ns_files;
	uint8_t boot_id[16];
};

/* What a task sees. Each is a counted reference. */
struct namespaces {
	struct pid_ns *pid; /* for its children; its own is its tid's */
	struct mount_ns *mount;
	struct net_ns *net;
	struct ipc_ns *ipc;
	struct uts_ns *uts;
	struct cgroup_ns *cgroup;
};

struct container_spec {
	struct view view;
	const char *hostname;
	uint64_t task_limit;

	/* As under an engine: its first process is process 1, and no process sees its init. */
	bool hides_init;
	struct reader filter;	  /* a seccomp program for each of its processes, or nothing */
	struct namespaces shared; /* borrowed from other containers; NULL for those that are its own */
};

struct container {
	struct kernel *kernel;
	struct list link;
	struct quota tasks;
	struct task *init; /* process 1, which only reaps orphans. It runs no guest code. */
	struct space_pool *pool;
	struct list known_programs; /* see sentry/cache/startup.h */
	struct cred *last_cred;	    /* of the latest process that it started, or NULL */
	uint64_t memory_bytes,
		cpu_quota_us; /* what its guests are told, if not 0, in place of the kernel's */
	cpu_set_t cpus;	      /* its cpuset, among the kernel's */
	struct loop_table loops;
	struct buffer filter;
	struct run_record *record; /* or NULL: see syscalls/recorder.h */
	bool paused, ended;
	bool has_streams; /* its first process has taken its descriptors */
	bool git_failed;  /* as it does when it finds no repository */
	struct wait_queue resumed;
};

/* Hears what becomes of a process that is started from outside. Each callback runs under the kernel lock. */
struct process_watcher {
	/* Optional. It is called on the task's thread once the program has been found, and may sleep: the
	 * program runs when it returns 0. */
	int (*found)(struct process_watcher *w, struct task *t);
	/* One of the two is called, on any thread. */
	void (*failed)(struct process_watcher *w, bool in_cwd,
		       int err); /* could not enter cwd, or could not exec */
	void (*exited)(struct process_watcher *w, int wait_status);
	/* Optional, and called on any thread: it has been stopped, or continued. */
	void (*stopped)(struct process_watcher *w, int wait_status);
	/* Optional, and called on the task's thread: the program is loaded, and about to run. */
	void (*started)(struct process_watcher *w, struct task *t);
};

/* Starts the platform, which needs host calls that lockdown takes away. On failure, returns a negative
 * errno, and *why says what could not be done. */
int kernel_new(const struct kernel_config *config, struct kernel **out, const char **why);

/* On failure, *culprit is the entry at fault, or NULL. */
int container_new(struct kernel *k, const struct container_spec *spec, struct container **out,
		  const struct view_entry **culprit);

/* Starts a child of the container's init, in a group of its own. The spec and the watcher must outlive it. It
 * sets each of the spec's descriptors to -1 as it takes it. *out is a reference to its pid. */
int container_start(struct container *c, struct process_spec *spec, struct process_watcher *watcher,
		    struct pid **out);

/* A task with a spec's identity, through which the kernel itself acts. It runs no guest code, no guest can
 * find it, and it does not count against the limit. The second gives up all that it holds, and may sleep. */
int container_kernel_task(struct container *c, const struct process_spec *spec, struct task **out);
void container_kernel_task_end(struct task *t);

/* Notes what the launcher may want to explain about a task's end. */
void container_note_exit(const struct task *t);

/* While it is paused, none of its tasks runs guest code. Keeps the kernel lock. */
void container_pause(struct container *c, bool paused);

/* Gives it, and each of its tasks, those of the CPUs that the kernel knows of, if there is any. */
void container_set_cpus(struct container *c, const cpu_set_t *cpus);

/* Signals each of its processes. Keeps the kernel lock. */
void container_signal(struct container *c, int signo);
void container_signal_command(struct container *c, uint64_t command, int signo); /* only its descendants */

/* Kills its processes, and lets go of what they would have needed. No other may be started. */
void container_end(struct container *c);

/* Frees each container that has ended, and of whose tasks nothing is left. */
void containers_collect(struct kernel *k);

/* One iteration of the event loop. Callbacks from other threads end it with loop_wake(). */
void kernel_run_once(struct kernel *k);

/* Kills and reaps every host process that ran guest code. Exit next, without dropping the kernel lock. */
void kernel_halt(struct kernel *k);
