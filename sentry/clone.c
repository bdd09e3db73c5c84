/* Creates processes and threads, for fork, vfork, clone and clone3. */
#include <linux/sched.h>

#include "fs/mount.h"
#include "fs/negative_cache.h"
#include "fs/vfs.h"
#include "platform/fpu_x86_64.h"
#include "sentry/cache/cache.h"
#include "sentry/ipc/ipc.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/namespaces.h"
#include "sentry/ptrace.h"
#include "sentry/seccomp.h"
#include "sentry/terminal.h"
#include "sentry/timers.h"

static bool has_all(uint64_t flags, uint64_t wanted)
{
	return (flags & wanted) == wanted;
}

static bool flags_conflict(const struct task *t, uint64_t flags)
{
	struct pid_ns *own_ns = pid_home(t->caller.tid);
	bool elsewhere = t->ns.pid != own_ns;
	return (flags & CLONE_FS && flags & (CLONE_NEWNS | CLONE_NEWUSER)) ||
	       (flags & CLONE_THREAD &&
		(!(flags & CLONE_SIGHAND) || flags & (CLONE_NEWUSER | CLONE_NEWPID))) ||
	       (flags & CLONE_SIGHAND && !(flags & CLONE_VM)) ||
	       (flags & (CLONE_THREAD | CLONE_NEWPID) && elsewhere) ||
	       (flags & CLONE_PARENT && own_ns->reaper == t->process) ||
	       has_all(flags, CLONE_NEWIPC | CLONE_SYSVSEM) ||
	       has_all(flags, CLONE_SIGHAND | CLONE_CLEAR_SIGHAND);
}

static bool over_nproc_limit(const struct task *t)
{
	const struct cred *cred = t->caller.cred;
	uint64_t limit = t->process->rlimits[RLIMIT_NPROC].rlim_cur, count = 0;
	if (t->container->tasks.used < limit || cred->uid.real == 0 || capable(cred, CAP_SYS_RESOURCE) ||
	    capable(cred, CAP_SYS_ADMIN))
		return false;
	list_for_each(other, &t->kernel->tasks, struct task, kernel_link)
		count += other->caller.cred->uid.real == cred->uid.real;
	return count >= limit;
}

/* The child's identity depends on its namespaces, and those on its credentials and its root. */
static int make_child(struct task *t, uint64_t flags, struct task **out)
{
	AUTO(cred) cred = cred_get(t->caller.cred);
	AUTO(fs_context) fs = flags & CLONE_FS ? fs_context_get(t->fs) : fs_context_copy(t->fs);
	struct namespaces ns;
	int err = fs ? namespaces_clone(&ns, &t->ns, flags & CLONE_NAMESPACES, &cred, fs) : -ENOMEM;
	if (err)
		return err;
	err = task_new(t->container, ns.pid, cred, out);
	if (err) {
		namespaces_put(&ns);
		return err;
	}
	struct task *child = *out;
	if (cred == t->caller.cred && ns.mount == t->ns.mount)
		child->caller.view = caller_view(&t->caller);
	child->ns = ns;
	child->fs = steal(fs);
	child->files = flags & CLONE_FILES ? fd_table_get(t->files) : fd_table_copy(t->files);
	return child->files ? ipc_task_clone(child, t, flags) : -ENOMEM;
}

/* A namespace's first process must be its process 1. */
static int choose_numbers(const struct task *t, struct pid *pid, const struct clone_request *r)
{
	if (r->number_count > (size_t)pid->depth + 1)
		return -EINVAL;
	for (size_t i = 0; i < r->number_count; i++) {
		int depth = pid->depth - (int)i;
		const struct pid_ns *ns = pid->numbers[depth].ns;
		pid_t nr = r->numbers[i];
		if (nr < 1 || nr >= PID_LIMIT || (nr != 1 && !ns->reaper))
			return -EINVAL;
		if (!capable_in(t->caller.cred, ns->owner, CAP_SYS_ADMIN) &&
		    !capable_in(t->caller.cred, ns->owner, CAP_CHECKPOINT_RESTORE))
			return -EPERM;
		if (pid_renumber(pid, depth, nr))
			return -EEXIST;
	}
	return 0;
}

