/* Tasks and processes in a snapshot. A process is saved with its leader. */
#include "common/syscalls.h"
#include "fs/tty/snapshot.h"
#include "net/snapshot/snapshot.h"
#include "sentry/cpu_time.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "sentry/seccomp.h"
#include "sentry/signal/internal.h"
#include "sentry/snapshot/snapshot.h"

static void *create_sighand(struct snapshot *s, void *object)
{
	struct sighand *sighand = object ?: snapshot_made(s, sighand_new(NULL));
	SNAP_ABI(s, "actions", sighand->actions);
	SNAP(s, "rank", sighand->rank);
	snap_check(s, !sighand->actions[SIGKILL].handler && !sighand->actions[SIGSTOP].handler, "actions");
	return sighand;
}

static struct sighand *sighand_get(struct sighand *sighand)
{
	sighand->refs++;
	return sighand;
}

extern const struct snapshot_kind sighand_snapshot;
SNAPSHOT_KIND(sighand, .create = create_sighand);

/* A load leaves `*time` as `now` was. */
static void cpu_time_fields(struct snapshot *s, const char *name, struct cpu_time *time, struct cpu_time now)
{
	SNAP_IF(s, name, true) {
		SNAP_WITHIN(s, "user_ns", now.user_ns, 0, FOREVER);
		SNAP_WITHIN(s, "system_ns", now.system_ns, 0, FOREVER);
	}
	if (s->loading)
		*time = now;
}

static void paging_fields(struct snapshot *s, const char *name, struct paging *paging, struct paging now)
{
	SNAP_IF(s, name, true) {
		SNAP(s, "peak_bytes", now.peak_bytes);
		SNAP(s, "minor_faults", now.minor_faults);
		SNAP(s, "major_faults", now.major_faults);
		SNAP(s, "sleeps", now.sleeps);
	}
	if (s->loading)
		*paging = now;
}

static void io_fields(struct snapshot *s, struct io_counts *io)
{
	SNAP(s, "read_calls", io->reads.calls);
	SNAP(s, "read_bytes", io->reads.bytes);
	SNAP(s, "write_calls", io->writes.calls);
	SNAP(s, "write_bytes", io->writes.bytes);
}

static void usage_fields(struct snapshot *s, struct process *p)
{
	cpu_time_fields(s, "cpu_time", &p->exited_time, s->loading ? p->exited_time : process_cpu_time(p));
	cpu_time_fields(s, "children_cpu_time", &p->children_time, p->children_time);
	paging_fields(s, "paging", &p->past_paging, s->loading ? p->past_paging : process_paging(p));
	paging_fields(s, "children_paging", &p->children_paging, p->children_paging);
	SNAP(s, "reads_child_usage", p->reads_child_usage);
	io_fields(s, &p->io);
}

static void process_fields(struct snapshot *s, struct process *p)
{
	struct task *parent = snap_need(s, "parent", task, p->parent->leader);
	struct task *thread = snap_ref(s, "parent_thread", task, p->parent_thread);
	snap_check(s, !thread || (thread->process == parent->process && !thread->exited), "parent_thread");
	p->parent_thread = thread;
	struct pid *group = snap_need(s, "group", pid, p->group),
		   *session = snap_need(s, "session", pid, p->session);
	if (s->loading) {
		p->parent = parent->process;
		process_move(p, group, session);
	}
	SNAP_HOLD(s, "sighand", sighand, p->sighand);
	snap_check(s, p->sighand, "sighand");
	SNAP(s, "subreaper", p->subreaper);
	SNAP(s, "refuses_exec_gain", p->refuses_exec_gain);
	SNAP(s, "children_may_gain_exec", p->children_may_gain_exec);
	SNAP(s, "has_execed", p->has_execed);
	SNAP_WITHIN(s, "command", p->command, 0, INT64_MAX);
	SNAP_WITHIN(s, "exit_signal", p->exit_signal, 0, UINT8_MAX);
	SNAP(s, "zombie", p->zombie);
	SNAP(s, "exit_status", p->exit_status);
	SNAP_WITHIN(s, "stop_signal", p->stop_signal, 0, SIGNAL_MAX);
	SNAP(s, "unreported_status", p->unreported_status);
	SNAP_ABI(s, "rlimits", p->rlimits);
	SNAP(s, "oom_score_adj", p->oom_score_adj);
	SNAP(s, "core_filter_changes", p->core_filter_changes);
	usage_fields(s, p);
	if (s->loading)
		p->exiting = p->zombie;
}

