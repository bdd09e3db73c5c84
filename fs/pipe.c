/* Pipes and FIFOs. As in Linux, a pipe is a queue of pages and is full when it has enough of them,
 * however few bytes they hold: programs see that in poll and in the size of short writes. */
#include "fs/pipe.h"

#include <signal.h>
#include <sys/ioctl.h>

#include "common/heap.h"
#include "fs/snapshot/snapshot.h"
#include "fs/vfs.h"

enum { DEFAULT_PAGES = 16 };

struct page {
	struct list link;
	uint32_t start, end;
	bool packet; /* written with O_DIRECT: one read takes it, and no more */
	char data[PAGE_BYTES];
};

struct side {
	int open;
	uintptr_t ever; /* opened, since the pipe was made */
};

struct pipe {
	struct list pages;
	size_t page_count, page_limit, size;
	struct side readers, writers;
	bool lent; /* see pipe_lend */
	struct wait_queue waiters;
};

static size_t free_pages(const struct pipe *pipe)
{
	return pipe->page_limit - MIN(pipe->page_count, pipe->page_limit);
}

static struct page *first_page(const struct pipe *pipe)
{
	return list_first(&pipe->pages, struct page, link);
}

static void discard(struct pipe *pipe, size_t size)
{
	pipe->size -= size;
	while (size) {
		struct page *page = first_page(pipe);
		size_t step = MIN(size, page->end - page->start);
		page->start += step;
		size -= step;
		if (page->start == page->end) {
			list_remove(&page->link);
			kfree(page);
			pipe->page_count--;
		}
	}
}

static void consume(struct pipe *pipe, size_t size)
{
	bool was_full = !free_pages(pipe);
	discard(pipe, size);
	if (was_full && free_pages(pipe))
		wait_wake(&pipe->waiters, POLLOUT);
}

/* Adds one page, with as much of the data as it holds. Returns how much that is, or -ENOMEM. */
static ssize_t add_page(struct pipe *pipe, const char *data, size_t size, bool packet)
{
	struct page *page = kalloc_raw(sizeof *page);
	if (!page)
		return -ENOMEM;
	page->start = 0;
	page->end = MIN(size, sizeof page->data);
	page->packet = packet;
	memcpy(page->data, data, page->end);
	list_append(&pipe->pages, &page->link);
	pipe->page_count++;
	pipe->size += page->end;
	return page->end;
}

/* Puts the odd part of a write into the last page, if all of that part fits. */
static size_t top_up(struct pipe *pipe, const char *data, size_t size)
{
	struct page *last = list_last(&pipe->pages, struct page, link);
	size %= PAGE_BYTES;
	if (!last || last->packet || size > sizeof last->data - last->end)
		return 0;
	memcpy(last->data + last->end, data, size);
	last->end += size;
	pipe->size += size;
	return size;
}

ssize_t pipe_await_data(struct caller *c, struct pipe *pipe, bool nonblock)
{
	while (pipe->lent || (!pipe->size && pipe->writers.open)) {
		int err = io_wait(c, &pipe->waiters, nonblock);
		if (err)
			return err;
	}
	return pipe->size;
}

ssize_t pipe_await_room(struct caller *c, struct pipe *pipe, bool nonblock)
{
	while (pipe->readers.open && !free_pages(pipe)) {
		int err = io_wait(c, &pipe->waiters, nonblock);
		if (err)
			return err;
	}
	if (pipe->readers.open)
		return free_pages(pipe) * PAGE_BYTES;
	c->ops->raise(c, SIGPIPE);
	return -EPIPE;
}

void pipe_lend(struct pipe *pipe, void *buf, size_t size)
{
	size_t done = 0;
	for (struct page *page = first_page(pipe); done < size; page = list_next(&pipe->pages, page, link)) {
		size_t step = MIN(size - done, page->end - page->start);
		memcpy((char *)buf + done, page->data + page->start, step);
		done += step;
	}
	pipe->lent = true;
}

void pipe_settle(struct pipe *pipe, size_t taken)
{
	pipe->lent = false;
	consume(pipe, taken);
	if (pipe->size || !pipe->writers.open)
		wait_wake(&pipe->waiters, POLLIN);
}

ssize_t pipe_push(struct pipe *pipe, const void *buf, size_t size)
{
	size_t done = 0;
	for (ssize_t step; done < size; done += step)
		if ((step = add_page(pipe, (const char *)buf + done, size - done, false)) < 0)
			break;
	wait_wake(&pipe->waiters, POLLIN);
	return done || !size ? (ssize_t)done : -ENOMEM;
}

static struct pipe *pipe_of(const struct file *f)
{
	return inode_primary(f->inode)->pipe;
}

