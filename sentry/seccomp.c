/* Attaches the guest's own seccomp filters, and applies their verdict before each syscall. */
#include "sentry/seccomp.h"

#include <linux/audit.h>

#include "common/heap.h"
#include "platform/stub/fast_path.h"
#include "sentry/cache/cache.h"
#include "sentry/lifecycle.h"
#include "sentry/ptrace.h"
#include "sentry/seccomp_listener.h"
#include "sentry/snapshot/snapshot.h"

enum { TOTAL_LENGTH_MAX = 32768, LENGTH_PENALTY = 4, ERRNO_MAX = 4095, ABI_SYS_SECCOMP = 1 };

struct seccomp_filter *seccomp_filter_get(struct seccomp_filter *filter)
{
	if (filter)
		filter->refs++;
	return filter;
}

void seccomp_filter_put(struct seccomp_filter *filter)
{
	while (filter && !--filter->refs) {
		struct seccomp_filter *older = filter->older;
		seccomp_listener_detach(filter->listener);
		kfree(filter);
		filter = older;
	}
}

int seccomp_mode(const struct task *t)
{
	if (!t->seccomp)
		return SECCOMP_MODE_DISABLED;
	return t->seccomp->length ? SECCOMP_MODE_FILTER : SECCOMP_MODE_STRICT;
}

static bool allows_cached_calls(const struct seccomp_filter *filter)
{
	if (!filter->length || (filter->older && !filter->older->allows_cached_calls))
		return false;
	for (int number = 0; number < FAST_PATH_CALLS; number++)
		if (fast_calls[number].cached && !bpf_always_allows(filter->code, number, MACHINE_AUDIT_ARCH))
			return false;
	return true;
}

static bool allows_socket_calls(const struct seccomp_filter *filter)
{
	if (!filter->length || (filter->older && !filter->older->allows_socket_calls))
		return false;
	for (int number = 0; number < FAST_PATH_CALLS; number++)
		if (fast_calls[number].socket && !bpf_always_allows(filter->code, number, MACHINE_AUDIT_ARCH))
			return false;
	return true;
}

static int push_filter(struct task *t, const struct sock_filter *code, size_t length)
{
	struct seccomp_filter *older = t->seccomp;
	size_t total = length + (older ? older->total_length + LENGTH_PENALTY : 0);
	struct seccomp_filter *filter =
		total <= TOTAL_LENGTH_MAX ? kalloc(sizeof *filter + length * sizeof *code) : NULL;
	if (!filter)
		return -ENOMEM;
	*filter = (struct seccomp_filter){ 1, older, older ? older->depth + 1 : 1, total, length };
	if (length)
		memcpy(filter->code, code, length * sizeof *code);
	t->seccomp = filter;
	filter->allows_cached_calls = allows_cached_calls(filter);
	filter->allows_socket_calls = allows_socket_calls(filter);
	return 0;
}

int seccomp_enter_strict(struct task *t)
{
	return t->seccomp ? -EINVAL : push_filter(t, NULL, 0);
}

bool seccomp_has_listener(const struct task *t)
{
	for (const struct seccomp_filter *filter = t->seccomp; filter; filter = filter->older)
		if (seccomp_listener_file(filter->listener))
			return true;
	return false;
}

static bool builds_on(const struct seccomp_filter *filter, const struct seccomp_filter *base)
{
	while (filter && filter != base)
		filter = filter->older;
	return filter == base;
}

int seccomp_attach(struct task *t, const struct sock_filter *code, size_t length, bool all_threads)
{
	if (!bpf_valid(code, length) || seccomp_mode(t) == SECCOMP_MODE_STRICT)
		return -EINVAL;
	if (!all_threads)
		return push_filter(t, code, length);
	list_for_each(other, &t->process->tasks, struct task, process_link)
		if (!builds_on(t->seccomp, other->seccomp))
			return caller_pid_nr(&t->caller, other->caller.tid);
	if (push_filter(t, code, length))
		return -ENOMEM;
	list_for_each(other, &t->process->tasks, struct task, process_link) {
		cache_recall(other);
		struct seccomp_filter *old = other->seccomp;
		other->seccomp = seccomp_filter_get(t->seccomp);
		seccomp_filter_put(old);
		other->no_new_privs |= t->no_new_privs;
	}
	return 0;
}

