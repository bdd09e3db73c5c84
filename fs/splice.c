/* splice and its kin. They copy, through a buffer of the kernel's. */
#include "fs/splice.h"

#include "common/clock.h"
#include "common/heap.h"
#include "fs/pipe.h"
#include "fs/vfs.h"

enum { CHUNK = 256 << 10 };
#define TIME_SLICE_NS NS_PER_MS
#define PAUSE_NS (NS_PER_MS / 50)

struct move {
	struct caller *caller;
	struct splice_end *in, *out;
	void *buf;
	bool nonblock, keep;
};

static bool wont_wait(const struct move *m, const struct splice_end *pipe_end)
{
	return m->nonblock || pipe_end->file->flags & O_NONBLOCK;
}

static ssize_t write_out(struct move *m, size_t size)
{
	struct file *f = m->out->file;
	if (file_pipe(f)) {
		ssize_t put = pipe_push(file_pipe(f), m->buf, size);
		file_notify(f, IN_MODIFY);
		return put;
	}
	struct io io = io_for(f, m->buf, size, m->out->pos);
	io.nonblock |= m->nonblock && S_ISFIFO(f->inode->mode);
	WITH_OFFSET(f, io.pos);
	ssize_t put = file_write_io(m->caller, f, &io);
	m->out->pos = io.pos;
	return put;
}

static ssize_t await_room(struct move *m, size_t size)
{
	struct pipe *pipe = file_pipe(m->out->file);
	ssize_t room = pipe ? pipe_await_room(m->caller, pipe, wont_wait(m, m->out)) : (ssize_t)size;
	return MIN(room, (ssize_t)size);
}

static ssize_t move_from_pipe(struct move *m, size_t size)
{
	struct pipe *pipe = file_pipe(m->in->file);
	ssize_t data, room;
	do { /* each wait can undo the other, so the last look at both must not have slept */
		data = pipe_await_data(m->caller, pipe, wont_wait(m, m->in));
		room = data > 0 ? await_room(m, size) : data;
		if (room <= 0)
			return room;
		data = pipe_await_data(m->caller, pipe, true);
	} while (data <= 0);

	pipe_lend(pipe, m->buf, MIN(data, room));
	ssize_t put = write_out(m, MIN(data, room));
	pipe_settle(pipe, m->keep ? 0 : MAX(put, 0));
	if (put > 0)
		file_notify(m->in->file, IN_ACCESS);
	return put;
}

/* Takes from a stream only what has been written. */
static ssize_t move_from_stream(struct move *m, size_t size)
{
	struct file *f = m->in->file;
	struct io io = io_for(f, m->buf, size, -1);
	io.nonblock |= m->nonblock && S_ISFIFO(f->inode->mode);
	ssize_t got = f->ops->peek(m->caller, f, &io);
	ssize_t room = got > 0 ? await_room(m, got) : got;
	ssize_t put = room > 0 ? write_out(m, room) : room;
	if (put > 0 && !m->keep)
		file_read_io(m->caller, f, &(struct io){ m->buf, put, -1, .nonblock = true });
	return put;
}

static ssize_t move_from_file(struct move *m, size_t size)
{
	struct file *f = m->in->file;
	ssize_t room = await_room(m, size);
	if (room < 0)
		return room;
	struct io io = io_for(f, m->buf, room, m->in->pos);
	ssize_t got = file_read_io(m->caller, f, &io);
	ssize_t put = got > 0 ? write_out(m, got) : got;
	if (put > 0 && m->in->pos >= 0)
		m->in->pos += put;
	return put;
}

/* Some files, like /dev/zero, never drop the kernel lock. Dropping it and taking it straight back would let
 * no sleeping thread in, so this pauses once in each time slice. */
static void let_others_run(struct caller *c, uint64_t *slice_end)
{
	if (monotonic_now() < *slice_end)
		return;
	sleeper_sleep(&c->sleeper, deadline_after(PAUSE_NS));
	*slice_end = deadline_after(TIME_SLICE_NS);
}

/* A pipe at either end gets one step; between other files, it goes on until one of them is short. */
static ssize_t move_all(struct move *m, size_t size)
{
	AUTO_FREE void *buf = m->buf = kalloc_raw(MIN(size, CHUNK));
	if (!buf)
		return -ENOMEM;
	if (file_pipe(m->in->file))
		return move_from_pipe(m, MIN(size, CHUNK));
	if (m->in->file->ops->peek && (S_ISFIFO(m->in->file->inode->mode) || !file_pipe(m->out->file)))
		return move_from_stream(m, MIN(size, CHUNK));
	size_t done = 0;
	ssize_t step;
	uint64_t slice_end = deadline_after(TIME_SLICE_NS);
	do {
		if (done)
			let_others_run(m->caller, &slice_end);
		step = move_from_file(m, MIN(size - done, CHUNK));
		done += MAX(step, 0);
	} while (step == CHUNK && done < size && !file_pipe(m->out->file) && !caller_should_yield(m->caller));
	return done ? (ssize_t)done : step;
}

ssize_t splice_move(struct caller *c, struct splice_end *in, struct splice_end *out, size_t size,
		    bool nonblock)
{
	/* Nobody may hold an offset while waiting for the guest, so read at a copy of it, as Linux does. */
	struct splice_end from = *in;
	bool at_offset = in->pos < 0 && in->file->ops->seekable;
	if (at_offset)
		from.pos = MAX(file_seek(c, in->file, 0, SEEK_CUR), 0);
	ssize_t moved = move_all(&(struct move){ c, &from, out, .nonblock = nonblock }, size);
	if (!at_offset)
		in->pos = from.pos;
	else if (moved > 0)
		file_seek(c, in->file, from.pos, SEEK_SET);
	return moved;
}

ssize_t splice_duplicate(struct caller *c, struct file *in, struct file *out, size_t size, bool nonblock)
{
	struct splice_end from = { in, -1 }, to = { out, -1 };
	return move_all(&(struct move){ c, &from, &to, .nonblock = nonblock, .keep = true }, size);
}
