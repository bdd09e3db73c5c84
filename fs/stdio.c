/* Inherited host descriptors. Each gets an inode of its own, so that /proc/self/fd can open it again, with
 * no more access than the host gave. */
#include "fs/stdio.h"

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "base/changes.h"
#include "base/launcher.h"
#include "base/limits.h"
#include "common/heap.h"
#include "fs/dentry.h"
#include "fs/dev/memory.h"
#include "fs/host_stream.h"
#include "fs/regular.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tty/console.h"
#include "fs/tty/screen.h"
#include "fs/tty/tty.h"

struct inherited {
	struct host_stream stream;
	struct wait_queue waiters;
	uint64_t map_id;
	struct buffer peeked; /* taken from the host for splice, tee or a snapshot, and yet to be read */
	uint64_t command;     /* see stdio_mark_command; or 0 */
	uint32_t number;      /* among that command's streams */
};

static struct host_stream *stream_of(const struct inode *inode)
{
	return &((struct inherited *)inode->data)->stream;
}

static int fd_of(const struct inode *inode)
{
	return stream_of(inode)->watch.fd;
}

static struct buffer *peeked_of(const struct file *f)
{
	return &((struct inherited *)f->inode->data)->peeked;
}

static size_t take_peeked(struct buffer *peeked, struct io *io)
{
	size_t size = MIN(io->size, peeked->size);
	memcpy(io->buf, peeked->data, size);
	peeked->size -= size;
	memmove(peeked->data, peeked->data + size, peeked->size);
	return size;
}

static ssize_t stream_read(struct caller *c, struct file *f, struct io *io)
{
	if (peeked_of(f)->size)
		return (ssize_t)take_peeked(peeked_of(f), io);
	ssize_t got;
	while ((got = host_stream_read(stream_of(f->inode), io->buf, io->size)) == -EAGAIN) {
		int err = io_wait(c, f->waiters, io->nonblock);
		if (err)
			return err;
	}
	return got;
}

static ssize_t stream_peek(struct caller *c, struct file *f, struct io *io)
{
	struct buffer *peeked = peeked_of(f);
	if (!peeked->size) {
		AUTO_BUFFER fresh = { 0 };
		if (!buffer_extend(&fresh, io->size))
			return -ENOMEM;
		ssize_t got = stream_read(c, f, &(struct io){ fresh.data, fresh.size, -1, io->nonblock });
		if (got <= 0)
			return got;
		fresh.size = got;
		buffer_append(&fresh, peeked->data,
			      peeked->size); /* another thread may have peeked meanwhile */
		struct buffer old = *peeked;
		*peeked = fresh;
		fresh = old;
	}
	size_t size = MIN(io->size, peeked->size);
	memcpy(io->buf, peeked->data, size);
	return (ssize_t)size;
}

static ssize_t stream_write(struct caller *c, struct file *f, struct io *io)
{
	size_t done = 0;
	ssize_t step = 0;
	while (done < io->size && step >= 0) {
		step = host_stream_write_output(stream_of(f->inode), (char *)io->buf + done, io->size - done);
		if (step == -EAGAIN)
			step = io_wait(c, f->waiters, io->nonblock);
		done += MAX(step, 0);
	}
	if (step == -EPIPE)
		c->ops->raise(c, SIGPIPE);
	return done ? (ssize_t)done : step;
}

static uint32_t stream_poll(struct caller *c, struct file *f)
{
	return host_stream_poll(stream_of(f->inode)) | (peeked_of(f)->size ? POLL_READABLE : 0);
}

static long stream_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	int size = 0;
	if (request != FIONREAD)
		return -ENOTTY;
	int err = stream_of(f->inode)->revoked ? 0 : host_ioctl(fd_of(f->inode), FIONREAD, &size);
	size += (int)peeked_of(f)->size;
	return err ?: caller_copy_out(c, arg, &size, sizeof size);
}

static const struct file_ops stream_ops = {
	.read = stream_read,
	.write = stream_write,
	.peek = stream_peek,
	.poll = stream_poll,
	.ioctl = stream_ioctl,
};

