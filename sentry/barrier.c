/* Makes other running tasks pass a memory barrier, for membarrier(2). */
#include "platform/platform.h"
#include "sentry/lifecycle.h"

/* Leaving the guest, through the host's kernel, is a full barrier. */
static int task_barrier(struct task *t, struct task *other)
{
	if (!other->context || !context_running(other->context))
		return 0;
	context_kick(other->context, false);
	for (uint64_t exits = other->guest_exits; other->guest_exits == exits;)
		if (wait_killable(&t->caller, &other->guest_exit_waiters))
			return -EINTR;
	return 0;
}

int tasks_barrier(struct task *t, const struct mm *mm)
{
	/* Tasks come and go during the waits, so this goes by their numbers. */
	struct pid_ns *ns = pid_home(t->container->init->caller.tid);
	int err = 0;
	for (pid_t nr = 0; !err; nr++) {
		struct pid *pid = pid_find_from(ns, nr);
		if (!pid)
			break;
		nr = pid_nr(pid, ns);
		if (pid->task && (!mm || pid->task->mm == mm)) {
			AUTO(task) other = task_get(pid->task);
			err = task_barrier(t, other);
		}
	}
	return err;
}
