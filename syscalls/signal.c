/* The syscalls that set a signal's action, block signals and wait for them. */
#include <sys/signalfd.h>

#include "syscalls/syscalls.h"

long sys_rt_sigaction(struct task *t, const struct sysargs *a)
{
	int signo = arg_int(a, 0);
	bool setting = arg_ulong(a, 1);
	struct abi_sigaction want = { 0 };
	if (arg_ulong(a, 3) != sizeof(sigmask_t))
		return -EINVAL;
	if (setting && copy_in(t, &want, arg_addr(a, 1), sizeof want))
		return -EFAULT;
	if (signo < 1 || signo > SIGNAL_MAX || (setting && SIGNAL_BIT(signo) & SIGNALS_UNBLOCKABLE))
		return -EINVAL;
	struct abi_sigaction old = t->process->sighand->actions[signo];
	want.flags &= SIGACTION_FLAGS;
	if (setting)
		signal_set_action(t->process, signo, &want);
	return copy_out_optional(t, arg_addr(a, 2), &old, sizeof old);
}

static int read_mask(struct task *t, sigmask_t *mask, gaddr_t addr, size_t size)
{
	return size == sizeof *mask ? copy_in(t, mask, addr, sizeof *mask) : -EINVAL;
}

long sys_rt_sigprocmask(struct task *t, const struct sysargs *a)
{
	sigmask_t old = t->blocked, mask;
	if (arg_ulong(a, 3) != sizeof mask)
		return -EINVAL;
	if (arg_ulong(a, 1)) {
		if (copy_in(t, &mask, arg_addr(a, 1), sizeof mask))
			return -EFAULT;
		const sigmask_t results[] = {
			[SIG_BLOCK] = old | mask, [SIG_UNBLOCK] = old & ~mask, [SIG_SETMASK] = mask
		};
		if (arg_uint(a, 0) >= ARRAY_SIZE(results))
			return -EINVAL;
		signal_set_blocked(t, results[arg_uint(a, 0)]);
	}
	return copy_out_optional(t, arg_addr(a, 2), &old, sizeof old);
}

long sys_rt_sigreturn(struct task *t, const struct sysargs *a)
{
	return signal_return(t);
}

long sys_rt_sigpending(struct task *t, const struct sysargs *a)
{
	sigmask_t pending = signal_pending(t) & t->blocked;
	return arg_ulong(a, 1) > sizeof pending ? -EINVAL
						: copy_out(t, arg_addr(a, 0), &pending, arg_ulong(a, 1));
}

long sys_pause(struct task *t, const struct sysargs *a)
{
	while (!caller_sleep(&t->caller, FOREVER))
		;
	return -ERESTARTNOHAND;
}

long sys_rt_sigsuspend(struct task *t, const struct sysargs *a)
{
	if (!arg_ulong(a, 0))
		return arg_ulong(a, 1) == sizeof(sigmask_t) ? -EFAULT : -EINVAL;
	return signal_mask_for_call(t, arg_addr(a, 0), arg_ulong(a, 1)) ?: sys_pause(t, a);
}

long sys_rt_sigtimedwait(struct task *t, const struct sysargs *a)
{
	sigmask_t wanted;
	uint64_t timeout_ns;
	int err = read_mask(t, &wanted, arg_addr(a, 0), arg_ulong(a, 3));
	err = err ?: copy_timeout_in(t, &timeout_ns, arg_addr(a, 2));
	if (err)
		return err;
	uint64_t deadline = caller_deadline(&t->caller, timeout_ns);
	siginfo_t info;
	while (!signal_dequeue(t, wanted & ~SIGNALS_UNBLOCKABLE, &info)) {
		if (err || !timeout_ns)
			return err == -EINTR ? err : -EAGAIN;
		err = wait_until(&t->caller, &t->process->sighand->arrivals, deadline);
	}
	return copy_out_optional(t, arg_addr(a, 1), &info, sizeof info) ?: info.si_signo;
}

long sys_sigaltstack(struct task *t, const struct sysargs *a)
{
	struct abi_stack want, old = signal_get_altstack(t, t->regs.sp);
	int err = 0;
	if (arg_ulong(a, 0))
		err = copy_in(t, &want, arg_addr(a, 0), sizeof want)
			      ?: signal_set_altstack(t, &want, t->regs.sp);
	return err ?: copy_out_optional(t, arg_addr(a, 1), &old, sizeof old);
}

long sys_signalfd4(struct task *t, const struct sysargs *a)
{
	int fd = arg_int(a, 0), flags = arg_int(a, 3);
	sigmask_t mask;
	int err = read_mask(t, &mask, arg_addr(a, 1), arg_ulong(a, 2));
	if (err || report_unknown_flags(t, arg_uint(a, 3), SFD_CLOEXEC | SFD_NONBLOCK))
		return err ?: -EINVAL;
	AUTO(file) f = fd == -1 ? signalfd_new(t, mask, flags & SFD_NONBLOCK) : fd_get(t, fd);
	if (!f)
		return fd == -1 ? -ENOMEM : -EBADF;
	return fd == -1 ? fd_install(t, f, flags & SFD_CLOEXEC) : signalfd_set_mask(f, mask) ?: fd;
}

long sys_signalfd(struct task *t, const struct sysargs *a)
{
	return sys_signalfd4(t, &(struct sysargs){ { a->raw[0], a->raw[1], a->raw[2] } });
}
