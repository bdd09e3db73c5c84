/* The io_uring requests that move data or make connections. Each is tried without blocking, and waits for its
 * file if that fails. */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "fs/inode.h"
#include "syscalls/read_write.h"
#include "syscalls/recorder.h"
#include "syscalls/socket.h"
#include "syscalls/uring/ring.h"

enum { ABI_ACCEPT_DONTWAIT = 1 << 1, ABI_ACCEPT_POLL_FIRST = 1 << 2 };

typedef long buffer_user(struct task *t, struct request *r, gaddr_t base, size_t size);

/* Calls `use` with the request's own buffer, or with one from its group. That is used up only by data. */
static long with_buffer(struct task *t, struct request *r, buffer_user *use)
{
	if (!(r->sqe.flags & IOSQE_BUFFER_SELECT))
		return use(t, r, gaddr(r->sqe.addr + r->progress), r->sqe.len - r->progress);
	struct provided_buffer buffer;
	int err = buffer_take(t, r->ring, r->sqe.buf_group, &buffer);
	if (err)
		return err;
	long result = use(t, r, buffer.base, MIN(buffer.size, r->sqe.len ?: UINT32_MAX));
	if (result > 0)
		r->result_flags = IORING_CQE_F_BUFFER | buffer.id << IORING_CQE_BUFFER_SHIFT;
	else
		buffer_give_back(r->ring, r->sqe.buf_group, &buffer);
	return result;
}

/* Posts a result of a request that has many, and has it performed again; or returns it as the last. */
static long post_and_repeat(struct request *r, long result)
{
	if (!request_post_more(r, (int32_t)result))
		return result;
	r->woken = true;
	return REQUEST_PENDING;
}

static bool writes(const struct request *r)
{
	uint8_t opcode = r->sqe.opcode;
	return opcode == IORING_OP_WRITE || opcode == IORING_OP_WRITEV || opcode == IORING_OP_WRITE_FIXED;
}

/* A short transfer breaks a chain. */
static long move(struct task *t, struct request *r, struct iov *iov)
{
	struct file *f = r->file;
	size_t wanted = iov->size;
	off_t pos = f->ops->seekable ? (off_t)r->sqe.off : -1;
	if (pos < -1)
		return -EINVAL;
	int flags = (int)r->sqe.rw_flags | (f->waiters && !S_ISREG(f->inode->mode) ? RWF_NOWAIT : 0);
	ssize_t result = (writes(r) ? write_from_guest : read_to_guest)(t, f, iov, pos, flags);
	r->fails_chain = result >= 0 && (size_t)result < wanted;
	return result;
}

static long move_single(struct task *t, struct request *r, gaddr_t base, size_t size)
{
	AUTO_IOV iov = { 0 };
	return iov_single(&iov, base, size) ?: move(t, r, &iov);
}

static bool within_registered(const struct request *r)
{
	if (r->sqe.buf_index >= r->ring->buffer_count)
		return false;
	const struct abi_iovec *buffer = &r->ring->buffers[r->sqe.buf_index];
	uint64_t offset = r->sqe.addr - buffer->base.raw;
	return offset <= buffer->size && r->sqe.len <= buffer->size - offset;
}

/* A vector for which a buffer is to be chosen has one element, which gives only a size. */
static int take_size_from_vector(struct task *t, struct request *r)
{
	struct abi_iovec only;
	if (r->sqe.len != 1)
		return -EINVAL;
	if (copy_in(t, &only, gaddr(r->sqe.addr), sizeof only))
		return -EFAULT;
	r->sqe.opcode = IORING_OP_READ;
	r->sqe.len = MIN(only.size, TRANSFER_MAX);
	r->operation = operation_find(IORING_OP_READ);
	return 0;
}

int prepare_transfer(struct task *t, struct request *r)
{
	enum { CLASS_SHIFT = 13, CLASS_IDLE = 3 };
	uint32_t class = r->sqe.ioprio >> CLASS_SHIFT;
	if (class > CLASS_IDLE || (!class && r->sqe.ioprio))
		return -EINVAL;
	return r->sqe.opcode == IORING_OP_READV && r->sqe.flags & IOSQE_BUFFER_SELECT
		       ? take_size_from_vector(t, r)
		       : 0;
}

