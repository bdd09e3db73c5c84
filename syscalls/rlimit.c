/* getrlimit, setrlimit and prlimit64: the syscalls on a process's resource limits. */
#include "sentry/cache/cache.h"
#include "sentry/timers.h"
#include "syscalls/syscalls.h"

static bool may_limit(const struct task *t, const struct task *target)
{
	const struct cred *own = t->caller.cred, *its = target->caller.cred;
	return target == t || (ids_all(&its->uid, own->uid.real) && ids_all(&its->gid, own->gid.real)) ||
	       capable_in(own, its->ns, CAP_SYS_RESOURCE);
}

/* Either address may be NULL. */
static long exchange_limit(struct task *t, pid_t tid, uint32_t resource, gaddr_t new_addr, gaddr_t old_addr)
{
	struct rlimit new;
	if (new_addr.raw && copy_in(t, &new, new_addr, sizeof new))
		return -EFAULT;
	struct task *target = task_or_self(t, tid);
	if (!target)
		return -ESRCH;
	if (!may_limit(t, target))
		return -EPERM;
	if (resource >= RLIM_NLIMITS)
		return -EINVAL;
	struct rlimit old = target->process->rlimits[resource];
	if (new_addr.raw) {
		if (new.rlim_cur > new.rlim_max)
			return -EINVAL;
		if ((resource == RLIMIT_NOFILE && new.rlim_max > OPEN_FILES_MAX) ||
		    (new.rlim_max > old.rlim_max && !capable(t->caller.cred, CAP_SYS_RESOURCE)))
			return -EPERM;
		list_for_each(thread, &target->process->tasks, struct task, process_link)
			cache_recall(thread);
		target->process->rlimits[resource] = new;
		if (resource == RLIMIT_CPU)
			process_timers_update_limit(target->process);
	}
	return copy_out_optional(t, old_addr, &old, sizeof old);
}

long sys_getrlimit(struct task *t, const struct sysargs *a)
{
	long err = exchange_limit(t, 0, arg_uint(a, 0), gaddr(0), arg_addr(a, 1));
	return err || arg_addr(a, 1).raw ? err : -EFAULT;
}

long sys_setrlimit(struct task *t, const struct sysargs *a)
{
	return arg_addr(a, 1).raw ? exchange_limit(t, 0, arg_uint(a, 0), arg_addr(a, 1), gaddr(0)) : -EFAULT;
}

long sys_prlimit64(struct task *t, const struct sysargs *a)
{
	return exchange_limit(t, arg_int(a, 0), arg_uint(a, 1), arg_addr(a, 2), arg_addr(a, 3));
}
