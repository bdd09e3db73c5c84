/* Creates, runs and interrupts contexts, the stub's threads that run guest code, on both platforms. A context
 * that its task has finished with stays in its space, idle, for the next task. */
#include "common/heap.h"
#include "platform/fpu_x86_64.h"
#include "platform/internal.h"

#define KICK_TIMEOUT_NS (2 * NS_PER_SEC)

static void kill_timer_expired(struct timer *timer)
{
	space_kill(container_of(timer, struct context, kill_timer)->space);
}

static struct context *context_make(struct space *s)
{
	struct context *c = kalloc(sizeof *c);
	int slot = c ? arena_take(&s->platform->arena) : -ENOMEM;
	if (slot < 0) {
		kfree(c);
		return NULL;
	}
	*c = (struct context){ .space = s, .slot = slot, .in_use = true, .bell.listener = -1 };
	c->kill_timer.fire = kill_timer_expired;
	list_append(&s->contexts, &c->link);
	s->context_count++;
	return c;
}

struct context *context_alloc(struct space *s)
{
	struct context *c = steal(s->threadless) ?: context_make(s);
	if (c)
		spawner_ask(s, s->platform->ops->thread_kind, c->slot);
	return c;
}

/* A context whose thread the host refuses keeps its slot, which the stub may have mapped, and serves for the
 * next try. */
int context_adopt(struct context *c, struct stub_reply *reply)
{
	int fd = spawner_answer(c->space, reply);
	if (fd == -EAGAIN) {
		c->space->threadless = c;
		return -EAGAIN;
	}
	if (fd == -ESRCH || c->space->platform->ops->adopt(c, fd, reply)) {
		space_kill(c->space); /* it may have a thread that is out of control */
		return -EAGAIN;
	}
	context_release(c);
	return 0;
}

void context_free(struct context *c)
{
	list_remove(&c->link);
	doorbell_close(&c->bell);
	arena_give_back(&c->space->platform->arena, c->slot);
	kfree(c);
}

static struct context *idle_context(const struct space *s)
{
	struct context *c = list_first(&s->contexts, struct context, link);
	return c && !c->in_use ? c : NULL;
}

int context_new(struct space *s, struct context **out)
{
	struct context *c = idle_context(s);
	bool fresh = !c;
	if (fresh) {
		WITH_MUTEX(&s->lock);
		struct stub_reply reply;
		c = context_alloc(s);
		if (!c || context_adopt(c, &reply))
			return -EAGAIN;
	}
	c->in_use = true;
	/* A fresh thread's clock starts at 0, and the host adds up every thread to read the space's. */
	c->cpu_base_known = fresh;
	if (!fresh)
		c->space_cpu_at_start_ns = space_cpu_ns(s);
	c->spin.gap_ns = 0;
	list_remove(&c->link);
	list_append(&s->contexts, &c->link);
	context_set_fpu(c, NULL);
	*out = c;
	return 0;
}

void context_leave_thread(struct context *c)
{
	c->abandoned |= c->in_fast_path;
	c->in_fast_path = false;
	c->payload.kind = PAYLOAD_NONE;
	if (c->space->platform->ops->leave_thread)
		c->space->platform->ops->leave_thread(c);
}

void context_release(struct context *c)
{
	c->in_use = false;
	list_remove(&c->link);
	list_prepend(&c->space->contexts, &c->link);
}

/* A stub's threads are seen to die before its memory is freed, and its socket closes after. If it died for a
 * cgroup's limit, anything that the sandbox allocated in between would have the host kill a second process.
 */
static void await_end(const struct space *s)
{
	struct pollfd hangup = { s->socket };
	UNLOCKED(host_ppoll(&hangup, 1, &(struct timespec){ .tv_nsec = 100 * NS_PER_MS }, NULL));
}

static void run(struct context *c, struct regs *regs, struct trap *trap, bool must_trap)
{
	if (space_has_unclaimed(c->space)) /* they are another process's */
		space_kill(c->space);
	c->must_trap = must_trap;
	c->running = true;
	c->kicked = false;
	c->space->platform->ops->run(c, regs, trap);
	c->running = false;
	timer_stop(&c->kill_timer);
	if (trap->kind == TRAP_DEAD) {
		space_kill(c->space);
		await_end(c->space);
	}
}