static ssize_t pipe_read(struct caller *c, struct file *f, struct io *io)
{
	struct pipe *pipe = pipe_of(f);
	ssize_t available = io->size ? pipe_await_data(c, pipe, io->nonblock) : 0;
	if (available <= 0)
		return available;
	size_t done = 0, gone = 0;
	list_for_each(page, &pipe->pages, struct page, link) {
		size_t step = MIN(io->size - done, page->end - page->start);
		memcpy((char *)io->buf + done, page->data + page->start, step);
		done += step;
		gone += page->packet ? page->end - page->start : step;
		if (page->packet || done == io->size)
			break;
	}
	consume(pipe, gone);
	return done;
}

static ssize_t pipe_write(struct caller *c, struct file *f, struct io *io)
{
	struct pipe *pipe = pipe_of(f);
	const char *data = io->buf;
	size_t done = pipe->readers.open ? top_up(pipe, data, io->size) : 0;
	ssize_t step = 0;
	while (done < io->size && step >= 0) {
		if (done && !free_pages(pipe))
			wait_wake(&pipe->waiters, POLLIN);
		step = pipe_await_room(c, pipe, io->nonblock);
		if (step > 0)
			step = add_page(pipe, data + done, io->size - done, f->flags & O_DIRECT);
		done += MAX(step, 0);
	}
	if (!done)
		return step;
	wait_wake(&pipe->waiters, POLLIN);
	if (f->path.mount)
		inode_mark_modified(f->inode);
	return done;
}

/* f->data is how many writers had ever come when a reader opened without one: it sees no hang-up until
 * another has come and gone. */
static uint32_t pipe_poll(struct caller *c, struct file *f)
{
	const struct pipe *pipe = pipe_of(f);
	bool hung_up = !pipe->writers.open && pipe->writers.ever != (uintptr_t)f->data;
	uint32_t events = 0;
	if (f->readable)
		events |= (pipe->size && !pipe->lent ? POLL_READABLE : 0) | (hung_up ? POLLHUP : 0);
	if (f->writable)
		events |= (free_pages(pipe) ? POLL_WRITABLE : 0) | (pipe->readers.open ? 0 : POLLERR);
	return events;
}

static long pipe_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	int size = (int)pipe_of(f)->size;
	return request == FIONREAD ? caller_copy_out(c, arg, &size, sizeof size) : -ENOTTY;
}

static size_t unprivileged_pages(struct caller *c)
{
	return vfs_settings(c->vfs)->pipe_bytes_max / PAGE_BYTES;
}

static int resize(struct caller *c, struct pipe *pipe, uint32_t size)
{
	if (size > 1U << 31)
		return -EINVAL;
	size_t limit = 1;
	while (limit * PAGE_BYTES < size)
		limit *= 2;
	if (limit > MAX(pipe->page_limit, unprivileged_pages(c)) && !capable(c->cred, CAP_SYS_RESOURCE))
		return -EPERM;
	if (limit < pipe->page_count)
		return -EBUSY;
	pipe->page_limit = limit;
	wait_wake(&pipe->waiters, POLLOUT);
	return 0;
}

static long pipe_fcntl(struct caller *c, struct file *f, int command, uint64_t arg)
{
	struct pipe *pipe = pipe_of(f);
	if (command != F_GETPIPE_SZ && command != F_SETPIPE_SZ)
		return -EINVAL;
	int err = command == F_SETPIPE_SZ ? resize(c, pipe, arg) : 0;
	return err ?: (long)(pipe->page_limit * PAGE_BYTES);
}

static void pipe_release(struct file *f)
{
	struct pipe *pipe = pipe_of(f);
	pipe->readers.open -= f->readable;
	pipe->writers.open -= f->writable;
	if (!pipe->readers.open && !pipe->writers.open) {
		discard(pipe, pipe->size);
		kfree(steal(inode_primary(f->inode)->pipe));
	} else if (!pipe->readers.open || !pipe->writers.open) {
		wait_wake(&pipe->waiters, pipe->readers.open ? POLLIN | POLLHUP : POLLOUT | POLLERR);
	}
}

static const struct file_ops pipe_ops = {
	.read = pipe_read,
	.write = pipe_write,
	.poll = pipe_poll,
	.ioctl = pipe_ioctl,
	.fcntl = pipe_fcntl,
	.release = pipe_release,
};

struct pipe *file_pipe(const struct file *f)
{
	return f->ops == &pipe_ops ? pipe_of(f) : NULL;
}

static void join(struct pipe *pipe, struct side *side)
{
	side->ever++;
	if (!side->open++)
		wait_wake(&pipe->waiters, POLLMSG); /* only those in open() care */
}

