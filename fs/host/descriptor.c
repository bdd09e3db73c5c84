/* Opens and closes host descriptors for granted files and unnamed ones, and keeps them within the sentry's
 * limit. */
#include "fs/host/descriptor.h"

#include "base/launcher.h"
#include "fs/host/fd_eviction.h"
#include "fs/reclaim.h"
#include "hostfilter/host.h"

enum { IDLE_MAX = 1024, IDLE_MIN = 2, REMOVER_FDS = 24 };
#define IDLE_TIMEOUT_NS (200 * NS_PER_MS)

static void leave_idle(struct descriptor_cache *cache, struct descriptor *d)
{
	list_remove(&d->idle_link);
	cache->idle_count--;
}

static void close_oldest(struct descriptor_cache *cache)
{
	descriptor_close(cache, list_first(&cache->idle, struct descriptor, idle_link));
}

static void sweep(struct timer *timer)
{
	struct descriptor_cache *cache = container_of(timer, struct descriptor_cache, sweep);
	while (cache->idle_count)
		close_oldest(cache);
}

static void plan_sweep(struct descriptor_cache *cache)
{
	if (cache->sweep.fire && !timer_running(&cache->sweep))
		timer_start(&cache->sweep, deadline_after(IDLE_TIMEOUT_NS));
}

void descriptor_cache_expire_idle(struct descriptor_cache *cache)
{
	cache->sweep.fire = sweep;
	plan_sweep(cache);
}

static void enter_idle(struct descriptor_cache *cache, struct descriptor *d)
{
	plan_sweep(cache);
	list_append(&cache->idle, &d->idle_link);
	if (++cache->idle_count > MIN(IDLE_MAX, cache->open.limit / 4 + IDLE_MIN))
		close_oldest(cache);
}

/* The two idle descriptors that were used last may be in a caller's hands, so the evicted file's does not
 * join them. */
static bool evict_one(struct descriptor_cache *cache)
{
	size_t idle_before = cache->idle_count;
	if (!fd_eviction_evict_oldest(cache))
		return false;
	if (cache->idle_count > idle_before)
		descriptor_close(cache, list_last(&cache->idle, struct descriptor, idle_link));
	return true;
}

static bool close_spare(struct descriptor_cache *cache)
{
	uint64_t before = cache->open.used;
	while (cache->open.used == before) {
		if (cache->idle_count > IDLE_MIN)
			close_oldest(cache);
		else if (!evict_one(cache))
			return false;
	}
	return true;
}

void descriptor_cache_leave(struct descriptor_cache *cache, size_t count)
{
	while (cache->open.used + count > cache->open.limit && close_spare(cache))
		continue;
}

/* Judges the result of a call that makes a descriptor. Returns true if the call is to be made again, now that
 * a number below `limit` may be free. Otherwise *fd is such a number, or a negative errno. */
static bool must_retry(struct descriptor_cache *cache, int *fd, uint64_t limit)
{
	if (*fd < 0 ? *fd != -EMFILE : (uint64_t)*fd < limit)
		return false;
	if (*fd >= 0)
		host_close(*fd);
	*fd = -ENFILE;
	cache->limit_reached = true;
	return close_spare(cache);
}

static int ask_for_disk_file(void)
{
	struct message m = { MESSAGE_DISK_FILE };
	int err = (int)launcher_ask(&m);
	if (err)
		return err;
	return m.has_fd ? m.fd : -EMFILE;
}

int descriptor_cache_new_unnamed(struct descriptor_cache *cache, bool on_disk, bool needed)
{
	uint64_t limit = cache->open.limit;
	if (!needed && cache->open.used - cache->idle_count >= limit / 2)
		return -ENOSPC;
	/* These files outlive their makers, and it takes descriptors to start the program that removes them.
	 */
	limit -= MIN(MAX(limit / 32, REMOVER_FDS), limit / 2);
	int fd;
	do
		fd = on_disk ? ask_for_disk_file() : host_memfd_create("file");
	while (must_retry(cache, &fd, limit));
	if (fd < 0)
		return fd;
	cache->crowded = (uint64_t)fd >= limit / 8 * 7;
	cache->open.used++;
	return fd;
}

void descriptor_cache_free_unnamed(struct descriptor_cache *cache, int fd)
{
	reclaim_unnamed(fd);
	cache->crowded = false;
	quota_refund(&cache->open, 1);
}

void descriptor_adopt(struct descriptor_cache *cache, struct descriptor *d, int fd)
{
	cache->open.used++;
	cache->limit_reached |= (uint64_t)fd >= cache->open.limit;
	d->open = true;
	d->fd = fd;
	d->id = d->id ?: unique_id();
	enter_idle(cache, d);
}

static int open_below_limit(struct descriptor_cache *cache, int dir, const char *name, int flags)
{
	int fd;
	do
		fd = host_openat(dir, name, flags, 0);
	while (must_retry(cache, &fd, cache->open.limit));
	return fd;
}

/* Once a file is made it is too late to refuse its descriptor, so a crowded table is tried beforehand. */
static int create(struct descriptor_cache *cache, int dir, const char *name, int flags, mode_t mode)
{
	if (cache->limit_reached) {
		int probe = open_below_limit(cache, dir, ".", O_PATH);
		if (probe < 0)
			return probe;
		host_close(probe);
	}
	int fd = host_openat(dir, name, flags, mode);
	return fd == -EMFILE ? -ENFILE : fd;
}

int descriptor_open(struct descriptor_cache *cache, struct descriptor *d, int dir, const char *name,
		    int flags, mode_t mode)
{
	int fd = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE
			 ? create(cache, dir, name, flags, mode)
			 : open_below_limit(cache, dir, name, flags);
	if (fd < 0)
		return fd;
	descriptor_adopt(cache, d, fd);
	return 0;
}

void descriptor_close(struct descriptor_cache *cache, struct descriptor *d)
{
	if (!d->open || d->holders)
		return;
	leave_idle(cache, d);
	if (d->large)
		reclaim_close(d->fd);
	else
		host_close(d->fd);
	d->open = false;
	quota_refund(&cache->open, 1);
}

void descriptor_move(struct descriptor *to, struct descriptor *from)
{
	*to = *from;
	list_append(&from->idle_link, &to->idle_link);
	list_remove(&from->idle_link);
	from->open = false;
}

void descriptor_hold(struct descriptor_cache *cache, struct descriptor *d)
{
	if (!d->holders++)
		leave_idle(cache, d);
}

void descriptor_release(struct descriptor_cache *cache, struct descriptor *d)
{
	if (!--d->holders)
		enter_idle(cache, d);
}
