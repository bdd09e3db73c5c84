/* Allocates, looks up and frees tasks (guest threads) and their processes, for the whole kernel. */
#include "base/limits.h"
#include "common/heap.h"
#include "fs/mount.h"
#include "sentry/ipc/ipc.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/namespaces.h"
#include "sentry/seccomp.h"
#include "sentry/terminal.h"
#include "sentry/timers.h"

static size_t read_captured(const struct call_capture *capture, void *to, gaddr_t from, size_t size)
{
	if (from.raw != CAPTURED_PATH_ADDR)
		return 0;
	memcpy(to, capture->path, MIN(size, strlen(capture->path) + 1));
	return size;
}

static size_t write_captured(struct call_capture *capture, const void *from, size_t size)
{
	capture->output_size = MIN(size, sizeof capture->output);
	memcpy(capture->output, from, capture->output_size);
	return capture->output_size;
}

static size_t read_guest(struct caller *c, void *to, gaddr_t from, size_t size)
{
	struct task *t = task_of(c);
	if (t->capture)
		return read_captured(t->capture, to, from, size);
	if (mm_stack_gap(t, from.raw))
		mm_grow_stack(t, from.raw);
	return t->context ? context_read(t->context, to, from, size) : mm_read(t->mm, to, from, size);
}

static size_t write_guest(struct caller *c, gaddr_t to, const void *from, size_t size)
{
	struct task *t = task_of(c);
	if (t->capture)
		return write_captured(t->capture, from, size);
	const struct vma *v = mm_find(t->mm, to.raw);
	if (!v && !mm_grow_stack(t, to.raw))
		return 0;
	bool own = v && v->prot & PROT_WRITE && !(v->flags & VMA_SHARED) && size <= v->end - to.raw;
	bool may_delay = own && !c->killed; /* or the call never returns */
	return t->context ? context_write(t->context, to, from, size, may_delay)
			  : mm_write(t->mm, to, from, size);
}

static void before_sleep(struct sleeper *s)
{
	struct task *t = container_of(s, struct task, caller.sleeper);
	if (t->context)
		context_will_block(t->context);
}

static void raise_signal(struct caller *c, int signo)
{
	struct task *t = task_of(c);
	siginfo_t info = signal_info_from(t, t->process, signo, SI_USER);
	signal_send_task(t, &info);
}

static uint64_t soft_limit(struct caller *c, int resource)
{
	return task_of(c)->process->rlimits[resource].rlim_cur;
}

static void unsupported(struct caller *c, const char *what, uint64_t value)
{
	const struct observer *observer = task_of(c)->kernel->config.observer;
	if (observer)
		observer->unsupported(task_of(c), what, value);
}

static struct fs_context *own_fs_context(struct caller *c)
{
	return task_of(c)->fs;
}

static struct file *get_file(struct caller *c, int fd)
{
	return fd_get(task_of(c), fd);
}

static struct loop_table *own_loop_table(struct caller *c)
{
	return &task_of(c)->container->loops;
}

static const struct caller_ops task_caller_ops = {
	.read = read_guest,
	.write = write_guest,
	.raise = raise_signal,
	.rlimit = soft_limit,
	.unsupported = unsupported,
	.remap_inode = mm_remap_inode,
	.fs_context = own_fs_context,
	.get_file = get_file,
	.loop_table = own_loop_table,
	.jobs = &terminal_jobs,
};

int task_new(struct container *c, struct pid_ns *ns, struct cred *cred, struct task **out)
{
	if (!quota_try_charge(&c->tasks, 1)) {
		limit_hit(LIMIT_PIDS);
		return -EAGAIN;
	}
	struct task *t = kalloc(sizeof *t);
	struct pid *tid = t ? pid_new(ns) : NULL;
	if (!tid) {
		kfree(t);
		quota_refund(&c->tasks, 1);
		return -ENOMEM;
	}
	t->caller = (struct caller){
		.ops = &task_caller_ops, .cred = cred_get(cred), .vfs = c->kernel->vfs, .tid = tid
	};
	t->caller.sleeper.before_sleep = before_sleep;
	t->refs = 1;
	t->kernel = c->kernel;
	t->container = c;
	t->start_ns = monotonic_now();
	t->altstack.flags = SS_DISABLE;
	t->regs.syscall_number = -1;
	*out = t;
	return 0;
}