static int make_process(struct task *t, struct task *child, const struct clone_request *r)
{
	const struct process *from = t->process;
	if (task_found_process(child))
		return -ENOMEM;
	struct process *p = child->process;
	if (r->flags & CLONE_SIGHAND) {
		p->sighand = from->sighand;
		p->sighand->refs++;
	} else if (!(p->sighand = sighand_new(from->sighand))) {
		return -ENOMEM;
	}
	if (r->flags & CLONE_CLEAR_SIGHAND)
		sighand_reset_handlers(p->sighand);
	memcpy(p->rlimits, from->rlimits, sizeof p->rlimits);
	p->oom_score_adj = from->oom_score_adj;
	p->core_filter_changes = from->core_filter_changes;
	p->command = from->command;
	p->refuses_exec_gain = from->refuses_exec_gain && !from->children_may_gain_exec;
	p->exit_signal = r->flags & CLONE_PARENT ? from->exit_signal : r->exit_signal;
	return 0;
}

/* A vfork child borrows its parent's context, once it is sure to start, unless a tracer may look at that. A
 * borrowed context is never lent again, since a borrower that is killed must be able to give it back. */
static bool borrows_context(const struct task *t, uint64_t flags)
{
	return has_all(flags, CLONE_VM | CLONE_VFORK) && !t->tracee.tracer && !t->context_borrowed;
}

static int make_memory(struct task *t, struct task *child, uint64_t flags)
{
	int err = 0;
	if (flags & CLONE_VM)
		child->mm = mm_get(t->mm);
	else
		err = mm_fork(t, &child->mm);
	if (!err && !(flags & CLONE_THREAD))
		child->process->space_cpu_counted_ns = space_cpu_ns(child->mm->space);
	return err || borrows_context(t, flags) ? err : context_new(child->mm->space, &child->context);
}

static void inherit(const struct task *t, struct task *child, const struct clone_request *r)
{
	child->regs = t->regs;
	child->regs.result = 0;
	child->regs.syscall_number = -1;
	child->regs.sp = r->stack_pointer ?: t->regs.sp;
	if (r->flags & CLONE_SETTLS)
		child->regs.tls = r->tls;
	if (r->flags & CLONE_CHILD_SETTID)
		child->set_tid = r->child_tid;
	if (r->flags & CLONE_CHILD_CLEARTID)
		child->clear_tid = r->child_tid;
	if ((r->flags & (CLONE_VM | CLONE_VFORK)) != CLONE_VM)
		child->altstack = t->altstack;
	child->blocked = t->blocked;
	memcpy(child->comm, t->comm, sizeof child->comm);
	child->no_new_privs = t->no_new_privs;
	child->seccomp = seccomp_filter_get(t->seccomp);
	child->memory_policy = t->memory_policy;
	child->personality = t->personality;
	child->sched = sched_for_child(&t->sched);
	if (t->sched.io_context && !(r->flags & CLONE_IO))
		child->sched.io_context = unique_id();
	affinity_inherit(t, child);
}

/* Returns a reserved descriptor, whose number the guest has been told. */
static int reserve_pidfd(struct task *t, gaddr_t where)
{
	int fd = fd_table_reserve(&t->caller, t->files, 0);
	if (fd < 0 || !copy_out(t, where, &fd, sizeof fd))
		return fd;
	fd_table_fill(t->files, fd, NULL, false);
	return -EFAULT;
}

