/* Asks the launcher to sample memory and CPU time while tasks run, so that it can enforce limits. */
#include "sentry/watchdog.h"

#include <malloc.h>
#include <sys/mman.h>

#include "base/limits.h"
#include "common/heap.h"
#include "fs/inode.h"
#include "fs/storage.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"

static bool may_store_to_disk(struct mm *mm)
{
	tree_for_each(v, &mm->vmas, struct vma, node)
		if (v->flags & VMA_SHARED && v->prot & PROT_WRITE && v->file->inode->nlink)
			return true;
	return false;
}

/* As on Linux, filling the holes of a mapped file on a full disk ends in SIGBUS. */
static void stop_stores(struct kernel *k)
{
	limit_hit(LIMIT_DISK);
	list_for_each(t, &k->tasks, struct task, kernel_link)
		if (t->mm && t == list_first(&t->process->tasks, struct task, process_link) &&
		    may_store_to_disk(t->mm))
			process_kill(t->process, SIGBUS);
}

static void on_due(struct timer *timer)
{
	struct kernel *k = container_of(timer, struct kernel, watchdog.timer);
	heap_trim();
	struct storage_totals totals = storage_recount(k->vfs);
	if (totals.overrun)
		stop_stores(k);
	if (launcher_tell(&(struct message){ .type = MESSAGE_SAMPLE, .memfd_bytes = totals.memfd_bytes }))
		watchdog_wake(&k->watchdog); /* no answer will come, and the limits rest on the samples */
}

static bool any_task_runs(struct kernel *k)
{
	list_for_each(t, &k->tasks, struct task, kernel_link)
		if (task_state(t) == 'R')
			return true;
	return false;
}

static bool is_empty(struct kernel *k)
{
	list_for_each(t, &k->tasks, struct task, kernel_link)
		if (t != t->container->init)
			return false;
	return true;
}

/* What this thread's deepest calls have left below the present one. */
static void trim_stack(void)
{
	enum { TRIMMED_BYTES = 64 << 10 };
	uintptr_t end = page_down(__builtin_frame_address(0)) - PAGE_BYTES;
	madvise((void *)(end - TRIMMED_BYTES), TRIMMED_BYTES, MADV_DONTNEED);
}

/* A sandbox may wait for hours, and many do so side by side. A large heap takes long to search, so that is
 * done only once its tasks have gone. */
static void shrink(struct kernel *k)
{
	enum { SMALL_HEAP_BYTES = 4 << 20 };
	bool empty = is_empty(k);
	if (empty)
		workers_shrink(k->workers);
	if (empty || heap_quota.used < SMALL_HEAP_BYTES)
		malloc_trim(0);
	trim_stack();
}

static void on_answer(struct launcher_listener *listener, struct message *event)
{
	struct kernel *k = container_of(listener, struct kernel, watchdog.answers);
	k->watchdog.interval_ns = event->interval_ns;
	if (any_task_runs(k)) {
		watchdog_wake(&k->watchdog);
		return;
	}
	k->watchdog.asleep = true;
	shrink(k);
}

void watchdog_wake(struct watchdog *w)
{
	w->asleep = false;
	timer_start(&w->timer, deadline_after(w->interval_ns));
}

void watchdog_start(struct watchdog *w, uint64_t interval_ns)
{
	*w = (struct watchdog){ .timer.fire = on_due, .answers = { MESSAGE_PACE, on_answer }, interval_ns };
	launcher_listen(&w->answers);
	watchdog_wake(w);
}
