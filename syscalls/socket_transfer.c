/* The syscalls that send and receive on sockets, from sendto to recvmmsg. */
#include "syscalls/socket.h"

#include <sys/mman.h>

#include "common/heap.h"
#include "net/tcp/tcp.h"
#include "syscalls/iovec.h"
#include "syscalls/recorder.h"

enum {
	STREAM_STEP = 256 * 1024, /* a stream passes through the kernel in pieces */
	DATAGRAM_MAX = 8 << 20,
	CONTROL_MAX = 128 * 1024,
};

struct abi_mmsghdr {
	struct abi_msghdr header;
	uint32_t size, padding;
};

#define FIELD_AT(base, type, field) gaddr_add(base, offsetof(type, field))

static int call_flags(const struct socket *s, int flags)
{
	return flags | (s->file->flags & O_NONBLOCK ? MSG_DONTWAIT : 0);
}

/* A large piece for TCP is gathered into a chunk that can join the send buffer as it is. */
static ssize_t send_step(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m)
{
	bool shares = m->size >= STREAM_SHARE_MIN && tcp_of_file(s->file);
	AUTO(stream_chunk) chunk = shares ? stream_chunk_new(m->size) : NULL;
	BOUNCE(bounce);
	m->data = chunk ? chunk->bytes : bounce_reserve(&bounce, m->size);
	if (!m->data)
		return -ENOBUFS;
	if (iov_gather(t, iov, m->data, m->size) < m->size)
		return -EFAULT;
	m->chunk = chunk;
	ssize_t sent = socket_send(&t->caller, s, m);
	m->chunk = NULL;
	if (m->address.size)
		recorder_note_destination(t, s, &m->address, sent);
	return sent;
}

ssize_t socket_send_pieces(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m)
{
	bool stream = s->type == SOCK_STREAM;
	int flags = call_flags(s, m->flags);
	size_t step = MIN(iov->size, stream ? STREAM_STEP : DATAGRAM_MAX);
	if (step < iov->size && !stream)
		return -EMSGSIZE;
	for (ssize_t done = 0;;) {
		m->size = MIN(iov->size, step);
		m->flags = m->size < iov->size ? flags & ~MSG_OOB : flags;
		if (done)
			m->flags = (m->flags | MSG_NOSIGNAL) & ~(MSG_FASTOPEN | MSG_ZEROCOPY);
		ssize_t sent = send_step(t, s, iov, m);
		if (sent < 0)
			return done ?: sent;
		done += sent;
		if ((size_t)sent < m->size || !iov->size)
			return done;
	}
}

/* A stream keeps what the guest has no memory for; a datagram is lost, as in Linux. */
static ssize_t receive_step(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m,
			    size_t size)
{
	bool stream = s->type == SOCK_STREAM,
	     discards = stream && s->family != AF_UNIX && m->flags & MSG_TRUNC && !(m->flags & MSG_ERRQUEUE);
	m->size = stream && !discards ? iov_span(t, iov, size, PROT_WRITE) : size;
	if (size && !m->size) {
		m->size = 1;
		m->flags |= MSG_PEEK;
	}
	ssize_t result = socket_receive(&t->caller, s, m);
	AUTO(stream_chunk) piece = steal(m->chunk);
	if (result <= 0)
		return result;
	size_t got = MIN((size_t)result, m->size);
	if (discards)
		iov_advance(iov, got);
	return discards || iov_scatter(t, iov, m->data, got) == got ? result : -EFAULT;
}

