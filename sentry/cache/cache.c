/* The life of a task's cache: publishing it, recalling it, and letting go of what it holds. */
#include "common/heap.h"
#include "fs/negative_cache.h"
#include "fs/vfs.h"
#include "sentry/cache/internal.h"
#include "sentry/cache/sockets.h"
#include "sentry/mm.h"
#include "sentry/seccomp.h"

#define SWEEP_NS (20 * NS_PER_MS)

enum { DATA_ALIGNMENT = 16 };

static void recall(struct task_cache *cache)
{
	if (!cache->open)
		return;
	cache->open = false;
	fd_table_return(cache->task->files, &cache->borrower);
	uint32_t count = atomic_exchange(&cache->stub->log_state, 0) & ~LOG_OPEN_BIT;
	cache_replay(cache, MIN(count, LOG_ENTRIES));
}

static void recall_descriptors(struct fd_borrower *borrower)
{
	recall(container_of(borrower, struct task_cache, borrower));
}

void cache_recall(struct task *t)
{
	if (t->cache)
		recall(t->cache);
}

/* Only a lone thread has them in its cache. */
void cache_recall_signals(const struct process *p)
{
	if (p->task_count == 1)
		cache_recall(list_first(&p->tasks, struct task, process_link));
}

/* A tracer, a report and a filter that could refuse a call must each see every call. */
static bool may_use_cache(const struct task *t)
{
	return !t->kernel->config.observer && !t->tracee.tracer && seccomp_allows_cached_calls(t);
}

/* Forgets every answer and loan. The files that it holds are left to be closed. */
static void forget(struct task_cache *cache)
{
	cache->stale = cache->aged = false;
	cache->view = caller_view(&cache->task->caller);
	cache->data_used = DATA_ALIGNMENT;
	cache->loan_count = 0;
	cache->spare_files = cache->reusable_files = 0;
	cache->base_fd = -1;
	cache->actions_known = false;
	struct stub_cache *stub = cache->stub;
	stub->owner = cache->id;
	stub->top = mm_top(cache->task->mm);
	stub->view = cache->view;
	stub->step_count = 0;
	memset(stub->buckets, 0, sizeof stub->buckets);
}

static bool is_outdated(const struct task_cache *cache)
{
	return cache->stale || cache->view != cache->task->caller.view || cache->stub->owner != cache->id;
}

struct task_cache *cache_of(struct task *t)
{
	if (!may_use_cache(t) || !t->context)
		return NULL;
	struct stub_cache *stub = t->cache ? NULL : context_cache(t->context);
	if (stub && caller_view(&t->caller) && (t->cache = kalloc(sizeof *t->cache))) {
		*t->cache =
			(struct task_cache){ t, stub, unique_id(), .borrower.recall = recall_descriptors };
		forget(t->cache);
		stub->random_left = stub->written_peak = 0;
		context_cache_used(t->context, sizeof *stub);
	}
	return t->cache;
}

uint32_t cache_reserve(struct task_cache *cache, size_t size)
{
	uint32_t offset = cache->data_used;
	if (size > CACHE_DATA_BYTES - offset)
		return 0;
	cache_shrink(cache, offset, size);
	return offset;
}

void cache_shrink(struct task_cache *cache, uint32_t offset, size_t size)
{
	cache->data_used = align_up(offset + size, DATA_ALIGNMENT);
	context_cache_used(cache->task->context, sizeof *cache->stub + cache->data_used);
}

void cache_make_room(struct task_cache *cache, size_t size)
{
	bool full = size > CACHE_DATA_BYTES - cache->data_used || cache->file_count == CACHED_FILES;
	if (!full && !is_outdated(cache) && (!cache->aged || cache->startup))
		return;
	cache_close_files(cache, cache->held_files);
	cache->file_count = 0;
	forget(cache);
}

static void expect_sweep(struct task_cache *cache)
{
	struct kernel *k = cache->task->kernel;
	if (!list_linked(&cache->holding_link))
		list_append(&k->holding_caches, &cache->holding_link);
	if (!timer_running(&k->cache_sweep))
		timer_start(&k->cache_sweep, deadline_after(SWEEP_NS));
}

void cache_hold(struct task_cache *cache, unsigned number, struct file *f)
{
	cache->held[number] = f;
	cache->held_files |= 1ULL << number;
	cache->spare_files |= cache->reusable_files & 1ULL << number;
	expect_sweep(cache);
}