static int32_t action_of(uint32_t verdict)
{
	return (int32_t)(verdict & SECCOMP_RET_ACTION_FULL);
}

/* The strictest verdict wins, and of equals the newest. *listener is that of the filter which gave it. */
static uint32_t judge(const struct task *t, struct seccomp_data *call, struct seccomp_listener **listener)
{
	struct sysargs args = syscall_args(&t->regs);
	*call = (struct seccomp_data){ (int)t->regs.syscall_number, MACHINE_AUDIT_ARCH, t->regs.ip };
	memcpy(call->args, args.raw, sizeof call->args);
	uint32_t verdict = SECCOMP_RET_ALLOW;
	for (const struct seccomp_filter *filter = t->seccomp; filter; filter = filter->older) {
		uint32_t next = bpf_run(filter->code, call);
		if (action_of(next) < action_of(verdict)) {
			verdict = next;
			*listener = filter->listener;
		}
	}
	return verdict;
}

static void trap(struct task *t, uint32_t data)
{
	siginfo_t info = { .si_signo = SIGSYS, .si_errno = (int)data, .si_code = ABI_SYS_SECCOMP };
	info.si_call_addr = (void *)t->regs.ip;
	info.si_syscall = (int)t->regs.syscall_number;
	info.si_arch = MACHINE_AUDIT_ARCH;
	regs_undo_syscall(&t->regs);
	signal_force(t, &info);
}

static void kill_thread(struct task *t, int signo)
{
	t->exit_status = signo;
	task_kill(t);
}

bool seccomp_permits(struct task *t)
{
	uint64_t number = t->regs.syscall_number;
	if (seccomp_mode(t) == SECCOMP_MODE_STRICT) {
		if (number != __NR_read && number != __NR_write && number != __NR_exit &&
		    number != __NR_rt_sigreturn)
			kill_thread(t, SIGKILL);
		return !t->caller.killed;
	}
	struct seccomp_data call;
	struct seccomp_listener *listener = NULL;
	uint32_t verdict = judge(t, &call, &listener);
	if (action_of(verdict) == SECCOMP_RET_TRACE) {
		/* The tracer may change the call, so it is judged again. */
		if (!ptrace_event(t, PTRACE_EVENT_SECCOMP, verdict & SECCOMP_RET_DATA) ||
		    (int)t->regs.syscall_number < 0)
			return false;
		verdict = judge(t, &call, &listener);
	}
	switch (verdict & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
	case SECCOMP_RET_TRACE:
		return true;
	case SECCOMP_RET_USER_NOTIF:
		return seccomp_listener_ask(t, listener, &call);
	case SECCOMP_RET_ERRNO:
		t->regs.result = -(int64_t)MIN(verdict & SECCOMP_RET_DATA, ERRNO_MAX);
		t->regs.syscall_number = -1; /* so that no errno passes for a restart */
		break;
	case SECCOMP_RET_TRAP:
		trap(t, verdict & SECCOMP_RET_DATA);
		break;
	case SECCOMP_RET_KILL_THREAD:
		kill_thread(t, SIGSYS);
		break;
	default:
		process_die(t, &(siginfo_t){ .si_signo = SIGSYS, .si_code = ABI_SYS_SECCOMP });
	}
	return false;
}

/* A load builds it on the container's init, which runs no guest code. */
static void *snapshot_filter(struct snapshot *s, void *object)
{
	struct seccomp_filter *filter = object;
	struct seccomp_filter *older = snap_ref(s, "older", seccomp_filter, filter->older);
	struct reader bytes = snap_bytes(s, "code", &filter->code[0], filter->length * sizeof *filter->code);
	struct seccomp_listener *listener = seccomp_listener_snapshot(s, SAVED(s, filter->listener));
	if (!s->loading)
		return filter;
	struct task *init = task_of(s->caller);
	size_t length = bytes.left / sizeof *filter->code;
	AUTO_FREE struct sock_filter *code =
		length ? snapshot_made(s, kmemdup(bytes.next, bytes.left)) : NULL;
	snap_check(s, length ? bpf_valid(code, length) && (!older || older->length) : !older, "code");
	init->seccomp = seccomp_filter_get(older);
	snapshot_try(s, push_filter(init, code, length), "add a seccomp filter");
	init->seccomp->listener = listener;
	return steal(init->seccomp);
}

SNAPSHOT_KIND(seccomp_filter, .create = snapshot_filter);
