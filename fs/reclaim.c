/* Closing host descriptors and punching holes once the kernel lock is dropped. */
#include "fs/reclaim.h"

#include <linux/falloc.h>
#include <stdlib.h>

#include "hostfilter/host.h"

struct closing {
	struct unlocked_work work;
	int fd;
	bool empty_first;
};

static void close_now(int fd, bool empty_first)
{
	if (empty_first)
		host_ftruncate(fd, 0);
	host_close(fd);
}

static void run_closing(struct unlocked_work *work)
{
	struct closing *closing = container_of(work, struct closing, work);
	close_now(closing->fd, closing->empty_first);
	free(closing);
}

/* Not by kalloc, since it is freed without the lock. The limit on descriptors bounds how many there are. */
static void close_later(int fd, bool empty_first)
{
	struct closing *closing = malloc(sizeof *closing);
	if (!closing) {
		close_now(fd, empty_first);
		return;
	}
	*closing = (struct closing){ { run_closing }, fd, empty_first };
	kernel_run_on_unlock(&closing->work);
}

void reclaim_close(int fd)
{
	close_later(fd, false);
}

void reclaim_memfd(int fd)
{
	close_later(fd, true);
}

struct hole {
	struct unlocked_work work;
	int fd;
	off_t at, size;
};

static void punch(int fd, off_t at, off_t size)
{
	host_fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, size);
}

static void run_punch(struct unlocked_work *work)
{
	struct hole *hole = container_of(work, struct hole, work);
	punch(hole->fd, hole->at, hole->size);
	free(hole);
}

void reclaim_range(int fd, off_t at, off_t size)
{
	struct hole *hole = malloc(sizeof *hole);
	if (!hole) {
		punch(fd, at, size);
		return;
	}
	*hole = (struct hole){ { run_punch }, fd, at, size };
	kernel_run_on_unlock(&hole->work);
}

void reclaim_before_unlink(int dir, const char *name, const struct inode *inode)
{
	int fd = dir >= 0 && reclaim_is_slow(inode) ? host_openat(dir, name, O_PATH, 0) : -1;
	if (fd >= 0)
		reclaim_close(fd);
}
