/* The stub's library: the code that answers calls from the cache, on the guest's own thread. It has no libc,
 * no vector registers and a stack of about a kilobyte. Whatever it cannot answer goes to the sentry. */
#pragma once

#include <stdatomic.h>

#include "platform/stub/cache.h"

/* A syscall's registers, as x86_64.S saves them. */
struct stub_call {
	uint64_t number; /* becomes the result */
	uint64_t args[6];
	uint64_t ip, sp;
};

/* No call that the stub answers can give this. */
#define UNANSWERED INT64_MIN

extern const volatile struct stub_shared stub_shared;

/* Places in x86_64.S. */
extern const char stub_fast_path[], stub_trap_return[], stub_trap_return_end[];

/* In x86_64.S. Each returns false if the guest's memory faulted. */
bool stub_copy(void *to, const void *from, size_t size);
bool stub_zero(void *to, size_t size);

/* Answers the call, or puts it in the mailbox. Returns STUB_ANSWERED, STUB_POSTED or STUB_DECLINED. */
int stub_enter(struct stub_call *call, struct mailbox *mailbox, struct stub_cache *cache);

/* For the handler of signals. Returns true if it has changed the frame so that the thread has its answer, or
 * takes its call down the fast path. Neither happens unless `gs_offset`, the distance of the GS base from its
 * slot, is 0. */
bool stub_route_trap(int signo, const siginfo_t *info, struct abi_ucontext *frame, struct mailbox *mailbox,
		     uint64_t gs_offset);

/* Each returns the call's result, or UNANSWERED. `path` is a copy of the first `size` bytes of the path. */
int64_t stub_answer_task(struct stub_cache *cache, const struct stub_call *call);
int64_t stub_answer_file(struct stub_cache *cache, const struct stub_call *call);
int64_t stub_answer_socket(struct stub_cache *cache, const struct stub_call *call);
int64_t stub_answer_lookup(struct stub_cache *cache, const struct stub_call *call, const char *path,
			   size_t size);

int64_t stub_answer_change(struct stub_cache *cache, struct lent_fd *lent, const struct stub_call *call);

/* fstat, or statx if `extended`, of a descriptor. */
int64_t stub_stat_fd(struct stub_cache *cache, int fd, uint64_t to, bool extended);

static inline bool validity_holds(const struct validity *v)
{
	for (size_t i = 0; i < ARRAY_SIZE(v->indexes); i++)
		if (stub_shared.changes[v->indexes[i] % CHANGES_COUNT] != v->counts[i])
			return false;
	return cpu_cycles() - v->issued < v->lifetime;
}

/* Commits an entry, unless the log is full or the sentry has closed it. Until then a call must change nothing
 * that the sentry would not write again as it makes the call itself. */
static inline bool log_append(struct stub_cache *cache, struct log_entry entry)
{
	uint32_t state = cache->log_state, count = state ^ LOG_OPEN_BIT;
	if (count >= LOG_ENTRIES)
		return false;
	cache->log[count] = entry;
	return atomic_compare_exchange_strong(&cache->log_state, &state, state + 1);
}

static inline struct lent_fd *lent_find(struct stub_cache *cache, int fd)
{
	for (uint32_t i = 0; i < cache->lent_count && i < LENT_FDS; i++)
		if (cache->lent[i].fd == fd)
			return &cache->lent[i];
	return NULL;
}

static inline struct cached_file *record_of(struct stub_cache *cache, const struct lent_fd *lent)
{
	return (struct cached_file *)(cache->data + lent->record);
}

/* The stub's own pages are writable, but a call must find nothing there. */
static inline bool is_guest_range(const struct stub_cache *cache, uint64_t addr, uint64_t size)
{
	return addr <= cache->top && size <= cache->top - addr;
}

static inline bool copy_to_guest(const struct stub_cache *cache, uint64_t to, const void *from, size_t size)
{
	return is_guest_range(cache, to, size) && stub_copy((void *)to, from, size);
}

static inline bool copy_from_guest(const struct stub_cache *cache, void *to, uint64_t from, size_t size)
{
	return is_guest_range(cache, from, size) && stub_copy(to, (const void *)from, size);
}
