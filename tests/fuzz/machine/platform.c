/* platform/platform.h, in process. It drops the kernel lock wherever a real platform may. */
#include "tests/fuzz/machine/platform.h"

#include <sys/mman.h>

#include "base/core.h"
#include "base/wait.h"
#include "platform/fpu_x86_64.h"
#include "platform/stub/cache.h"
#include "platform/stub/fast_path.h"
#include "platform/stub/sockets.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/memory.h"

enum { TRAFFIC_MAX_BYTES = 1 << 20 };

struct space {
	struct memory memory;
	struct mutex lock;
	size_t context_count;
};

struct context {
	struct space *space;
	struct sleeper sleeper;
	bool running, kicked, has_errand, in_fast_path;
	struct stub_cache *cache;
	struct errand errand;
	struct fpu fpu;
};

static struct stub_shared shared;
static const struct platform_info info = { "test", USER_ADDRESS_END, .shared = &shared };
static size_t traffic_left;

#define NEW(type) ((struct type *)memset(malloc(sizeof(struct type)), 0, sizeof(struct type)))

static void drop_lock(void)
{
	kernel_unlock();
	threads_may_pause();
	kernel_lock();
}

void platform_restart(void)
{
	traffic_left = TRAFFIC_MAX_BYTES;
}

bool platform_exhausted(void)
{
	return !traffic_left;
}

int platform_new(const char *name, size_t fd_limit, struct platform **out, const char **why)
{
	return 0;
}

const struct platform_info *platform_info(const struct platform *p)
{
	return &info;
}

void platform_reap(struct platform *p)
{
}

void platform_recycle(struct platform *p)
{
}

void platform_halt(struct platform *p)
{
}

struct space_pool *space_pool_new(struct platform *p)
{
	return malloc(1);
}

bool space_pool_ready(const struct space_pool *pool)
{
	return true;
}

void space_pool_close(struct space_pool *pool)
{
}

void space_pool_put(struct space_pool *pool)
{
	free(pool);
}

bool space_has_unclaimed(const struct space *s)
{
	return false;
}

void space_drop_unclaimed(struct space *s)
{
}

int space_new(struct space_pool *pool, struct space_use use, struct space **out)
{
	drop_lock();
	if (threads_may_fail())
		return -EAGAIN;
	*out = NEW(space);
	return 0;
}

int space_fork(struct space *parent, struct space **out)
{
	int err = space_new(NULL, (struct space_use){ 0 }, out);
	if (!err)
		memory_copy(&(*out)->memory, &parent->memory, 0, info.top, 0, 0);
	return err;
}

void space_set_owner(struct space *s, void (*died)(void *owner), void *owner)
{
}

void space_release(struct space *s)
{
	EXPECT(!s->context_count && !s->lock.held);
	memory_unmap(&s->memory, 0, info.top);
	free(s);
}

uint64_t space_cpu_ns(struct space *s)
{
	return threads_now() / 2;
}

pid_t context_host_tid(const struct context *c)
{
	return 0;
}

pid_t space_host_pid(const struct space *s)
{
	return 0;
}

/* AddressSanitizer fills new blocks with this. Only by chance would a guest write as much of it. */
static bool looks_uninitialised(const void *bytes, size_t size)
{
	static const char fill[] = "\xbe\xbe\xbe\xbe\xbe\xbe\xbe\xbe";
	return memmem(bytes, size, fill, strlen(fill));
}

static size_t move(struct space *s, bool to_guest, void *buf, uint64_t addr, size_t size)
{
	EXPECT(!to_guest || !looks_uninitialised(buf, size));
	size = memory_access(&s->memory, to_guest, buf, addr, MIN(size, traffic_left));
	traffic_left -= size;
	return size;
}

size_t space_copy(struct space *s, bool to_guest, void *buf, struct iovec *ranges, size_t count)
{
	size_t done = 0;
	drop_lock();
	for (const struct iovec *range = ranges; range < ranges + count; range++) {
		size_t moved =
			move(s, to_guest, (char *)buf + done, (uintptr_t)range->iov_base, range->iov_len);
		done += moved;
		if (moved < range->iov_len)
			break;
	}
	return done;
}

size_t space_read(struct space *s, void *to, gaddr_t from, size_t size)
{
	return space_copy(s, false, to, &(struct iovec){ (void *)from.raw, size }, 1);
}

size_t space_write(struct space *s, gaddr_t to, const void *from, size_t size)
{
	return space_copy(s, true, (void *)from, &(struct iovec){ (void *)to.raw, size }, 1);
}