static ssize_t stored_read(struct caller *c, struct file *f, struct io *io)
{
	return UNLOCKED(host_pread(fd_of(f->inode), io->buf, io->size, io->pos, 0));
}

static void inherited_refresh(struct caller *c, struct inode *inode)
{
	struct statx status;
	if (host_statx(fd_of(inode), "", &status))
		return;
	inode->size = (off_t)status.stx_size;
	inode->blocks = status.stx_blocks;
	inode->atime = (struct timespec){ status.stx_atime.tv_sec, status.stx_atime.tv_nsec };
	inode->mtime = (struct timespec){ status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec };
	inode->ctime = (struct timespec){ status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec };
}

/* A grant may show the same file, as another inode. */
static void note_changed(const struct inode *inode)
{
	if (S_ISREG(inode->mode))
		changes_note(CHANGES_HOST);
}

static ssize_t stored_write(struct caller *c, struct file *f, struct io *io)
{
	bool limited = S_ISREG(f->inode->mode) && c->ops->rlimit(c, RLIMIT_FSIZE) != RLIM_INFINITY;
	int fd = fd_of(f->inode);
	off_t pos = io->pos;
	if (limited || (io->append && pos >= 0)) { /* only then does it matter where the bytes will go */
		inherited_refresh(c, f->inode);
		io->pos = pos < 0 ? host_lseek(fd, 0, SEEK_CUR) : pos;
		int err = regular_prepare_write(c, f, io);
		if (err)
			return err;
	}
	size_t room = output_reserve(io->size);
	ssize_t put = UNLOCKED(host_pwrite(fd, io->buf, room, pos, io->append ? RWF_APPEND : 0));
	note_changed(f->inode);
	return output_settle(io->size, room, put);
}

static off_t stored_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	if (f->ops->own_offset)
		return host_lseek(fd_of(f->inode), offset, whence);
	inherited_refresh(c, f->inode);
	return file_seek_by_size(c, f, offset, whence);
}

static int stored_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	*out = (struct map_source){ fd_of(f->inode), ((struct inherited *)f->inode->data)->map_id };
	return S_ISDIR(f->inode->mode) || (may_write && output_is_limited()) ? -ENODEV : 0;
}

static int stored_sync(struct caller *c, struct file *f, bool data_only)
{
	return UNLOCKED(host_fsync(fd_of(f->inode)));
}

/* The file that was inherited shares its offset with the caller; one that is opened again has its own. */
#define STORED_OPS                                                                          \
	.read = stored_read, .write = stored_write, .seek = stored_seek, .map = stored_map, \
	.sync = stored_sync, .seekable = true
static const struct file_ops shared_offset_ops = { STORED_OPS, .own_offset = true };
static const struct file_ops private_offset_ops = { STORED_OPS };

static bool is_stream(const struct inode *inode)
{
	return S_ISFIFO(inode->mode) || S_ISCHR(inode->mode);
}

static int inherited_permission(struct caller *c, struct inode *inode, int may)
{
	uint32_t needed = (may & MAY_READ ? POLLIN : 0) | (may & MAY_WRITE ? POLLOUT : 0);
	return may & MAY_EXEC || needed & ~stream_of(inode)->directions ? -EACCES : 0;
}

static int inherited_open(struct caller *c, struct file *f)
{
	if (S_ISCHR(f->inode->mode) && !memory_device_open(c, f))
		return 0;
	f->ops = is_stream(f->inode) ? &stream_ops : &private_offset_ops;
	f->waiters = is_stream(f->inode) ? stream_of(f->inode)->waiters : NULL;
	return 0;
}

static int inherited_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change)
{
	int err = change->mask & ATTR_SIZE ? UNLOCKED(host_ftruncate(fd_of(dentry->inode), change->size)) : 0;
	note_changed(dentry->inode);
	if (!err)
		inode_apply(dentry->inode, change);
	return err;
}

