/* The syscalls that send signals: kill, tgkill, rt_sigqueueinfo and pidfd_send_signal. */
#include "sentry/filesystems.h"
#include "sentry/lifecycle.h"
#include "syscalls/syscalls.h"

enum { ABI_SIGINFO_BYTES = 48 }; /* what Linux keeps of a siginfo */
enum { ABI_PIDFD_SIGNAL_THREAD = 1, ABI_PIDFD_SIGNAL_THREAD_GROUP = 2, ABI_PIDFD_SIGNAL_PROCESS_GROUP = 4 };

/* A signal on its way. With no `info`, the receiver is told who sent it, and by which `code`. */
struct sending {
	struct task *from;
	int signo, code;
	const siginfo_t *info;
};

static int send_to(const struct sending *s, struct task *target, bool thread_only)
{
	if (!target)
		return -ESRCH;
	if (s->signo < 0 || s->signo > SIGNAL_MAX)
		return -EINVAL;
	if (!signal_permitted(s->from, target, s->signo))
		return -EPERM;
	if (!s->signo)
		return 0;
	siginfo_t info = signal_info_from(s->from, target->process, s->signo, s->code);
	/* Process 1 obeys SIGKILL and SIGSTOP only from outside its namespace, so those tell the truth. */
	if (s->info && !(SIGNAL_BIT(s->signo) & SIGNALS_UNBLOCKABLE))
		info = *s->info;
	return thread_only ? signal_send_task(target, &info) : signal_send_process(target->process, &info);
}

static int send_to_one_of_many(const struct sending *s, struct process *p)
{
	int err = send_to(s, p->leader, false);
	if (!err && s->signo)
		signal_before_start(p, s->signo);
	return err;
}

static int send_to_group(const struct sending *s, struct pid *group)
{
	int result = -ESRCH;
	if (!group)
		return result;
	list_for_each(p, &group->group_members, struct process, group_link) {
		int err = send_to_one_of_many(s, p);
		result = result ? err : 0;
	}
	return result;
}

static int send_to_all(const struct sending *s)
{
	int result = -ESRCH;
	list_for_each(t, &s->from->kernel->tasks, struct task, kernel_link) {
		struct process *p = t->process;
		if (p->leader != t || p == s->from->process || caller_pid_nr(&s->from->caller, p->pid) <= 1)
			continue;
		int err = send_to_one_of_many(s, p);
		result = err != -EPERM ? err : result == -ESRCH ? 0 : result;
	}
	return result;
}

long sys_kill(struct task *t, const struct sysargs *a)
{
	struct sending s = { t, arg_int(a, 1), SI_USER };
	pid_t pid = arg_int(a, 0);
	if (pid > 0)
		return send_to(&s, task_find(t, pid), false);
	if (pid == -1)
		return send_to_all(&s);
	return send_to_group(&s, pid ? pid_find(pid_home(t->caller.tid), -pid) : t->process->group);
}

/* `tgid` is NULL if any process will do. */
static int send_to_thread(const struct sending *s, const pid_t *tgid, pid_t tid)
{
	if (tid <= 0 || (tgid && *tgid <= 0))
		return -EINVAL;
	struct task *target = task_find(s->from, tid);
	if (target && tgid && caller_pid_nr(&s->from->caller, target->caller.pid) != *tgid)
		return -ESRCH;
	return send_to(s, target, true);
}

long sys_tkill(struct task *t, const struct sysargs *a)
{
	return send_to_thread(&(struct sending){ t, arg_int(a, 1), SI_TKILL }, NULL, arg_int(a, 0));
}

long sys_tgkill(struct task *t, const struct sysargs *a)
{
	return send_to_thread(&(struct sending){ t, arg_int(a, 2), SI_TKILL }, &(pid_t){ arg_int(a, 0) },
			      arg_int(a, 1));
}

/* A thread may forge the si_code of the kernel or of kill only in a signal to itself. */
static int read_info(struct task *t, siginfo_t *info, gaddr_t addr, pid_t target)
{
	*info = (siginfo_t){ 0 };
	if (copy_in(t, info, addr, ABI_SIGINFO_BYTES))
		return -EFAULT;
	bool forged = info->si_code >= 0 || info->si_code == SI_TKILL;
	return forged && target != caller_pid_nr(&t->caller, t->caller.tid) ? -EPERM : 0;
}

long sys_rt_sigqueueinfo(struct task *t, const struct sysargs *a)
{
	siginfo_t info;
	int err = read_info(t, &info, arg_addr(a, 2), arg_int(a, 0));
	info.si_signo = arg_int(a, 1);
	return err
		       ?: send_to(&(struct sending){ t, info.si_signo, .info = &info },
				  task_find(t, arg_int(a, 0)), false);
}

long sys_rt_tgsigqueueinfo(struct task *t, const struct sysargs *a)
{
	siginfo_t info;
	pid_t tgid = arg_int(a, 0), tid = arg_int(a, 1);
	int err = read_info(t, &info, arg_addr(a, 3), tid);
	if (err == -EPERM && (tgid <= 0 || tid <= 0))
		return -EINVAL;
	info.si_signo = arg_int(a, 2);
	return err ?: send_to_thread(&(struct sending){ t, info.si_signo, .info = &info }, &tgid, tid);
}

long sys_pidfd_send_signal(struct task *t, const struct sysargs *a)
{
	uint32_t scope = arg_uint(a, 3);
	if (report_unknown_flags(t, scope, ABI_PIDFD_SIGNAL_PROCESS_GROUP * 2 - 1) || !powerof2(scope))
		return -EINVAL;
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	struct pid *pid = f ? pidfd_pid(f) ?: procfs_directory_pid(&t->caller, f) : NULL;
	if (!pid)
		return -EBADF;
	pid_t nr = caller_pid_nr(&t->caller, pid);
	if (!nr)
		return -EINVAL;
	siginfo_t info;
	struct sending s = { t, arg_int(a, 1), SI_USER, arg_ulong(a, 2) ? &info : NULL };
	int err = s.info ? read_info(t, &info, arg_addr(a, 2), nr) : 0;
	if (err != -EFAULT && s.info && info.si_signo != s.signo)
		return -EINVAL;
	if (err || scope == ABI_PIDFD_SIGNAL_PROCESS_GROUP)
		return err ?: send_to_group(&s, pid);
	bool thread_only = scope ? scope == ABI_PIDFD_SIGNAL_THREAD : f->flags & ABI_PIDFD_THREAD;
	s.code = thread_only ? SI_TKILL : SI_USER;
	return send_to(&s, pid->task, thread_only);
}
