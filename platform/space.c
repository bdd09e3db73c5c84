/* The life of a stub process: forked, stocked, killed and reaped. */
#include <sys/wait.h>

#include "common/heap.h"
#include "platform/internal.h"

enum { STOCK_MAX = 8 };

struct stock {
	struct platform *platform;
	struct space *seed; /* its new spaces are forks of this one */
	struct list spaces;
	size_t count; /* with those that are on their way */
	bool closed;
	bool wanting; /* a space that it had room for was unfit, and none has been made since */
};

struct stock *stock_new(struct platform *p)
{
	struct stock *stock = kalloc(sizeof *stock);
	if (stock)
		*stock = (struct stock){ .platform = p, .seed = p->zygote };
	return stock;
}

struct space *space_alloc(struct platform *p)
{
	struct space *s = kalloc(sizeof *s);
	int slot = s ? arena_take(&p->arena) : -ENOMEM;
	if (slot < 0) {
		kfree(s);
		return NULL;
	}
	*s = (struct space){ .platform = p, .socket = -1, .orders_slot = slot, .mapper.listener = -1 };
	s->orders = (struct orders *)(p->arena.base + slot_offset(slot));
	s->orders->slots_base = p->info.top;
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
	arena_give_back(&s->platform->arena, s->orders_slot);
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

/* The child's first request, for a guest thread, is in its orders before it exists. */
static int fork_into(struct space *parent, struct space *child)
{
	struct context *first = context_alloc(child);
	if (!first)
		return -EAGAIN;
	struct report report;
	mutex_lock(&parent->lock);
	child->files = parent->files;
	spawner_ask(parent, SPAWN_FORK, child->orders_slot);
	child->socket = spawner_answer(parent, &report);
	mutex_unlock(&parent->lock);
	if (child->socket < 0)
		return -EAGAIN;
	return context_adopt(first, &report) ?: space_register(child, (pid_t)report.pid);
}

int space_fork(struct space *parent, struct space **out)
{
	struct space *s = space_alloc(parent->platform);
	if (!s)
		return -EAGAIN;
	s->stock = parent->stock;
	int err = fork_into(parent, s);
	if (err)
		space_discard(s); /* a stub that fails its first request dies by itself */
	else
		*out = s;
	return err;
}

/* Finishes the wipe that platform_tidy began. */
static bool space_refresh(struct space *s)
{
	struct context *only = list_first(&s->contexts, struct context, link);
	const struct platform_ops *ops = s->platform->ops;
	space_begin(s);
	if (space_commit(s) || !s->pid || (ops->settle && !ops->settle(only)))
		return false;
	memset(context_slot(only), 0, SLOT_BYTES);
	return true;
}

int space_new(struct stock *stock, struct space **out)
{
	platform_tidy(stock->platform);
	for (struct space *s; (s = list_first(&stock->spaces, struct space, link));) {
		list_remove(&s->link);
		stock->count--;
		if (space_refresh(s)) {
			s->cpu_base_ns += space_cpu_ns(s);
			s->cpu_last_ns = 0;
			*out = s;
			return 0;
		}
		space_discard(s);
	}
	stock->wanting = false;
	int err = space_fork(stock->seed, out);
	if (!err)
		(*out)->stock = stock;
	return err;
}

bool stock_ready(const struct stock *stock)
{
	return stock->count || stock->wanting;
}

pid_t stock_seed(struct stock *stock, bool own)
{
	return (own ? space_fork(stock->platform->zygote, &stock->seed) : 0) ?: stock->seed->pid;
}

/* A seed of its own is killed but not freed: a task that is dying may be asking it for a space. */
void stock_close(struct stock *stock)
{
	for (struct space *s; (s = list_first(&stock->spaces, struct space, link));) {
		list_remove(&s->link);
		space_discard(s);
	}
	stock->closed = true;
	if (stock->seed != stock->platform->zygote)
		space_kill(stock->seed);
}

void space_set_owner(struct space *s, void (*died)(void *owner), void *owner)
{
	s->died = died;
	s->owner = owner;
}

/* A space is worth keeping if it takes orders already, and safe to keep if its one thread is sure to be at
 * the doorbell: a kick may yet pull a hostile thread from there, into a frame at an address of its choice. */
static bool space_reusable(const struct space *s)
{
	const struct context *only = list_first(&s->contexts, struct context, link);
	return s->pid && !s->killed && s->takes_orders && s->context_count == 1 && !only->kicked &&
	       !only->abandoned && !s->lock.held;
}

void space_release(struct space *s)
{
	s->died = NULL;
	s->stock->wanting |= !s->takes_orders && s->stock->count < STOCK_MAX;
	if (!space_reusable(s) || s->stock->count == STOCK_MAX) {
		space_discard(s);
		return;
	}
	list_append(&s->platform->used, &s->link);
	s->stock->count++;
}

void platform_tidy(struct platform *p)
{
	for (struct space *s; (s = list_first(&p->used, struct space, link));) {
		list_remove(&s->link);
		orders_wipe(s);
		if (s->stock->closed)
			space_discard(s);
		else
			list_append(&s->stock->spaces, &s->link);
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
