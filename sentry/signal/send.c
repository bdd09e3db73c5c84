/* Queues signals for tasks, processes and groups, and chooses the thread that handles each. */
#include <sys/wait.h>

#include "common/heap.h"
#include "sentry/cache/cache.h"
#include "sentry/core_dump.h"
#include "sentry/lifecycle.h"
#include "sentry/ptrace.h"
#include "sentry/signal/internal.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/timers.h"

#define SIGNALS_SYNCHRONOUS                                                                    \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSYS))

struct queued_signal {
	struct list link;
	siginfo_t info;
};

static void entry_free(struct process *p, struct queued_signal *entry)
{
	list_remove(&entry->link);
	p->queued_signals--;
	kfree(entry);
}

static void queue_discard(struct process *p, struct signal_queue *q, sigmask_t mask)
{
	if (!(q->pending & mask))
		return;
	q->pending &= ~mask;
	list_for_each_safe(entry, &q->entries, struct queued_signal, link) {
		if (SIGNAL_BIT(entry->info.si_signo) & mask) {
			process_timers_signal_taken(p, &entry->info);
			entry_free(p, entry);
		}
	}
}

void signal_queue_clear(struct process *p, struct signal_queue *q)
{
	queue_discard(p, q, ~0ULL);
}

void signals_discard(struct process *p, sigmask_t mask)
{
	queue_discard(p, &p->signals, mask);
	list_for_each(t, &p->tasks, struct task, process_link)
		queue_discard(p, &t->signals, mask);
}

static void queue_discard_timers(struct process *p, struct signal_queue *q)
{
	sigmask_t dropped = 0, kept = 0;
	list_for_each_safe(entry, &q->entries, struct queued_signal, link) {
		bool timer = entry->info.si_code == SI_TIMER;
		*(timer ? &dropped : &kept) |= SIGNAL_BIT(entry->info.si_signo);
		if (timer)
			entry_free(p, entry);
	}
	q->pending &= kept | ~dropped;
}

void signals_discard_timers(struct process *p)
{
	queue_discard_timers(p, &p->signals);
	list_for_each(t, &p->tasks, struct task, process_link)
		queue_discard_timers(p, &t->signals);
}

static bool queue_take(struct process *p, struct signal_queue *q, sigmask_t wanted, siginfo_t *info)
{
	sigmask_t ready = q->pending & wanted;
	if (!ready)
		return false;
	int signo = __builtin_ctzll(ready & SIGNALS_SYNCHRONOUS ?: ready) + 1;
	*info = (siginfo_t){ .si_signo = signo, .si_code = SI_USER }; /* if there was no room for more */
	q->pending &= ~SIGNAL_BIT(signo);
	bool taken = false;
	list_for_each_safe(entry, &q->entries, struct queued_signal, link) {
		if (entry->info.si_signo != signo)
			continue;
		if (taken) {
			q->pending |= SIGNAL_BIT(signo);
			break;
		}
		*info = entry->info;
		entry_free(p, entry);
		taken = true;
	}
	process_timers_signal_taken(p, info);
	return true;
}

bool signal_dequeue(struct task *t, sigmask_t wanted, siginfo_t *info)
{
	struct process *p = t->process;
	bool taken = queue_take(p, &t->signals, wanted, info) || queue_take(p, &p->signals, wanted, info);
	signal_recheck(t);
	return taken;
}

void signal_queue_peek(const struct signal_queue *q, uint64_t first, size_t count, struct buffer *out)
{
	uint64_t index = 0;
	list_for_each(entry, &q->entries, struct queued_signal, link) {
		if (index >= first && index - first < count)
			buffer_append(out, &entry->info, sizeof entry->info);
		index++;
	}
}

sigmask_t signal_pending(const struct task *t)
{
	return t->signals.pending | t->process->signals.pending;
}

void signal_recheck(struct task *t)
{
	t->caller.interrupted = t->caller.killed || t->stop_pending || t->tracee.stop_wanted ||
				task_work_interrupts(&t->works) || signal_pending(t) & ~t->blocked;
}