static void sched_fields(struct snapshot *s, struct task *t)
{
	struct sched *sched = &t->sched;
	SNAP_WITHIN(s, "nice", sched->nice, NICE_MIN, NICE_MAX);
	SNAP(s, "policy", sched->policy);
	SNAP_WITHIN(s, "priority", sched->priority, 0, REALTIME_PRIORITY_MAX);
	SNAP(s, "reset_on_fork", sched->reset_on_fork);
	SNAP(s, "runtime_ns", sched->runtime_ns);
	SNAP(s, "deadline_ns", sched->deadline_ns);
	SNAP(s, "period_ns", sched->period_ns);
	SNAP(s, "ioprio", sched->ioprio);
	SNAP(s, "io_context", sched->io_context);
	SNAP(s, "timer_slack_ns", sched->timer_slack_ns);
	SNAP(s, "default_timer_slack_ns", sched->default_timer_slack_ns);
	SNAP(s, "no_huge_pages", sched->no_huge_pages);
	/* Where none of its processors is to be had, it gets all that are. */
	SNAP_IF(s, "affinity", !CPU_EQUAL(&sched->affinity, &t->container->cpus)) {
		cpu_set_t chosen = sched->affinity;
		SNAP_ABI(s, "cpus", chosen);
		CPU_AND(&chosen, &chosen, &t->container->cpus);
		if (s->loading && CPU_COUNT(&chosen)) {
			sched->affinity = chosen;
			t->affinity_changed = true;
		}
	}
}

static struct task *load_task(struct snapshot *s, struct pid *tid, struct cred *cred, struct task *leader)
{
	struct container *c = snapshot_container(s);
	struct task *t = NULL;
	snap_check(s, !tid->task && pid_ns_within(pid_home(tid), c->init->ns.pid), "tid");
	snap_check(s, !leader || (leader != c->init && leader == leader->process->leader), "leader");
	if (task_new(c, c->init->ns.pid, cred, &t))
		snapshot_fail(s, "it has more tasks than this sandbox allows; raise --pids");
	pid_replace(&t->caller.tid, tid);
	t->sched = sched_initial(&c->cpus);
	if (leader)
		task_join_process(t, leader->process);
	else
		snapshot_try(s, task_found_process(t), "make a process");
	return t;
}

static void *create_task(struct snapshot *s, void *object)
{
	struct task *t = object;
	if (t == snapshot_container(s)->init)
		return t;
	if (!s->loading && t->tracee.tracer)
		snapshot_fail(s, "a snapshot cannot hold a process that is being traced, as \"%s\" is",
			      t->comm);
	struct pid *tid = snap_need(s, "tid", pid, t->caller.tid);
	struct cred *cred = snap_need(s, "cred", cred, t->caller.cred);
	struct task *leader =
		snap_ref(s, "leader", task, t == t->process->leader ? NULL : t->process->leader);
	t = t ?: load_task(s, tid, cred, leader);
	if (!leader)
		process_fields(s, t->process);
	SNAP_TEXT(s, "comm", t->comm);
	SNAP(s, "start_ns", t->start_ns);
	SNAP(s, "exited", t->exited);
	SNAP(s, "exit_status", t->exit_status);
	SNAP(s, "no_new_privs", t->no_new_privs);
	SNAP_HOLD(s, "seccomp", seccomp_filter, t->seccomp);
	SNAP(s, "personality", t->personality);
	SNAP(s, "memory_policy", t->memory_policy);
	io_fields(s, &t->io);
	sched_fields(s, t);
	cpu_time_fields(s, "cpu_time", &t->past_time, s->loading ? t->past_time : task_cpu_time(t));
	if (!s->loading)
		return t;
	snap_check(s, !t->exited || !leader, "exited");
	snap_check(s, !tid->task, "tid");
	task_publish(t);
	t->kernel->tasks_started--;
	if (t->exited) {
		list_remove(&t->process_link);
		t->process->task_count--;
	}
	return t;
}

