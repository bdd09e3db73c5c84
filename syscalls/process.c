/* The syscalls that create, identify and end processes: fork, clone, execve, getpid, exit. */
#include <linux/magic.h>
#include <linux/sched.h>
#include <sys/wait.h>

#include "sentry/exec/exec.h"
#include "sentry/lifecycle.h"
#include "sentry/ptrace.h"
#include "syscalls/pathname.h"

enum { ABI_PIDFD_NONBLOCK = O_NONBLOCK };

long sys_fork(struct task *t, const struct sysargs *a)
{
	return task_clone(t, &(struct clone_request){ .exit_signal = SIGCHLD });
}

long sys_vfork(struct task *t, const struct sysargs *a)
{
	return task_clone(t,
			  &(struct clone_request){ .flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD });
}

long sys_clone(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 0);
	if (flags & CLONE_PIDFD && flags & (CLONE_PARENT_SETTID | CLONE_DETACHED))
		return -EINVAL;
	return task_clone(t, &(struct clone_request){
				     .flags = flags & ~CSIGNAL,
				     .exit_signal = (flags & CSIGNAL) <= SIGNAL_MAX ? flags & CSIGNAL : 0,
				     .stack_pointer = arg_ulong(a, 1),
				     .parent_tid = arg_addr(a, 2),
				     .pidfd = arg_addr(a, 2),
				     .child_tid = arg_addr(a, CLONE_ARG_CHILD_TID),
				     .tls = arg_ulong(a, CLONE_ARG_TLS) });
}

/* A container has one cgroup, so a child that may be put there starts where it would have anyway. */
static int check_cgroup(struct task *t, uint64_t fd, size_t args_size)
{
	if (fd > INT_MAX || args_size < CLONE_ARGS_SIZE_VER2)
		return -EINVAL;
	const struct file *f = fd_table_peek(t->files, (int)fd);
	if (!f || f->inode->fs->type->magic != CGROUP2_SUPER_MAGIC || !S_ISDIR(f->inode->mode))
		return -EBADF;
	return inode_check_mode(t->caller.cred, f->inode, MAY_WRITE);
}

long sys_clone3(struct task *t, const struct sysargs *a)
{
	struct clone_args in;
	int err = copy_struct_in(t, &in, sizeof in, CLONE_ARGS_SIZE_VER0, arg_addr(a, 0), arg_ulong(a, 1));
	if (err)
		return err;
	if (report_unknown_flags(t, in.flags,
				 (UINT32_MAX & ~(CSIGNAL | CLONE_DETACHED)) | CLONE_CLEAR_SIGHAND |
					 CLONE_INTO_CGROUP))
		return -EINVAL;
	pid_t numbers[PID_NS_DEPTH_MAX];
	if (!in.set_tid != !in.set_tid_size || in.set_tid_size > ARRAY_SIZE(numbers))
		return -EINVAL;
	if (copy_in(t, numbers, gaddr(in.set_tid), in.set_tid_size * sizeof *numbers))
		return -EFAULT;
	if (in.flags & CLONE_INTO_CGROUP && (err = check_cgroup(t, in.cgroup, arg_ulong(a, 1))))
		return err;
	if (in.exit_signal > SIGNAL_MAX || (in.exit_signal && in.flags & (CLONE_THREAD | CLONE_PARENT)) ||
	    !in.stack != !in.stack_size || in.stack > USER_ADDRESS_END ||
	    in.stack_size > USER_ADDRESS_END - in.stack)
		return -EINVAL;
	if (in.flags & CLONE_PIDFD && in.flags & CLONE_PARENT_SETTID && in.pidfd == in.parent_tid)
		return -EINVAL;
	return task_clone(t, &(struct clone_request){ .flags = in.flags,
						      .exit_signal = (int)in.exit_signal,
						      .stack_pointer = in.stack + in.stack_size,
						      .parent_tid = gaddr(in.parent_tid),
						      .pidfd = gaddr(in.pidfd),
						      .child_tid = gaddr(in.child_tid),
						      .tls = in.tls,
						      .numbers = numbers,
						      .number_count = in.set_tid_size });
}