/* The last steps that can fail. The kernel lock is then kept until the child is published. */
static int finish_preparing(struct task *t, struct task *child, const struct clone_request *r)
{
	AUTO(file) pidfd = NULL;
	int fd = -1;
	if (r->flags & CLONE_PIDFD) {
		pidfd = pidfd_new(t, child->caller.tid, r->flags & CLONE_THREAD ? ABI_PIDFD_THREAD : 0);
		fd = pidfd ? reserve_pidfd(t, r->pidfd) : -ENOMEM;
		if (fd < 0)
			return fd;
	}
	if (r->flags & CLONE_PARENT_SETTID) {
		pid_t tid = caller_pid_nr(&t->caller, child->caller.tid);
		copy_out(t, r->parent_tid, &tid, sizeof tid); /* Linux ignores a fault here too */
	}
	/* A new thread would miss an exit or a stop that has begun. */
	int err = t->caller.killed || t->stop_pending ? -ERESTARTNOINTR : 0;
	const struct pid_ns *ns = child->ns.pid;
	if (!err && (ns->dead || (!ns->reaper && pid_nr(child->caller.tid, ns) != 1)))
		err = -ENOMEM;
	if (fd >= 0)
		fd_table_fill(t->files, fd, err ? NULL : pidfd, true);
	return err;
}

static void place_process(struct task *t, struct process *p, uint64_t flags)
{
	p->parent = flags & CLONE_PARENT ? t->process->parent : t->process;
	p->parent_thread = flags & CLONE_PARENT ? t->process->parent_thread : t;
	process_move(p, t->process->group, t->process->session);
	terminal_fork(p, t->process);
	process_timers_update_limit(p);
}

static void await_vfork(struct task *t, struct task *child)
{
	while (child->vfork_parent && !t->caller.killed)
		sleeper_sleep(&t->caller.sleeper, FOREVER);
	child->vfork_parent = NULL;
}

long task_clone(struct task *t, const struct clone_request *r)
{
	if (flags_conflict(t, r->flags))
		return -EINVAL;
	if (r->flags & CLONE_SETTLS && r->tls >= USER_ADDRESS_END)
		return -EPERM;
	if (t->caller.interrupted)
		return -ERESTARTNOINTR;
	t->group_signals = 0;
	context_will_block(t->context);
	vfs_leave_descriptors(t->kernel->vfs, t->container->tasks.used + 1);
	struct worker *worker = over_nproc_limit(t) ? NULL : worker_reserve(t->kernel->workers);
	if (!worker)
		return -EAGAIN;
	AUTO(task) child = NULL;
	int err = make_child(t, r->flags, &child) ?: choose_numbers(t, child->caller.tid, r);
	if (!err && r->flags & CLONE_THREAD)
		task_join_process(child, t->process);
	else if (!err)
		err = make_process(t, child, r);
	err = err ?: make_memory(t, child, r->flags) ?: finish_preparing(t, child, r);
	if (err) {
		worker_start(worker, NULL);
		if (child)
			task_release_resources(child);
		return err;
	}

	struct fpu fpu __attribute__((uninitialized));
	context_get_fpu(t->context, &fpu);
	inherit(t, child, r);
	if (!child->context) {
		cache_note_written(t);
		context_leave_thread(t->context);
		child->context = steal(t->context);
		child->context_borrowed = true;
	} else {
		context_set_fpu(child->context, &fpu);
	}
	if (!(r->flags & CLONE_THREAD))
		place_process(t, child->process, r->flags);
	task_publish(child);
	worker_start(worker, child);
	for (sigmask_t missed = r->flags & CLONE_THREAD ? 0 : t->group_signals; missed; missed &= missed - 1)
		signal_process(child->process, __builtin_ctzll(missed) + 1);
	child->vfork_parent = r->flags & CLONE_VFORK ? t : NULL;

	pid_t tid = caller_pid_nr(&t->caller, child->caller.tid);
	int event = ptrace_inherit(t, child, r->flags, r->exit_signal);
	if (event && t->context)
		ptrace_event(t, event, tid);
	if (r->flags & CLONE_VFORK) {
		bool lent = !t->context;
		await_vfork(t, child);
		if (lent && t->context)
			context_set_fpu(t->context, &fpu);
		ptrace_event(t, PTRACE_EVENT_VFORK_DONE, tid);
	}
	return tid;
}