static bool may_take(const struct task *t, int signo)
{
	return !(t->blocked & SIGNAL_BIT(signo)) && !t->exited && !t->caller.killed && !t->stopped &&
	       !t->tracee.stop;
}

/* The first thread that can take a signal for the process. The leader, if it lives, comes first. */
static struct task *choose_receiver(const struct process *p, int signo)
{
	list_for_each(t, &p->tasks, struct task, process_link)
		if (may_take(t, signo))
			return t;
	return NULL;
}

void signals_reassign(struct process *p, sigmask_t mask)
{
	for (mask &= p->signals.pending; mask; mask &= mask - 1) {
		struct task *receiver = choose_receiver(p, __builtin_ctzll(mask) + 1);
		if (receiver)
			task_interrupt(receiver);
	}
}

static void resume(struct process *p)
{
	signals_discard(p, SIGNALS_STOPPING);
	bool complete = p->stop_signal && p->stopped_count == p->task_count;
	p->stop_signal = 0;
	p->stopped_count = 0;
	list_for_each(t, &p->tasks, struct task, process_link) {
		if (t->stopped)
			sleeper_wake(&t->caller.sleeper);
		t->stopped = t->stop_pending = t->stop_counted = false;
		if (t->tracee.seized)
			ptrace_interrupt(t);
	}
	if (complete)
		process_report_stop(p, __W_CONTINUED);
}

/* Process 1 of a namespace gets only what it handles, but for SIGKILL and SIGSTOP from outside. */
static bool init_is_immune(const struct process *p, const siginfo_t *info)
{
	if (pid_home(p->pid)->reaper != p || p->sighand->actions[info->si_signo].handler != ABI_SIG_DFL)
		return false;
	return !(SIGNAL_BIT(info->si_signo) & SIGNALS_UNBLOCKABLE) || info->si_pid;
}

/* A POSIX timer has a place `reserved`: its signal never merges with another or finds the queue full. */
static int enqueue(struct process *p, struct signal_queue *q, const siginfo_t *info, bool reserved)
{
	bool realtime = info->si_signo >= SIGNAL_FIRST_REALTIME;
	if (!realtime && !reserved && q->pending & SIGNAL_BIT(info->si_signo))
		return -EEXIST;
	bool room = !realtime || reserved || p->queued_signals < p->rlimits[RLIMIT_SIGPENDING].rlim_cur;
	struct queued_signal *entry = room ? kalloc(sizeof *entry) : NULL;
	if (entry) {
		entry->info = *info;
		list_append(&q->entries, &entry->link);
		p->queued_signals++;
	} else if (reserved || (realtime && info->si_code != SI_USER)) {
		return -EAGAIN;
	}
	q->pending |= SIGNAL_BIT(info->si_signo);
	wait_wake(&p->sighand->arrivals, POLLIN);
	wait_wake(&p->leader->kernel->signal_arrivals, POLLIN);
	return 0;
}

/* Returns 0 if the signal is queued, -EEXIST if it needs no place in a queue, or -EAGAIN. */
static int offer(struct process *p, struct task *target, const siginfo_t *info, bool reserved)
{
	int signo = info->si_signo;
	if (p->exiting || !p->parent || (target && target->exited))
		return -EEXIST;
	cache_recall_signals(p);
	if (SIGNAL_BIT(signo) & SIGNALS_STOPPING)
		signals_discard(p, SIGNAL_BIT(SIGCONT));
	else if (signo == SIGCONT)
		resume(p);

	/* A blocked signal is kept, since its action may change before it is unblocked. A tracer sees
	 * every signal, and the kernel's own trace every fatal one. */
	enum signal_effect effect = signal_effect(p, signo);
	if ((target ?: p->leader)->tracee.tracer ||
	    (effect == EFFECT_KILL && p->leader->kernel->config.trace_fd >= 0))
		effect = EFFECT_HANDLER;
	bool blocked = (target ?: p->leader)->blocked & SIGNAL_BIT(signo);
	if (!blocked && (effect == EFFECT_IGNORE || init_is_immune(p, info)))
		return -EEXIST;
	struct task *receiver = !target ? choose_receiver(p, signo) : may_take(target, signo) ? target : NULL;
	bool fatal = receiver && effect == EFFECT_KILL && !init_is_immune(p, info);
	if (signo == SIGKILL || (fatal && !core_dump_due(receiver, signo))) {
		process_kill(p, signo);
		return -EEXIST;
	}
	int err = enqueue(p, target ? &target->signals : &p->signals, info, reserved);
	if (!err && receiver)
		task_interrupt(receiver);
	return err;
}

