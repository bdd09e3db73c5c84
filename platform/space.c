/* Forks, pools, kills and reaps the stub processes that hold the guest's address spaces. */
#include <sys/wait.h>

#include "common/heap.h"
#include "platform/internal.h"

#define POOL_IDLE_NS (200 * NS_PER_MS)

enum { POOL_MAX = 12 };

struct space_pool {
	size_t refs; /* its container's, and one for each of its spaces */
	struct platform *platform;
	struct space *zygote; /* its new spaces are forks of this one; NULL once it is closed and idle */
	size_t forks_under_way;
	struct list spaces;
	size_t count; /* includes the spaces that are yet to be wiped */
	struct timer trim;
	bool used; /* since the timer was started */
	bool closed;
	bool underfilled; /* it had room for a space that was not reusable, and has made none since */
};

static void space_discard(struct space *s);

/* An idle sandbox keeps only its newest space. */
static void trim_pool(struct timer *timer)
{
	struct space_pool *pool = container_of(timer, struct space_pool, trim);
	if (pool->used)
		timer_start(timer, deadline_after(POOL_IDLE_NS));
	for (struct space *s;
	     !pool->used && pool->count > 1 && (s = list_first(&pool->spaces, struct space, link));) {
		list_remove(&s->link);
		pool->count--;
		space_discard(s);
	}
	pool->used = false;
}

struct space_pool *space_pool_new(struct platform *p)
{
	struct space_pool *pool = kalloc(sizeof *pool);
	if (pool)
		*pool = (struct space_pool){
			.refs = 1, .platform = p, .zygote = p->zygote, .trim.fire = trim_pool
		};
	return pool;
}

static struct space_pool *space_pool_get(struct space_pool *pool)
{
	if (pool)
		pool->refs++;
	return pool;
}

struct space *space_alloc(struct platform *p)
{
	struct space *s = kalloc(sizeof *s);
	int slot = s ? arena_take(&p->arena) : -ENOMEM;
	if (slot < 0) {
		kfree(s);
		return NULL;
	}
	*s = (struct space){ .platform = p, .socket = -1, .requests_slot = slot, .mapper.listener = -1 };
	s->requests = (struct request_page *)arena_slot(&p->arena, slot);
	s->requests->slots_base = p->info.top;
	return s;
}

static void space_free(struct space *s)
{
	list_for_each_safe(c, &s->contexts, struct context, link)
		context_free(c);
	doorbell_close(&s->mapper);
	watch_cancel(&s->hangup);
	if (s->socket >= 0)
		UNLOCKED(host_close(s->socket));
	arena_give_back(&s->platform->arena, s->requests_slot);
	buffer_free(&s->warm.mappings);
	space_pool_put(s->pool);
	kfree(s);
}

/* Only platform_reap frees a pid for reuse, and it holds the kernel lock. So a pid that is a live child
 * now is ours to signal for as long as s->pid holds it. */
int space_register(struct space *s, pid_t pid)
{
	if (pid <= 0 || host_wait4(pid, NULL, WNOHANG, NULL) != 0)
		return -EAGAIN;
	s->pid = pid;
	tree_insert(&s->platform->live, &s->by_pid, pid);
	return 0;
}

void space_kill(struct space *s)
{
	s->killed = true;
	if (s->pid)
		host_tgkill(s->pid, s->pid, SIGKILL);
}

static void space_discard(struct space *s)
{
	s->released = true;
	space_kill(s);
	if (!s->pid) {
		list_append(&s->platform->finished, &s->link);
		loop_wake();
	}
}

static void space_reaped(struct space *s)
{
	tree_remove(&s->platform->live, &s->by_pid);
	s->pid = 0;
	if (s->released)
		list_append(&s->platform->finished, &s->link);
	else if (s->died)
		s->died(s->owner);
}

