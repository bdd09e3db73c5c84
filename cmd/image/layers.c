/* Schedules the jobs that download and unpack layers, and shows their progress. A layer's file in `downloads`
 * is also its lock, so of two pulls at once only one does the work. */
#include "cmd/image/layers.h"

#include <sched.h>
#include <sys/file.h>

#include "cmd/image/store.h"
#include "cmd/image/unpack.h"
#include "common/clock.h"
#include "host/config/size.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"
#include "hostfilter/host.h"

enum { DOWNLOADS_MAX = 4, UNPACKERS_MAX = 4, TICK_MS = 100 };

enum layer_state { WAITING, DOWNLOADING, DOWNLOADED, UNPACKING, READY, STATE_COUNT };

struct layer {
	const struct layer_source *source;
	enum layer_state state;
	const char *partial; /* its path in `downloads`, while this process has the lock */
	int lock;
	bool resumed;
	const char *draft;
	struct job job;
	struct download download;
};

struct scheduler {
	const struct pull *pull;
	struct layer layers[IMAGE_LAYERS_MAX];
	struct job *jobs[IMAGE_LAYERS_MAX];
	size_t count, in_state[STATE_COUNT], unpackers;
	struct image_limits *used;
	uint64_t next_progress_ns;
};

static bool is_remote(const struct scheduler *s)
{
	return s->pull->source.reference->transport == IMAGE_REGISTRY;
}

static void enter(struct scheduler *s, struct layer *layer, enum layer_state state)
{
	s->in_state[layer->state]--;
	s->in_state[state]++;
	layer->state = state;
}

static int refuse(const struct layer *layer, const char *why)
{
	const char *digest = layer->source->digest ?: layer->source->diff_id;
	return error_set("layer %.*s: %s", SHORT_ID_DIGITS, digest_digits(digest), why);
}

static void unlock(struct layer *layer, bool keeps_bytes)
{
	if (!layer->partial)
		return;
	if (!keeps_bytes)
		unlink(layer->partial);
	close(layer->lock);
	layer->partial = NULL;
}

/* Returns 1, 0 if another pull has it, or -1. */
static int try_lock(const struct scheduler *s, struct layer *layer)
{
	const char *digest = layer->source->digest ?: layer->source->diff_id;
	const char *path = text_of("%s/downloads/%s", s->pull->store, digest_digits(digest));
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		return store_failed(-errno);
	struct stat st;
	if (flock(fd, LOCK_EX | LOCK_NB) || fstat(fd, &st) || !st.st_nlink) {
		close(fd);
		return 0;
	}
	layer->partial = path;
	layer->lock = fd;
	return 1;
}

static int start_download(struct scheduler *s, struct layer *layer)
{
	uint64_t have = lseek(layer->lock, 0, SEEK_END);
	layer->resumed = have;
	if (have >= layer->source->size) {
		enter(s, layer, DOWNLOADED);
		return 0;
	}
	layer->download = (struct download){
		&s->pull->source.registry, false, layer->source->digest, layer->source->size, { layer->lock }
	};
	layer->job = download_job(&layer->download);
	enter(s, layer, DOWNLOADING);
	return job_start(&layer->job);
}

static int begin(struct scheduler *s, struct layer *layer)
{
	const char *store = s->pull->store, *diff_id = layer->source->diff_id;
	int locked = store_has_layer(store, diff_id) ? 0 : try_lock(s, layer);
	if (store_has_layer(store, diff_id)) {
		unlock(layer, false);
		enter(s, layer, READY);
		return 0;
	}
	if (locked <= 0)
		return locked;
	const char *directory = store_layer_directory(store, diff_id);
	if (path_mode(directory, 0) && !store_has_layer(store, diff_id) && store_discard(store, directory))
		return -1;
	if (is_remote(s))
		return start_download(s, layer);
	enter(s, layer, DOWNLOADED);
	return 0;
}

/* What an earlier pull has left may be damaged, so a layer that was resumed gets a second chance. */
static int retry_or_refuse(struct scheduler *s, struct layer *layer, const char *why)
{
	if (layer->resumed)
		return store_failed(host_ftruncate(layer->lock, 0)) ?: start_download(s, layer);
	unlock(layer, false);
	return refuse(layer, why);
}

static int open_blob(const struct scheduler *s, const struct layer *layer, struct extent *out)
{
	if (!is_remote(s))
		return source_find(&s->pull->source, layer->source->file, out);
	*out = (struct extent){ open(layer->partial, O_RDONLY | O_CLOEXEC), 0,
				lseek(layer->lock, 0, SEEK_END) };
	return out->fd < 0 ? error_set("cannot open \"%s\": %m", layer->partial) : 0;
}

