/* Sets up a sandbox's limits on memory and CPU, and enforces those that no cgroup keeps. */
#include "host/launcher/limit_monitor.h"

#include <sched.h>

#include "host/error.h"
#include "host/launcher/sample.h"
#include "host/launcher/services.h"

#define INTERVAL_NS_MIN (2 * NS_PER_MS)
#define INTERVAL_NS_CLOSE (20 * NS_PER_MS) /* for sharing the CPU, and for finding the peak */
#define INTERVAL_NS_MAX (200 * NS_PER_MS)
#define CPU_CREDIT_NS_MAX ((int64_t)INTERVAL_NS_CLOSE)
enum { FAULTED_BYTES_PER_NS = 2 }; /* about as fast as one CPU can take memory */
enum { IDLE_PER_SAMPLE = 4 };	   /* so sampling a great many stubs takes a fifth of a CPU at most */

static bool by_cgroup(const struct launcher *l, enum controller controller)
{
	return l->outcome.used.by_cgroup[controller];
}

/* A whole number of CPUs needs only an affinity. */
static bool has_cpu_fraction(const struct limits *limits)
{
	return limits->cpu_quota_us && limits->cpu_quota_us < (uint64_t)limits->cpu_count * CPU_PERIOD_US;
}

static bool pauses_for_cpu(const struct launcher *l)
{
	return has_cpu_fraction(&l->sandbox->limits) && !by_cgroup(l, CONTROLLER_CPU);
}

/* The longest wait in which no limit can be passed by much. */
static uint64_t safe_interval(const struct limits *limits, uint64_t room_bytes, uint64_t cpu_ns)
{
	uint64_t ns = limits->sample_often || has_cpu_fraction(limits) ? INTERVAL_NS_CLOSE : INTERVAL_NS_MAX;
	ns = MIN(ns, room_bytes / FAULTED_BYTES_PER_NS / limits->cpu_count);
	if (limits->cpu_time_ns)
		ns = MIN(ns, ns_until(limits->cpu_time_ns, cpu_ns) / limits->cpu_count);
	return MAX(ns, INTERVAL_NS_MIN);
}

uint64_t limit_monitor_first_interval(const struct limits *limits)
{
	return safe_interval(limits, limits->memory_bytes, 0);
}

static void ask_for_next_sample(struct launcher *l)
{
	struct message pace = { .type = MESSAGE_PACE, .interval_ns = l->monitor.interval_ns };
	if (launcher_announce(l, &pace))
		timer_start(&l->monitor.pause, deadline_after(INTERVAL_NS_MIN));
}

static void on_pause_over(struct timer *timer)
{
	struct launcher *l = container_of(timer, struct launcher, monitor.pause);
	kill(-l->sentry, SIGCONT);
	ask_for_next_sample(l);
}

int limit_monitor_prepare(struct launcher *l)
{
	struct limit_monitor *m = &l->monitor;
	const struct limits *limits = &l->sandbox->limits;
	const uint64_t wanted[CONTROLLER_COUNT] = { limits->memory_was_set ? limits->memory_bytes : 0,
						    has_cpu_fraction(limits) ? limits->cpu_quota_us : 0 };
	m->started_ns = m->sampled_ns = monotonic_now();
	m->pause.fire = on_pause_over;
	for (int i = 0; i < CONTROLLER_COUNT; i++)
		if (wanted[i])
			m->groups[i] =
				cgroup_find_place(i, text_of("sentry-%d-%lx", getpid(), m->started_ns));
	bool has_cgroup = m->groups[CONTROLLER_MEMORY].count || m->groups[CONTROLLER_CPU].count;
	if ((has_cgroup || pauses_for_cpu(l)) && cgroup_cleaner_start(&m->cleaner, m->groups))
		return -1;
	for (int i = 0; i < CONTROLLER_COUNT; i++)
		l->outcome.used.by_cgroup[i] = cgroup_try_limit(&m->groups[i], i, wanted[i]);
	bool sampled = (limits->memory_was_set && !by_cgroup(l, CONTROLLER_MEMORY)) || limits->cpu_time_ns ||
		       pauses_for_cpu(l);
	if (sampled && access("/proc/thread-self/children", R_OK))
		return error_set(
			"cannot keep a limit on memory or CPU: /proc does not list a process's children; "
			"mount it, on a Linux with CONFIG_PROC_CHILDREN");
	return 0;
}

