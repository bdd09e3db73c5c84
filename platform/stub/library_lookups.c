/* Answers calls that look up a path, from the thread's own answers and from the negative lookup cache. */
#include <fcntl.h>

#include "platform/stub/fast_path.h"
#include "platform/stub/library.h"

static int64_t open_spare(struct stub_cache *cache, struct lent_fd lent)
{
	if (!cache->free_fds || cache->lent_count >= LENT_FDS)
		return UNANSWERED;
	lent.fd = __builtin_ctzll(cache->free_fds);
	if (!log_append(cache, (struct log_entry){ LOG_OPEN, lent.fd, { lent.file, lent.cloexec } }))
		return UNANSWERED;
	cache->free_fds &= cache->free_fds - 1;
	cache->spare_files &= ~(1ULL << lent.file % CACHED_FILES);
	cache->lent[cache->lent_count++] = lent;
	return lent.fd;
}

static bool opens(const struct cached_answer *answer)
{
	return answer->opened.record;
}

static const struct cached_answer *find_answer(const struct stub_cache *cache, uint64_t hash)
{
	const struct cached_answer *answer;
	for (uint32_t at = cache->buckets[hash % ANSWER_BUCKETS]; at; at = answer->next) {
		answer = (const struct cached_answer *)(cache->data + at);
		if (answer->hash != hash)
			continue;
		if (!validity_holds(&answer->validity) ||
		    cache->changed_files & change_bit(answer->validity.indexes[0]))
			break; /* the others are older still */
		if (!opens(answer) || cache->spare_files >> answer->opened.file % CACHED_FILES & 1)
			return answer;
	}
	return NULL;
}

static int64_t find_failure(uint64_t hash)
{
	for (size_t way = 0; way < 2; way++) {
		uint64_t failure = stub_shared.failures[failure_index(hash) ^ way];
		if (failure && failure == failure_entry(hash, (int8_t)failure))
			return (int8_t)failure;
	}
	return UNANSWERED;
}

/* An empty path names the descriptor itself. */
static int64_t answer_empty_path(struct stub_cache *cache, const struct stub_call *call)
{
	enum { HARMLESS_FLAGS = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT };
	const uint64_t *args = call->args;
	if (call->number == __NR_newfstatat && ((uint32_t)args[3] & ~HARMLESS_FLAGS) == AT_EMPTY_PATH)
		return stub_stat_fd(cache, (int)args[0], args[2], false);
	if (call->number == __NR_statx && ((uint32_t)args[2] & ~HARMLESS_FLAGS) == AT_EMPTY_PATH &&
	    (uint32_t)args[3] <= STATX_ALL)
		return stub_stat_fd(cache, (int)args[0], args[4], true);
	return UNANSWERED;
}

int64_t stub_answer_lookup(struct stub_cache *cache, const struct stub_call *call, const char *path,
			   size_t size)
{
	struct fast_call kind = fast_calls[call->number];
	size_t length = 0;
	while (length < size && path[length])
		length++;
	if (length == size || !is_guest_range(cache, call->args[kind.argument], length))
		return UNANSWERED;
	if (!length)
		return answer_empty_path(cache, call);

	uint64_t scope = 0;
	int dirfd = lookup_dirfd(kind, call->args);
	if (*path != '/') {
		if (dirfd != AT_FDCWD && (dirfd < 0 || dirfd != cache->base_fd))
			return UNANSWERED;
		scope = dirfd == AT_FDCWD ? cache->cwd_scope : cache->base_scope;
	}
	uint64_t hash =
		lookup_hash(cache->view, call->number, lookup_details(kind, call->args), scope, path, length);
	const struct cached_answer *answer = find_answer(cache, hash);
	if (!answer)
		return scope ? UNANSWERED : find_failure(hash);
	if (opens(answer))
		return open_spare(cache, answer->opened);
	if (answer->output_size &&
	    !copy_to_guest(cache, call->args[kind.output], answer->output, answer->output_size))
		return UNANSWERED;
	return answer->result;
}
