/* The table of io_uring's operations, and those that never wait. One that names a path is the syscall of the
 * same name, and passes the dispatch point, so that traces and reports show it. */
#include <linux/openat2.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "fs/vfs.h"
#include "net/options.h"
#include "syscalls/socket.h"
#include "syscalls/uring/ring.h"

enum { ABI_NOP_INJECT_RESULT = 1 };
enum { ABI_SOCKET_SIOCINQ, ABI_SOCKET_SIOCOUTQ, ABI_SOCKET_GETSOCKOPT, ABI_SOCKET_SETSOCKOPT };

static long call(struct task *t, const struct request *r, uint64_t number, struct sysargs args)
{
	return r->sqe.flags & IOSQE_FIXED_FILE ? -EBADF : t->kernel->config.dispatch(t, number, &args);
}

#define CALL(name, ...) call(t, r, __NR_##name, (struct sysargs){ { __VA_ARGS__ } })

/* Moves a new descriptor to the table of registered files, if the entry asks for that. */
static long place_descriptor(struct task *t, const struct request *r, long fd)
{
	if (fd < 0 || !r->sqe.file_index)
		return fd;
	AUTO(file) f = fd_table_lookup_raw(t->files, (int)fd);
	fd_table_close(t->files, (int)fd);
	return f ? ring_set_file(r->ring, r->sqe.file_index, f) : -EBADF;
}

static long perform_call(struct task *t, struct request *r)
{
	const struct io_uring_sqe *e = &r->sqe;
	switch (e->opcode) {
	case IORING_OP_OPENAT:
		if (e->file_index && e->open_flags & O_CLOEXEC)
			return -EINVAL;
		return place_descriptor(t, r, CALL(openat, e->fd, e->addr, e->open_flags, e->len));
	case IORING_OP_OPENAT2:
		return place_descriptor(t, r, CALL(openat2, e->fd, e->addr, e->addr2, e->len));
	case IORING_OP_SOCKET:
		return place_descriptor(t, r, CALL(socket, e->fd, e->off, e->len));
	case IORING_OP_STATX:
		return CALL(statx, e->fd, e->addr, e->statx_flags, e->len, e->addr2);
	case IORING_OP_RENAMEAT:
		return CALL(renameat2, e->fd, e->addr, e->len, e->addr2, e->rename_flags);
	case IORING_OP_UNLINKAT:
		return CALL(unlinkat, e->fd, e->addr, e->unlink_flags);
	case IORING_OP_MKDIRAT:
		return CALL(mkdirat, e->fd, e->addr, e->len);
	case IORING_OP_SYMLINKAT:
		return CALL(symlinkat, e->addr, e->fd, e->addr2);
	case IORING_OP_LINKAT:
		return CALL(linkat, e->fd, e->addr, e->len, e->addr2, e->hardlink_flags);
	case IORING_OP_EPOLL_CTL:
		return CALL(epoll_ctl, e->fd, e->len, e->off, e->addr);
	case IORING_OP_MADVISE:
		return CALL(madvise, e->addr, e->off ?: e->len, e->fadvise_advice);
	default: /* IORING_OP_NOP */
		if (e->rw_flags & ~ABI_NOP_INJECT_RESULT)
			return -EINVAL;
		return e->rw_flags ? (int32_t)e->len : 0;
	}
}

static long perform_close(struct task *t, struct request *r)
{
	const struct ring *ring = r->ring;
	uint32_t index = r->sqe.file_index;
	if (!index) {
		const struct file *f = fd_table_peek(t->files, r->sqe.fd);
		return f && ring_of(f) ? -EBADF : CALL(close, r->sqe.fd);
	}
	if (r->sqe.fd || index == IORING_FILE_INDEX_ALLOC)
		return -EINVAL;
	return index <= ring->file_count && !ring->files[index - 1] ? -EBADF
								    : ring_set_file(r->ring, index, NULL);
}

