/* The syscalls for the nice values and I/O priorities of a thread, a process group or a user. */
#include "syscalls/priority.h"

#include <linux/ioprio.h>

enum { IOPRIO_LEVELS = 8, NICE_PER_IOPRIO_LEVEL = 5 };

bool may_schedule(const struct task *t, const struct task *target)
{
	const struct cred *own = t->caller.cred, *its = target->caller.cred;
	return own->uid.effective == its->uid.effective || own->uid.effective == its->uid.real ||
	       capable_in(own, its->ns, CAP_SYS_NICE);
}

bool may_outrank(const struct task *t, const struct task *target)
{
	const struct cred *own = t->caller.cred, *its = target->caller.cred;
	return !(its->cap_permitted & ~own->cap_permitted) || capable_in(own, its->ns, CAP_SYS_NICE);
}

/* The form, from 1 to 40, in which a nice value is a limit and a result. */
static int nice_inverted(int nice)
{
	return NICE_MAX + 1 - nice;
}

bool nice_within_limit(const struct task *target, int nice)
{
	return (rlim_t)nice_inverted(nice) <= target->process->rlimits[RLIMIT_NICE].rlim_cur;
}

/* The tasks that a PRIO_ constant and a number name. */
struct selection {
	struct task *viewer;
	int which;
	uint32_t who;
};

static bool selected(struct selection s, const struct task *candidate)
{
	const struct caller *viewer = &s.viewer->caller;
	if (!caller_pid_nr(viewer, candidate->caller.tid))
		return false;
	if (s.which == PRIO_USER)
		return candidate->caller.cred->uid.real ==
		       (s.who ? uid_from_guest(viewer->cred, s.who) : viewer->cred->uid.real);
	return s.who ? caller_pid_nr(viewer, candidate->process->group) == (pid_t)s.who
		     : candidate->process->group == s.viewer->process->group;
}

/* The first if `after` is NULL. Gives NULL past the last. */
static struct task *selection_next(struct selection s, struct task *after)
{
	if (s.which == PRIO_PROCESS)
		return after ? NULL : task_or_self(s.viewer, (pid_t)s.who);
	struct list *tasks = &s.viewer->kernel->tasks;
	struct task *next =
		after ? list_next(tasks, after, kernel_link) : list_first(tasks, struct task, kernel_link);
	while (next && !selected(s, next))
		next = list_next(tasks, next, kernel_link);
	return next;
}

static bool selection_valid(struct selection s)
{
	return s.which >= PRIO_PROCESS && s.which <= PRIO_USER;
}

long sys_getpriority(struct task *t, const struct sysargs *a)
{
	struct selection s = { t, arg_int(a, 0), arg_uint(a, 1) };
	if (!selection_valid(s))
		return -EINVAL;
	int best = -ESRCH;
	for (struct task *each = NULL; (each = selection_next(s, each));)
		best = MAX(best, nice_inverted(each->sched.nice));
	return best;
}

static int set_nice(const struct task *t, struct task *target, int nice)
{
	if (!may_schedule(t, target))
		return -EPERM;
	if (nice < target->sched.nice && !nice_within_limit(target, nice) &&
	    !capable(t->caller.cred, CAP_SYS_NICE))
		return -EACCES;
	if (!may_outrank(t, target))
		return -EPERM;
	target->sched.nice = nice;
	return 0;
}

long sys_setpriority(struct task *t, const struct sysargs *a)
{
	struct selection s = { t, arg_int(a, 0), arg_uint(a, 1) };
	int nice = MAX(NICE_MIN, MIN(arg_int(a, 2), NICE_MAX));
	if (!selection_valid(s))
		return -EINVAL;
	int result = -ESRCH;
	for (struct task *each = NULL; (each = selection_next(s, each));) {
		int err = set_nice(t, each, nice);
		if (err || result == -ESRCH)
			result = err;
	}
	return result;
}

static struct selection ioprio_selection(struct task *t, const struct sysargs *a)
{
	return (struct selection){ t, arg_int(a, 0) - IOPRIO_WHO_PROCESS + PRIO_PROCESS, arg_uint(a, 1) };
}

/* A task with no I/O class gets one from its CPU scheduling. */
static int ioprio_in_effect(const struct sched *s)
{
	if (IOPRIO_PRIO_CLASS(s->ioprio) != IOPRIO_CLASS_NONE)
		return s->ioprio;
	int class = s->policy == SCHED_IDLE	 ? IOPRIO_CLASS_IDLE
		    : policy_realtime(s->policy) ? IOPRIO_CLASS_RT
						 : IOPRIO_CLASS_BE;
	return class << IOPRIO_CLASS_SHIFT | (s->nice - NICE_MIN) / NICE_PER_IOPRIO_LEVEL;
}

long sys_ioprio_get(struct task *t, const struct sysargs *a)
{
	struct selection s = ioprio_selection(t, a);
	if (!selection_valid(s))
		return -EINVAL;
	int best = -ESRCH;
	for (struct task *each = NULL; (each = selection_next(s, each));) {
		int ioprio = s.which == PRIO_PROCESS ? each->sched.ioprio : ioprio_in_effect(&each->sched);
		best = best < 0 ? ioprio : MIN(best, ioprio);
	}
	return best;
}

/* The bits above the level are hints for disks that this kernel does not have. */
int check_ioprio(const struct cred *cred, int ioprio)
{
	switch (IOPRIO_PRIO_CLASS(ioprio)) {
	case IOPRIO_CLASS_RT:
		if (!capable(cred, CAP_SYS_ADMIN) && !capable(cred, CAP_SYS_NICE))
			return -EPERM;
		__attribute__((fallthrough));
	case IOPRIO_CLASS_BE:
		return IOPRIO_PRIO_DATA(ioprio) < IOPRIO_LEVELS ? 0 : -EINVAL;
	case IOPRIO_CLASS_IDLE:
		return 0;
	case IOPRIO_CLASS_NONE:
		return ioprio ? -EINVAL : 0;
	default:
		return -EINVAL;
	}
}

static void share_ioprio(struct task *target, int ioprio)
{
	if (!target->sched.io_context)
		target->sched.io_context = unique_id();
	list_for_each(t, &target->kernel->tasks, struct task, kernel_link)
		if (t->sched.io_context == target->sched.io_context)
			t->sched.ioprio = ioprio;
}

long sys_ioprio_set(struct task *t, const struct sysargs *a)
{
	const struct cred *cred = t->caller.cred;
	struct selection s = ioprio_selection(t, a);
	uint16_t ioprio = arg_int(a, 2);
	int result = check_ioprio(cred, ioprio);
	if (result || !selection_valid(s))
		return result ?: -EINVAL;
	result = -ESRCH;
	for (struct task *each = NULL; (each = selection_next(s, each)); result = 0) {
		uid_t owner = each->caller.cred->uid.real;
		if ((owner != cred->uid.real && owner != cred->uid.effective &&
		     !capable(cred, CAP_SYS_NICE)) ||
		    !may_outrank(t, each))
			return -EPERM;
		share_ioprio(each, ioprio);
	}
	return result;
}