long perform_transfer(struct task *t, struct request *r)
{
	uint8_t opcode = r->sqe.opcode;
	if (!(writes(r) ? r->file->writable : r->file->readable))
		return -EBADF;
	if (r->ring->flags & IORING_SETUP_IOPOLL && !(r->file->flags & O_DIRECT))
		return -EOPNOTSUPP;
	if ((opcode == IORING_OP_READ_FIXED || opcode == IORING_OP_WRITE_FIXED) && !within_registered(r))
		return -EFAULT;
	AUTO_IOV iov = { 0 };
	long result;
	if (opcode == IORING_OP_READV || opcode == IORING_OP_WRITEV)
		result = iov_import(t, &iov, gaddr(r->sqe.addr), r->sqe.len) ?: move(t, r, &iov);
	else
		result = with_buffer(t, r, move_single);
	if (result != -EAGAIN || r->sqe.rw_flags & RWF_NOWAIT)
		return result;
	return request_await(r, writes(r) ? POLLOUT : POLLIN);
}

static int message_flags(const struct request *r)
{
	return (int)r->sqe.msg_flags | MSG_DONTWAIT | MSG_NOSIGNAL;
}

static long send_single(struct task *t, struct request *r, gaddr_t base, size_t size)
{
	AUTO_IOV iov = { 0 };
	struct socket_message m = { .flags = message_flags(r) };
	int err = iov_single(&iov, base, size);
	if (!err && r->sqe.addr2)
		err = socket_address_copy_in(t, &m.address, gaddr(r->sqe.addr2), r->sqe.addr_len);
	return err ?: socket_send_from(t, socket_of(r->file), &iov, &m);
}

static long receive_single(struct task *t, struct request *r, gaddr_t base, size_t size)
{
	AUTO_IOV iov = { 0 };
	AUTO_MESSAGE m = { .flags = message_flags(r) };
	return iov_single(&iov, base, size) ?: socket_receive_into(t, socket_of(r->file), &iov, &m);
}

static long receive_message(struct task *t, struct request *r, gaddr_t base, size_t size)
{
	AUTO_IOV iov = { 0 };
	return iov_single(&iov, base, size)
		       ?: socket_receive_message(t, socket_of(r->file), gaddr(r->sqe.addr), message_flags(r),
						 &iov);
}

/* For a multishot request, the buffer gets the sizes, the address and the control messages before the data.
 * The guest's header says how much room the last two have. */
static long receive_packed_message(struct task *t, struct request *r, gaddr_t base, size_t size)
{
	struct abi_msghdr room;
	struct io_uring_recvmsg_out sizes;
	if (copy_in(t, &room, gaddr(r->sqe.addr), sizeof room))
		return -EFAULT;
	size_t name_room = MIN((uint32_t)room.name_size, sizeof(struct sockaddr_storage));
	size_t head = sizeof sizes + name_room + MIN(room.control_size, UINT32_MAX);
	AUTO_IOV iov = { 0 };
	AUTO_MESSAGE m = { .flags = message_flags(r) };
	ssize_t got = head > size ? -EFAULT : iov_single(&iov, gaddr_add(base, head), size - head);
	got = got ?: socket_receive_into(t, socket_of(r->file), &iov, &m);
	if (got < 0)
		return got;
	size_t control_size =
		control_export(t, &m, gaddr_add(base, sizeof sizes + name_room), room.control_size);
	sizes = (struct io_uring_recvmsg_out){ m.address.size, control_size, got, m.result_flags };
	r->progress = got;
	return copy_out(t, base, &sizes, sizeof sizes) ?: copy_out(t, gaddr_add(base, sizeof sizes), m.address.bytes, MIN(m.address.size, name_room)) ?: (long)MIN(head + got, size);
}

static long receive_with_header(struct task *t, struct request *r, struct socket *s)
{
	if (!(r->sqe.flags & IOSQE_BUFFER_SELECT))
		return socket_receive_message(t, s, gaddr(r->sqe.addr), message_flags(r), NULL);
	r->sqe.len = 0; /* which is no size here */
	if (!(r->sqe.ioprio & IORING_RECV_MULTISHOT))
		return with_buffer(t, r, receive_message);
	long result = with_buffer(t, r, receive_packed_message);
	return result > 0 && r->progress ? post_and_repeat(r, result) : result;
}

/* Decides whether a send or a receive is over. With MSG_WAITALL, one on a stream goes on to its full size. */
static long conclude(struct request *r, long result, uint32_t events)
{
	bool may_wait = !(r->sqe.msg_flags & MSG_DONTWAIT);
	if (result == -EAGAIN && may_wait)
		return request_await(r, events);
	bool single = r->sqe.opcode == IORING_OP_SEND || r->sqe.opcode == IORING_OP_RECV;
	if (!single || !(r->sqe.msg_flags & MSG_WAITALL) || r->sqe.flags & IOSQE_BUFFER_SELECT)
		return result;
	r->progress += MAX(result, 0);
	bool is_short = r->progress < r->sqe.len;
	if (result > 0 && is_short && may_wait && socket_of(r->file)->type == SOCK_STREAM) {
		r->woken = true;
		return REQUEST_PENDING;
	}
	r->fails_chain = is_short;
	return r->progress ? (long)r->progress : result;
}

