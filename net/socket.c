/* The generic socket layer: creates sockets and their files, and passes each syscall to the family. */
#include "net/socket.h"

#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "common/heap.h"
#include "fs/vfs.h"
#include "net/interface_ioctl.h"
#include "net/ip/error_queue.h"
#include "net/netlink/netlink.h"
#include "net/snapshot/snapshot.h"
#include "net/unix/unix.h"

void *socket_alloc(size_t size, const struct socket_ops *ops, struct net_ns *ns)
{
	struct socket *s = kalloc(size);
	if (!s)
		return NULL;
	s->refs = 1;
	s->ops = ops;
	s->ns = net_ns_get(ns);
	ns->socket_count++;
	s->cookie = unique_id();
	s->state = TCP_CLOSE;
	s->options = (struct socket_options){
		.send_buffer = ns->settings.send_buffer_default,
		.receive_buffer = ns->settings.receive_buffer_default,
		.send_timeout_ns = FOREVER,
		.receive_timeout_ns = FOREVER,
		.low_water = 1,
		.peek_offset = -1,
		.incoming_cpu = -1,
	};
	return s;
}

void *socket_alloc_child(size_t size, const struct socket *listener)
{
	struct socket *s = socket_alloc(size, listener->ops, listener->ns);
	if (!s)
		return NULL;
	s->uid = listener->uid;
	s->family = listener->family;
	s->type = listener->type;
	s->protocol = listener->protocol;
	return s;
}

struct socket *socket_get(struct socket *s)
{
	s->refs++;
	return s;
}

void socket_put(struct socket *s)
{
	if (!s || --s->refs)
		return;
	if (s->ops->destroy)
		s->ops->destroy(s);
	buffer_free(&s->filter);
	s->ns->socket_count--;
	net_ns_put(s->ns);
	kfree(s);
}

static void socket_close(struct socket *s)
{
	s->file = NULL;
	s->ops->close(s);
	socket_put(s);
}

static ssize_t socket_file_read(struct caller *c, struct file *f, struct io *io)
{
	if (!io->size)
		return 0;
	AUTO_MESSAGE m = { .data = io->buf, .size = io->size, .flags = io->nonblock ? MSG_DONTWAIT : 0 };
	return socket_receive(c, f->data, &m);
}

static ssize_t socket_file_peek(struct caller *c, struct file *f, struct io *io)
{
	AUTO_MESSAGE m = { .data = io->buf,
			   .size = io->size,
			   .flags = MSG_PEEK | (io->nonblock ? MSG_DONTWAIT : 0) };
	return socket_receive(c, f->data, &m);
}

static ssize_t socket_file_write(struct caller *c, struct file *f, struct io *io)
{
	struct socket_message m = { .data = io->buf,
				    .size = io->size,
				    .flags = io->nonblock ? MSG_DONTWAIT : 0 };
	return socket_send(c, f->data, &m);
}

static uint32_t socket_file_poll(struct caller *c, struct file *f)
{
	struct socket *s = f->data;
	return s->ops->poll(s);
}

static long give_stamp(struct caller *c, const struct socket *s, bool fine, gaddr_t arg)
{
	struct timeval microseconds = timeval_from_ns(s->stamp_ns);
	struct timespec nanoseconds = timespec_from_ns(s->stamp_ns);
	if (!socket_is_inet(s))
		return -ENOTTY;
	if (!s->stamp_ns || s->type == SOCK_STREAM)
		return -ENOENT;
	return caller_copy_out(c, arg, fine ? (void *)&nanoseconds : &microseconds, sizeof nanoseconds);
}

static long socket_file_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	struct socket *s = f->data;
	if (request == SIOCGSTAMP_OLD || request == SIOCGSTAMP_NEW)
		return give_stamp(c, s, false, arg);
	if (request == SIOCGSTAMPNS_OLD || request == SIOCGSTAMPNS_NEW)
		return give_stamp(c, s, true, arg);
	if (request != SIOCINQ && request != SIOCOUTQ && request != SIOCOUTQNSD && request != SIOCATMARK)
		return interface_ioctl(c, s, request, arg);
	int count = s->ops->measure ? s->ops->measure(s, request) : -ENOTTY;
	return count < 0 ? count : caller_copy_out(c, arg, &count, sizeof count);
}

static void socket_file_release(struct file *f)
{
	socket_close(f->data);
}

static const struct file_ops socket_file_ops = {
	.read = socket_file_read,
	.write = socket_file_write,
	.peek = socket_file_peek,
	.poll = socket_file_poll,
	.ioctl = socket_file_ioctl,
	.release = socket_file_release,
};

/* Makes the open file of a socket, which takes over the reference; on failure the socket is closed.
 * `flags` is 0 or O_NONBLOCK. */
