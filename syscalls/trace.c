/* Writes the lines of the syscall trace. As with strace, a call is written when it starts and completed when
 * it returns; a line that another task cuts into is marked as unfinished, and resumed later. */
#include "syscalls/trace.h"

#include <sys/wait.h>

#include "syscalls/trace_args.h"

/* Keeps the kernel lock, which is what keeps the lines whole and in order. */
static void write_all(int fd, const char *text, size_t size)
{
	while (size) {
		ssize_t written = host_pwrite(fd, text, size, -1, 0);
		if (written == -EAGAIN) {
			host_ppoll(&(struct pollfd){ fd, POLLOUT }, 1, NULL, NULL);
		} else if (written > 0) {
			text += written;
			size -= written;
		} else if (written != -EINTR) {
			return;
		}
	}
}

/* Writes `text`, which starts a line unless it completes the call named `resumes`. */
static void emit(struct task *t, const char *resumes, const struct buffer *text)
{
	struct kernel *k = t->kernel;
	struct pid *tid = t->caller.tid;
	AUTO_BUFFER line = { 0 };
	if (text->failed)
		return;
	if (!resumes || k->trace_open_line != tid->id) {
		if (k->trace_open_line)
			buffer_printf(&line, " <unfinished ...>\n");
		buffer_printf(&line, "[pid %5d] ", pid_nr(tid, tid->numbers[0].ns));
		if (resumes)
			buffer_printf(&line, "<... %s resumed>", resumes);
	}
	buffer_append(&line, text->data, text->size);
	if (line.failed)
		return;
	k->trace_open_line = line.data[line.size - 1] == '\n' ? 0 : tid->id;
	write_all(k->config.trace_fd, line.data, line.size);
}

static const char *name_of(uint64_t number)
{
	return number < SYSCALL_COUNT ? syscall_table[number].name : NULL;
}

static const struct syscall_handler *handler_of(uint64_t number)
{
	static const struct syscall_handler unknown = { 0 };
	return number < SYSCALL_COUNT ? &syscall_handlers[number] : &unknown;
}

static bool never_returns(uint64_t number)
{
	return number == SYS_exit || number == SYS_exit_group;
}

void trace_enter(struct task *t, uint64_t number, const struct sysargs *a)
{
	AUTO_BUFFER text = { 0 };
	if (name_of(number))
		buffer_printf(&text, "%s(", name_of(number));
	else
		buffer_printf(&text, "syscall_%#lx(", number);
	trace_args_before(&text, t, handler_of(number), a);
	if (never_returns(number))
		buffer_printf(&text, ") = ?\n");
	emit(t, NULL, &text);
}

static const char *restart_name(long result)
{
	switch (-result) {
	case ERESTARTSYS:
		return "ERESTARTSYS (To be restarted if SA_RESTART is set)";
	case ERESTARTNOINTR:
		return "ERESTARTNOINTR (To be restarted)";
	case ERESTARTNOHAND:
		return "ERESTARTNOHAND (To be restarted if no handler)";
	case ERESTART_RESTARTBLOCK:
		return "ERESTART_RESTARTBLOCK (Interrupted by signal)";
	default:
		return NULL;
	}
}

static void show_result(struct buffer *out, uint64_t number, long result)
{
	bool address = number == SYS_mmap || number == SYS_mremap || number == SYS_brk || number == SYS_shmat;
	const char *error = result < 0 && result > -(long)PAGE_BYTES ? strerrorname_np((int)-result) : NULL;
	if (restart_name(result))
		buffer_printf(out, "? %s", restart_name(result));
	else if (error)
		buffer_printf(out, "-1 %s (%s)", error, strerrordesc_np((int)-result));
	else
		buffer_printf(out, address ? "%#lx" : "%ld", result);
}

void trace_exit(struct task *t, uint64_t number, const struct sysargs *a, long result)
{
	AUTO_BUFFER text = { 0 };
	if (never_returns(number))
		return;
	trace_args_after(&text, t, handler_of(number), a, result);
	buffer_printf(&text, ") = ");
	show_result(&text, number, result);
	buffer_printf(&text, "\n");
	emit(t, name_of(number) ?: "syscall", &text);
}

static bool is_fault(const siginfo_t *info)
{
	const sigmask_t faults = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) |
				 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP);
	return info->si_code > 0 && faults & SIGNAL_BIT(info->si_signo);
}

static void trace_signal(struct task *t, const siginfo_t *info)
{
	AUTO_BUFFER text = { 0 };
	if (!tracing(t))
		return;
	buffer_printf(&text, "--- ");
	trace_show_signal(&text, info->si_signo);
	buffer_printf(&text, " {si_code=%d", info->si_code);
	if (is_fault(info))
		buffer_printf(&text, ", si_addr=%#lx", (uintptr_t)info->si_addr);
	else if (info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_signo == SIGCHLD)
		buffer_printf(&text, ", si_pid=%d, si_uid=%u", info->si_pid, info->si_uid);
	if (info->si_signo == SIGCHLD && info->si_code > 0)
		buffer_printf(&text, ", si_status=%d", info->si_status);
	buffer_printf(&text, "} ---\n");
	emit(t, NULL, &text);
}

static void trace_task_exit(struct task *t, int wait_status)
{
	AUTO_BUFFER text = { 0 };
	if (!tracing(t))
		return;
	if (WIFSIGNALED(wait_status)) {
		buffer_printf(&text, "+++ killed by ");
		trace_show_signal(&text, WTERMSIG(wait_status));
	} else {
		buffer_printf(&text, "+++ exited with %d", WEXITSTATUS(wait_status));
	}
	buffer_printf(&text, " +++\n");
	emit(t, NULL, &text);
}

static void trace_unsupported(struct task *t, const char *what, uint64_t value)
{
	AUTO_BUFFER text = { 0 };
	if (!tracing(t))
		return;
	bool within_call = t->kernel->trace_open_line == t->caller.tid->id;
	buffer_printf(&text, within_call ? " /* unsupported: %s %#lx */" : "--- unsupported: %s %#lx ---\n",
		      what, value);
	emit(t, within_call ? "" : NULL, &text);
}

const struct observer tracer = { .signal = trace_signal,
				 .exit = trace_task_exit,
				 .unsupported = trace_unsupported };