ssize_t socket_receive_pieces(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m)
{
	bool in_steps = s->type == SOCK_STREAM && !(m->flags & MSG_PEEK);
	size_t step = MIN(iov->size, in_steps ? STREAM_STEP : DATAGRAM_MAX);
	m->flags = call_flags(s, m->flags);
	BOUNCE(bounce);
	void *buffer = bounce_reserve(&bounce, step);
	if (!buffer)
		return -ENOMEM;
	const struct tcp_socket *tcp =
		in_steps && !(m->flags & (MSG_OOB | MSG_ERRQUEUE)) ? tcp_of_file(s->file) : NULL;
	m->takes_pieces = tcp;
	for (ssize_t done = 0;;) {
		m->data = buffer;
		ssize_t got = receive_step(t, s, iov, m, MIN(iov->size, step));
		if (got < 0)
			return done ?: got;
		done += got;
		if (tcp && got && iov->size && !m->annotations.size && tcp_has_more(tcp) &&
		    !(m->flags & MSG_WAITALL)) {
			m->flags |= MSG_DONTWAIT;
			continue;
		}
		if (!in_steps || !(m->flags & MSG_WAITALL) || (size_t)got < step || !iov->size || m->rights ||
		    s->error)
			return done;
	}
}

ssize_t socket_send_from(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m)
{
	if (t->caller.transferred) /* the files went with the first bytes */
		socket_message_release(&(struct socket_message){ .rights = steal(m->rights) });
	iov_resume(t, iov);
	return freeze_conclude_transfer(t, socket_send_pieces(t, s, iov, m));
}

ssize_t socket_receive_into(struct task *t, struct socket *s, struct iov *iov, struct socket_message *m)
{
	iov_resume(t, iov);
	ssize_t got = socket_receive_pieces(t, s, iov, m);
	/* A peek has taken nothing, and so starts over. */
	return freeze_conclude_transfer(t, m->flags & MSG_PEEK && freeze_has_cut_short(t) ? 0 : got);
}

long sys_sendto(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	AUTO_IOV iov = { 0 };
	struct socket *s;
	struct socket_message m = { .flags = arg_int(a, 3) };
	int err =
		iov_single(&iov, arg_addr(a, 1), arg_ulong(a, 2)) ?: fd_get_socket(t, arg_int(a, 0), &f, &s);
	if (!err && arg_addr(a, 4).raw)
		err = socket_address_copy_in(t, &m.address, arg_addr(a, 4), arg_int(a, 5));
	return err ?: socket_send_from(t, s, &iov, &m);
}

long sys_recvfrom(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	AUTO_IOV iov = { 0 };
	AUTO_MESSAGE m = { .flags = arg_int(a, 3) };
	struct socket *s;
	int err =
		iov_single(&iov, arg_addr(a, 1), arg_ulong(a, 2)) ?: fd_get_socket(t, arg_int(a, 0), &f, &s);
	ssize_t got = err ?: socket_receive_into(t, s, &iov, &m);
	if (got < 0 || !arg_addr(a, 4).raw)
		return got;
	return socket_address_copy_out(t, &m.address, arg_addr(a, 4), arg_addr(a, 5)) ?: got;
}

static int import_header(struct task *t, gaddr_t at, struct abi_msghdr *header, struct iov *iov)
{
	if (copy_in(t, header, at, sizeof *header))
		return -EFAULT;
	header->name_size =
		header->name.raw ? MIN(header->name_size, (int)sizeof(struct sockaddr_storage)) : 0;
	if (header->name_size < 0)
		return -EINVAL;
	return header->iov_count > IOV_COUNT_MAX ? -EMSGSIZE
						 : iov_import(t, iov, header->iov, header->iov_count);
}

ssize_t socket_send_message(struct task *t, struct socket *s, gaddr_t at, int flags, bool *whole)
{
	AUTO_IOV iov = { 0 };
	AUTO_MESSAGE m = { .flags = flags };
	struct abi_msghdr header;
	int err = import_header(t, at, &header, &iov)
			  ?: socket_address_copy_in(t, &m.address, header.name, header.name_size);
	if (err)
		return err;
	AUTO_FREE void *control = NULL;
	if (header.control_size &&
	    (header.control_size > CONTROL_MAX || !(control = kalloc_raw(header.control_size))))
		return -ENOBUFS;
	m.control = reader_over(control, header.control_size);
	ssize_t size = iov.size;
	err = copy_in(t, control, header.control, header.control_size) ?: control_import(t, s, &m);
	ssize_t sent = err ?: socket_send_from(t, s, &iov, &m);
	*whole = sent == size;
	return sent;
}

