/* Closing host descriptors and punching holes once the kernel lock is dropped. */
#include "fs/reclaim.h"

#include <linux/falloc.h>
#include <stdlib.h>

#include "hostfilter/host.h"

struct reclaim {
	struct unlocked_work work;
	enum { CLOSE, EMPTY_AND_CLOSE, PUNCH_HOLE } action;
	int fd;
	off_t at, size; /* of the hole */
};

static void reclaim_now(const struct reclaim *r)
{
	if (r->action == EMPTY_AND_CLOSE)
		host_ftruncate(r->fd, 0);
	if (r->action == PUNCH_HOLE)
		host_fallocate(r->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, r->at, r->size);
	else
		host_close(r->fd);
}

static void run(struct unlocked_work *work)
{
	struct reclaim *r = container_of(work, struct reclaim, work);
	reclaim_now(r);
	free(r);
}

/* Not by kalloc, since it is freed without the lock. The limits on files bound how many there are. */
static void reclaim_later(struct reclaim request)
{
	struct reclaim *r = malloc(sizeof *r);
	if (!r) {
		reclaim_now(&request);
		return;
	}
	*r = request;
	kernel_run_on_unlock(&r->work);
}

void reclaim_close(int fd)
{
	reclaim_later((struct reclaim){ { run }, CLOSE, fd });
}

void reclaim_unnamed(int fd)
{
	reclaim_later((struct reclaim){ { run }, EMPTY_AND_CLOSE, fd });
}

void reclaim_range(int fd, off_t at, off_t size)
{
	reclaim_later((struct reclaim){ { run }, PUNCH_HOLE, fd, at, size });
}

void reclaim_before_unlink(int dir, const char *name, const struct inode *inode)
{
	int fd = dir >= 0 && reclaim_is_slow(inode) ? host_openat(dir, name, O_PATH, 0) : -1;
	if (fd >= 0)
		reclaim_close(fd);
}
