/* POSIX timers, interval timers and RLIMIT_CPU. As in Linux, a timer whose signal is queued pauses until that
 * is taken, so however short its interval, it costs no more than the guest's handler does. */
#include "sentry/timers.h"

#include <limits.h>

#include "common/heap.h"
#include "common/loop.h"
#include "sentry/cpu_time.h"
#include "sentry/snapshot/snapshot.h"

#define CPU_LIMIT_ID ITIMER_ID(ITIMER_PROF + 1)
#define UNHEARD_REST_NS (4 * NS_PER_MS) /* between expiries whose signal needs no queueing */

struct process_timers {
	struct tree by_id;
	size_t count;
	int next_id;
};

struct process_timer {
	struct tree_node node;
	struct process *process;
	struct guest_clock clock;
	struct timer_event event;
	struct timer alarm;
	uint64_t expiry_ns, interval_ns; /* on its clock; an expiry of 0 means that it is stopped */
	bool queued;
	int overrun;
};

static int id_of(const struct process_timer *timer)
{
	return (int)timer->node.key;
}

static struct process_timer *find(const struct process *p, int id)
{
	return p->timers ? tree_entry(tree_find(&p->timers->by_id, (uint32_t)id), struct process_timer, node)
			 : NULL;
}

/* Moves the expiry past `now`, and returns by how many intervals. */
static uint64_t advance(struct process_timer *timer, uint64_t now)
{
	if (!timer->expiry_ns || timer->expiry_ns > now)
		return 0;
	uint64_t periods = timer->interval_ns ? (now - timer->expiry_ns) / timer->interval_ns + 1 : 0;
	timer->expiry_ns = periods ? ns_add(timer->expiry_ns, periods * timer->interval_ns) : 0;
	return periods;
}

static void schedule(struct process_timer *timer, uint64_t now, uint64_t rest_ns)
{
	if (timer->expiry_ns && timer->event.signo && !timer->queued)
		timer_start(
			&timer->alarm,
			guest_clock_deadline(&timer->clock, MAX(ns_until(timer->expiry_ns, now), rest_ns)));
	else
		timer_stop(&timer->alarm);
}

static bool send_signal(const struct process_timer *timer)
{
	siginfo_t info = { .si_signo = timer->event.signo,
			   .si_code = id_of(timer) < 0 ? SI_KERNEL : SI_TIMER };
	if (id_of(timer) >= 0) {
		info.si_timerid = id_of(timer);
		info.si_ptr = (void *)timer->event.value;
	}
	const struct pid *thread = timer->event.thread;
	if (thread && (!thread->task || thread->task->process != timer->process))
		return false;
	return signal_send_timer(timer->process, thread ? thread->task : NULL, &info);
}

static void enforce_cpu_limit(struct process *p, uint64_t now)
{
	struct rlimit *limit = &p->rlimits[RLIMIT_CPU];
	uint64_t seconds = now / NS_PER_SEC;
	if (seconds >= limit->rlim_max) {
		signal_process(p, SIGKILL);
		return;
	}
	if (seconds >= limit->rlim_cur) {
		signal_process(p, SIGXCPU);
		limit->rlim_cur++; /* Linux's way to send it again each second */
	}
	process_timers_update_limit(p);
}

static void check(struct process_timer *timer, uint64_t now)
{
	if (timer->queued || !timer->expiry_ns || timer->expiry_ns > now) {
		schedule(timer, now, 0);
	} else if (id_of(timer) == CPU_LIMIT_ID) {
		enforce_cpu_limit(timer->process, now);
	} else {
		timer->queued = send_signal(timer);
		if (!timer->queued || !timer->interval_ns)
			advance(timer, now);
		schedule(timer, now, UNHEARD_REST_NS);
	}
}

static void on_alarm(struct timer *alarm)
{
	struct process_timer *timer = container_of(alarm, struct process_timer, alarm);
	struct task *t = timer->clock.task;
	if (timer->clock.kind != CLOCK_OF_THREAD) {
		check(timer, guest_clock_read(&timer->clock));
		return;
	}
	t->cpu_timers_due = true;
	if (t->context)
		context_kick(t->context, false);
}

void thread_timers_check(struct task *t)
{
	t->cpu_timers_due = false;
	struct cpu_time time = task_cpu_time(t);
	if (!t->process->timers)
		return;
	tree_for_each(timer, &t->process->timers->by_id, struct process_timer, node)
		if (timer->clock.kind == CLOCK_OF_THREAD && timer->clock.task == t)
			check(timer, timer->clock.user_only ? time.user_ns : cpu_time_total(time));
}