long perform_send(struct task *t, struct request *r)
{
	struct socket *s = socket_of(r->file);
	if (!s)
		return -ENOTSOCK;
	if (report_unknown_flags(t, r->sqe.ioprio, IORING_RECVSEND_POLL_FIRST))
		return -EINVAL;
	if (r->sqe.opcode == IORING_OP_SEND)
		return conclude(r, with_buffer(t, r, send_single), POLLOUT);
	bool whole;
	return conclude(r, socket_send_message(t, s, gaddr(r->sqe.addr), message_flags(r), &whole), POLLOUT);
}

long perform_receive(struct task *t, struct request *r)
{
	struct socket *s = socket_of(r->file);
	bool repeats = r->sqe.ioprio & IORING_RECV_MULTISHOT;
	if (!s)
		return -ENOTSOCK;
	if (report_unknown_flags(t, r->sqe.ioprio, IORING_RECVSEND_POLL_FIRST | IORING_RECV_MULTISHOT) ||
	    (repeats && (!(r->sqe.flags & IOSQE_BUFFER_SELECT) || r->sqe.msg_flags & MSG_WAITALL)))
		return -EINVAL;
	if (r->sqe.opcode == IORING_OP_RECVMSG)
		return conclude(r, receive_with_header(t, r, s), POLLIN);
	long result = with_buffer(t, r, receive_single);
	if (result > 0 && s->type == SOCK_STREAM && s->ops->measure(s, SIOCINQ) > 0)
		r->result_flags |= IORING_CQE_F_SOCK_NONEMPTY;
	return repeats && result > 0 ? post_and_repeat(r, result) : conclude(r, result, POLLIN);
}

static long accept_one(struct task *t, struct request *r, struct socket *s)
{
	const struct io_uring_sqe *sqe = &r->sqe;
	AUTO(file) accepted = NULL;
	if (s->state == TCP_LISTEN && !s->queued)
		return -EAGAIN;
	int err = socket_accept(&t->caller, s, (int)sqe->accept_flags & SOCK_NONBLOCK, &accepted);
	if (!err && sqe->addr) {
		struct socket_address peer;
		socket_name(socket_of(accepted), true, &peer);
		err = socket_address_copy_out(t, &peer, gaddr(sqe->addr), gaddr(sqe->addr2));
	}
	if (err)
		return err;
	if (sqe->file_index)
		return ring_set_file(r->ring, sqe->file_index, accepted);
	return fd_install(t, accepted, sqe->accept_flags & SOCK_CLOEXEC);
}

long perform_accept(struct task *t, struct request *r)
{
	struct socket *s = socket_of(r->file);
	if (!s)
		return -ENOTSOCK;
	if (report_unknown_flags(t, r->sqe.ioprio,
				 IORING_ACCEPT_MULTISHOT | ABI_ACCEPT_DONTWAIT | ABI_ACCEPT_POLL_FIRST) ||
	    r->sqe.accept_flags & ~(SOCK_NONBLOCK | (r->sqe.file_index ? 0 : SOCK_CLOEXEC)))
		return -EINVAL;
	bool names_a_slot = r->sqe.file_index && r->sqe.file_index != IORING_FILE_INDEX_ALLOC;
	if (r->sqe.ioprio & IORING_ACCEPT_MULTISHOT && names_a_slot)
		return -EINVAL;
	long result = accept_one(t, r, s);
	if (result == -EAGAIN && !(r->sqe.ioprio & ABI_ACCEPT_DONTWAIT))
		return request_await(r, POLLIN);
	return result >= 0 && r->sqe.ioprio & IORING_ACCEPT_MULTISHOT ? post_and_repeat(r, result) : result;
}

/* Asking again, once the socket is writable, gives the outcome. */
long perform_connect(struct task *t, struct request *r)
{
	struct socket *s = socket_of(r->file);
	struct socket_address address;
	int err = s ? socket_address_copy_in(t, &address, gaddr(r->sqe.addr), (int)r->sqe.addr2) : -ENOTSOCK;
	if (err || address.size < sizeof address.family)
		return err ?: -EINVAL;
	err = s->ops->connect(&t->caller, s, &address, MSG_DONTWAIT);
	if (!r->progress++)
		recorder_note_destination(t, s, &address, err);
	return err == -EINPROGRESS || err == -EALREADY ? request_await(r, POLLOUT) : err;
}