/* Brings a thread out of another task's call, so that it can take this task's registers. */
static void reclaim(struct context *c, struct trap *trap)
{
	struct fpu fpu;
	context_get_fpu(c, &fpu);
	c->abandoned = false;
	c->in_fast_path = true;
	trap->kind = context_complete(c, &(struct regs){ 0 }) ? TRAP_DEAD : TRAP_KICKED;
	context_set_fpu(c, &fpu);
}

void context_run(struct context *c, struct regs *regs, struct trap *trap, bool must_trap)
{
	if (c->abandoned)
		reclaim(c, trap);
	else
		run(c, regs, trap, must_trap);
}

bool context_in_fast_path(const struct context *c)
{
	return c->in_fast_path;
}

int context_complete(struct context *c, struct regs *regs)
{
	struct trap trap;
	c->trap_on_exit = true;
	run(c, regs, &trap, true);
	c->trap_on_exit = false;
	return c->in_fast_path || trap.kind == TRAP_DEAD ? -ESRCH : 0;
}

static char *payload_bytes(const struct context *c)
{
	return context_slot(c) + SLOT_STACK_BYTES + MAILBOX_PAYLOAD;
}

static void deliver_payload(struct context *c)
{
	if (c->payload.kind == PAYLOAD_ZEROES)
		memset(payload_bytes(c), 0, PAYLOAD_BYTES);
	else if (c->payload.kind != PAYLOAD_OUT)
		return;
	for (size_t done = 0; done < c->payload.size; done += PAYLOAD_BYTES)
		space_write(c->space, gaddr(c->payload.addr + done), payload_bytes(c),
			    MIN(c->payload.size - done, PAYLOAD_BYTES));
	c->payload.kind = PAYLOAD_NONE;
}

size_t context_read(struct context *c, void *to, gaddr_t from, size_t size)
{
	uint64_t offset = from.raw - c->payload.addr;
	if (c->payload.kind == PAYLOAD_IN && offset < c->payload.size && size <= c->payload.size - offset) {
		memcpy(to, payload_bytes(c) + offset, size);
		return size;
	}
	deliver_payload(c);
	return space_read(c->space, to, from, size);
}

size_t context_write(struct context *c, gaddr_t to, const void *from, size_t size, bool may_delay)
{
	deliver_payload(c);
	c->payload.kind = PAYLOAD_NONE;
	if (!may_delay || !c->in_fast_path || size > PAYLOAD_BYTES)
		return space_write(c->space, to, from, size);
	memcpy(payload_bytes(c), from, size);
	c->payload = (struct payload){ PAYLOAD_OUT, to.raw, size };
	return size;
}

bool context_zero(struct context *c, gaddr_t to, size_t size)
{
	deliver_payload(c);
	if (c->in_fast_path)
		c->payload = (struct payload){ PAYLOAD_ZEROES, to.raw, size };
	return c->in_fast_path;
}

struct stub_cache *context_cache(const struct context *c)
{
	return c->space->platform->info.has_fast_path ? (struct stub_cache *)(context_slot(c) + SLOT_CACHE)
						      : NULL;
}

void context_cache_used(struct context *c, size_t size)
{
	c->cache_used = MAX(c->cache_used, size);
}

void context_will_block(struct context *c)
{
	if (c->space->platform->ops->will_block)
		c->space->platform->ops->will_block(c);
}

void context_kick(struct context *c, bool insist)
{
	if (!c->running || !c->space->pid)
		return;
	if (!c->kicked)
		host_tgkill(c->space->pid, c->tid, KICK_SIGNAL);
	c->kicked = true;
	if (insist && !timer_running(&c->kill_timer))
		timer_start(&c->kill_timer, deadline_after(KICK_TIMEOUT_NS));
}

/* The host thread may have served other tasks. Reading its clock takes a request to the mapper, which is too
 * slow for every context_new, so the first reading is instead capped by what the whole space has used
 * since. */
uint64_t context_cpu_ns(struct context *c)
{
	uint64_t now = mapper_thread_cpu_ns(c->space, c->tid);
	if (!c->cpu_base_known)
		c->cpu_base_ns = now - MIN(now, space_cpu_ns(c->space) - c->space_cpu_at_start_ns);
	c->cpu_base_known = true;
	return ns_until(now, c->cpu_base_ns);
}

void context_set_fpu(struct context *c, const struct fpu *fpu)
{
	slot_set_fpu(c, fpu);
	c->fpu_changed = true;
}

bool context_running(const struct context *c)
{
	return c->running;
}

pid_t context_host_tid(const struct context *c)
{
	return c->tid;
}