int task_found_process(struct task *t)
{
	struct process *p = kalloc(sizeof *p);
	if (!p)
		return -ENOMEM;
	t->process = p;
	p->leader = t;
	t->caller.pid = p->pid = pid_get(t->caller.tid);
	return 0;
}

void task_join_process(struct task *t, struct process *p)
{
	t->process = p;
	t->anchor = task_get(p->leader);
	t->caller.pid = p->pid;
}

void task_publish(struct task *t)
{
	struct process *p = t->process;
	t->caller.tid->task = task_get(t);
	list_append(&t->kernel->tasks, &t->kernel_link);
	t->kernel->tasks_started++;
	list_append(&p->tasks, &t->process_link);
	p->task_count++;
	if (p->leader != t)
		return;
	if (p->parent)
		list_append(&p->parent->children, &p->sibling);
	struct pid_ns *ns = pid_home(p->pid);
	if (pid_nr(p->pid, ns) == 1)
		ns->reaper = p;
}

void task_release_resources(struct task *t)
{
	ipc_task_exit(t);
	task_switch_mm(t, NULL, NULL);
	fd_table_put(steal(t->files));
	fs_context_put(steal(t->fs));
	seccomp_filter_put(steal(t->seccomp));
	namespaces_put(&t->ns);
}

struct task *task_get(struct task *t)
{
	t->refs++;
	return t;
}

static void process_free(struct process *p)
{
	process_timers_free(p);
	signal_queue_clear(p, &p->signals);
	sighand_put(p->sighand);
	pid_put(p->pid);
	pid_put(p->group);
	pid_put(p->session);
	kfree(p);
}

void task_put(struct task *t)
{
	while (t && !--t->refs) {
		struct task *anchor = t->anchor;
		if (!anchor && t->process)
			process_free(t->process);
		quota_refund(&t->container->tasks, 1);
		seccomp_filter_put(t->seccomp);
		pid_put(t->caller.tid);
		cred_put(t->caller.cred);
		kfree(t);
		t = anchor;
	}
}

struct task *task_find(const struct task *viewer, pid_t tid)
{
	struct pid *pid = tid > 0 ? pid_find(pid_home(viewer->caller.tid), tid) : NULL;
	return pid ? pid->task : NULL;
}

struct mm *task_get_mm(const struct task *t)
{
	return t->mm ? mm_get(t->mm) : NULL;
}

void task_set_comm(struct task *t, const char *name)
{
	memset(t->comm, 0, sizeof t->comm);
	memcpy(t->comm, name, strnlen(name, sizeof t->comm - 1));
}

char task_state(const struct task *t)
{
	if (t->exited)
		return 'Z';
	if (t->tracee.stop)
		return 't';
	if (t->stopped)
		return 'T';
	return sleeper_asleep(&t->caller.sleeper) || t == t->container->init ? 'S' : 'R';
}

bool task_may_inspect(const struct task *t, const struct task *target)
{
	const struct cred *mine = t->caller.cred, *theirs = target->caller.cred;
	if (t->process != target->process && !domain_within(theirs->domain, mine->domain))
		return false;
	if (t->process == target->process || capable_in(mine, theirs->ns, CAP_SYS_PTRACE))
		return true;
	return ids_all(&theirs->uid, mine->uid.fs) && ids_all(&theirs->gid, mine->gid.fs) &&
	       mine->ns == theirs->ns && !(theirs->cap_permitted & ~mine->cap_permitted) &&
	       (!target->mm || target->mm->dumpable);
}

uint64_t task_deadline(struct task *t, uint64_t timeout_ns)
{
	if (!t->restart.resumed)
		t->restart.deadline = caller_deadline(&t->caller, timeout_ns);
	return t->restart.deadline;
}