/* Starting from the present CPU spreads sandboxes over the host. */
static int keep_to_cpus(int count)
{
	cpu_set_t allowed, chosen = { 0 };
	int first = sched_getcpu();
	if (sched_getaffinity(0, sizeof allowed, &allowed))
		return error_set("cannot read this process's CPUs: %m; leave out --cpus");
	for (int i = 0; i < CPU_SETSIZE && CPU_COUNT(&chosen) < count; i++)
		if (CPU_ISSET((first + i) % CPU_SETSIZE, &allowed))
			CPU_SET((first + i) % CPU_SETSIZE, &chosen);
	if (sched_setaffinity(0, sizeof chosen, &chosen))
		return error_set("cannot keep to %d CPUs: %m; leave out --cpus", count);
	return 0;
}

void limit_monitor_forked(struct launcher *l)
{
	cgroup_cleaner_watch(&l->monitor.cleaner, MAX(l->sentry, 0));
}

int limit_monitor_enter(const struct launcher *l)
{
	for (int i = 0; i < CONTROLLER_COUNT; i++) {
		const struct cgroup_directory *directory = l->monitor.groups[i].directories;
		if (by_cgroup(l, i) && !cgroup_join(directory, 0))
			return error_set("cannot join the cgroup %s: %m", directory->path);
	}
	return l->sandbox->limits.cpu_quota_us ? keep_to_cpus(l->sandbox->limits.cpu_count) : 0;
}

static void note_hit(struct launcher *l, enum limit limit)
{
	struct consumption *used = &l->outcome.used;
	if (l->monitor.limits_named & 1U << limit || l->timed_out || consumption_was_fatal(used))
		return;
	used->limits_hit |= 1U << limit;
	l->monitor.limits_named |= 1U << limit;
	limits_say_hit(&l->sandbox->limits, limit, by_cgroup(l, CONTROLLER_MEMORY),
		       l->monitor.files_fill_memory);
	if (consumption_was_fatal(used))
		timer_start(&l->timeout, 0);
}

int64_t serve_limit(struct launcher *l, struct message *request, struct message *reply)
{
	l->monitor.files_fill_memory = request->in_memory;
	if (request->limit < LIMIT_COUNT && !l->sandbox->engine) /* whose limits are not set by our flags */
		note_hit(l, request->limit);
	return 0;
}

void limit_monitor_check_cgroup(struct launcher *l)
{
	struct limit_monitor *m = &l->monitor;
	int64_t kills = by_cgroup(l, CONTROLLER_MEMORY) ? cgroup_oom_kills(&m->groups[CONTROLLER_MEMORY]) : 0;
	if (kills != m->oom_kills) {
		m->oom_kills = kills;
		note_hit(l, LIMIT_MEMORY);
		l->outcome.used.peak_memory_bytes = l->sandbox->limits.memory_bytes;
	}
}

/* One death may be enough, so each is waited for. */
static void kill_largest(struct launcher *l, pid_t largest)
{
	struct limit_monitor *m = &l->monitor;
	if (!largest || (m->victim && sample_holds_memory(m->victim)))
		return;
	note_hit(l, LIMIT_MEMORY);
	m->victim = largest;
	kill(largest, SIGKILL);
}

/* Returns how much room is left, or UINT64_MAX if a cgroup keeps the limit. Samples are then rare: the sentry
 * allocates for each, and if that comes while the host frees a process that it has killed, the host kills a
 * second. */