static int start_unpacking(struct scheduler *s, struct layer *layer)
{
	struct extent input;
	if (open_blob(s, layer, &input))
		return -1;
	AUTO_FD blob = input.fd;
	if (input.size != layer->source->size)
		return retry_or_refuse(
			s, layer,
			text_of("it has %lu bytes, and should have %lu", input.size, layer->source->size));
	layer->draft = store_new_draft(s->pull->store);
	if (!layer->draft)
		return -1;
	int directory = host_openat(AT_FDCWD, layer->draft, O_PATH | O_CLOEXEC, 0);
	AUTO_FD pack = host_openat(directory, "0", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	AUTO_FD entries = host_openat(directory, "entries", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (store_failed(directory) || store_failed(pack) || store_failed(entries))
		return -1;
	struct unpack_job unpack = { input,   layer->source->digest, layer->source->diff_id, pack,
				     entries, job_new_file,	     s->pull->limits,	     s->used };
	const int fds[] = { blob, pack, entries };
	layer->job = (struct job){ JOB_OFFLINE, unpack_layer,	 &unpack,
				   fds,		ARRAY_SIZE(fds), .directory = directory };
	enter(s, layer, UNPACKING);
	return job_start(&layer->job);
}

static int end_unpacking(struct scheduler *s, struct layer *layer)
{
	close(layer->job.directory);
	if (!layer->job.error) {
		int err = store_publish(steal(layer->draft),
					store_layer_directory(s->pull->store, layer->source->diff_id));
		unlock(layer, err);
		enter(s, layer, READY);
		return err;
	}
	host_tree_remove(steal(layer->draft));
	return retry_or_refuse(s, layer, layer->job.error);
}

static int advance(struct scheduler *s, struct layer *layer)
{
	if (layer->job.pid)
		return 0;
	if (layer->state == UNPACKING)
		return end_unpacking(s, layer);
	if (layer->state == DOWNLOADING && layer->job.error)
		return refuse(layer, layer->job.error);
	if (layer->state == DOWNLOADING)
		enter(s, layer, DOWNLOADED);
	if (layer->state == WAITING && s->in_state[DOWNLOADING] < DOWNLOADS_MAX && begin(s, layer))
		return -1;
	if (layer->state == DOWNLOADED && s->in_state[UNPACKING] < s->unpackers)
		return start_unpacking(s, layer);
	return 0;
}

static void show_progress(struct scheduler *s)
{
	if (!s->pull->shows_progress || monotonic_now() < s->next_progress_ns)
		return;
	s->next_progress_ns = deadline_after(TICK_MS * NS_PER_MS);
	uint64_t total = 0, downloaded = 0, unpacked = 0;
	for (const struct layer *layer = s->layers; layer < s->layers + s->count; layer++) {
		uint64_t size = layer->source->size, done = MIN(job_progress(&layer->job), size);
		total += size;
		if (layer->state >= DOWNLOADING)
			downloaded += layer->state == DOWNLOADING ? done : size;
		if (layer->state >= UNPACKING)
			unpacked += layer->state == UNPACKING ? done : size;
	}
	fprintf(stderr, "\r%zu of %zu layers, %s: ", s->in_state[READY], s->count, size_text(total));
	if (is_remote(s))
		fprintf(stderr, "%lu%% downloaded, ", downloaded * 100 / MAX(total, 1));
	fprintf(stderr, "%lu%% unpacked\033[K", unpacked * 100 / MAX(total, 1));
}

/* One layer's step may make room for an earlier one's, so they are visited until none changes. */
static int advance_all(struct scheduler *s)
{
	for (bool changed = true; changed;) {
		changed = false;
		for (struct layer *layer = s->layers; layer < s->layers + s->count; layer++) {
			enum layer_state before = layer->state;
			if (advance(s, layer))
				return -1;
			changed |= layer->state != before;
		}
	}
	return 0;
}

/* Downloads stay, for the next pull to resume. */
static void abandon(struct layer *layer)
{
	job_kill(&layer->job);
	if (layer->draft)
		host_tree_remove(layer->draft);
	unlock(layer, layer->partial && lseek(layer->lock, 0, SEEK_END) > 0);
}

static size_t processor_count(void)
{
	cpu_set_t cpus;
	return sched_getaffinity(0, sizeof cpus, &cpus) ? UNPACKERS_MAX : CPU_COUNT(&cpus);
}

int layers_obtain(struct pull *pull)
{
	struct scheduler *s = must_have(calloc(1, sizeof *s));
	s->pull = pull;
	s->count = s->in_state[WAITING] = pull->manifest.layer_count;
	s->unpackers = MIN(processor_count(), UNPACKERS_MAX);
	s->used = shared_memory(sizeof *s->used);
	uint64_t room = pull->limits.bytes;
	for (size_t i = 0; i < s->count; i++) {
		s->layers[i].source = &pull->manifest.layers[i];
		s->jobs[i] = &s->layers[i].job;
		if (__builtin_sub_overflow(room, s->layers[i].source->size, &room))
			refuse_bytes(&pull->limits);
	}
	while (!error_status() && !advance_all(s) && s->in_state[READY] < s->count) {
		show_progress(s);
		jobs_serve(s->jobs, s->count, TICK_MS);
	}
	if (s->next_progress_ns)
		fputs("\r\033[K", stderr);
	for (size_t i = 0; i < s->count; i++)
		abandon(&s->layers[i]);
	free(s);
	return error_status();
}