static struct process_timer *sender_of(const struct process *p, const siginfo_t *info)
{
	if (info->si_code == SI_TIMER)
		return info->si_timerid >= 0 ? find(p, info->si_timerid) : NULL;
	int which = info->si_signo == SIGALRM ? ITIMER_REAL : info->si_signo - SIGVTALRM + ITIMER_VIRTUAL;
	bool itimer = info->si_signo == SIGALRM || info->si_signo == SIGVTALRM || info->si_signo == SIGPROF;
	return itimer ? find(p, ITIMER_ID(which)) : NULL;
}

void process_timers_signal_taken(struct process *p, siginfo_t *info)
{
	struct process_timer *timer = sender_of(p, info);
	if (!timer || !timer->queued)
		return;
	timer->queued = false;
	/* A thread's clock cannot be read here. Its next check makes up for the time that is missed. */
	uint64_t now =
		timer->clock.kind == CLOCK_OF_THREAD ? timer->expiry_ns : guest_clock_read(&timer->clock);
	uint64_t periods = timer->interval_ns ? advance(timer, now) : 0;
	timer->overrun = (int)MIN(periods - !!periods, INT_MAX);
	if (info->si_code == SI_TIMER)
		info->si_overrun = timer->overrun;
	schedule(timer, now, 0);
}

static struct process_timer *add(struct process *p, int id, struct guest_clock *clock,
				 struct timer_event event)
{
	p->timers = p->timers ?: kalloc(sizeof *p->timers);
	struct process_timer *timer = p->timers ? kalloc(sizeof *timer) : NULL;
	if (!timer)
		return NULL;
	*timer = (struct process_timer){
		.process = p, .clock = *clock, .event = event, .alarm.fire = on_alarm
	};
	clock->task = NULL;
	pid_get(event.thread);
	if (event.value_is_id)
		timer->event.value = id;
	tree_insert(&p->timers->by_id, &timer->node, (uint32_t)id);
	p->timers->count++;
	return timer;
}

static void destroy(struct process_timer *timer)
{
	timer_stop(&timer->alarm);
	tree_remove(&timer->process->timers->by_id, &timer->node);
	timer->process->timers->count--;
	guest_clock_close(&timer->clock);
	pid_put(timer->event.thread);
	kfree(timer);
}

static struct process_timer *find_or_add_builtin(struct process *p, int id)
{
	static const int signals[] = { SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU };
	struct process_timer *timer = find(p, id);
	if (timer || id >= 0)
		return timer;
	AUTO_CLOCK clock = { .host = CLOCK_MONOTONIC, .user_only = id == ITIMER_ID(ITIMER_VIRTUAL) };
	if (id != ITIMER_ID(ITIMER_REAL)) {
		clock.kind = CLOCK_OF_PROCESS;
		clock.task = task_get(p->leader);
	}
	return add(p, id, &clock, (struct timer_event){ .signo = signals[ITIMER_ID(id)] });
}

int process_timer_create(struct task *t, struct guest_clock *clock, const struct timer_event *event)
{
	struct process *p = t->process;
	/* Queued signals count too, since a timer that is deleted leaves its own behind. */
	if ((p->timers ? p->timers->count : 0) + p->queued_signals >= p->rlimits[RLIMIT_SIGPENDING].rlim_cur)
		return -EAGAIN;
	int id = p->timers ? p->timers->next_id : 0;
	while (find(p, id))
		id = (id + 1) & INT_MAX;
	if (!add(p, id, clock, *event))
		return -EAGAIN;
	p->timers->next_id = (id + 1) & INT_MAX;
	return id;
}

/* Finds the timer and reads its clock, which may drop the kernel lock. */
static struct process_timer *find_at(struct process *p, int id, uint64_t *now, struct timer_setting *setting)
{
	struct process_timer *timer = find_or_add_builtin(p, id);
	if (timer)
		*now = guest_clock_read(&timer->clock);
	timer = find(p, id);
	if (!timer)
		return NULL;
	struct process_timer view = *timer;
	if (view.queued || !view.event.signo)
		advance(&view, *now);
	setting->value_ns = view.expiry_ns ? ns_until(view.expiry_ns, *now) ?: 1 : 0;
	setting->interval_ns = view.interval_ns;
	return timer;
}

int process_timer_get(struct task *t, int id, struct timer_setting *out)
{
	uint64_t now;
	return find_at(t->process, id, &now, out) ? 0 : -EINVAL;
}

