/* Makes the calls that look up a path, and leaves their answers in the stub's cache. The ordinary handlers
 * make them, on a copy of the path and into a buffer, so a call can also be made before the guest asks for
 * it. */
#include "fs/mount.h"
#include "fs/negative_cache.h"
#include "fs/vfs.h"
#include "platform/stub/fast_path.h"
#include "sentry/cache/internal.h"

enum { OUTPUT_BYTES_MAX = 256 }; /* that are worth caching */

/* What one lookup gave. */
struct outcome {
	long result;
	uint64_t hash;
	uint32_t names; /* the count of changes before it */
	struct lookup_trace trace;
	struct call_capture capture;
};

uint64_t lookup_scope(const struct path *dir)
{
	return hash_fold(dir->dentry->inode->ino, dir->mount->id) | 1;
}

static bool is_open(const struct lookup *call)
{
	return call->number == __NR_open || call->number == __NR_openat;
}

static uint32_t open_flags(const struct lookup *call)
{
	return call->args.raw[fast_calls[call->number].detail];
}

static bool only_reads(const struct lookup *call)
{
	return !is_open(call) || !(open_flags(call) & (O_ACCMODE | O_CREAT | O_TRUNC | O_PATH | O_DIRECT));
}

/* Is 0 if the stub could not work it out. */
static uint64_t hash_of(struct task_cache *cache, const struct lookup *call)
{
	struct task *t = cache->task;
	struct fast_call kind = fast_calls[call->number];
	int dirfd = lookup_dirfd(kind, call->args.raw);
	uint64_t scope = 0;
	if (*call->path != '/' && dirfd == AT_FDCWD) {
		scope = lookup_scope(&t->fs->cwd);
	} else if (*call->path != '/') {
		const struct file *dir = fd_table_peek(t->files, dirfd);
		if (!dir || !dir->path.dentry)
			return 0;
		scope = lookup_scope(&dir->path);
		cache->base_fd = dirfd;
	}
	return lookup_hash(cache->view, call->number, lookup_details(kind, call->args.raw), scope, call->path,
			   strlen(call->path));
}

/* Only `output` is left unset in *out: it is large, and is written before it is read. */
static void run(struct task_cache *cache, const struct lookup *call, struct lookup_trace trace,
		struct outcome *out)
{
	struct task *t = cache->task;
	struct sysargs args = call->args;
	args.raw[fast_calls[call->number].argument] = CAPTURED_PATH_ADDR;
	out->hash = *call->path ? hash_of(cache, call) : 0;
	out->names = changes_count(CHANGES_NAMES);
	out->trace = trace;
	out->capture.path = call->path;
	out->capture.output_size = 0;
	t->capture = &out->capture;
	t->caller.trace = &out->trace;
	out->result = t->kernel->config.dispatch(t, call->number, &args);
	t->caller.trace = NULL;
	t->capture = NULL;
}

static bool is_failure(const struct lookup *call, long result)
{
	bool no_link =
		result == -EINVAL && (call->number == __NR_readlink || call->number == __NR_readlinkat);
	return result == -ENOENT || result == -ENOTDIR || no_link;
}

/* Whether the same call would give the same again, until one of its counts rises. */
static bool is_repeatable(const struct task_cache *cache, const struct lookup *call, const struct outcome *o)
{
	return o->hash && o->trace.ended && !o->trace.uncacheable &&
	       o->names == changes_count(CHANGES_NAMES) && cache->view == cache->task->caller.view &&
	       only_reads(call) && (o->result >= 0 || is_failure(call, o->result)) &&
	       o->capture.output_size <= OUTPUT_BYTES_MAX;
}

static bool is_lasting_failure(const struct lookup *call, const struct outcome *o)
{
	return o->result < 0 && o->result != -ENOTDIR && *call->path == '/' && !o->trace.unstable;
}

static bool add_answer(struct task_cache *cache, const struct outcome *o, struct lent_fd opened,
		       bool for_startup)
{
	size_t output_size = o->capture.output_size;
	uint32_t offset = cache_reserve(cache, sizeof(struct cached_answer) + output_size);
	if (!offset)
		return false;
	struct validity validity =
		validity_begin(o->trace.index, true, o->trace.follows_host || o->trace.system_file);
	validity.counts[0] = o->trace.count;
	validity.counts[1] = o->names;
	if (for_startup)
		validity_extend(cache, &validity, o->trace.follows_host);
	uint32_t *bucket = &cache->stub->buckets[o->hash % ANSWER_BUCKETS];
	struct cached_answer *answer = (struct cached_answer *)(cache->stub->data + offset);
	*answer =
		(struct cached_answer){ o->hash, *bucket, (int32_t)o->result, validity, opened, output_size };
	memcpy(answer->output, o->capture.output, output_size);
	*bucket = offset;
	return true;
}

/* The handler has given the file a descriptor, and has kept the kernel lock since. */
static struct file *take_opened(struct task *t, const struct outcome *o)
{
	struct file *f = fd_table_peek(t->files, (int)o->result);
	fd_table_fill(t->files, (int)o->result, NULL, false);
	return f;
}

