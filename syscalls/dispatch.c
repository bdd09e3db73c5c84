/* Dispatches each guest syscall to its handler, with tracing and restart_syscall. */
#include "syscalls/trace.h"

static long call(struct task *t, uint64_t number, const struct sysargs *a)
{
	if (number >= SYSCALL_COUNT || !syscall_handlers[number].run) {
		report_unsupported(t, "syscall", number);
		return -ENOSYS;
	}
	long result = syscall_handlers[number].run(t, a);
	/* rt_sigreturn can return any value, and marks itself as no longer a call. */
	if (result == -ERESTART_RESTARTBLOCK && number != __NR_restart_syscall &&
	    t->regs.syscall_number == number) {
		t->restart.number = number;
		t->restart.armed = true;
	}
	return result;
}

long sys_restart_syscall(struct task *t, const struct sysargs *a)
{
	if (!t->restart.armed)
		return -EINTR;
	t->restart.armed = false;
	t->restart.resumed = true;
	long result = syscall_handlers[t->restart.number].run(t, a);
	t->restart.resumed = false;
	t->restart.armed = result == -ERESTART_RESTARTBLOCK;
	return result;
}

long syscall_dispatch(struct task *t, uint64_t number, const struct sysargs *a)
{
	if (!tracing(t))
		return call(t, number, a);
	trace_enter(t, number, a);
	long result = call(t, number, a);
	if (!t->caller.killed)
		trace_exit(t, number, a, result);
	return result;
}
