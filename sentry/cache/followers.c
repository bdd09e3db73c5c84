/* Makes ahead the lookups that keep following another call: the open after a stat of the same path, or the
 * checks that a database makes after it removes its journal.
 *
 * A lookup that is answered ahead no longer crosses, so the sentry cannot see whether the guest still makes
 * it. Each prediction is therefore used a number of times and then tested, and that number doubles whenever
 * the guest bears it out. */
#include "common/heap.h"
#include "platform/stub/fast_path.h"
#include "sentry/cache/internal.h"

enum {
	LOOKUPS_MIN = 64, /* a task that makes fewer gets no table */
	FOLLOWER_COUNT = 16,
	CHAIN_MAX = 4,
	USES_MAX = 63,
};

/* The call after which a lookup may come. */
struct leader {
	uint64_t kind;		      /* stands for all but its path */
	char path[LOOKUP_PATH_BYTES]; /* is empty if the call is no lookup, or opens for writing */
};

struct follower {
	uint64_t key; /* of its leader: the kind alone if they share their path, or else the kind and the path
		       */
	uint64_t number;
	struct sysargs args;
	char path[LOOKUP_PATH_BYTES]; /* is empty if it is the leader's */
	unsigned uses, uses_left;
	unsigned tests; /* how often its leader has come since it ran out of uses */
};

struct followers {
	struct leader last;
	struct follower table[FOLLOWER_COUNT];
};

void followers_end(struct task_cache *cache)
{
	kfree(steal(cache->followers));
}

static uint64_t kind_of(uint64_t number, const struct sysargs *a)
{
	struct fast_call call = fast_calls[number];
	uint64_t dirfd = (uint32_t)lookup_dirfd(call, a->raw);
	return hash_fold(number | dirfd << 32, lookup_details(call, a->raw));
}

static uint64_t key_with_path(const struct leader *leader)
{
	return lookup_hash(leader->kind, 0, 0, 0, leader->path, strlen(leader->path));
}

static struct follower *slot_of(struct followers *all, uint64_t key)
{
	return &all->table[key % FOLLOWER_COUNT];
}

static void set_leader(struct leader *leader, const struct lookup *call, bool failed)
{
	leader->kind = kind_of(call->number, &call->args) + failed;
	memmove(leader->path, call->path, strlen(call->path) + 1);
}

/* The guest has made this lookup after the last leader. */
static void learn(struct followers *all, const struct lookup *call)
{
	bool same_path = !strcmp(call->path, all->last.path);
	uint64_t kind = kind_of(call->number, &call->args);
	if (same_path && all->last.kind - kind <= 1) /* its earlier answer did not last */
		return;
	uint64_t key = same_path ? all->last.kind : key_with_path(&all->last);
	const char *path = same_path ? "" : call->path;
	struct follower *f = slot_of(all, key);
	if (f->key == key && kind_of(f->number, &f->args) == kind && !strcmp(f->path, path)) {
		f->uses = f->tests == 1 ? MIN(2 * f->uses + 1, USES_MAX) : 0;
		f->uses_left = f->uses;
	} else if (f->uses_left) {
		f->uses_left--;
	} else {
		f->key = key;
		f->number = call->number;
		f->args = call->args;
		memcpy(f->path, path, strlen(path) + 1);
		f->uses = 0;
	}
	f->tests = 0;
}

static struct follower *take_use(struct followers *all, uint64_t key)
{
	struct follower *f = slot_of(all, key);
	if (f->key != key)
		return NULL;
	if (!f->uses_left) {
		f->tests++;
		return NULL;
	}
	f->uses_left--;
	return f;
}

/* Each lookup that is made ahead leads the next, as it would had it crossed. */
static void prepare_chain(struct task_cache *cache)
{
	struct followers *all = cache->followers;
	for (int i = 0; i < CHAIN_MAX; i++) {
		struct follower *f =
			take_use(all, key_with_path(&all->last)) ?: take_use(all, all->last.kind);
		if (!f)
			return;
		const struct lookup call = { f->number, f->args, *f->path ? f->path : all->last.path };
		struct prepared prepared;
		if (!cache_prepare_lookup(cache, &call, SIZE_MAX, false, &prepared)) {
			f->uses = f->uses_left = 0;
			return;
		}
		set_leader(&all->last, &call, prepared.error);
	}
}

void followers_note_lookup(struct task_cache *cache, const struct lookup *call, long result, bool repeatable)
{
	if (!cache->followers && ++cache->lookup_count >= LOOKUPS_MIN)
		cache->followers = kalloc(sizeof *cache->followers);
	struct followers *all = cache->followers;
	if (!all)
		return;
	if (repeatable)
		learn(all, call);
	set_leader(&all->last, call, result < 0);
	if (!repeatable) /* it may be a temporary name, which never recurs */
		all->last.path[0] = '\0';
	prepare_chain(cache);
}

static bool removes_name(uint64_t number)
{
	return number == __NR_unlink || number == __NR_unlinkat || number == __NR_rename ||
	       number == __NR_renameat || number == __NR_renameat2;
}

void followers_note_call(struct task_cache *cache, uint64_t number)
{
	if (!cache->followers || cache->startup || !removes_name(number))
		return;
	cache->followers->last.kind = number;
	cache->followers->last.path[0] = '\0';
	prepare_chain(cache);
}