/* Once the kernel lock is dropped, the cache may be gone. */
void cache_close_files(struct task_cache *cache, uint64_t which)
{
	struct file *files[CACHED_FILES] __attribute__((uninitialized));
	size_t count = 0;
	cache->held_files &= ~which;
	cache->spare_files &= ~which;
	for (; which; which &= which - 1)
		files[count++] = steal(cache->held[__builtin_ctzll(which)]);
	while (count)
		file_put(files[--count]);
}

struct validity validity_begin(uint16_t index, bool follows_names, bool follows_host)
{
	struct validity v = { cpu_cycles(),
			      ANSWER_LIFETIME_CYCLES,
			      { index, follows_names ? CHANGES_NAMES : CHANGES_NONE,
				follows_host ? CHANGES_HOST : CHANGES_NONE } };
	for (size_t i = 0; i < ARRAY_SIZE(v.indexes); i++)
		v.counts[i] = changes_count(v.indexes[i]);
	return v;
}

void validity_extend(const struct task_cache *cache, struct validity *v, bool follows_host)
{
	v->lifetime = STARTUP_LIFETIME_CYCLES;
	v->indexes[2] = follows_host ? cache->stretch_index : CHANGES_NONE;
	v->counts[2] = changes_count(v->indexes[2]);
}

static void publish_identity(struct stub_cache *stub, const struct task *t)
{
	const struct cred *cred = t->caller.cred;
	stub->pid = caller_pid_nr(&t->caller, t->caller.pid);
	stub->tid = caller_pid_nr(&t->caller, t->caller.tid);
	stub->uid = uid_to_guest(cred, cred->uid.real);
	stub->euid = uid_to_guest(cred, cred->uid.effective);
	stub->gid = gid_to_guest(cred, cred->gid.real);
	stub->egid = gid_to_guest(cred, cred->gid.effective);
	stub->stack_limit = t->process->rlimits[RLIMIT_STACK];
}

/* With a signal pending, a change of its mask or action could have to deliver or discard it. */
static void publish_signals(struct task_cache *cache, const struct task *t)
{
	const struct sighand *sighand = t->process->sighand;
	bool shared = t->process->task_count > 1 || sighand->refs > 1;
	cache->stub->owns_signals = cache->owns_signals = !shared && !signal_pending(t);
	cache->stub->blocked = t->blocked;
	cache->actions_known &= !shared && context_in_fast_path(t->context);
	static_assert(sizeof cache->stub->actions == sizeof sighand->actions, "");
	if (cache->owns_signals && !cache->actions_known)
		memcpy(cache->stub->actions, sighand->actions, sizeof sighand->actions);
	cache->actions_known |= cache->owns_signals;
}

static void publish_memory(struct task_cache *cache, struct mm *mm)
{
	struct stub_cache *stub = cache->stub;
	stub->alone = mm->refs == 1;
	cache->brk_low = cache->brk_high = 0;
	bool lends = mm->refs == 1 && !cache->startup;
	if (lends)
		mm_brk_range(mm, &cache->brk_low, &cache->brk_high);
	stub->brk = lends ? mm->layout.brk : 0;
	stub->brk_low = cache->brk_low;
	stub->brk_high = cache->brk_high;
}

void cache_publish(struct task *t)
{
	struct task_cache *cache = t->cache;
	cache_begin_turn(t->kernel, t);
	if (!cache || !may_use_cache(t))
		return;
	if (is_outdated(cache))
		forget(cache);
	publish_identity(cache->stub, t);
	publish_signals(cache, t);
	publish_memory(cache, t->mm);
	lent_sockets_publish(cache);
	cache_publish_files(cache);
	cache_publish_rights(cache);
	if (cache->loan_count) /* the stub may close a file, and then make no other call */
		expect_sweep(cache);
	cache->open = true;
	cache->idle_sweeps = 0;
	atomic_store_explicit(&cache->stub->log_state, LOG_OPEN_BIT, memory_order_release);
}

void cache_collect(struct task *t, const struct trap *trap)
{
	lent_sockets_replay_all(t->kernel);
	struct task_cache *cache = t->cache;
	cache_begin_turn(t->kernel, t);
	if (!cache)
		return;
	recall(cache);
	if (cache->startup)
		startup_settle(cache, trap->kind == TRAP_SYSCALL ? (int)t->regs.result : -1);
	cache_close_files(cache, cache->held_files & ~cache->spare_files);
}