static void signal_fields(struct snapshot *s, struct task *t)
{
	SNAP(s, "blocked", t->blocked);
	SNAP(s, "saved_blocked", t->saved_blocked);
	SNAP(s, "restore_blocked", t->restore_blocked);
	snap_check(s, !((t->blocked | t->saved_blocked) & SIGNALS_UNBLOCKABLE), "blocked");
	SNAP_ABI(s, "altstack", t->altstack);
	SNAP_WITHIN(s, "parent_death_signal", t->parent_death_signal, 0, SIGNAL_MAX);
	signal_queue_snapshot(s, t->process, &t->signals);
	SNAP(s, "fault_address", t->fault.addr);
	SNAP(s, "fault_trap", t->fault.trap_number);
	SNAP(s, "fault_error", t->fault.error_code);
	/* A task that was stopped obeys the same stop again, and its parent hears nothing new. */
	bool stops = snap_flag(s, "stops", t->stopped || t->stop_pending);
	SNAP(s, "stop_counted", t->stop_counted);
	if (s->loading) {
		t->stop_pending = stops;
		t->process->stopped_count += t->stop_counted;
	}
}

static void call_fields(struct snapshot *s, struct task *t)
{
	SNAP_IF(s, "restart", t->restart.armed) {
		t->restart.armed = true;
		SNAP_WITHIN(s, "number", t->restart.number, 0, SYSCALL_COUNT - 1);
		SNAP(s, "deadline", t->restart.deadline);
	}
	SNAP_IF(s, "call", t->freeze.in_call) {
		t->freeze.in_call = true;
		SNAP(s, "deadline", t->caller.resumed_deadline);
		SNAP_WITHIN(s, "transferred", t->caller.transferred, 0, INT_MAX);
		SNAP_WITHIN(s, "items", t->freeze.items, 0, INT64_MAX);
		SNAP_HOLD(s, "lingering", socket, t->freeze.lingering);
		snap_check(s, !t->freeze.lingering || t->freeze.lingering->type == SOCK_STREAM, "lingering");
	}
}

static void living_fields(struct snapshot *s, struct task *t)
{
	namespaces_snapshot(s, &t->ns);
	SNAP_HOLD(s, "fs", fs_context, t->fs);
	SNAP_HOLD(s, "files", fd_table, t->files);
	SNAP_HOLD(s, "mm", mm, t->mm);
	const struct namespaces *ns = &t->ns;
	snap_check(s, ns->pid && ns->mount && ns->net && ns->ipc && ns->uts && ns->cgroup, "namespaces");
	snap_check(s, t->fs && t->files && t->mm && pid_ns_within(ns->pid, pid_home(t->caller.tid)), "mm");
	if (s->loading)
		snapshot_try(s, context_new(t->mm->space, &t->context), "start a thread");
	SNAP_ABI(s, "registers", t->regs);
	xstate_snapshot(s, t->context);
	SNAP(s, "clear_tid", t->clear_tid.raw);
	SNAP(s, "robust_list", t->robust_list.raw);
	signal_fields(s, t);
	call_fields(s, t);
	sem_undo_snapshot(s, t);
	SNAP(s, "sleeps", t->caller.sleeper.sleeps);
	if (s->loading) /* they were saved in the process's total too */
		t->process->past_paging.sleeps -= t->caller.sleeper.sleeps;
}

static void link_task(struct snapshot *s, void *object)
{
	struct task *t = object;
	struct process *p = t->process;
	if (t == t->container->init) {
		struct namespaces own = t->ns;
		namespaces_snapshot(s, &t->ns);
		snap_check(s, !memcmp(&own, &t->ns, sizeof own), "namespaces");
		return;
	}
	if (!t->exited)
		living_fields(s, t);
	if (t != p->leader)
		return;
	signal_queue_snapshot(s, p, &p->signals);
	SNAP_HOLD(s, "hung_up_group", pid, p->hung_up_group);
	struct tty *tty = snapshot_tty(s, "terminal", p->tty);
	if (s->loading && tty)
		p->tty = tty_get(tty);
}

static void finish_task(struct snapshot *s, void *object)
{
	struct task *t = object;
	struct process *p = t->process;
	if (s->loading && t->mm) {
		p->space_cpu_counted_ns = space_cpu_ns(t->mm->space);
		t->freeze.asked = true;
		signal_recheck(t);
	}
	if (t->mm)
		futex_snapshot(s, t);
	if (t == p->leader && p->parent && !p->zombie)
		process_timers_snapshot(s, p);
}

SNAPSHOT_KIND(task, .create = create_task, .link = link_task, .finish = finish_task);