static uint64_t check_memory(struct launcher *l, struct sample sample, uint64_t memfd_bytes)
{
	const struct limits *limits = &l->sandbox->limits;
	uint64_t *peak = &l->outcome.used.peak_memory_bytes;
	bool polled = !by_cgroup(l, CONTROLLER_MEMORY);
	uint64_t bytes = sample.memory_bytes + memfd_bytes;
	if ((polled && bytes > limits->memory_bytes) ||
	    (limits->sample_often && bytes > *peak + *peak / 16)) {
		sample = sample_take(l, true);
		bytes = sample.memory_bytes + memfd_bytes;
		*peak = MAX(*peak, bytes);
	}
	if (polled && bytes > limits->memory_bytes)
		kill_largest(l, sample.largest);
	else
		l->monitor.victim = 0;
	limit_monitor_check_cgroup(l);
	return polled ? limits->memory_bytes - MIN(limits->memory_bytes, bytes) : UINT64_MAX;
}

/* Returns how long the sandbox must stand still to be within its share again. */
static uint64_t charge_cpu(struct launcher *l, uint64_t cpu_ns, uint64_t now)
{
	struct limit_monitor *m = &l->monitor;
	const struct limits *limits = &l->sandbox->limits;
	uint64_t spent_ns = ns_until(cpu_ns, l->outcome.used.cpu_ns), elapsed_ns = now - m->sampled_ns;
	l->outcome.used.cpu_ns += spent_ns;
	m->sampled_ns = now;
	if (limits->cpu_time_ns && cpu_ns >= limits->cpu_time_ns)
		note_hit(l, LIMIT_CPU_TIME);
	if (!pauses_for_cpu(l))
		return 0;
	m->cpu_debt_ns += (int64_t)(spent_ns - elapsed_ns / CPU_PERIOD_US * limits->cpu_quota_us);
	m->cpu_debt_ns = MAX(m->cpu_debt_ns, -CPU_CREDIT_NS_MAX);
	return MAX(m->cpu_debt_ns, 0) * CPU_PERIOD_US / limits->cpu_quota_us;
}

int64_t serve_sample(struct launcher *l, struct message *request, struct message *reply)
{
	struct limit_monitor *m = &l->monitor;
	uint64_t now = monotonic_now(), own_ns = clock_now(CLOCK_THREAD_CPUTIME_ID);
	struct sample sample = sample_take(l, false);
	uint64_t room_bytes = check_memory(l, sample, MIN(request->memfd_bytes, (uint64_t)INT64_MAX));
	uint64_t pause_ns = charge_cpu(l, sample.cpu_ns, now);
	own_ns = clock_now(CLOCK_THREAD_CPUTIME_ID) - own_ns;
	m->interval_ns =
		MAX(safe_interval(&l->sandbox->limits, room_bytes, sample.cpu_ns), own_ns * IDLE_PER_SAMPLE);
	if (pause_ns && !l->timed_out) {
		kill(-l->sentry, SIGSTOP);
		timer_start(&m->pause, deadline_after(pause_ns));
	} else {
		ask_for_next_sample(l);
	}
	return 0;
}

void limit_monitor_finish(struct launcher *l)
{
	const struct rusage *sentry = &l->monitor.sentry_usage;
	struct outcome *outcome = &l->outcome;
	struct consumption *used = &outcome->used;
	timer_stop(&l->monitor.pause);
	limit_monitor_check_cgroup(l);
	cgroup_cleaner_finish(&l->monitor.cleaner);
	used->wall_ns = monotonic_now() - l->monitor.started_ns;
	used->cpu_ns = MAX(used->cpu_ns, timeval_to_ns(sentry->ru_utime) + timeval_to_ns(sentry->ru_stime));
	used->peak_memory_bytes = MAX(used->peak_memory_bytes, (uint64_t)sentry->ru_maxrss * 1024);

	/* The host may have taken the sentry itself for the largest process. */
	bool killed_for_memory = outcome->kind == OUTCOME_SENTRY_DIED && outcome->wait_status == SIGKILL &&
				 used->limits_hit & 1U << LIMIT_MEMORY;
	if (killed_for_memory || consumption_was_fatal(used)) {
		outcome->kind = OUTCOME_ENDED;
		outcome->wait_status = SIGKILL;
	}
}
