/* The sched_* syscalls, which get and set a task's scheduling policy and CPU affinity. */
#include "sentry/lifecycle.h"
#include "syscalls/priority.h"

struct abi_sched_attr {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_ns, deadline_ns, period_ns;
	uint32_t util_min, util_max;
};

enum {
	ABI_SCHED_ATTR_SIZE_FIRST = offsetof(struct abi_sched_attr, util_min),
	ABI_SCHED_FLAG_RESET_ON_FORK = 0x01,
	ABI_SCHED_FLAG_KEEP_POLICY = 0x08,
	ABI_SCHED_FLAG_KEEP_PARAMS = 0x10,
	ABI_SCHED_FLAGS_UTIL_CLAMP = 0x60,
	ABI_SCHED_FLAGS_ALL = 0x7f,
};

#define DEADLINE_RUNTIME_MIN_NS 1024
#define DEADLINE_PERIOD_MIN_NS (100 * NS_PER_US)
#define DEADLINE_PERIOD_MAX_NS ((1 << 22) * NS_PER_US)
#define ROUND_ROBIN_SLICE_NS (ROUND_ROBIN_SLICE_MS * NS_PER_MS)
#define FAIR_SLICE_NS (4 * NS_PER_MS)

static bool policy_fair(int policy)
{
	return policy == SCHED_OTHER || policy == SCHED_BATCH;
}

static bool policy_valid(int policy)
{
	return policy_fair(policy) || policy_realtime(policy) || policy == SCHED_IDLE ||
	       policy == SCHED_DEADLINE;
}

static struct abi_sched_attr attr_of(const struct sched *s)
{
	return (struct abi_sched_attr){ .policy = s->policy,
					.flags = s->reset_on_fork ? ABI_SCHED_FLAG_RESET_ON_FORK : 0,
					.nice = policy_realtime(s->policy) || s->policy == SCHED_DEADLINE
							? 0
							: s->nice,
					.priority = s->priority,
					.runtime_ns = s->runtime_ns,
					.deadline_ns = s->deadline_ns,
					.period_ns = s->period_ns };
}

static bool attr_valid(const struct abi_sched_attr *attr)
{
	if (!policy_valid(attr->policy) || attr->priority > REALTIME_PRIORITY_MAX ||
	    policy_realtime(attr->policy) != (attr->priority != 0))
		return false;
	uint64_t period_ns = attr->period_ns ?: attr->deadline_ns;
	return attr->policy != SCHED_DEADLINE ||
	       (DEADLINE_RUNTIME_MIN_NS <= attr->runtime_ns && attr->runtime_ns <= attr->deadline_ns &&
		attr->deadline_ns <= period_ns && DEADLINE_PERIOD_MIN_NS <= period_ns &&
		period_ns <= DEADLINE_PERIOD_MAX_NS);
}

/* Linux's user_check_sched_setscheduler. */
static bool needs_privilege(const struct task *t, const struct task *target,
			    const struct abi_sched_attr *attr)
{
	const struct sched *now = &target->sched;
	int policy = attr->policy, priority = attr->priority;
	rlim_t priority_limit = target->process->rlimits[RLIMIT_RTPRIO].rlim_cur;
	if (policy_fair(policy) && attr->nice < now->nice && !nice_within_limit(target, attr->nice))
		return true;
	if (policy_realtime(policy) && policy != now->policy && !priority_limit)
		return true;
	if (priority > now->priority && (rlim_t)priority > priority_limit)
		return true;
	if (now->policy == SCHED_IDLE && policy != SCHED_IDLE && !nice_within_limit(target, now->nice))
		return true;
	return policy == SCHED_DEADLINE || !may_schedule(t, target) ||
	       (now->reset_on_fork && !(attr->flags & ABI_SCHED_FLAG_RESET_ON_FORK));
}