void space_begin(struct space *s)
{
	mutex_lock(&s->lock);
	drop_lock();
}

long space_commit(struct space *s)
{
	drop_lock();
	mutex_unlock(&s->lock);
	return threads_may_fail() ? -ENOMEM : 0;
}

/* Returns its end. Beyond the top lies the stub. */
static uint64_t ordered_range(const struct space *s, uint64_t addr, uint64_t size)
{
	EXPECT(s->lock.held && addr % PAGE_BYTES == 0 && addr <= info.top && size <= info.top - addr);
	return page_up(addr + size);
}

void space_map(struct space *s, uint64_t addr, uint64_t size, int prot, int flags,
	       const struct space_file *file)
{
	if (size)
		memory_map(&s->memory, addr, ordered_range(s, addr, size), prot, file && flags & MAP_SHARED,
			   file ? file->fd : -1, file ? file->offset : 0);
}

void space_unmap(struct space *s, uint64_t addr, uint64_t size)
{
	memory_unmap(&s->memory, addr, ordered_range(s, addr, size));
}

void space_protect(struct space *s, uint64_t addr, uint64_t size, int prot)
{
	memory_protect(&s->memory, addr, ordered_range(s, addr, size), prot);
}

void space_remap(struct space *s, uint64_t addr, uint64_t size, uint64_t to, uint64_t new_size, bool keep_old)
{
	uint64_t end = ordered_range(s, addr, size), new_end = ordered_range(s, to, new_size);
	uint64_t kept = MIN(size, new_size) ?: PAGE_BYTES;
	struct memory moving = { 0 };
	memory_copy(&moving, &s->memory, addr, addr + kept, to - addr, new_size - kept);
	(keep_old ? memory_discard : memory_unmap)(&s->memory, addr, end);
	memory_unmap(&s->memory, to, new_end);
	memory_copy(&s->memory, &moving, to, new_end, 0, 0);
	memory_unmap(&moving, 0, info.top);
}

void space_advise(struct space *s, uint64_t addr, uint64_t size, int advice)
{
	uint64_t end = ordered_range(s, addr, size);
	if (advice == MADV_DONTNEED)
		memory_discard(&s->memory, addr, end);
}

void space_mincore(struct space *s, uint64_t addr, uint64_t size, gaddr_t vector)
{
	ordered_range(s, addr, size);
	EXPECT(vector.raw <= info.top && size / PAGE_BYTES <= info.top - vector.raw);
}

long space_compare_exchange(struct space *s, gaddr_t word, uint32_t expected, uint32_t desired)
{
	uint32_t seen = 0;
	space_begin(s);
	move(s, false, &seen, word.raw, sizeof seen);
	if (seen == expected)
		move(s, true, &desired, word.raw, sizeof desired);
	return space_commit(s) ?: seen;
}

int context_new(struct space *s, struct context **out)
{
	drop_lock();
	if (threads_may_fail())
		return -EAGAIN;
	*out = NEW(context);
	(*out)->space = s;
	(*out)->cache = memset(malloc(SLOT_BYTES - SLOT_CACHE), 0, sizeof(struct stub_cache));
	fpu_reset(&(*out)->fpu);
	s->context_count++;
	return 0;
}

void context_release(struct context *c)
{
	EXPECT(!c->running);
	c->space->context_count--;
	free(c->cache);
	free(c);
}

void context_leave_thread(struct context *c)
{
}

bool context_awaits_errand(const struct context *c)
{
	return c->running && !c->has_errand && !c->kicked;
}

void context_give_errand(struct context *c, struct errand errand)
{
	c->errand = errand;
	c->has_errand = true;
	sleeper_wake(&c->sleeper);
}

static void act_out(const struct call *call, struct regs *regs, struct trap *trap)
{
	static const int fault_signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP };
	const uint64_t *args = call->args.raw;
	if (call->number == STEP_FAULT) {
		*trap = (struct trap){ TRAP_FAULT,
				       { fault_signals[args[1] % ARRAY_SIZE(fault_signals)], 1 + args[2] % 4,
					 args[0] } };
		return;
	}
	trap->kind = call->number == STEP_FOREIGN ? TRAP_FOREIGN_SYSCALL : TRAP_SYSCALL;
	if (call->number == __NR_rt_sigreturn) /* the handler has returned */
		regs->rsp += sizeof(uint64_t);
	regs->rax = call->number;
	regs->rdi = args[0];
	regs->rsi = args[1];
	regs->rdx = args[2];
	regs->r10 = args[3];
	regs->r8 = args[4];
	regs->r9 = args[5];
}