void platform_reap(struct platform *p)
{
	bool due = loop_should_reap();
	for (pid_t pid; due && (pid = host_wait4(-1, NULL, WNOHANG | __WNOTHREAD, NULL)) > 0;) {
		struct space *s = tree_entry(tree_find(&p->live, pid), struct space, by_pid);
		if (s)
			space_reaped(s);
	}
	for (struct space *s; (s = list_first(&p->finished, struct space, link));) {
		list_remove(&s->link);
		space_free(s);
	}
}

void platform_halt(struct platform *p)
{
	tree_for_each(s, &p->live, struct space, by_pid)
		space_kill(s);
	/* A stub whose fork is under way has not said who it is. It ran no guest code, and dies with the
	 * sentry. */
	pid_t pid;
	while (tree_first(&p->live, struct space, by_pid) && (pid = host_wait4(-1, NULL, __WALL, NULL)) > 0) {
		struct tree_node *reaped = tree_find(&p->live, pid);
		if (reaped)
			tree_remove(&p->live, reaped);
	}
}

/* The child's first request, for a guest thread, is in its requests before it exists. */
static int fork_into(struct space *parent, struct space *child)
{
	struct context *first = context_alloc(child);
	if (!first)
		return -EAGAIN;
	struct stub_reply reply;
	mutex_lock(&parent->lock);
	child->files = parent->files;
	spawner_ask(parent, SPAWN_FORK, child->requests_slot);
	child->socket = spawner_answer(parent, &reply);
	mutex_unlock(&parent->lock);
	if (child->socket < 0)
		return -EAGAIN;
	return context_adopt(first, &reply) ?: space_register(child, (pid_t)reply.pid);
}

int space_fork(struct space *parent, struct space **out)
{
	struct space *s = space_alloc(parent->platform);
	if (!s)
		return -EAGAIN;
	s->pool = space_pool_get(parent->pool);
	int err = fork_into(parent, s);
	if (err)
		space_discard(s); /* a stub that fails its first request dies by itself */
	else
		*out = s;
	return err;
}

/* Finishes the wipe that platform_recycle began. */
static bool space_refresh(struct space *s)
{
	struct context *only = list_first(&s->contexts, struct context, link);
	const struct platform_ops *ops = s->platform->ops;
	space_begin(s);
	if (space_commit(s) || !s->pid || (ops->is_parked && !ops->is_parked(only)))
		return false;
	arena_wipe(&s->platform->arena, only->slot, SLOT_CACHE + only->cache_used);
	only->cache_used = 0;
	/* The next process can read the requests, which would give the last one's layout away. */
	memset(s->requests->list, 0, sizeof s->requests->list);
	s->requests->bounce_range = (struct iovec){ 0 };
	return true;
}

/* The warm one, or else the one that has waited longest. A use that recurs gets a new space if there is room
 * for one, so that it does not take another's warm space each time. */
static struct space *choose_space(const struct space_pool *pool, struct space_use use)
{
	struct space *cold = NULL;
	list_for_each(s, &pool->spaces, struct space, link) {
		if (use.key && s->warm.key == use.key)
			return s;
		if (!cold && !s->warm.unclaimed)
			cold = s;
	}
	if (cold || (use.recurs && pool->count < POOL_MAX - 2))
		return cold;
	return list_first(&pool->spaces, struct space, link);
}

static void drop_zygote_if_unused(struct space_pool *pool)
{
	if (!pool->closed || pool->forks_under_way)
		return;
	if (pool->zygote != pool->platform->zygote)
		space_discard(pool->zygote);
	pool->zygote = NULL;
}

int space_new(struct space_pool *pool, struct space_use use, struct space **out)
{
	platform_recycle(pool->platform);
	for (struct space *s; (s = choose_space(pool, use));) {
		list_remove(&s->link);
		pool->count--;
		if (space_refresh(s)) {
			s->cpu_base_ns += space_cpu_ns(s);
			s->cpu_last_ns = 0;
			warm_assign(s, use.key);
			*out = s;
			return 0;
		}
		space_discard(s);
	}
	pool->underfilled = false;
	if (pool->closed)
		return -EAGAIN;
	pool->forks_under_way++;
	int err = space_fork(pool->zygote, out);
	pool->forks_under_way--;
	drop_zygote_if_unused(pool);
	if (err)
		return err;
	(*out)->pool = space_pool_get(pool);
	warm_assign(*out, use.key);
	return 0;
}