static long perform_on_file(struct task *t, struct request *r)
{
	const struct io_uring_sqe *e = &r->sqe;
	switch (e->opcode) {
	case IORING_OP_FSYNC:
		return e->fsync_flags & ~IORING_FSYNC_DATASYNC
			       ? -EINVAL
			       : file_sync(&t->caller, r->file, e->fsync_flags);
	case IORING_OP_SYNC_FILE_RANGE:
		return file_sync(&t->caller, r->file, true);
	case IORING_OP_FALLOCATE:
		return file_allocate(&t->caller, r->file, (int)e->len, (off_t)e->off, (off_t)e->addr);
	case ABI_OP_FTRUNCATE:
		if ((off_t)e->off < 0 || e->addr || e->len || e->rw_flags)
			return -EINVAL;
		return file_truncate(&t->caller, r->file, (off_t)e->off);
	default: /* IORING_OP_FADVISE, which is only advice */
		return e->fadvise_advice > POSIX_FADV_NOREUSE ? -EINVAL : 0;
	}
}

static long perform_on_socket(struct task *t, struct request *r)
{
	struct socket *s = socket_of(r->file);
	struct socket_address address;
	if (!s)
		return -ENOTSOCK;
	if (r->sqe.opcode == IORING_OP_SHUTDOWN)
		return socket_shutdown(s, (int)r->sqe.len);
	if (r->sqe.opcode == ABI_OP_LISTEN)
		return r->sqe.addr || r->sqe.addr2 ? -EINVAL : socket_listen(&t->caller, s, (int)r->sqe.len);
	return socket_address_copy_in(t, &address, gaddr(r->sqe.addr), (int)r->sqe.addr2)
		       ?: socket_bind(&t->caller, s, &address);
}

/* Returns the size of the value. */
static long get_option(struct task *t, struct socket *s, int name, gaddr_t to, int room)
{
	AUTO_BUFFER value = { 0 };
	int err = room < 0 ? -EINVAL : socket_get_option(&t->caller, s, SOL_SOCKET, name, &value);
	if (err)
		return err;
	size_t size = MIN(value.size, (size_t)room);
	return copy_out(t, to, value.data, size) ?: (long)size;
}

/* Only sockets take commands, which are how a registered one gets its options. */
static long perform_command(struct task *t, struct request *r)
{
	const struct io_uring_sqe *e = &r->sqe;
	struct socket *s = socket_of(r->file);
	int level = (int)e->addr, name = (int)(e->addr >> 32), size = (int)e->file_index;
	if (!s)
		return -EOPNOTSUPP;
	if (e->cmd_op == ABI_SOCKET_SETSOCKOPT)
		return socket_set_option_from(t, s, level, name, gaddr(e->addr3), size);
	if (e->cmd_op == ABI_SOCKET_GETSOCKOPT && level == SOL_SOCKET)
		return get_option(t, s, name, gaddr(e->addr3), size);
	if (e->cmd_op <= ABI_SOCKET_SIOCOUTQ && socket_is_inet(s))
		return s->ops->measure(s, e->cmd_op == ABI_SOCKET_SIOCINQ ? SIOCINQ : SIOCOUTQ);
	return -EOPNOTSUPP;
}

static long perform_files_update(struct task *t, struct request *r)
{
	return r->sqe.len ? ring_update_files(t, r->ring, r->sqe.off, gaddr(r->sqe.addr), r->sqe.len)
			  : -EINVAL;
}

static long perform_message(struct task *t, struct request *r)
{
	struct ring *target = ring_of(r->file);
	if (!target || target->flags & IORING_SETUP_R_DISABLED)
		return -EBADFD;
	if (report_unknown_flags(t, r->sqe.addr | r->sqe.msg_ring_flags, 0))
		return -EINVAL;
	ring_post(target, r->sqe.off, (int32_t)r->sqe.len, 0);
	return 0;
}

#define ON_FILE(function, ...)                            \
	{                                                 \
		function, .needs_file = true, __VA_ARGS__ \
	}

#define TRANSFER(...)                                                                                      \
	ON_FILE(perform_transfer, .prepare = prepare_transfer, .takes_ioprio = true, .suits_iopoll = true, \
		__VA_ARGS__)