static int set_attr(struct task *t, struct task *target, const struct abi_sched_attr *attr)
{
	if (report_unknown_flags(t, attr->flags, ABI_SCHED_FLAGS_ALL) || !attr_valid(attr))
		return -EINVAL;
	if ((needs_privilege(t, target, attr) && !capable(t->caller.cred, CAP_SYS_NICE)) ||
	    !may_outrank(t, target))
		return -EPERM;
	if (attr->flags & ABI_SCHED_FLAGS_UTIL_CLAMP) {
		report_unsupported(t, "flags", attr->flags & ABI_SCHED_FLAGS_UTIL_CLAMP);
		return -EOPNOTSUPP;
	}
	struct sched *s = &target->sched;
	s->reset_on_fork = attr->flags & ABI_SCHED_FLAG_RESET_ON_FORK;
	if (attr->flags & ABI_SCHED_FLAG_KEEP_PARAMS)
		return 0;
	bool deadline = attr->policy == SCHED_DEADLINE;
	s->policy = attr->policy;
	s->priority = attr->priority;
	s->nice = policy_fair(s->policy) ? attr->nice : s->nice;
	s->runtime_ns = deadline ? attr->runtime_ns : 0;
	s->deadline_ns = deadline ? attr->deadline_ns : 0;
	s->period_ns = deadline ? attr->period_ns ?: attr->deadline_ns : 0;
	return 0;
}

/* A negative policy keeps the present one. */
static long set_policy(struct task *t, pid_t tid, int policy, gaddr_t param_addr)
{
	struct sched_param param;
	if (!param_addr.raw || tid < 0)
		return -EINVAL;
	if (copy_in(t, &param, param_addr, sizeof param))
		return -EFAULT;
	struct task *target = task_or_self(t, tid);
	if (!target)
		return -ESRCH;
	const struct sched *now = &target->sched;
	bool reset = policy < 0 ? now->reset_on_fork : policy & SCHED_RESET_ON_FORK;
	return set_attr(
		t, target,
		&(struct abi_sched_attr){ .policy = policy < 0 ? now->policy : policy & ~SCHED_RESET_ON_FORK,
					  .flags = reset ? ABI_SCHED_FLAG_RESET_ON_FORK : 0,
					  .nice = now->nice,
					  .priority = param.sched_priority });
}

long sys_sched_setscheduler(struct task *t, const struct sysargs *a)
{
	return arg_int(a, 1) < 0 ? -EINVAL : set_policy(t, arg_int(a, 0), arg_int(a, 1), arg_addr(a, 2));
}

long sys_sched_setparam(struct task *t, const struct sysargs *a)
{
	return set_policy(t, arg_int(a, 0), -1, arg_addr(a, 1));
}

/* Copies out the attributes of the task that the first argument names. */
static int get_sched(struct task *t, const struct sysargs *a, struct sched *out)
{
	if (arg_int(a, 0) < 0)
		return -EINVAL;
	const struct task *target = task_or_self(t, arg_int(a, 0));
	if (!target)
		return -ESRCH;
	*out = target->sched;
	return 0;
}

long sys_sched_getscheduler(struct task *t, const struct sysargs *a)
{
	struct sched s;
	return get_sched(t, a, &s) ?: s.policy | (s.reset_on_fork ? SCHED_RESET_ON_FORK : 0);
}

long sys_sched_getparam(struct task *t, const struct sysargs *a)
{
	struct sched s;
	if (!arg_addr(a, 1).raw)
		return -EINVAL;
	return get_sched(t, a, &s) ?: copy_out(t, arg_addr(a, 1), &s.priority, sizeof s.priority);
}

long sys_sched_rr_get_interval(struct task *t, const struct sysargs *a)
{
	struct sched s;
	int err = get_sched(t, a, &s);
	if (err)
		return err;
	bool endless = s.policy == SCHED_FIFO || s.policy == SCHED_DEADLINE;
	struct timespec slice = timespec_from_ns(endless		? 0
						 : s.policy == SCHED_RR ? ROUND_ROBIN_SLICE_NS
									: FAIR_SLICE_NS);
	return copy_out(t, arg_addr(a, 1), &slice, sizeof slice);
}

/* The struct says its own size. If that will not do, the guest is told ours. */
static int copy_attr_in(struct task *t, struct abi_sched_attr *attr, gaddr_t addr)
{
	uint32_t size;
	if (copy_in(t, &size, addr, sizeof size))
		return -EFAULT;
	size = size ?: ABI_SCHED_ATTR_SIZE_FIRST;
	int err = copy_struct_in(t, attr, sizeof *attr, ABI_SCHED_ATTR_SIZE_FIRST, addr, size);
	if (err == -EFAULT)
		return err;
	if (err) {
		copy_out(t, addr, &(uint32_t){ sizeof *attr }, sizeof size);
		return -E2BIG;
	}
	attr->nice = MAX(NICE_MIN, MIN(attr->nice, NICE_MAX));
	return attr->flags & ABI_SCHED_FLAGS_UTIL_CLAMP && size < sizeof *attr ? -EINVAL : 0;
}