static int inherited_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size)
{
	if (output_is_limited())
		return -EOPNOTSUPP;
	int err = UNLOCKED(host_fallocate(fd_of(f->inode), mode, offset, size));
	note_changed(f->inode);
	return err;
}

static void inherited_release(struct inode *inode)
{
	host_stream_close(stream_of(inode));
	buffer_free(&((struct inherited *)inode->data)->peeked);
	kfree(inode->data);
}

static const struct inode_ops inherited_ops = {
	.open = inherited_open,
	.refresh = inherited_refresh,
	.permission = inherited_permission,
	.setattr = inherited_setattr,
	.allocate = inherited_allocate,
	.release = inherited_release,
};

static int open_inherited(struct caller *c, int fd, uint32_t flags, struct list *lent, struct file **out)
{
	struct statx status;
	int err = host_statx(fd, "", &status);
	if (err)
		return err;
	/* No socket call may reach a host socket, so it passes for a pipe: runtimes that find a socket ask
	 * it questions, and discard their output if it does not answer. */
	bool socket = S_ISSOCK(status.stx_mode);
	AUTO(inode) inode = inode_new_anon(c, socket ? S_IFIFO | 0600 : status.stx_mode & (S_IFMT | 0666));
	struct inherited *host = inode ? kalloc(sizeof *host) : NULL;
	if (!host)
		return -ENOMEM;
	host_stream_init(&host->stream, fd, socket ? STREAM_BY_MSG_DONTWAIT : STREAM_BY_RWF_NOWAIT, flags,
			 &host->waiters);
	host->map_id = unique_id();
	inode->ops = &inherited_ops;
	inode->is_inherited = true;
	inode->data = host;
	inode->rdev = makedev(status.stx_rdev_major, status.stx_rdev_minor);
	inode->size = (off_t)status.stx_size;
	if (lent && is_stream(inode))
		list_append(lent, &host->stream.lent_link);

	*out = file_new(c, NULL, inode, NULL, flags);
	if (!*out)
		return -ENOMEM;
	inherited_open(c, *out);
	if (!is_stream(inode))
		(*out)->ops = &shared_offset_ops;
	return 0;
}

/* All the streams that lead to the console become one terminal, which needs only one of them. */
static int open_console(struct caller *c, struct fs_context *fs, const struct host_stdio *host,
			struct tty **console, struct file **out)
{
	int err = *console ? host_close(host->fd) : console_new(c, fs, host, console);
	return err ?: console_open(c, *console, host->flags & O_ACCMODE, out);
}

int stdio_install_at(struct caller *c, struct fd_table *table, int fd, const struct host_stdio *host)
{
	AUTO(file) f = NULL;
	int err = open_inherited(c, host->fd, host->flags & (O_ACCMODE | O_APPEND), host->lent, &f);
	if (!err && host->terminal && f->writable)
		err = screen_attach(stream_of(f->inode), NULL);
	int result = err ?: fd_table_install_at(c, table, fd, f, false);
	return MIN(result, 0);
}

/* Two streams to a second terminal become one, or each could write into the middle of the other's sequences.
 */
static bool repeats_stdout(const struct host_stdio host[3], int fd)
{
	return fd == STDERR_FILENO && !host[fd].console && host[fd].terminal &&
	       host[fd].terminal == host[STDOUT_FILENO].terminal &&
	       (host[STDOUT_FILENO].flags & O_ACCMODE) != O_RDONLY;
}

int stdio_install(struct caller *c, struct fs_context *fs, struct fd_table *table, struct host_stdio host[3])
{
	AUTO(tty) console = NULL;
	for (int fd = 0; fd < 3; fd++) {
		if (host[fd].fd < 0)
			continue;
		AUTO(file) f = NULL;
		int result;
		if (host[fd].console)
			result = open_console(c, fs, &host[fd], &console, &f)
					 ?: fd_table_install_at(c, table, fd, f, false);
		else if (repeats_stdout(host, fd))
			result =
				fd_table_install_at(c, table, fd, fd_table_peek(table, STDOUT_FILENO), false);
		else
			result = stdio_install_at(c, table, fd, &host[fd]);
		if (!repeats_stdout(host, fd))
			host[fd].fd = -1;
		if (result < 0)
			return result;
	}
	return 0;
}