int signal_send_task(struct task *t, const siginfo_t *info)
{
	return offer(t->process, t, info, false) == -EAGAIN ? -EAGAIN : 0;
}

int signal_send_process(struct process *p, const siginfo_t *info)
{
	return offer(p, NULL, info, false) == -EAGAIN ? -EAGAIN : 0;
}

bool signal_send_timer(struct process *p, struct task *target, const siginfo_t *info)
{
	return !offer(p, target, info, info->si_code == SI_TIMER);
}

void signal_process(struct process *p, int signo)
{
	signal_send_process(p, &(siginfo_t){ .si_signo = signo, .si_code = SI_KERNEL });
}

void signal_before_start(struct process *p, int signo)
{
	sigmask_t undone = signo == SIGCONT ? SIGNALS_STOPPING : 0;
	list_for_each(t, &p->tasks, struct task, process_link)
		t->group_signals = (t->group_signals & ~undone) | SIGNAL_BIT(signo);
}

void signal_group(struct pid *group, int signo)
{
	list_for_each(p, &group->group_members, struct process, group_link) {
		signal_process(p, signo);
		signal_before_start(p, signo);
	}
}

void signal_force(struct task *t, const siginfo_t *info)
{
	if (signal_refused(t, info->si_signo)) {
		t->process->sighand->actions[info->si_signo].handler = ABI_SIG_DFL;
		t->blocked &= ~SIGNAL_BIT(info->si_signo);
	}
	enqueue(t->process, &t->signals, info, false);
	t->caller.interrupted = true;
}

siginfo_t signal_info_from(const struct task *t, const struct process *to, int signo, int code)
{
	siginfo_t info = { .si_signo = signo, .si_code = code };
	info.si_pid = pid_nr(t->caller.pid, pid_home(to->pid));
	info.si_uid = uid_to_guest(to->leader->caller.cred, t->caller.cred->uid.real);
	return info;
}

bool signal_permitted(const struct task *t, const struct task *target, int signo)
{
	const struct ids *mine = &t->caller.cred->uid, *theirs = &target->caller.cred->uid;
	if (t->process != target->process &&
	    !domain_reaches(t->caller.cred->domain, target->caller.cred->domain, SCOPE_SIGNAL))
		return false;
	return t->process == target->process || mine->effective == theirs->saved ||
	       mine->effective == theirs->real || mine->real == theirs->saved || mine->real == theirs->real ||
	       capable_in(t->caller.cred, target->caller.cred->ns, CAP_KILL) ||
	       (signo == SIGCONT && t->process->session == target->process->session);
}

void signal_queue_snapshot(struct snapshot *s, struct process *p, struct signal_queue *q)
{
	SNAP_IF(s, "pending_signals", q->pending) {
		SNAP(s, "mask", q->pending);
		SNAP_LIST(s, "signal", saved, &q->entries, struct queued_signal, link) {
			struct queued_signal *entry = saved ?: snapshot_made(s, kalloc(sizeof *entry));
			SNAP_ABI(s, "info", entry->info);
			if (!s->loading)
				continue;
			int signo = entry->info.si_signo;
			snap_check(s, signo >= 1 && signo <= SIGNAL_MAX && q->pending & SIGNAL_BIT(signo),
				   "info");
			list_append(&q->entries, &entry->link);
			p->queued_signals++;
		}
	}
}
