/* unshare(2) and setns(2): a task leaves what it shares, or joins another's namespaces. */
#include "fs/mount.h"
#include "net/namespace.h"
#include "sentry/cgroup_ns.h"
#include "sentry/exec_cred.h"
#include "sentry/ipc/namespace.h"
#include "sentry/lifecycle.h"
#include "sentry/ns_file.h"
#include "sentry/uts.h"
#include "syscalls/syscalls.h"

static bool shares_memory(const struct task *t)
{
	list_for_each(other, &t->kernel->tasks, struct task, kernel_link)
		if (other != t && other->mm == t->mm)
			return true;
	return false;
}

static uint64_t with_implied_flags(uint64_t flags)
{
	if (flags & CLONE_VM)
		flags |= CLONE_SIGHAND;
	if (flags & (CLONE_NEWUSER | CLONE_SIGHAND))
		flags |= CLONE_THREAD;
	if (flags & (CLONE_NEWUSER | CLONE_NEWNS))
		flags |= CLONE_FS;
	if (flags & CLONE_NEWIPC)
		flags |= CLONE_SYSVSEM;
	return flags;
}

/* Threads, handlers and memory cannot be parted, so asking for that only checks that they are not shared. */
static bool may_unshare(const struct task *t, uint64_t flags)
{
	return !(flags & CLONE_THREAD && t->process->task_count > 1) &&
	       !(flags & CLONE_SIGHAND && t->process->sighand->refs > 1) &&
	       !(flags & CLONE_VM && shares_memory(t)) &&
	       !(flags & CLONE_NEWPID && t->ns.pid != pid_home(t->caller.tid));
}

#define SWAP(a, b)                           \
	({                                   \
		__typeof__(a) swapped = (a); \
		(a) = (b);                   \
		(b) = swapped;               \
	})

long sys_unshare(struct task *t, const struct sysargs *a)
{
	const uint64_t known = CLONE_NAMESPACES | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM | CLONE_FS |
			       CLONE_FILES | CLONE_SYSVSEM;
	uint64_t flags = with_implied_flags(arg_ulong(a, 0));
	if (report_unknown_flags(t, flags, known) || !may_unshare(t, flags))
		return -EINVAL;
	AUTO(cred) cred = cred_get(t->caller.cred);
	AUTO(fs_context) fs = flags & CLONE_FS ? fs_context_copy(t->fs) : fs_context_get(t->fs);
	struct fd_table *files = flags & CLONE_FILES && fd_table_shared(t->files) ? fd_table_copy(t->files)
										  : fd_table_get(t->files);
	struct namespaces ns = { 0 };
	int err = fs && files ? namespaces_clone(&ns, &t->ns, flags, &cred, fs) : -ENOMEM;
	if (!err) {
		if (flags & CLONE_SYSVSEM)
			ipc_task_exit(t);
		task_set_cred(t, steal(cred));
		SWAP(t->fs, fs);
		SWAP(t->files, files);
		SWAP(t->ns, ns);
	}
	namespaces_put(&ns);
	fd_table_put(files);
	return err;
}

static int check_user_ns(const struct task *t, const struct user_ns *ns)
{
	if (ns == t->caller.cred->ns || t->process->task_count > 1 || fs_context_shared(t->fs))
		return -EINVAL;
	return capable_in(t->caller.cred, ns, CAP_SYS_ADMIN) ? 0 : -EPERM;
}

static bool administers(const struct cred *cred, const struct namespaces *set, int kinds)
{
	return (!(kinds & CLONE_NEWPID) || capable_in(cred, set->pid->owner, CAP_SYS_ADMIN)) &&
	       (!(kinds & CLONE_NEWNET) || capable_in(cred, set->net->owner, CAP_SYS_ADMIN)) &&
	       (!(kinds & CLONE_NEWIPC) || capable_in(cred, set->ipc->owner, CAP_SYS_ADMIN)) &&
	       (!(kinds & CLONE_NEWUTS) || capable_in(cred, set->uts->owner, CAP_SYS_ADMIN)) &&
	       (!(kinds & CLONE_NEWCGROUP) || capable_in(cred, set->cgroup->owner, CAP_SYS_ADMIN)) &&
	       (!(kinds & CLONE_NEWNS) || (capable_in(cred, set->mount->owner, CAP_SYS_ADMIN) &&
					   capable_in(cred, cred->ns, CAP_SYS_CHROOT)));
}

/* Joins all that `to->kind` names, or none. */
static int join(struct task *t, const struct ns_handle *to)
{
	int kinds = to->kind, err = kinds & CLONE_NEWUSER ? check_user_ns(t, to->user) : 0;
	if (err)
		return err;
	AUTO(cred) cred =
		kinds & CLONE_NEWUSER ? cred_entering(t->caller.cred, to->user) : cred_get(t->caller.cred);
	if (!cred)
		return -ENOMEM;
	if (!capable_in(t->caller.cred, cred->ns, CAP_SYS_ADMIN) || !administers(cred, &to->set, kinds))
		return -EPERM;
	if ((kinds & CLONE_NEWNS && fs_context_shared(t->fs)) ||
	    (kinds & CLONE_NEWPID && !pid_ns_within(to->set.pid, pid_home(t->caller.tid))))
		return -EINVAL;
	task_set_cred(t, steal(cred));
	if (kinds & CLONE_NEWIPC)
		ipc_task_exit(t);
	if (kinds & CLONE_NEWNS)
		fs_context_enter(t->fs, to->set.mount);
	namespaces_assign(&t->ns, &to->set, kinds);
	return 0;
}

static int join_process(struct task *t, const struct pid *pid, int kinds)
{
	const struct task *target = pid->task;
	if (!kinds || report_unknown_flags(t, (uint32_t)kinds, CLONE_NAMESPACES))
		return -EINVAL;
	if (!target || !target->ns.mount)
		return -ESRCH;
	if (!task_may_inspect(t, target))
		return -EPERM;
	struct ns_handle to = ns_handle_of_task(target, kinds);
	return join(t, &to);
}

long sys_setns(struct task *t, const struct sysargs *a)
{
	int kinds = arg_int(a, 1);
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	if (!f)
		return -EBADF;
	if (pidfd_pid(f))
		return join_process(t, pidfd_pid(f), kinds);
	const struct ns_handle *ns = ns_handle_of_file(f);
	return ns && (!kinds || kinds == ns->kind) ? join(t, ns) : -EINVAL;
}