/* These move the names that any task sees. */
static bool rearranges_names(uint64_t number)
{
	return number == __NR_mount || number == __NR_umount2 || number == __NR_move_mount ||
	       number == __NR_mount_setattr || number == __NR_pivot_root || number == __NR_chroot;
}

/* These would notice a file that is open only in a cache, or reads that the sentry does not see. */
static bool observes_files(uint64_t number, const struct sysargs *a)
{
	if (number == __NR_fcntl)
		return (int)a->raw[1] == F_SETLEASE || (int)a->raw[1] == F_NOTIFY;
	return number == __NR_inotify_add_watch || number == __NR_fsconfig || rearranges_names(number);
}

static void leave_views(struct task *t, uint64_t number)
{
	if (number == __NR_unshare || number == __NR_setns)
		caller_leave_view(&t->caller);
	if (number == __NR_chroot || number == __NR_pivot_root)
		list_for_each(other, &t->kernel->tasks, struct task, kernel_link)
			if (other->fs == t->fs ||
			    (number == __NR_pivot_root && other->ns.mount == t->ns.mount))
				caller_leave_view(&other->caller);
	if (rearranges_names(number))
		negative_cache_flush(t->kernel->vfs);
}

long cache_dispatch(struct task *t, uint64_t number, const struct sysargs *a)
{
	bool observes = observes_files(number, a);
	if (observes)
		cache_release_all(t->kernel);
	struct task_cache *cache = t->cache || context_in_fast_path(t->context) ? cache_of(t) : NULL;
	if (t->cache)
		lent_sockets_before_call(t->cache, number);
	long result;
	bool is_lookup = cache && cache_try_lookup(cache, number, a, &result);
	if (!is_lookup)
		result = t->kernel->config.dispatch(t, number, a);
	leave_views(t, number);
	if (observes) /* others may have run meanwhile */
		cache_release_all(t->kernel);
	if (!cache || cache != t->cache || !t->context || t->caller.killed || number == __NR_execve ||
	    number == __NR_execveat)
		return result;
	cache->actions_known &= number != __NR_rt_sigaction;
	cache_note_fd_call(cache, number, a, result);
	followers_note_call(cache, number);
	lent_sockets_after_call(cache, number, a);
	if (cache->startup)
		startup_note_call(cache, number, a, result);
	return result;
}

static void release(struct task_cache *cache)
{
	recall(cache);
	cache->stale = true;
	cache->idle_sweeps = 0;
	list_remove(&cache->holding_link);
	cache_close_files(cache, cache->held_files);
}

void cache_release_all(struct kernel *k)
{
	list_for_each(t, &k->tasks, struct task, kernel_link) {
		cache_recall(t);
		if (t->cache)
			t->cache->stale = true;
	}
	for (struct task_cache *cache;
	     (cache = list_first(&k->holding_caches, struct task_cache, holding_link));)
		release(cache);
}

void cache_sweep(struct kernel *k)
{
	if (timer_running(&k->cache_sweep) || list_empty(&k->holding_caches))
		return;
	timer_start(&k->cache_sweep, deadline_after(SWEEP_NS));
	/* The idle ones go to the front. They stay in the list, since a release may drop the kernel lock. */
	list_for_each_safe(cache, &k->holding_caches, struct task_cache, holding_link) {
		if (cache->idle_sweeps++) {
			list_remove(&cache->holding_link);
			list_prepend(&k->holding_caches, &cache->holding_link);
		}
		cache->aged = cache->held_files;
	}
	struct task_cache *cache;
	while ((cache = list_first(&k->holding_caches, struct task_cache, holding_link)) &&
	       cache->idle_sweeps > 1)
		release(cache);
	if (list_empty(&k->holding_caches))
		timer_stop(&k->cache_sweep);
}

void cache_note_written(struct task *t)
{
	if (!t->cache || !t->context) /* a task may be killed while a vfork child has its context */
		return;
	uint32_t written_peak = __atomic_load_n(&t->cache->stub->written_peak, __ATOMIC_RELAXED);
	context_cache_used(t->context, sizeof(struct stub_cache) + MIN(written_peak, CACHE_DATA_BYTES));
}

void cache_end(struct task *t)
{
	cache_begin_turn(t->kernel, NULL);
	if (!t->cache)
		return;
	recall(t->cache);
	lent_sockets_end(t->cache);
	cache_note_written(t);
	AUTO_FREE struct task_cache *cache = steal(t->cache);
	startup_end(cache);
	scan_end(cache);
	followers_end(cache);
	release(cache);
}