int process_timer_set(struct task *t, int id, struct timer_setting want, bool absolute,
		      struct timer_setting *old)
{
	uint64_t now = 0;
	struct process_timer *timer = find_at(t->process, id, &now, old);
	if (!timer)
		return -EINVAL;
	timer->expiry_ns = !want.value_ns || absolute ? want.value_ns : ns_add(now, want.value_ns);
	timer->interval_ns = want.value_ns ? want.interval_ns : 0;
	timer->overrun = 0;
	timer->queued &= id >= 0;
	check(timer, now);
	return 0;
}

int process_timer_overrun(struct task *t, int id)
{
	const struct process_timer *timer = find(t->process, id);
	return timer ? timer->overrun : -EINVAL;
}

int process_timer_delete(struct task *t, int id)
{
	struct process_timer *timer = find(t->process, id);
	if (timer)
		destroy(timer);
	return timer ? 0 : -EINVAL;
}

void process_timers_update_limit(struct process *p)
{
	uint64_t seconds = p->rlimits[RLIMIT_CPU].rlim_cur;
	/* The timer holds the process until it exits. A container's init, which has no parent, never does. */
	bool limited = seconds < FOREVER / NS_PER_SEC && !p->exiting && p->parent;
	struct process_timer *timer = limited ? find_or_add_builtin(p, CPU_LIMIT_ID) : find(p, CPU_LIMIT_ID);
	if (!timer)
		return;
	timer->expiry_ns = limited ? seconds * NS_PER_SEC ?: 1 : 0;
	schedule(timer, guest_clock_read(&timer->clock), 0);
}

static void destroy_up_to(struct process *p, uint64_t last_key)
{
	for (struct tree_node *node; p->timers && (node = tree_at_most(&p->timers->by_id, last_key));)
		destroy(tree_entry(node, struct process_timer, node));
}

void process_timers_exec(struct process *p)
{
	destroy_up_to(p, INT_MAX);
	signals_discard_timers(p);
}

void process_timers_free(struct process *p)
{
	destroy_up_to(p, UINT64_MAX);
	kfree(steal(p->timers));
}

static void timer_fields(struct snapshot *s, struct process *p, struct process_timer *timer)
{
	int id = (int)snap_number(s, "id", id_of(timer));
	struct guest_clock clock = timer ? timer->clock : (struct guest_clock){ 0 };
	struct timer_event event = timer ? timer->event : (struct timer_event){ 0 };
	SNAP_WITHIN(s, "clock_kind", clock.kind, CLOCK_OF_HOST, CLOCK_OF_THREAD);
	SNAP_WITHIN(s, "clock", clock.host, 0, CLOCK_TAI);
	SNAP(s, "user_only", clock.user_only);
	if (clock.task && !list_linked(&clock.task->kernel_link))
		snapshot_refuse(s, "a timer on the CPU clock of a task that is gone");
	clock.task = snap_ref(s, "task", task, clock.task);
	SNAP_WITHIN(s, "signal", event.signo, 0, SIGNAL_MAX);
	SNAP(s, "value", event.value);
	event.thread = snap_ref(s, "thread", pid, event.thread);
	if (s->loading) {
		snap_check(s,
			   id >= CPU_LIMIT_ID && !find(p, id) && (clock.kind == CLOCK_OF_HOST) == !clock.task,
			   "id");
		clock.task = clock.task ? task_get(clock.task) : NULL;
		timer = snapshot_made(s, add(p, id, &clock, event));
	}
	SNAP_WITHIN(s, "expiry_ns", timer->expiry_ns, 0, FOREVER);
	SNAP_WITHIN(s, "interval_ns", timer->interval_ns, 0, FOREVER);
	SNAP(s, "queued", timer->queued);
	SNAP_WITHIN(s, "overrun", timer->overrun, 0, INT_MAX);
	if (s->loading)
		schedule(timer, timer->expiry_ns, 0); /* it looks at its clock as soon as the loop runs */
}

void process_timers_snapshot(struct snapshot *s, struct process *p)
{
	SNAP_IF(s, "timers", p->timers) {
		p->timers = p->timers ?: snapshot_made(s, kalloc(sizeof *p->timers));
		SNAP_WITHIN(s, "next_id", p->timers->next_id, 0, INT_MAX);
		SNAP_TREE(s, "timer", timer, &p->timers->by_id, struct process_timer, node)
			timer_fields(s, p, timer);
	}
}
