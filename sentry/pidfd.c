/* The files that stand for a process, for pidfd_open and CLONE_PIDFD. */
#include <sys/ioctl.h>

#include "sentry/lifecycle.h"
#include "sentry/ns_file.h"
#include "sentry/snapshot/snapshot.h"

enum { ABI_PIDFS_IOCTL = 0xff, ABI_PIDFD_GET_INFO = 11 };
enum { ABI_INFO_PID = 1, ABI_INFO_CREDS = 2, ABI_INFO_EXIT = 8 };

struct abi_pidfd_info {
	uint64_t mask, cgroup_id;
	uint32_t tid, pid, parent;
	uint32_t real_uid, real_gid, effective_uid, effective_gid, saved_uid, saved_gid, fs_uid, fs_gid;
	int32_t exit_status;
};

static uint32_t pidfd_poll(struct caller *c, struct file *f)
{
	const struct task *t = ((struct pid *)f->data)->task;
	if (!t)
		return POLLIN | POLLRDNORM | POLLHUP;
	return (f->flags & ABI_PIDFD_THREAD ? t->exited : t->process->zombie) ? POLLIN | POLLRDNORM : 0;
}

static void pidfd_describe(struct caller *c, struct file *f, struct buffer *out)
{
	const struct pid *pid = f->data;
	pid_t nr = pid->task ? caller_pid_nr(c, pid) : -1;
	buffer_printf(out, "Pid:\t%d\nNSpid:\t%d\n", nr, nr);
}

static struct abi_pidfd_info describe_task(const struct caller *c, const struct task *target)
{
	const struct cred *own = c->cred, *its = target->caller.cred;
	const struct process *parent = target->process->parent;
	return (struct abi_pidfd_info){ .mask = ABI_INFO_PID | ABI_INFO_CREDS,
					.tid = caller_pid_nr(c, target->caller.tid),
					.pid = caller_pid_nr(c, target->caller.pid),
					.parent = parent ? caller_pid_nr(c, parent->pid) : 0,
					.real_uid = uid_to_guest(own, its->uid.real),
					.real_gid = gid_to_guest(own, its->gid.real),
					.effective_uid = uid_to_guest(own, its->uid.effective),
					.effective_gid = gid_to_guest(own, its->gid.effective),
					.saved_uid = uid_to_guest(own, its->uid.saved),
					.saved_gid = gid_to_guest(own, its->gid.saved),
					.fs_uid = uid_to_guest(own, its->uid.fs),
					.fs_gid = gid_to_guest(own, its->gid.fs) };
}

/* Of a task that has been reaped, only its status is left. What a larger struct adds is zeroed. */
static int give_info(struct caller *c, const struct pid *pid, gaddr_t to, size_t size)
{
	union {
		char bytes[PAGE_BYTES];
		struct abi_pidfd_info info;
	} out = { 0 };
	uint64_t wanted;
	if (!to.raw || size < sizeof out.info)
		return -EINVAL;
	if (caller_copy_in(c, &wanted, to, sizeof wanted))
		return -EFAULT;
	if (!caller_pid_nr(c, pid))
		return -ESRCH;
	if (pid->task)
		out.info = describe_task(c, pid->task);
	else if (pid->reaped && wanted & ABI_INFO_EXIT)
		out.info = (struct abi_pidfd_info){ ABI_INFO_EXIT, .exit_status = pid->exit_status };
	else
		return -ESRCH;
	return caller_copy_out(c, to, &out, MIN(size, sizeof out));
}

static long open_namespace(struct task *t, const struct task *target, uint32_t number, gaddr_t arg)
{
	enum { PID_FOR_CHILDREN = 6 };
	static const int kinds[] = { [1] = CLONE_NEWCGROUP, CLONE_NEWIPC, CLONE_NEWNS,	 CLONE_NEWNET,
				     CLONE_NEWPID,	    CLONE_NEWPID, CLONE_NEWTIME, CLONE_NEWTIME,
				     CLONE_NEWUSER,	    CLONE_NEWUTS };
	if (number >= ARRAY_SIZE(kinds) || !kinds[number])
		return -ENOTTY;
	if (arg.raw)
		return -EINVAL;
	if (!target || !target->ns.mount)
		return -ESRCH;
	if (!task_may_inspect(t, target))
		return -EACCES;
	if (!(kinds[number] & CLONE_NAMESPACES))
		return -EOPNOTSUPP;
	struct ns_handle ns = ns_handle_of_task(target, kinds[number]);
	if (number == PID_FOR_CHILDREN)
		ns.set.pid = target->ns.pid;
	return ns_handle_open(t, &ns);
}

static long pidfd_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	const struct pid *pid = f->data;
	uint32_t number = _IOC_NR(request);
	if (request == _IO(ABI_PIDFS_IOCTL, number))
		return open_namespace(task_of(c), pid->task, number, arg);
	if ((request & ~IOCSIZE_MASK) == _IOC(_IOC_READ | _IOC_WRITE, ABI_PIDFS_IOCTL, ABI_PIDFD_GET_INFO, 0))
		return give_info(c, pid, arg, _IOC_SIZE(request));
	return -ENOTTY;
}

static void pidfd_release(struct file *f)
{
	pid_put(f->data);
}

static const struct file_ops pidfd_ops = {
	.poll = pidfd_poll,
	.ioctl = pidfd_ioctl,
	.describe = pidfd_describe,
	.release = pidfd_release,
	.anon_name = "[pidfd]",
};

struct file *pidfd_new(struct task *t, struct pid *pid, uint32_t flags)
{
	struct file *f = file_new_anon(&t->caller, &pidfd_ops, 0700, O_RDWR | flags);
	if (f) {
		f->flags |= flags;
		f->data = pid_get(pid);
		f->waiters = &pid->exit_waiters;
	}
	return f;
}

struct pid *pidfd_pid(const struct file *f)
{
	return f->ops == &pidfd_ops ? f->data : NULL;
}

static void *snapshot_pidfd(struct snapshot *s, void *object)
{
	struct file *f = object;
	struct pid *pid = snap_need(s, "pid", pid, pidfd_pid(f));
	return f ?: snapshot_made(s, pidfd_new(task_of(s->caller), pid, 0));
}

SNAPSHOT_TYPE(file, pidfd, &pidfd_ops, snapshot_pidfd);
