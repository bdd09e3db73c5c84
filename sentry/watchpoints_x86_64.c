/* Emulates hardware breakpoints and watchpoints by single steps, for debuggers such as gdb and Delve. */
#include <sys/ptrace.h>

#include "sentry/mm.h"
#include "sentry/ptrace.h"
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

static void end_turn(struct step_turns *turns)
{
	turns->serving++;
	wait_wake(&turns->waiters, 0);
}

static bool begin_turn(struct task *t)
{
	struct step_turns *turns = &t->process->step_turns;
	for (uint64_t ticket = turns->issued++; turns->serving != ticket;)
		wait_uninterruptible(&turns->waiters);
	refresh_values(t);
	if (t->caller.interrupted)
		end_turn(turns);
	return !t->caller.interrupted;
}

bool watchpoints_before_step(struct task *t)
{
	struct watchpoints *w = &t->tracee.watchpoints;
	uint64_t hits = 0;
	for (size_t i = 0; i < WATCHPOINT_COUNT; i++)
		if (is_enabled(w, i) && kind_of(w, i) == ON_EXECUTE && w->addresses[i] == t->regs.ip)
			hits |= 1UL << i;
	if (!hits || w->resume_ip == t->regs.ip)
		return begin_turn(t);
	w->status = hits;
	w->resume_ip = t->regs.ip;
	siginfo_t info = { .si_signo = SIGTRAP, .si_code = ABI_TRAP_HWBKPT };
	info.si_addr = (void *)t->regs.ip;
	signal_force(t, &info);
	return false;
}

void watchpoints_after_run(struct task *t, bool watched, struct trap *trap)
{
	struct watchpoints *w = &t->tracee.watchpoints;
	uint64_t hits = watched ? refresh_values(t) : 0;
	if (watched)
		end_turn(&t->process->step_turns);
	if (trap->kind != TRAP_FAULT || trap->fault.signo != SIGTRAP || trap->fault.code != TRAP_TRACE)
		return;
	w->resume_ip = 0;
	if (!watched || ptrace_is_stepping(t)) {
		w->status = hits | STATUS_SINGLE_STEP;
	} else if (hits) {
		w->status = hits;
		trap->fault.code = ABI_TRAP_HWBKPT;
	} else {
		trap->kind = TRAP_KICKED;
	}
}
