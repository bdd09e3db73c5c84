/* /proc/PID/wchan and syscall: what a task is waiting in. */
#include <sys/syscall.h>

#include "common/syscalls.h"
#include "sentry/procfs/procfs.h"

/* The functions in which Linux sleeps, for the calls after which they are not named. */
static const char *const sleeping_places[SYSCALL_COUNT] = {
	[__NR_nanosleep] = "hrtimer_nanosleep",
	[__NR_clock_nanosleep] = "hrtimer_nanosleep",
	[__NR_wait4] = "do_wait",
	[__NR_waitid] = "do_wait",
	[__NR_futex] = "futex_wait_queue",
	[__NR_poll] = "do_poll",
	[__NR_ppoll] = "do_poll",
	[__NR_select] = "do_select",
	[__NR_pselect6] = "do_select",
	[__NR_epoll_wait] = "ep_poll",
	[__NR_epoll_pwait] = "ep_poll",
	[__NR_epoll_pwait2] = "ep_poll",
	[__NR_rt_sigsuspend] = "sigsuspend",
	[__NR_rt_sigtimedwait] = "do_sigtimedwait",
};

static bool is_in_syscall(const struct task *t)
{
	return t->mm && t->regs.syscall_number < SYSCALL_COUNT && syscall_table[t->regs.syscall_number].name;
}

int wchan_show(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	char state = task_may_inspect(reader_of(p), t) ? task_state(t) : 'R';
	if (state == 'T' || state == 't')
		buffer_printf(out, "%s", state == 'T' ? "do_signal_stop" : "ptrace_stop");
	else if (state != 'S' || !is_in_syscall(t))
		buffer_printf(out, "0");
	else if (sleeping_places[t->regs.syscall_number])
		buffer_printf(out, "%s", sleeping_places[t->regs.syscall_number]);
	else
		buffer_printf(out, "__do_sys_%s", syscall_table[t->regs.syscall_number].name);
	return 0;
}

int syscall_show(const struct pseudo *p, struct buffer *out)
{
	const struct task *t = p->subject;
	if (task_state(t) == 'R' && t != reader_of(p)) {
		buffer_printf(out, "running\n");
		return 0;
	}
	const struct sysargs args = syscall_args(&t->regs);
	buffer_printf(out, "%ld", is_in_syscall(t) ? (long)t->regs.syscall_number : -1);
	for (size_t i = 0; is_in_syscall(t) && i < ARRAY_SIZE(args.raw); i++)
		buffer_printf(out, " 0x%lx", args.raw[i]);
	buffer_printf(out, " 0x%lx 0x%lx\n", t->regs.sp, t->regs.ip);
	return 0;
}
