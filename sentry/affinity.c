/* Binds the host's thread of a task to the processors that the guest has chosen. A task that has chosen none
 * costs nothing. */
#include "base/launcher.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"

static void bind_thread(struct task *t, const cpu_set_t *cpus)
{
	t->bound_on_host = !CPU_EQUAL(cpus, &t->container->cpus);
	struct message m = { MESSAGE_AFFINITY, .affinity = { space_host_pid(t->mm->space),
							     context_host_tid(t->context), *cpus } };
	launcher_ask(&m); /* a launcher with no /proc cannot, and the mask is then only reported */
}

void affinity_apply(struct task *t)
{
	t->affinity_changed = false;
	if (t->bound_on_host || !CPU_EQUAL(&t->sched.affinity, &t->container->cpus))
		bind_thread(t, &t->sched.affinity);
}

void affinity_inherit(const struct task *t, struct task *child)
{
	child->bound_on_host = t->bound_on_host && child->context == NULL;
	child->affinity_changed = t->bound_on_host || t->affinity_changed;
}

void affinity_leave_context(struct task *t)
{
	if (!t->bound_on_host || !t->context)
		return;
	bind_thread(t, &t->container->cpus);
	t->affinity_changed = true;
	if (t->vfork_parent)
		t->vfork_parent->affinity_changed = true;
}