/* As a stub would, or a guest that writes to its cache. The thread goes on running, so that others may be the
 * first to meet the entry. Returns whether the errand was one of these. */
static bool forge_log(struct context *c)
{
	if (!c->has_errand || c->errand.call.number != STEP_LOG)
		return false;
	const uint64_t *args = c->errand.call.args.raw;
	struct stub_cache *cache = c->cache;
	int target = args[1] % 2 && cache->lent_count ? cache->lent[0].fd : (int)(args[1] / 2);
	cache->log[cache->log_state++ % LOG_OPEN_BIT % LOG_ENTRIES] = (struct log_entry){
		args[0] % (LOG_ROBUST_LIST + 2), target, { args[2], args[3], args[4], args[5] }
	};
	cache->steps_done = args[5];
	c->has_errand = false;
	return true;
}

/* The same for the log of the lent sockets. */
static bool forge_socket_log(struct context *c)
{
	if (!c->has_errand || c->errand.call.number != STEP_SOCKET_LOG)
		return false;
	const uint64_t *args = c->errand.call.args.raw;
	struct stub_sockets *sockets = stub_sockets_of(c->cache);
	c->has_errand = false;
	if (!c->cache->has_sockets)
		return true;
	sockets->log[sockets->state % SOCKET_LOG_EPOCH % SOCKET_LOG_ENTRIES] =
		(struct socket_log_entry){ args[0], args[1], args[2], args[3], args[4], args[5] };
	sockets->state += 1 + (args[0] >> 8);
	return true;
}

void context_run(struct context *c, struct regs *regs, struct trap *trap, bool watched)
{
	*threads_errand() = (struct errand){ 0 };
	c->running = true;
	c->kicked = false;
	do {
		while (!c->has_errand && !c->kicked)
			sleeper_sleep(&c->sleeper, FOREVER);
	} while (forge_log(c) || forge_socket_log(c));
	uint64_t number = c->errand.call.number;
	c->in_fast_path = c->has_errand && !watched && number < FAST_PATH_CALLS && fast_calls[number].posted;
	trap->kind = TRAP_KICKED;
	if (c->has_errand) {
		*threads_errand() = c->errand;
		act_out(&c->errand.call, regs, trap);
	}
	c->running = c->has_errand = false;
}

bool context_in_fast_path(const struct context *c)
{
	return c->in_fast_path;
}

int context_complete(struct context *c, struct regs *regs)
{
	c->in_fast_path = false;
	return 0;
}

size_t context_read(struct context *c, void *to, gaddr_t from, size_t size)
{
	size_t got = space_read(c->space, to, from, size);
	struct errand *errand = threads_errand();
	if (errand->call.chunk_count) {
		errand->call.chunk_count--;
		struct reader chunk = reader_over(errand->chunks->bytes, errand->chunks->size);
		errand->chunks++;
		take_bytes(&chunk, to, got);
	}
	return got;
}

size_t context_write(struct context *c, gaddr_t to, const void *from, size_t size, bool may_delay)
{
	return space_write(c->space, to, from, size);
}

bool context_zero(struct context *c, gaddr_t to, size_t size)
{
	return false;
}

struct stub_cache *context_cache(const struct context *c)
{
	return c->cache;
}

void context_cache_used(struct context *c, size_t size)
{
	EXPECT(size <= SLOT_BYTES - SLOT_CACHE);
}

void context_will_block(struct context *c)
{
}

void context_kick(struct context *c, bool insist)
{
	c->kicked = true;
	sleeper_wake(&c->sleeper);
}

bool context_running(const struct context *c)
{
	return c->running;
}

uint64_t context_cpu_ns(struct context *c)
{
	drop_lock();
	return threads_now() / 2;
}

void context_get_fpu(struct context *c, struct fpu *out)
{
	memcpy(out, &c->fpu, fpu_size(&c->fpu));
}

void context_set_fpu(struct context *c, const struct fpu *fpu)
{
	if (fpu)
		memcpy(&c->fpu, fpu, fpu_size(fpu));
	else
		fpu_reset(&c->fpu);
}

long space_pool_vacate_vdso(struct space_pool *pool, uint64_t addr)
{
	return -ENOSYS;
}

int space_pool_map_vdso(struct space_pool *pool, const struct space_file *file, uint64_t vdso_size,
			uint64_t size)
{
	return -ENOSYS;
}