bool space_pool_ready(const struct space_pool *pool)
{
	return pool->count || pool->underfilled;
}

pid_t space_pool_zygote(struct space_pool *pool, bool own)
{
	return (own ? space_fork(pool->platform->zygote, &pool->zygote) : 0) ?: pool->zygote->pid;
}

/* A zygote of its own is killed now, and freed once no dying task is asking it for a space. */
void space_pool_close(struct space_pool *pool)
{
	if (pool->closed)
		return;
	for (struct space *s; (s = list_first(&pool->spaces, struct space, link));) {
		list_remove(&s->link);
		space_discard(s);
	}
	pool->closed = true;
	timer_stop(&pool->trim);
	if (pool->zygote != pool->platform->zygote)
		space_kill(pool->zygote);
	drop_zygote_if_unused(pool);
}

void space_pool_put(struct space_pool *pool)
{
	if (pool && !--pool->refs)
		kfree(pool);
}

void space_set_owner(struct space *s, void (*died)(void *owner), void *owner)
{
	s->died = died;
	s->owner = owner;
}

/* A space is worth keeping if it takes requests already, and safe to keep if its one thread is sure to be at
 * the doorbell: a kick may yet pull a hostile thread from there, into a frame at an address of its choice. */
static bool space_reusable(const struct space *s)
{
	const struct context *only = list_first(&s->contexts, struct context, link);
	return s->pid && !s->killed && s->takes_requests && s->context_count == 1 && !only->kicked &&
	       !only->abandoned && !s->lock.held;
}

void space_release(struct space *s)
{
	s->died = NULL;
	s->pool->underfilled |= !s->takes_requests && s->pool->count < POOL_MAX;
	if (!space_reusable(s) || s->pool->count == POOL_MAX) {
		space_discard(s);
		return;
	}
	list_append(&s->platform->used, &s->link);
	s->pool->used = timer_running(&s->pool->trim);
	if (++s->pool->count > 1 && !s->pool->used && !s->pool->closed)
		timer_start(&s->pool->trim, deadline_after(POOL_IDLE_NS));
}

void platform_recycle(struct platform *p)
{
	for (struct space *s; (s = list_first(&p->used, struct space, link));) {
		list_remove(&s->link);
		mapper_wipe(s);
		if (s->pool->closed)
			space_discard(s);
		else
			list_append(&s->pool->spaces, &s->link);
	}
}

uint64_t space_cpu_ns(struct space *s)
{
	uint64_t now = s->pid ? clock_now(process_cpu_clock(s->pid)) : 0;
	if (now > s->cpu_base_ns)
		s->cpu_last_ns = now - s->cpu_base_ns;
	return s->cpu_last_ns;
}

pid_t space_host_pid(const struct space *s)
{
	return s->pid;
}

long space_pool_vacate_vdso(struct space_pool *pool, uint64_t addr)
{
	enum { DISTANCE = 1 << 20 };
	const struct platform *p = pool->platform;
	if (addr != STUB_VDSO || !p->vdso_pieces)
		return addr == STUB_VDSO ? (long)p->info.vdso : -EADDRNOTAVAIL;
	space_begin(pool->zygote);
	mapper_move_vdso(pool->zygote, DISTANCE);
	long err = space_commit(pool->zygote);
	return err < 0 ? err : STUB_VDSO + DISTANCE;
}

int space_pool_map_vdso(struct space_pool *pool, const struct space_file *file, uint64_t vdso_size,
			uint64_t size)
{
	pool->platform->info.vdso = STUB_VDSO;
	pool->platform->info.vdso_size = vdso_size;
	space_begin(pool->zygote);
	mapper_map_vdso(pool->zygote, file, size);
	return (int)MIN(space_commit(pool->zygote), 0);
}
