/* Reads and accumulates the CPU time of tasks and processes, for clocks, rusage and /proc. */
#include "sentry/cpu_time.h"

#include <pthread.h>

#include "sentry/mm.h"

static uint64_t system_ns(const struct task *t)
{
	return t->worker_clock ? ns_until(clock_now(t->worker_clock), t->worker_base_ns) : 0;
}

void cpu_time_start(struct task *t)
{
	pthread_getcpuclockid(pthread_self(), &t->worker_clock);
	t->worker_base_ns = clock_now(t->worker_clock);
}

void cpu_time_stop(struct task *t)
{
	t->past_time.system_ns = system_ns(t);
	t->process->exited_time.system_ns += t->past_time.system_ns;
	t->worker_clock = 0;
}

void cpu_time_leave_mm(struct task *t)
{
	struct process *p = t->process;
	list_for_each(other, &p->tasks, struct task, process_link)
		if (other != t && other->mm == t->mm)
			return; /* the last to leave counts for all */
	uint64_t now = space_cpu_ns(t->mm->space);
	p->exited_time.user_ns += ns_until(now, p->space_cpu_counted_ns);
	p->space_cpu_counted_ns = now;
	if (p->task_count == 1)
		t->past_time.user_ns = p->exited_time.user_ns;
}

struct cpu_time task_cpu_time(struct task *t)
{
	AUTO(task) held = task_get(t);
	struct cpu_time time = t->past_time;
	time.system_ns += system_ns(t);
	if (t->context) {
		AUTO(mm) mm = mm_get(t->mm); /* keeps the context alive */
		time.user_ns += context_cpu_ns(t->context);
	}
	return time;
}

struct cpu_time process_cpu_time(struct process *p)
{
	struct cpu_time time = p->exited_time;
	const struct mm *mm = NULL;
	list_for_each(t, &p->tasks, struct task, process_link) {
		time.system_ns += system_ns(t);
		mm = t->mm ?: mm;
	}
	if (mm)
		time.user_ns += ns_until(space_cpu_ns(mm->space), p->space_cpu_counted_ns);
	return time;
}