static int socket_open(struct caller *c, struct socket *s, int flags, struct file **out)
{
	struct file *f = file_new_anon(c, &socket_file_ops, S_IFSOCK | 0777, O_RDWR | flags);
	if (!f) {
		socket_close(s);
		return -ENOMEM;
	}
	f->data = s;
	f->datagram = s->type != SOCK_STREAM;
	f->waiters = &s->waiters;
	s->file = f;
	s->uid = c->cred->uid.fs;
	*out = f;
	return 0;
}

static int create_in_family(struct caller *c, struct net_ns *ns, int family, int type, int protocol,
			    struct socket **out)
{
	switch (family) {
	case AF_UNIX:
		return unix_create(ns, type, protocol, out);
	case AF_INET:
	case AF_INET6:
		return inet_create(c, ns, family, type, protocol, out);
	case AF_NETLINK:
		return netlink_create(c, ns, type, protocol, out);
	default:
		c->ops->unsupported(c, "socket family", family);
		return -EAFNOSUPPORT;
	}
}

int socket_create(struct caller *c, struct net_ns *ns, int family, int type, int protocol, int flags,
		  struct file **out)
{
	if (family < 0 || family >= AF_MAX)
		return -EAFNOSUPPORT;
	if (type > SOCK_PACKET)
		return -EINVAL;
	struct socket *s;
	int err = create_in_family(c, ns, family, type, protocol, &s);
	if (err)
		return err;
	s->family = family;
	return socket_open(c, s, flags, out);
}

struct socket *socket_of(const struct file *f)
{
	return f->ops == &socket_file_ops ? f->data : NULL;
}

uint64_t socket_inode_number(const struct socket *s)
{
	return s->file ? s->file->inode->ino : 0;
}

struct socket_queues socket_queues(const struct socket *s)
{
	if (s->state == TCP_LISTEN)
		return (struct socket_queues){ s->queued, s->backlog };
	size_t received =
		s->ops->datagrams ? s->ops->datagrams(s)->cost : (size_t)s->ops->measure(s, SIOCINQ);
	return (struct socket_queues){ received, s->ops->measure(s, SIOCOUTQ) };
}

void socket_memory(const struct socket *s, uint32_t figures[SK_MEMINFO_VARS])
{
	memset(figures, 0, SK_MEMINFO_VARS * sizeof *figures);
	figures[SK_MEMINFO_RCVBUF] = s->options.receive_buffer;
	figures[SK_MEMINFO_SNDBUF] = s->options.send_buffer;
	if (s->ops->measure && s->state != TCP_LISTEN) {
		struct socket_queues queues = socket_queues(s);
		figures[SK_MEMINFO_RMEM_ALLOC] = queues.received;
		figures[s->protocol == IPPROTO_TCP ? SK_MEMINFO_WMEM_QUEUED : SK_MEMINFO_WMEM_ALLOC] =
			queues.sending;
	}
	if (s->ops->datagrams)
		figures[SK_MEMINFO_DROPS] = s->ops->datagrams(s)->drops;
}

static int blocking_flags(const struct socket *s)
{
	return s->file->flags & O_NONBLOCK ? MSG_DONTWAIT : 0;
}

int socket_bind(struct caller *c, struct socket *s, const struct socket_address *address)
{
	return s->ops->bind(c, s, address);
}

int socket_connect(struct caller *c, struct socket *s, const struct socket_address *address)
{
	if (address->size < sizeof address->family)
		return -EINVAL;
	return s->ops->connect(c, s, address, blocking_flags(s));
}

int socket_pair(struct caller *c, struct socket *a, struct socket *b)
{
	return a->ops->pair ? a->ops->pair(c, a, b) : -EOPNOTSUPP;
}

int socket_listen(struct caller *c, struct socket *s, int backlog)
{
	if (!s->ops->listen)
		return -EOPNOTSUPP;
	return s->ops->listen(c, s, MIN((unsigned)backlog, (unsigned)s->ns->settings.backlog_max));
}

int socket_accept(struct caller *c, struct socket *s, int flags, struct file **out)
{
	struct socket *accepted;
	int err = s->ops->accept ? s->ops->accept(c, s, blocking_flags(s), &accepted) : -EOPNOTSUPP;
	return err ?: socket_open(c, accepted, flags, out);
}

int socket_shutdown(struct socket *s, int how)
{
	static const enum shut sides[] = {
		[SHUT_RD] = SHUT_RECEIVING, [SHUT_WR] = SHUT_SENDING, [SHUT_RDWR] = SHUT_BOTH
	};
	if (!s->ops->shutdown)
		return -EOPNOTSUPP;
	return (size_t)how < ARRAY_SIZE(sides) ? s->ops->shutdown(s, sides[how]) : -EINVAL;
}

