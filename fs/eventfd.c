/* The reads, writes and polling of the counters that eventfd(2) makes. */
#include "fs/eventfd.h"

#include <sys/eventfd.h>

#include "common/heap.h"
#include "fs/snapshot/snapshot.h"

#define COUNT_MAX (UINT64_MAX - 1) /* only eventfd_signal goes past it, which polls as an error */

struct counter {
	uint64_t count;
	bool semaphore;
	struct wait_queue waiters;
};

static ssize_t counter_read(struct caller *c, struct file *f, struct io *io)
{
	struct counter *counter = f->data;
	if (io->size < sizeof counter->count)
		return -EINVAL;
	while (!counter->count) {
		int err = io_wait(c, &counter->waiters, io->nonblock);
		if (err)
			return err;
	}
	uint64_t taken = counter->semaphore ? 1 : counter->count;
	counter->count -= taken;
	memcpy(io->buf, &taken, sizeof taken);
	wait_wake(&counter->waiters, POLLOUT);
	return sizeof taken;
}

static ssize_t counter_write(struct caller *c, struct file *f, struct io *io)
{
	struct counter *counter = f->data;
	uint64_t added;
	if (io->size < sizeof added)
		return -EINVAL;
	memcpy(&added, io->buf, sizeof added);
	if (added > COUNT_MAX)
		return -EINVAL;
	while (counter->count > COUNT_MAX - added) {
		int err = io_wait(c, &counter->waiters, io->nonblock);
		if (err)
			return err;
	}
	counter->count += added;
	wait_wake(&counter->waiters, POLLIN);
	return sizeof added;
}

void eventfd_signal(struct file *f)
{
	struct counter *counter = f->data;
	counter->count += counter->count <= COUNT_MAX;
	wait_wake(&counter->waiters, POLLIN);
}

static uint32_t counter_poll(struct caller *c, struct file *f)
{
	const struct counter *counter = f->data;
	return (counter->count ? POLLIN : 0) | (counter->count < COUNT_MAX ? POLLOUT : 0) |
	       (counter->count > COUNT_MAX ? POLLERR : 0);
}

static void counter_describe(struct caller *c, struct file *f, struct buffer *out)
{
	const struct counter *counter = f->data;
	buffer_printf(out, "eventfd-count: %16lx\neventfd-semaphore: %d\n", counter->count,
		      counter->semaphore);
}

static const struct file_ops eventfd_ops = {
	.read = counter_read,
	.write = counter_write,
	.poll = counter_poll,
	.seek = file_seek_nowhere,
	.describe = counter_describe,
	.release = file_free_data,
	.anon_name = "[eventfd]",
};

bool file_is_eventfd(const struct file *f)
{
	return f->ops == &eventfd_ops;
}

struct file *eventfd_new(struct caller *c, uint32_t count, int flags)
{
	AUTO_FREE struct counter *counter = kalloc(sizeof *counter);
	struct file *f =
		counter ? file_new_anon(c, &eventfd_ops, 0600, O_RDWR | (flags & EFD_NONBLOCK)) : NULL;
	if (!f)
		return NULL;
	counter->count = count;
	counter->semaphore = flags & EFD_SEMAPHORE;
	f->waiters = &counter->waiters;
	f->data = steal(counter);
	return f;
}

static void *snapshot_eventfd(struct snapshot *s, void *object)
{
	struct file *f = object ?: snapshot_made(s, eventfd_new(s->caller, 0, 0));
	struct counter *counter = f->data;
	SNAP(s, "count", counter->count);
	SNAP(s, "semaphore", counter->semaphore);
	return f;
}

SNAPSHOT_TYPE(file, eventfd, &eventfd_ops, snapshot_eventfd);
