/* sendmsg on Unix stream and datagram sockets, which waits for room in the queues. */
#include "net/filter.h"
#include "net/unix/unix.h"

#include <sys/resource.h>

enum { STREAM_MESSAGE_MAX = 64 * 1024, DATAGRAM_HEADROOM = 32 };

static int check_flight_limit(struct caller *c)
{
	uint64_t limit = c->ops->rlimit(c, RLIMIT_NOFILE);
	if (core.files_in_flight <= limit || capable(c->cred, CAP_SYS_RESOURCE))
		return 0;
	unix_collect_garbage();
	return core.files_in_flight <= limit ? 0 : -ETOOMANYREFS;
}

static int wait_for_buffer(struct caller *c, struct unix_socket *u, struct socket_timeout *timeout)
{
	struct socket *s = &u->socket;
	for (;;) {
		if (s->error || s->shutdown & SHUT_SENDING)
			return socket_take_error(s) ?: -EPIPE;
		if (u->sent_cost < (size_t)s->options.send_buffer)
			return 0;
		int err = socket_wait(c, &s->waiters, timeout);
		if (err)
			return err;
	}
}

static ssize_t send_stream(struct caller *c, struct unix_socket *u, struct socket_message *m)
{
	struct socket *s = &u->socket;
	bool urgent = m->flags & MSG_OOB;
	if (urgent && !m->size)
		return -EOPNOTSUPP;
	if (m->address.size)
		return u->peer ? -EISCONN : -EOPNOTSUPP;
	if (!u->peer || s->shutdown & SHUT_SENDING)
		return u->peer ? -EPIPE : -ENOTCONN;

	struct socket_timeout timeout = socket_send_timeout(s, m->flags);
	for (size_t done = 0, size; done < m->size; done += size) {
		size = m->size - done - urgent ?: 1; /* an urgent byte goes alone */
		size = MIN(size, MIN((size_t)s->options.send_buffer / 2, STREAM_MESSAGE_MAX));
		int err = wait_for_buffer(c, u, &timeout);
		struct unix_message *msg =
			err ? NULL
			    : unix_message_enqueue(c, u, u->peer, m,
						   reader_over((char *)m->data + done, size));
		if (!msg)
			return done ? (ssize_t)done : err ?: -ENOBUFS;
		if (urgent && done + size == m->size) {
			u->peer->urgent = msg;
			socket_wake(&u->peer->socket, POLLPRI);
		}
	}
	return m->size;
}

static int find_receiver(struct caller *c, struct unix_socket *u, const struct socket_message *m,
			 struct unix_socket **out)
{
	if (m->address.size && u->socket.type == SOCK_DGRAM)
		return unix_lookup(c, u, &m->address, out);
	*out = u->peer;
	if (!u->peer || !u->peer->closed)
		return u->peer ? 0 : -ENOTCONN;
	unix_set_peer(u, NULL);
	return -ECONNREFUSED;
}

static ssize_t send_datagram(struct caller *c, struct unix_socket *u, struct socket_message *m)
{
	struct socket *s = &u->socket;
	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	bool addressed = m->address.size && s->type == SOCK_DGRAM;
	int err = addressed ? unix_check_address(&m->address) : u->peer ? 0 : -ENOTCONN;
	if (err || (err = unix_bind_for_credentials(u)))
		return err;
	if (m->size > (size_t)s->options.send_buffer - DATAGRAM_HEADROOM)
		return -EMSGSIZE;

	for (struct socket_timeout timeout = socket_send_timeout(s, m->flags);;) {
		struct unix_socket *to;
		if ((err = wait_for_buffer(c, u, &timeout)) || (err = find_receiver(c, u, m, &to)))
			return err;
		if (to->peer && to->peer != u)
			return -EPERM;
		if (to->socket.shutdown & SHUT_RECEIVING)
			return -EPIPE;
		struct reader data = reader_over(m->data, m->size);
		if (!socket_filter_message(&to->socket, &data))
			return (ssize_t)m->size;
		if (!unix_queue_full(to, u))
			return unix_message_enqueue(c, u, to, m, data) ? (ssize_t)m->size : -ENOBUFS;
		AUTO(socket) held = socket_get(&to->socket);
		if ((err = socket_wait(c, &to->room_waiters, &timeout)))
			return err;
	}
}

ssize_t unix_send(struct caller *c, struct socket *s, struct socket_message *m)
{
	int err = m->rights ? check_flight_limit(c) : 0;
	return err
		       ?: s->type == SOCK_STREAM ? send_stream(c, unix_of(s), m)
						 : send_datagram(c, unix_of(s), m);
}
