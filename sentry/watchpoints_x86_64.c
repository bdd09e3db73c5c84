/* Emulates hardware breakpoints and watchpoints by single steps, for debuggers such as gdb and Delve. */
#include <sys/ptrace.h>

#include "sentry/mm.h"
#include "sentry/task.h"

enum { STATUS_REGISTER = 6, CONTROL_REGISTER = 7, ON_EXECUTE = 0, ON_WRITE = 1, ABI_TRAP_HWBKPT = 4 };
enum { STATUS_SINGLE_STEP = 1 << 14 };
#define STATUS_RESERVED 0xffff0ff0UL /* these read as ones */

static bool is_enabled(const struct watchpoints *w, size_t i)
{
	return w->control >> 2 * i & 3;
}

static int kind_of(const struct watchpoints *w, size_t i)
{
	return (int)(w->control >> (16 + 4 * i) & 3);
}

static size_t size_of(const struct watchpoints *w, size_t i)
{
	static const size_t sizes[] = { 1, 2, 8, 4 };
	return sizes[w->control >> (18 + 4 * i) & 3];
}

static bool is_valid(const struct watchpoints *w, size_t i)
{
	if (w->addresses[i] >= USER_ADDRESS_END)
		return false;
	if (!is_enabled(w, i))
		return true;
	if (kind_of(w, i) == ON_EXECUTE)
		return size_of(w, i) == 1;
	return kind_of(w, i) == ON_WRITE && w->addresses[i] % size_of(w, i) == 0;
}

uint64_t watchpoints_get(const struct watchpoints *w, size_t number)
{
	if (number < WATCHPOINT_COUNT)
		return w->addresses[number];
	if (number == STATUS_REGISTER)
		return w->status ^ STATUS_RESERVED;
	return number == CONTROL_REGISTER ? w->control : 0;
}

int watchpoints_set(struct watchpoints *w, size_t number, uint64_t value)
{
	struct watchpoints changed = *w;
	if (number < WATCHPOINT_COUNT)
		changed.addresses[number] = value;
	else if (number == STATUS_REGISTER)
		changed.status = value ^ STATUS_RESERVED;
	else if (number == CONTROL_REGISTER)
		changed.control = value;
	else
		return -EIO;
	for (size_t i = 0; i < WATCHPOINT_COUNT; i++)
		if (!is_valid(&changed, i))
			return -EINVAL;
	*w = changed;
	return 0;
}

/* Reads the watched memory again, and returns a bit for each watchpoint whose value has changed. */
static uint64_t refresh_values(struct task *t)
{
	struct watchpoints *w = &t->tracee.watchpoints;
	uint64_t changed = 0;
	for (size_t i = 0; i < WATCHPOINT_COUNT; i++) {
		uint64_t value = 0;
		if (is_enabled(w, i) && kind_of(w, i) == ON_WRITE)
			mm_read(t->mm, &value, gaddr(w->addresses[i]), size_of(w, i));
		changed |= (uint64_t)(value != w->values[i]) << i;
		w->values[i] = value;
	}
	return changed;
}

bool watchpoints_before_step(struct task *t)
{
	struct watchpoints *w = &t->tracee.watchpoints;
	uint64_t hits = 0;
	for (size_t i = 0; i < WATCHPOINT_COUNT; i++)
		if (is_enabled(w, i) && kind_of(w, i) == ON_EXECUTE && w->addresses[i] == t->regs.ip)
			hits |= 1UL << i;
	if (!hits || w->resume_ip == t->regs.ip) {
		refresh_values(t);
		return !t->caller.interrupted;
	}
	w->status = hits;
	w->resume_ip = t->regs.ip;
	siginfo_t info = { .si_signo = SIGTRAP, .si_code = ABI_TRAP_HWBKPT };
	info.si_addr = (void *)t->regs.ip;
	signal_force(t, &info);
	return false;
}

bool watchpoints_filter_fault(struct task *t, bool watched, struct fault *fault)
{
	struct watchpoints *w = &t->tracee.watchpoints;
	if (fault->signo != SIGTRAP || fault->code != TRAP_TRACE)
		return true;
	uint64_t hits = watched ? refresh_values(t) : 0;
	w->resume_ip = 0;
	if (!watched || t->tracee.resumed_by == PTRACE_SINGLESTEP) {
		w->status = hits | STATUS_SINGLE_STEP;
		return true;
	}
	if (!hits || !watchpoints_enabled(w)) /* its tracer may have gone meanwhile */
		return false;
	w->status = hits;
	fault->code = ABI_TRAP_HWBKPT;
	return true;
}