static const struct operation operations[OPERATION_COUNT] = {
	[IORING_OP_NOP] = { perform_call, .suits_iopoll = true },
	[IORING_OP_READ] = TRANSFER(.selects_buffer = true),
	[IORING_OP_WRITE] = TRANSFER(),
	[IORING_OP_READV] = TRANSFER(.shape = SHAPE_VECTOR, .selects_buffer = true),
	[IORING_OP_WRITEV] = TRANSFER(.shape = SHAPE_VECTOR),
	[IORING_OP_READ_FIXED] = TRANSFER(),
	[IORING_OP_WRITE_FIXED] = TRANSFER(),
	[IORING_OP_FSYNC] = ON_FILE(perform_on_file),
	[IORING_OP_SYNC_FILE_RANGE] = ON_FILE(perform_on_file),
	[IORING_OP_FALLOCATE] = ON_FILE(perform_on_file),
	[IORING_OP_FADVISE] = ON_FILE(perform_on_file),
	[ABI_OP_FTRUNCATE] = ON_FILE(perform_on_file),

	[IORING_OP_OPENAT] = { perform_call, .shape = SHAPE_PATH },
	[IORING_OP_OPENAT2] = { perform_call, .shape = SHAPE_OPEN_HOW },
	[IORING_OP_STATX] = { perform_call, .shape = SHAPE_PATH },
	[IORING_OP_RENAMEAT] = { perform_call, .shape = SHAPE_TWO_PATHS },
	[IORING_OP_UNLINKAT] = { perform_call, .shape = SHAPE_PATH },
	[IORING_OP_MKDIRAT] = { perform_call, .shape = SHAPE_PATH },
	[IORING_OP_SYMLINKAT] = { perform_call, .shape = SHAPE_TWO_PATHS },
	[IORING_OP_LINKAT] = { perform_call, .shape = SHAPE_TWO_PATHS },
	[IORING_OP_EPOLL_CTL] = { perform_call, .shape = SHAPE_EPOLL_EVENT },
	[IORING_OP_MADVISE] = { perform_call },
	[IORING_OP_CLOSE] = { perform_close },

	[IORING_OP_SOCKET] = { perform_call },
	[ABI_OP_BIND] = ON_FILE(perform_on_socket, .shape = SHAPE_ADDRESS),
	[ABI_OP_LISTEN] = ON_FILE(perform_on_socket),
	[IORING_OP_SHUTDOWN] = ON_FILE(perform_on_socket),
	[IORING_OP_URING_CMD] = ON_FILE(perform_command),
	[IORING_OP_ACCEPT] = ON_FILE(perform_accept, .takes_ioprio = true),
	[IORING_OP_CONNECT] = ON_FILE(perform_connect, .shape = SHAPE_ADDRESS),
	[IORING_OP_SEND] = ON_FILE(perform_send, .takes_ioprio = true, .shape = SHAPE_SEND_ADDRESS),
	[IORING_OP_SENDMSG] = ON_FILE(perform_send, .takes_ioprio = true, .shape = SHAPE_MESSAGE),
	[IORING_OP_RECV] = ON_FILE(perform_receive, .takes_ioprio = true, .selects_buffer = true),
	[IORING_OP_RECVMSG] = ON_FILE(perform_receive, .takes_ioprio = true, .shape = SHAPE_MESSAGE,
				      .selects_buffer = true),

	[IORING_OP_POLL_ADD] = ON_FILE(perform_poll),
	[IORING_OP_POLL_REMOVE] = { perform_removal, prepare_removal },
	[IORING_OP_TIMEOUT] = { perform_timeout, prepare_timeout },
	[IORING_OP_LINK_TIMEOUT] = { perform_timeout, prepare_timeout },
	[IORING_OP_TIMEOUT_REMOVE] = { perform_removal, prepare_removal },
	[IORING_OP_ASYNC_CANCEL] = { perform_cancel },

	[IORING_OP_FILES_UPDATE] = { perform_files_update, .suits_iopoll = true },
	[IORING_OP_PROVIDE_BUFFERS] = { perform_provide, .suits_iopoll = true },
	[IORING_OP_REMOVE_BUFFERS] = { perform_unprovide, .suits_iopoll = true },
	[IORING_OP_MSG_RING] = ON_FILE(perform_message, .suits_iopoll = true),
};

const struct operation *operation_find(uint8_t opcode)
{
	return opcode < OPERATION_COUNT && operations[opcode].perform ? &operations[opcode] : NULL;
}