void stdio_mark_streams(struct fd_table *table)
{
	for (int fd = -1; (fd = fd_table_next(table, fd + 1)) >= 0;) {
		struct file *f = fd_table_peek(table, fd);
		f->stream = f->stream ?: fd + 1;
		if (file_tty(f))
			file_tty(f)->is_first_console = true;
		else
			f->inode->stream = f->stream;
	}
}

void stdio_mark_command(struct fd_table *table, uint64_t command)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		const struct file *f = fd_table_peek(table, fd);
		struct inherited *host = f && f->ops == &stream_ops ? f->inode->data : NULL;
		if (host) {
			host->command = command;
			host->number = fd;
		}
	}
}

static const char command_key;

const void *stdio_command_key(const struct file *f)
{
	return f->ops == &stream_ops && ((struct inherited *)f->inode->data)->command ? &command_key : NULL;
}

/* Moves what the host's pipe holds to where a save can see it. Returns whether no more will come. */
static bool take_input(struct snapshot *s, struct inherited *host)
{
	enum { PIPE_BYTES = 64 << 10 };
	AUTO_BUFFER all = { 0 }; /* so that nothing is lost if memory runs out */
	buffer_append(&all, host->peeked.data, host->peeked.size);
	char *room = snapshot_made(s, buffer_extend(&all, PIPE_BYTES));
	ssize_t got = room ? host_stream_read(&host->stream, room, PIPE_BYTES) : -ENOMEM;
	if (got > 0) {
		all.size = host->peeked.size + got;
		struct buffer former = host->peeked;
		host->peeked = all;
		all = former;
		wait_wake(&host->waiters, POLLIN);
	}
	return host_stream_poll(&host->stream) & POLLHUP;
}

/* A load gives NULL if the box has forgotten the command. */
static void *create_command_pipe(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	struct inherited *host = SAVED(s, inode->data);
	struct message m = { MESSAGE_COMMANDS, .commands.action = COMMANDS_PIPE };
	uint64_t command = m.commands.id = snap_number(s, "command", host->command);
	uint32_t number = m.commands.stream = snap_up_to(s, "stream", host->number, STDERR_FILENO);
	m.commands.at_end = snap_flag(s, "at_end", number == STDIN_FILENO && take_input(s, host));
	struct reader unread = snap_bytes(s, "unread", host->peeked.data, host->peeked.size);
	long err = s->loading ? launcher_ask(&m) : 0;
	if (!s->loading || err == -ESRCH)
		return inode;
	snapshot_try(s, err || m.has_fd ? err : -EMFILE, "make a command's pipe");
	AUTO(file) f = NULL;
	snapshot_try(s,
		     open_inherited(s->caller, m.fd, number == STDIN_FILENO ? O_RDONLY : O_WRONLY, NULL, &f),
		     "open a command's pipe");
	host = f->inode->data;
	host->command = command;
	host->number = number;
	buffer_append(&host->peeked, unread.next, unread.left);
	return snapshot_made(s, host->peeked.failed ? NULL : inode_get(f->inode));
}

static void put_command_pipe(void *object)
{
	inode_put(object);
}

static void *snapshot_command_stream(struct snapshot *s, void *object)
{
	static const struct snapshot_kind pipe = { "command_pipe", create_command_pipe,
						   .put = put_command_pipe };
	struct file *f = object;
	struct inode *inode = snapshot_ref(s, "pipe", &pipe, SAVED(s, f->inode), false);
	uint32_t access = snap_up_to(s, "access", f->flags & O_ACCMODE, O_ACCMODE);
	if (!s->loading)
		return f;
	if (!inode)
		return file_snapshot_null(s);
	f = snapshot_made(s, file_new(s->caller, NULL, inode, NULL, access));
	inherited_open(s->caller, f);
	return f;
}

SNAPSHOT_TYPE(file, command_stream, &command_key, snapshot_command_stream);