static long exec_at(struct task *t, int dirfd, gaddr_t path, gaddr_t argv, gaddr_t envp, uint32_t flags)
{
	GUEST_PATHNAME(p);
	AUTO_EXEC_ARGS args = { 0 };
	AUTO_BUFFER shown = { 0 };
	if (report_unknown_flags(t, flags, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
		return -EINVAL;
	int err = pathname_copy_in(t, &p, dirfd, path, flags) ?: exec_args_from_guest(t, &args, argv, envp);
	if (err)
		return err;
	if (p.name.dir) {
		buffer_printf(&shown, "/dev/fd/%d%s", dirfd, p.text[0] ? "/" : "");
		args.name_is_closing = fd_table_cloexec(t->files, dirfd);
	}
	buffer_printf(&shown, "%s", p.text);
	return shown.failed ? -ENOMEM : task_exec(t, &p.name, shown.data, &args);
}

long sys_execve(struct task *t, const struct sysargs *a)
{
	return exec_at(t, AT_FDCWD, arg_addr(a, 0), arg_addr(a, 1), arg_addr(a, 2), 0);
}

long sys_execveat(struct task *t, const struct sysargs *a)
{
	return exec_at(t, arg_int(a, 0), arg_addr(a, 1), arg_addr(a, 2), arg_addr(a, 3), arg_uint(a, 4));
}

long sys_exit(struct task *t, const struct sysargs *a)
{
	t->exit_status = W_EXITCODE(arg_int(a, 0) & 0xff, 0);
	task_kill(t);
	return 0;
}

long sys_exit_group(struct task *t, const struct sysargs *a)
{
	if (!t->caller.killed) /* or another thread's exit or exec has won */
		process_kill(t->process, W_EXITCODE(arg_int(a, 0) & 0xff, 0));
	return 0;
}

long sys_getpid(struct task *t, const struct sysargs *a)
{
	return caller_pid_nr(&t->caller, t->caller.pid);
}

long sys_getppid(struct task *t, const struct sysargs *a)
{
	return caller_pid_nr(&t->caller, t->process->parent->pid);
}

long sys_gettid(struct task *t, const struct sysargs *a)
{
	return caller_pid_nr(&t->caller, t->caller.tid);
}

long sys_set_tid_address(struct task *t, const struct sysargs *a)
{
	t->clear_tid = arg_addr(a, 0);
	return sys_gettid(t, a);
}

long sys_setpgid(struct task *t, const struct sysargs *a)
{
	return process_setpgid(t, arg_int(a, 0), arg_int(a, 1));
}

long sys_getpgid(struct task *t, const struct sysargs *a)
{
	const struct task *target = task_or_self(t, arg_int(a, 0));
	return target ? caller_pid_nr(&t->caller, target->process->group) : -ESRCH;
}

long sys_getpgrp(struct task *t, const struct sysargs *a)
{
	return caller_pid_nr(&t->caller, t->process->group);
}

long sys_setsid(struct task *t, const struct sysargs *a)
{
	return process_setsid(t->process) ?: sys_getpid(t, a);
}

long sys_getsid(struct task *t, const struct sysargs *a)
{
	const struct task *target = task_or_self(t, arg_int(a, 0));
	return target ? caller_pid_nr(&t->caller, target->process->session) : -ESRCH;
}

long sys_pidfd_open(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 1);
	if (report_unknown_flags(t, flags, ABI_PIDFD_NONBLOCK | ABI_PIDFD_THREAD) || arg_int(a, 0) <= 0)
		return -EINVAL;
	struct task *target = task_find(t, arg_int(a, 0));
	if (!target)
		return -ESRCH;
	if (target != target->process->leader && !(flags & ABI_PIDFD_THREAD))
		return -ENOENT;
	AUTO(file) f = pidfd_new(t, target->caller.tid, flags);
	return f ? fd_install(t, f, true) : -ENOMEM;
}

long sys_pidfd_getfd(struct task *t, const struct sysargs *a)
{
	if (report_unknown_flags(t, arg_uint(a, 2), 0))
		return -EINVAL;
	AUTO(file) pidfd = fd_get(t, arg_int(a, 0));
	const struct pid *pid = pidfd ? pidfd_pid(pidfd) : NULL;
	if (!pid)
		return -EBADF;
	if (!pid->task || !pid->task->files)
		return -ESRCH;
	if (!task_may_inspect(t, pid->task))
		return -EPERM;
	AUTO(file) f = fd_table_lookup_raw(pid->task->files, arg_int(a, 1));
	return f ? fd_install(t, f, true) : -EBADF;
}

/* A dying process gives its memory up at once, so this only waits for that. */
long sys_process_mrelease(struct task *t, const struct sysargs *a)
{
	if (report_unknown_flags(t, arg_uint(a, 1), 0))
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	struct pid *pid = f ? pidfd_pid(f) : NULL;
	if (!pid)
		return -EBADF;
	if (!pid->task || pid->task->process->zombie)
		return -ESRCH;
	if (!pid->task->process->exiting)
		return -EINVAL;
	while (pid->task && !pid->task->process->zombie && !pid->task->tracee.tracer)
		if (wait_killable(&t->caller, &pid->exit_waiters))
			return -EINTR;
	return 0;
}