long sys_sched_setattr(struct task *t, const struct sysargs *a)
{
	struct abi_sched_attr attr;
	if (!arg_addr(a, 1).raw || arg_int(a, 0) < 0 || report_unknown_flags(t, arg_uint(a, 2), 0))
		return -EINVAL;
	int err = copy_attr_in(t, &attr, arg_addr(a, 1));
	if (err || (int)attr.policy < 0)
		return err ?: -EINVAL;
	struct task *target = task_or_self(t, arg_int(a, 0));
	if (!target)
		return -ESRCH;
	struct abi_sched_attr now = attr_of(&target->sched);
	if (attr.flags & ABI_SCHED_FLAG_KEEP_POLICY) {
		attr.policy = now.policy;
		attr.flags = (attr.flags & ~ABI_SCHED_FLAG_RESET_ON_FORK) | now.flags;
	}
	if (attr.flags & ABI_SCHED_FLAG_KEEP_PARAMS) {
		now.policy = attr.policy;
		now.flags = attr.flags;
		attr = now;
	}
	return set_attr(t, target, &attr);
}

long sys_sched_getattr(struct task *t, const struct sysargs *a)
{
	uint32_t size = arg_uint(a, 2);
	struct sched s;
	if (!arg_addr(a, 1).raw || size < ABI_SCHED_ATTR_SIZE_FIRST || size > PAGE_BYTES ||
	    report_unknown_flags(t, arg_uint(a, 3), 0))
		return -EINVAL;
	int err = get_sched(t, a, &s);
	if (err)
		return err;
	uint8_t bytes[PAGE_BYTES] = { 0 };
	struct abi_sched_attr attr = attr_of(&s);
	attr.size = MIN(size, sizeof attr);
	memcpy(bytes, &attr, sizeof attr);
	return copy_out(t, arg_addr(a, 1), bytes, size);
}

long sys_sched_get_priority_max(struct task *t, const struct sysargs *a)
{
	if (!policy_valid(arg_int(a, 0)))
		return -EINVAL;
	return policy_realtime(arg_int(a, 0)) ? REALTIME_PRIORITY_MAX : 0;
}

long sys_sched_get_priority_min(struct task *t, const struct sysargs *a)
{
	return policy_valid(arg_int(a, 0)) ? policy_realtime(arg_int(a, 0)) : -EINVAL;
}

/* The guest's thread gave up its CPU to get here. */
long sys_sched_yield(struct task *t, const struct sysargs *a)
{
	return 0;
}

static uint32_t mask_bytes(const struct kernel *k)
{
	return CPU_ALLOC_SIZE(cpu_set_span(&k->config.cpus));
}

long sys_sched_getaffinity(struct task *t, const struct sysargs *a)
{
	uint32_t room = arg_uint(a, 1);
	uint32_t size = mask_bytes(t->kernel);
	if (room < size || room % sizeof(uint64_t))
		return -EINVAL;
	const struct task *target = task_or_self(t, arg_int(a, 0));
	if (!target)
		return -ESRCH;
	cpu_set_t set = target->sched.affinity;
	return copy_out(t, arg_addr(a, 2), &set, size) ?: (long)size;
}

long sys_sched_setaffinity(struct task *t, const struct sysargs *a)
{
	cpu_set_t set = { 0 };
	if (copy_in(t, &set, arg_addr(a, 2), MIN(arg_uint(a, 1), mask_bytes(t->kernel))))
		return -EFAULT;
	struct task *target = task_or_self(t, arg_int(a, 0));
	if (!target)
		return -ESRCH;
	if (!may_schedule(t, target) || !may_outrank(t, target))
		return -EPERM;
	CPU_AND(&set, &set, &target->container->cpus);
	if (!CPU_COUNT(&set))
		return -EINVAL;
	target->sched.affinity = set;
	target->affinity_changed = true;
	if (target != t && target->context && context_running(target->context))
		context_kick(target->context, false);
	return 0;
}

long sys_getcpu(struct task *t, const struct sysargs *a)
{
	int here = sched_getcpu(); /* the guest's thread is in the call, which runs here */
	uint32_t cpu = here >= 0 && CPU_ISSET(here, &t->sched.affinity)
			       ? here
			       : sched_cpu(&t->sched, caller_pid_nr(&t->caller, t->caller.tid)),
		 node = 0;
	int cpu_err = copy_out_optional(t, arg_addr(a, 0), &cpu, sizeof cpu);
	int node_err = copy_out_optional(t, arg_addr(a, 1), &node, sizeof node);
	return cpu_err ?: node_err;
}
