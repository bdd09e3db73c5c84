/* What fs/ and net/ see of the task that is making a syscall. */
#pragma once

#include "base/cred.h"
#include "base/pid.h"
#include "base/wait.h"
#include "common/clock.h"

struct file;
struct fs_context;
struct inode;
struct loop_table;

struct caller {
	const struct caller_ops *ops;
	struct cred *cred;
	struct vfs *vfs;       /* the kernel's */
	struct pid *tid, *pid; /* of the thread and of its process */
	struct sleeper sleeper;
	uint64_t view;			     /* see fs/negative_cache.h */
	struct lookup_trace *trace;	     /* see fs/cacheable.h */
	uint64_t deadline, resumed_deadline; /* see caller_deadline */
	bool interrupted;		     /* a signal or a stop awaits it */
	bool killed;			     /* it will never return to the guest; implies `interrupted` */
	bool cut_short;			     /* see caller_should_yield */
	uint64_t transferred;		     /* the bytes that its call moved before a freeze suspended it */
};

struct caller_ops {
	/* Each drops the kernel lock, and returns how many bytes it moved before a fault. */
	size_t (*read)(struct caller *c, void *to, gaddr_t from, size_t size);
	size_t (*write)(struct caller *c, gaddr_t to, const void *from, size_t size);
	/* Sends the thread a signal that its own call provoked: SIGPIPE, SIGXFSZ. */
	void (*raise)(struct caller *c, int signo);
	/* The soft limit of an RLIMIT_ resource. */
	uint64_t (*rlimit)(struct caller *c, int resource);
	/* Records that the guest asked for something that Linux has and this kernel lacks. */
	void (*unsupported)(struct caller *c, const char *what, uint64_t value);
	/* The inode's bytes have moved to another host file: maps that one wherever the inode is mapped
	 * shared. May sleep. */
	void (*remap_inode)(struct caller *c, struct inode *inode);
	/* Borrows its root and working directory, for a name that comes in an option; or NULL. */
	struct fs_context *(*fs_context)(struct caller *c);
	/* A new reference to the file at a descriptor that comes in an ioctl; or NULL. */
	struct file *(*get_file)(struct caller *c, int fd);
	/* Borrows its container's loop devices. */
	struct loop_table *(*loop_table)(struct caller *c);
	/* How terminals reach sessions and process groups: sentry/terminal.h's terminal_jobs. */
	const struct job_control *jobs;
};

/* Each drops the kernel lock, and returns 0 or -EFAULT. */
int caller_copy_in(struct caller *c, void *to, gaddr_t from, size_t size);
int caller_copy_out(struct caller *c, gaddr_t to, const void *from, size_t size);

/* Copies a string and its NUL. Drops the kernel lock. Returns its length, -EFAULT, or -ENAMETOOLONG if
 * the first `size` bytes hold no NUL. */
ssize_t caller_copy_string(struct caller *c, char *to, gaddr_t from, size_t size);

/* The deadline for a relative timeout of its call. A call that a freeze has suspended gets the same one
 * again.
 */
static inline uint64_t caller_deadline(struct caller *c, uint64_t timeout_ns)
{
	c->deadline = c->resumed_deadline ?: deadline_after(timeout_ns);
	c->resumed_deadline = 0;
	return c->deadline;
}

/* Whether a call that would go on is to return now. Noting that lets a freeze tell a result that it has
 * caused from one that the call would have given anyway. */
static inline bool caller_should_yield(struct caller *c)
{
	c->cut_short |= c->interrupted;
	return c->interrupted;
}

/* How many bytes a call that waits for `minimum` in all has yet to get. */
static inline size_t caller_bytes_due(const struct caller *c, size_t minimum)
{
	return minimum - MIN(minimum, c->transferred);
}

/* The number by which the caller knows a process: 0 if it cannot see it. */
static inline pid_t caller_pid_nr(const struct caller *c, const struct pid *pid)
{
	return pid_nr(pid, pid_home(c->tid));
}