/* An open is kept for another only once it has been seen twice in a row. */
static void remember_open(struct task_cache *cache, const struct lookup *call, const struct outcome *o,
			  bool repeatable)
{
	bool repeated = repeatable && o->hash == cache->last_open_hash;
	cache->last_open_hash = o->hash;
	const struct loan *loan = cache_lend_opened(cache, (int)o->result, o->trace.fresh, repeated);
	if (loan && loan->lent.reusable) {
		struct lent_fd opened = loan->lent;
		opened.cloexec = open_flags(call) & O_CLOEXEC;
		add_answer(cache, o, opened, false);
	}
	if (loan && repeatable && cache->startup)
		startup_note_lookup(cache, call, loan->lent.file);
}

/* The lookup is made again to mark its names. Were all lookups to mark theirs, the cache would be emptied
 * whenever a directory was removed. */
static void remember_failure(struct task_cache *cache, const struct lookup *call, long result)
{
	struct task *t = cache->task;
	struct outcome o __attribute__((uninitialized));
	run(cache, call, (struct lookup_trace){ .speculative = true, .marks = true }, &o);
	if (is_open(call) && o.result >= 0)
		file_put(take_opened(t, &o));
	else if (o.result == result && is_repeatable(cache, call, &o) && is_lasting_failure(call, &o))
		negative_cache_add(t->kernel->vfs, o.hash, result);
}

static void remember(struct task_cache *cache, const struct lookup *call, const struct outcome *o)
{
	bool repeatable = is_repeatable(cache, call, o);
	if (is_open(call) && o->result >= 0) {
		remember_open(cache, call, o, repeatable);
	} else if (repeatable && is_lasting_failure(call, o)) {
		remember_failure(cache, call, o->result);
		if (cache->startup)
			startup_note_lookup(cache, NULL, -1);
	} else if (repeatable) {
		add_answer(cache, o, (struct lent_fd){ 0 }, false);
		if (cache->startup)
			startup_note_lookup(cache, call, -1);
	}
	if (cache->startup || !*call->path)
		return;
	if (!repeatable || !cache->scan || o->result < 0 || !scan_note_lookup(cache, call, is_open(call)))
		followers_note_lookup(cache, call, o->result, repeatable);
}

bool cache_try_lookup(struct task_cache *cache, uint64_t number, const struct sysargs *a, long *result)
{
	struct task *t = cache->task;
	struct fast_call kind = fast_calls[number < FAST_PATH_CALLS ? number : __NR_read];
	char path[LOOKUP_PATH_BYTES] __attribute__((uninitialized));
	cache->path_was_empty = false;
	if (!kind.lookup || !context_in_fast_path(t->context) ||
	    copy_string_in(t, path, gaddr(a->raw[kind.argument]), sizeof path) < 0)
		return false;
	cache->path_was_empty = !*path;
	cache_make_room(cache,
			cache->scan ? CACHE_DATA_BYTES / 2 : sizeof(struct cached_answer) + OUTPUT_BYTES_MAX);
	const struct lookup call = { number, *a, path };
	struct outcome o __attribute__((uninitialized));
	run(cache, &call, (struct lookup_trace){ 0 }, &o);
	if (!t->caller.killed)
		remember(cache, &call, &o);
	bool faults = o.capture.output_size &&
		      copy_out(t, gaddr(a->raw[kind.output]), o.capture.output, o.capture.output_size);
	*result = faults ? -EFAULT : o.result;
	return true;
}

static bool keep_opened(struct task_cache *cache, const struct lookup *call, const struct outcome *o,
			size_t size, bool for_startup, int *file)
{
	struct task *t = cache->task;
	AUTO(file) f = take_opened(t, o);
	if (!is_repeatable(cache, call, o))
		return false;
	if (!o->trace.fresh)
		inode_refresh(&t->caller, f->inode);
	size = size == SIZE_MAX ? first_read_ahead(f) : MIN(size, (size_t)f->inode->size + 1);
	struct lent_fd lent = { .flags = f->flags,
				.record = cache_describe(
					cache, f, (struct read_ahead){ 0, size, true, false, for_startup }),
				.file = cache->file_count,
				.cloexec = open_flags(call) & O_CLOEXEC,
				.may_close = true,
				.in_memory = f->inode->fs->in_memory,
				.reusable = for_startup };
	if (!lent.record || !add_answer(cache, o, lent, for_startup))
		return false;
	*file = (int)cache->file_count++;
	f->loan = unique_id();
	cache->spares[lent.file] = lent;
	cache->reusable_files |= (uint64_t)lent.reusable << lent.file;
	cache_hold(cache, lent.file, steal(f));
	cache->spare_files |= 1ULL << lent.file;
	return true;
}

bool cache_prepare_lookup(struct task_cache *cache, const struct lookup *call, size_t size, bool for_startup,
			  struct prepared *out)
{
	*out = (struct prepared){ -1 };
	if (!only_reads(call) || cache->stale || (is_open(call) && cache->file_count == CACHED_FILES))
		return false;
	struct outcome o __attribute__((uninitialized));
	run(cache, call, (struct lookup_trace){ .speculative = true }, &o);
	if (is_open(call) && o.result >= 0)
		return keep_opened(cache, call, &o, size, for_startup, &out->file);
	out->error = (int)MIN(o.result, 0);
	return is_repeatable(cache, call, &o) && add_answer(cache, &o, (struct lent_fd){ 0 }, for_startup);
}