ssize_t socket_receive_message(struct task *t, struct socket *s, gaddr_t at, int flags, struct iov *instead)
{
	AUTO_IOV iov = { 0 };
	AUTO_MESSAGE m = { .flags = flags };
	struct abi_msghdr header;
	ssize_t got = import_header(t, at, &header, &iov) ?: socket_receive_into(t, s, instead ?: &iov, &m);
	if (got < 0)
		return got;
	header.control_size = control_export(t, &m, header.control, header.control_size);
	header.flags = m.result_flags | (flags & MSG_CMSG_CLOEXEC);
	int32_t name_size = m.address.size;
	if (header.name.raw &&
	    (copy_out(t, header.name, m.address.bytes, MIN(name_size, header.name_size)) ||
	     copy_out(t, FIELD_AT(at, struct abi_msghdr, name_size), &name_size, sizeof name_size)))
		return -EFAULT;
	return copy_out(t, FIELD_AT(at, struct abi_msghdr, control_size), &header.control_size,
			sizeof header.control_size + sizeof header.flags)
		       ?: got;
}

long sys_sendmsg(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	bool whole;
	return fd_get_socket(t, arg_int(a, 0), &f, &s)
		       ?: socket_send_message(t, s, arg_addr(a, 1), arg_int(a, 2), &whole);
}

long sys_recvmsg(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	return fd_get_socket(t, arg_int(a, 0), &f, &s)
		       ?: socket_receive_message(t, s, arg_addr(a, 1), arg_int(a, 2), NULL);
}

/* Stores the result of one of many messages, unless it is an error. */
static int record_size(struct task *t, gaddr_t entry, ssize_t result)
{
	uint32_t size = result;
	return result < 0 ? result
			  : copy_out(t, FIELD_AT(entry, struct abi_mmsghdr, size), &size, sizeof size);
}

long sys_sendmmsg(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	int err = fd_get_socket(t, arg_int(a, 0), &f, &s);
	long count = (long)t->freeze.items;
	for (bool whole = true; !err && whole && count < MIN(arg_uint(a, 2), IOV_COUNT_MAX); count += !err) {
		gaddr_t entry = gaddr_add(arg_addr(a, 1), count * sizeof(struct abi_mmsghdr));
		err = record_size(t, entry, socket_send_message(t, s, entry, arg_int(a, 3), &whole));
	}
	if (freeze_has_cut_short(t))
		return freeze_suspend_at(t, count);
	return count ?: err;
}

/* As in Linux, the timeout is looked at only between messages, and a late error waits for the next call. */
long sys_recvmmsg(struct task *t, const struct sysargs *a)
{
	gaddr_t timeout_at = arg_addr(a, 4);
	uint64_t timeout_ns;
	int flags = arg_int(a, 3), err = copy_timeout_in(t, &timeout_ns, timeout_at);
	uint64_t deadline = deadline_after(timeout_ns);
	AUTO(file) f = NULL;
	struct socket *s;
	err = err ?: fd_get_socket(t, arg_int(a, 0), &f, &s);
	long count = (long)t->freeze.items;
	if (!err && !count && !(flags & MSG_ERRQUEUE))
		err = socket_take_error(s);
	if (err)
		return err;

	while (count < arg_uint(a, 2) && !t->caller.killed) {
		gaddr_t entry = gaddr_add(arg_addr(a, 1), count * sizeof(struct abi_mmsghdr));
		if ((err = record_size(t, entry, socket_receive_message(t, s, entry, flags, NULL))))
			break;
		count++;
		flags |= flags & MSG_WAITFORONE ? MSG_DONTWAIT : 0;
		if (timeout_at.raw && monotonic_now() >= deadline)
			break;
	}
	struct timespec left = timespec_from_ns(ns_until(deadline, monotonic_now()));
	if (freeze_has_cut_short(t))
		return copy_out_optional(t, timeout_at, &left, sizeof left) ?: freeze_suspend_at(t, count);
	if (!count)
		return err;
	if (err && err != -EAGAIN && err != -ERESTARTSYS && err != -EINTR)
		s->error = -err;
	return copy_out_optional(t, timeout_at, &left, sizeof left) ?: count;
}
