/* Serves the guest's /dev/null, /dev/zero, /dev/full, /dev/random and /dev/urandom. */
#include "fs/dev/memory.h"

#include <linux/random.h>
#include <sys/sysmacros.h>

#include "fs/inode.h"

enum { ENTROPY_BITS = 256 }; /* what Linux reports once its pool is seeded */

static ssize_t read_nothing(struct caller *c, struct file *f, struct io *io)
{
	return 0;
}

static ssize_t read_zeroes(struct caller *c, struct file *f, struct io *io)
{
	memset(io->buf, 0, io->size);
	return io->size;
}

static ssize_t read_random(struct caller *c, struct file *f, struct io *io)
{
	return UNLOCKED(host_getrandom(io->buf, io->size));
}

static ssize_t write_away(struct caller *c, struct file *f, struct io *io)
{
	return io->size;
}

static ssize_t write_no_room(struct caller *c, struct file *f, struct io *io)
{
	return -ENOSPC;
}

static uint32_t random_poll(struct caller *c, struct file *f)
{
	return POLL_READABLE;
}

static long random_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	switch (request) {
	case RNDGETENTCNT:
		return caller_copy_out(c, arg, &(int){ ENTROPY_BITS }, sizeof(int));
	case RNDADDTOENTCNT:
	case RNDADDENTROPY:
	case RNDZAPENTCNT:
	case RNDCLEARPOOL:
	case RNDRESEEDCRNG:
		return -EPERM; /* the pool is the host's */
	default:
		return -EINVAL;
	}
}

#define DEVICE(reader, writer) \
	.read = reader, .write = writer, .seek = file_seek_nowhere, .seekable = true, .own_offset = true

static const struct file_ops devices[] = {
	[MINOR_NULL] = { DEVICE(read_nothing, write_away), .ignores_writes = true },
	[MINOR_ZERO] = { DEVICE(read_zeroes, write_away), .ignores_writes = true },
	[MINOR_FULL] = { DEVICE(read_zeroes, write_no_room), .ignores_writes = true },
	[MINOR_RANDOM] = { DEVICE(read_random, write_away), .ioctl = random_ioctl, .poll = random_poll },
	[MINOR_URANDOM] = { DEVICE(read_random, write_away), .ioctl = random_ioctl },
};

int memory_device_open(struct caller *c, struct file *f)
{
	uint32_t index = minor(f->inode->rdev);
	if (major(f->inode->rdev) != MEMORY_MAJOR || index >= ARRAY_SIZE(devices) || !devices[index].read)
		return -ENXIO;
	f->ops = &devices[index];
	return 0;
}