/* Makes `f` an end of its inode's pipe. */
static int attach(struct caller *c, struct file *f)
{
	if (!f->readable && !f->writable)
		return -EINVAL;
	struct inode *inode = inode_primary(f->inode);
	struct pipe *pipe = inode->pipe ?: kalloc(sizeof *pipe);
	if (!pipe)
		return -ENOMEM;
	if (!inode->pipe)
		pipe->page_limit = capable(c->cred, CAP_SYS_RESOURCE)
					   ? DEFAULT_PAGES
					   : MIN(DEFAULT_PAGES, unprivileged_pages(c));
	inode->pipe = pipe;
	f->ops = &pipe_ops;
	f->waiters = &pipe->waiters;
	if (f->readable)
		join(pipe, &pipe->readers);
	if (f->writable)
		join(pipe, &pipe->writers);
	return 0;
}

int fifo_open(struct caller *c, struct file *f)
{
	bool nonblock = f->flags & O_NONBLOCK;
	const struct pipe *before = pipe_of(f);
	if (nonblock && f->writable && !f->readable && !(before && before->readers.open))
		return -ENXIO;
	int err = attach(c, f);
	if (err)
		return err;
	struct pipe *pipe = pipe_of(f);
	const struct side *peers = f->readable ? &pipe->writers : &pipe->readers;
	if (peers->open)
		return 0;
	uintptr_t seen = peers->ever;
	if (nonblock)
		f->data = (void *)seen;
	while (!nonblock && peers->ever == seen) {
		if (wait_interruptible(c, &pipe->waiters)) {
			pipe_release(f);
			f->ops = NULL;
			return -ERESTARTSYS;
		}
	}
	return 0;
}

/* Opening a pipe again, through /proc, never waits. */
static const struct inode_ops pipe_inode_ops = { .open = attach };

int pipe_new(struct caller *c, uint32_t flags, struct file **reader, struct file **writer)
{
	AUTO(inode) inode = inode_new_anon(c, S_IFIFO | 0600);
	if (!inode)
		return -ENOMEM;
	inode->ops = &pipe_inode_ops;
	AUTO(file) in = file_new(c, NULL, inode, NULL, O_RDONLY | (flags & O_NONBLOCK));
	AUTO(file) out = file_new(c, NULL, inode, NULL, O_WRONLY | flags);
	if (!in || !out || attach(c, in) || attach(c, out))
		return -ENOMEM;
	*reader = steal(in);
	*writer = steal(out);
	return 0;
}

static void *snapshot_pipe(struct snapshot *s, void *object)
{
	struct pipe *pipe = object ?: snapshot_made(s, kalloc(sizeof *pipe));
	SNAP_WITHIN(s, "page_limit", pipe->page_limit, 1, INT_MAX / PAGE_BYTES + 1);
	SNAP_LIST(s, "page", page, &pipe->pages, struct page, link) {
		struct reader data = snap_bytes(s, "data", &page->data[page->start], page->end - page->start);
		bool packet = snap_flag(s, "packet", page->packet);
		snap_check(s, data.left && data.left <= PAGE_BYTES, "data");
		if (s->loading)
			snapshot_try(s, add_page(pipe, (const char *)data.next, data.left, packet),
				     "fill a pipe");
	}
	return pipe;
}

static void finish_pipe(struct snapshot *s, void *object)
{
	struct pipe *pipe = object;
	SNAP(s, "readers_ever", pipe->readers.ever);
	SNAP(s, "writers_ever", pipe->writers.ever);
}

static const struct snapshot_kind pipe_snapshot = { "pipe", snapshot_pipe, .finish = finish_pipe };

static void *snapshot_pipe_end(struct snapshot *s, void *object)
{
	struct file *f = file_snapshot_unopened(s, object);
	struct pipe *pipe = snap_need(s, "pipe", pipe, pipe_of(f));
	f->data = (void *)snap_number(s, "writers_before", f->data);
	if (!s->loading)
		return f;
	struct inode *inode = inode_primary(f->inode);
	bool unused = !inode->pipe && !pipe->readers.open && !pipe->writers.open;
	snap_check(s, S_ISFIFO(inode->mode) && (unused || inode->pipe == pipe), "pipe");
	inode->pipe = pipe;
	snapshot_try(s, attach(s->caller, f), "open a pipe");
	return f;
}

SNAPSHOT_TYPE(file, pipe, &pipe_ops, snapshot_pipe_end);

static void *snapshot_pipe_inode(struct snapshot *s, void *object)
{
	struct inode *inode = object ?: snapshot_made(s, inode_new_anon(s->caller, S_IFIFO));
	inode->ops = &pipe_inode_ops;
	inode_snapshot_attributes(s, inode);
	return inode;
}

SNAPSHOT_TYPE(inode, pipe, &pipe_inode_ops, snapshot_pipe_inode);