int socket_name(const struct socket *s, bool of_peer, struct socket_address *out)
{
	*out = (struct socket_address){ 0 };
	return of_peer ? s->ops->peer_name(s, out) : s->ops->name(s, out);
}

ssize_t socket_send(struct caller *c, struct socket *s, struct socket_message *m)
{
	ssize_t sent = s->ops->send(c, s, m);
	if (sent == -EPIPE && s->type == SOCK_STREAM && !(m->flags & MSG_NOSIGNAL))
		c->ops->raise(c, SIGPIPE);
	if (sent > 0 && socket_is_inet(s))
		error_queue_note_send(inet_of(s), m->flags);
	return sent;
}

ssize_t socket_receive(struct caller *c, struct socket *s, struct socket_message *m)
{
	return s->ops->receive(c, s, m);
}

struct waiter {
	struct wait_entry entry;
	uint32_t events;
};

/* A reader is not woken each time that its peer makes room for it to write, nor the other way round. */
static void wake_if_wanted(struct wait_entry *entry, uint32_t events)
{
	if (!events || events & (container_of(entry, struct waiter, entry)->events | POLLERR | POLLHUP))
		sleeper_wake(entry->owner);
}

int socket_wait(struct caller *c, struct wait_queue *q, struct socket_timeout *timeout)
{
	if (!timeout->timeout_ns)
		return -EAGAIN;
	if (!timeout->deadline)
		timeout->deadline = caller_deadline(c, timeout->timeout_ns);
	struct waiter waiter = { { .wake = wake_if_wanted, .owner = &c->sleeper }, timeout->events };
	wait_add(q, &waiter.entry);
	int err = caller_sleep(c, timeout->deadline);
	wait_remove(&waiter.entry);
	if (err == -EINTR)
		return timeout->timeout_ns == FOREVER ? -ERESTARTSYS : -EINTR;
	return err ? -EAGAIN : 0;
}

struct socket *socket_get_if_lingering(const struct file *f)
{
	struct socket *s = f ? socket_of(f) : NULL;
	bool lingers =
		s && s->protocol == IPPROTO_TCP && s->options.linger.l_onoff && s->options.linger.l_linger;
	return lingers && socket_is_inet(s) ? socket_get(s) : NULL;
}

void socket_linger(struct caller *c, struct socket *s)
{
	struct socket_timeout timeout = { POLLHUP, (uint32_t)s->options.linger.l_linger * NS_PER_SEC };
	while (!s->file && s->ops->measure(s, SIOCOUTQ) > 0 && !socket_wait(c, &s->waiters, &timeout))
		continue;
}

ssize_t socket_take_datagram(struct socket *s, struct socket_message *m, struct reader datagram)
{
	socket_move_peek_offset(s, m->flags,
				m->flags & MSG_PEEK ? MIN(m->size, datagram.left) : datagram.left);
	return socket_message_fill(m, datagram.next, datagram.left);
}

uint32_t socket_poll_state(const struct socket *s)
{
	return (s->error ? POLLERR : 0) | (s->shutdown == SHUT_BOTH ? POLLHUP : 0) |
	       (s->shutdown & SHUT_RECEIVING ? POLL_READABLE | POLLRDHUP : 0);
}

void socket_append_timestamp(const struct socket *s, struct socket_message *m, uint64_t realtime_ns)
{
	const int software =
		SOF_TIMESTAMPING_SOFTWARE | (m->flags & MSG_ERRQUEUE ? 0 : SOF_TIMESTAMPING_RX_SOFTWARE);
	struct buffer *control = &m->annotations;
	struct timeval coarse = timeval_from_ns(realtime_ns);
	struct timespec fine[3] = { timespec_from_ns(realtime_ns) }; /* the others are for hardware */
	int type = s->options.timestamp;
	if (type == SO_TIMESTAMP_OLD || type == SO_TIMESTAMP_NEW)
		control_append(control, SOL_SOCKET, type, &coarse, sizeof coarse);
	else if (type)
		control_append(control, SOL_SOCKET, type, fine, sizeof *fine);
	if ((s->options.timestamping & software) == software && s->family != AF_UNIX)
		control_append(control, SOL_SOCKET,
			       s->options.timestamping_new ? SO_TIMESTAMPING_NEW : SO_TIMESTAMPING_OLD, fine,
			       sizeof fine);
}

static void *snapshot_socket_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	struct socket *socket = snap_need(s, "socket", socket, (struct socket *)f->data);
	if (!s->loading)
		return f;
	snap_check(s, !socket->file, "socket");
	uid_t uid = socket->uid;
	snapshot_try(s, socket_open(s->caller, socket_get(socket), 0, &f), "open a socket");
	socket->uid = uid;
	return f;
}

SNAPSHOT_TYPE(file, socket, &socket_file_ops, snapshot_socket_file);
