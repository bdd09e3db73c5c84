/* Brings every task to a point at which it can be saved, and lets them go on. */
#include "sentry/freeze.h"

#include <sys/syscall.h>

#include "sentry/lifecycle.h"

static bool is_frozen(const struct task *t)
{
	if (t == t->container->init)
		return true;
	if (t->exited)
		return t->process->task_count || t->process->zombie;
	return !t->caller.killed && (t->freeze.parked || t->stopped || t->tracee.stop);
}

/* A vfork child runs on until it has let its parent go. Whatever else clears a task's interruption is made
 * up for by the next step. */
static void ask(struct task *t)
{
	if (t->exited || t->vfork_parent || !t->mm)
		return;
	t->freeze.asked = true;
	task_interrupt(t);
}

bool kernel_freeze_step(struct kernel *k, struct task **late)
{
	k->freezer.active = true;
	*late = NULL;
	list_for_each(t, &k->tasks, struct task, kernel_link) {
		if (is_frozen(t))
			continue;
		ask(t);
		*late = t;
	}
	return !*late && !k->freezer.kernel_tasks;
}

void kernel_thaw(struct kernel *k)
{
	k->freezer.active = false;
	wait_wake(&k->freezer.thawed, 0);
}

void freeze_for_input(struct caller *c)
{
	struct kernel *k = task_of(c)->kernel;
	struct task *late;
	if (!k->freezer.check)
		return;
	if (!k->freezer.active) {
		kernel_freeze_step(k, &late);
		timer_start(k->freezer.check, 0);
	}
	ask(task_of(c));
}

static void park(struct task *t)
{
	struct freezer *freezer = &t->kernel->freezer;
	t->freeze.parked = true;
	while (freezer->active && !wait_killable(&t->caller, &freezer->thawed))
		continue;
	t->freeze.parked = t->freeze.asked = false;
}

/* A restore may put other code in the vDSO's place, so a task that is in there runs on. */
void freeze_between_calls(struct task *t)
{
	const struct platform_info *info = platform_info(t->kernel->platform);
	task_complete_regs(t);
	t->regs.syscall_number = -1;
	if (t->regs.ip >= info->top)
		t->freeze.asked = false;
	else
		park(t);
}

void freeze_resume_call(struct task *t)
{
	park(t);
	t->freeze.in_call = false;
	signal_prepare_retry(t);
}

bool freeze_has_cut_short(const struct task *t)
{
	return t->freeze.asked && t->caller.cut_short;
}

long freeze_suspend_at(struct task *t, uint64_t items)
{
	t->freeze.items = items;
	return -ERESTARTNOINTR;
}

ssize_t freeze_conclude_transfer(struct task *t, ssize_t moved)
{
	ssize_t total = (ssize_t)t->caller.transferred + MAX(moved, 0);
	bool suspends = freeze_has_cut_short(t);
	t->caller.transferred = suspends ? total : 0;
	if (suspends)
		return -ERESTARTNOINTR;
	return total ?: moved;
}

bool freeze_in_call(struct task *t, long result)
{
	bool interrupted = result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK);
	if (!interrupted || (int64_t)t->regs.syscall_number < 0 || t->caller.killed)
		return false;
	task_complete_regs(t);
	t->restart.armed &= t->regs.syscall_number == __NR_restart_syscall;
	t->caller.resumed_deadline = t->caller.deadline;
	t->freeze.in_call = true;
	freeze_resume_call(t);
	return !t->caller.killed;
}
