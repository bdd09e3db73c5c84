/* wait4 and waitid: the syscalls that wait for a child to change state. */
#include <sys/wait.h>

#include "sentry/cpu_time.h"
#include "sentry/lifecycle.h"
#include "syscalls/syscalls.h"

enum { ABI_P_PIDFD = 3 };

static struct pid *find_pid(const struct task *t, pid_t nr)
{
	return pid_get(pid_find(pid_home(t->caller.tid), nr));
}

static int copy_usage_out(struct task *t, gaddr_t addr, const struct wait_result *result)
{
	struct rusage usage = cpu_time_to_rusage(result->time);
	paging_to_rusage(result->paging, &usage);
	return result->info.si_pid ? copy_out_optional(t, addr, &usage, sizeof usage) : 0;
}

long sys_wait4(struct task *t, const struct sysargs *a)
{
	pid_t nr = arg_int(a, 0);
	if (report_unknown_flags(t, arg_uint(a, 2),
				 WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL))
		return -EINVAL;
	if (nr == INT32_MIN)
		return -ESRCH;
	AUTO(pid) pid = nr ? find_pid(t, nr < 0 ? -nr : nr) : pid_get(t->process->group);
	struct wait_request request = { nr == -1 ? AMONG_ALL
					: nr > 0 ? AMONG_PID
						 : AMONG_GROUP,
					pid, arg_int(a, 2) | WEXITED };
	t->process->reads_child_usage |= !!arg_addr(a, 3).raw;
	struct wait_result result = { 0 };
	int err = task_wait(t, &request, &result);
	if (!err && result.info.si_pid)
		err = copy_out_optional(t, arg_addr(a, 1), &result.status, sizeof result.status);
	return err ?: copy_usage_out(t, arg_addr(a, 3), &result) ?: result.info.si_pid;
}

long sys_waitid(struct task *t, const struct sysargs *a)
{
	enum { EVENTS = WEXITED | WSTOPPED | WCONTINUED };
	int type = arg_int(a, 0), id = arg_int(a, 1), options = arg_int(a, 3);
	if (report_unknown_flags(t, arg_uint(a, 3),
				 EVENTS | WNOHANG | WNOWAIT | __WNOTHREAD | __WCLONE | __WALL) ||
	    !(options & EVENTS) || type < P_ALL || type > ABI_P_PIDFD ||
	    (type != P_ALL && id < (type == P_PID)))
		return -EINVAL;
	AUTO(file) f = type == ABI_P_PIDFD ? fd_get(t, id) : NULL;
	if (type == ABI_P_PIDFD && (!f || !pidfd_pid(f)))
		return -EBADF;
	bool nonblock = f && f->flags & O_NONBLOCK && !(options & WNOHANG);
	AUTO(pid) pid = f ? pid_get(pidfd_pid(f)) : id ? find_pid(t, id) : pid_get(t->process->group);
	struct wait_request request = { type == P_ALL	 ? AMONG_ALL
					: type == P_PGID ? AMONG_GROUP
							 : AMONG_PID,
					pid, options | (nonblock ? WNOHANG : 0) };
	t->process->reads_child_usage |= !!arg_addr(a, 4).raw;
	struct wait_result result = { 0 };
	int err = task_wait(t, &request, &result);
	if (err || (nonblock && !result.info.si_pid))
		return err ?: -EAGAIN;
	return copy_usage_out(t, arg_addr(a, 4), &result)
		       ?: copy_out_optional(t, arg_addr(a, 2), &result.info, offsetof(siginfo_t, si_utime));
}
