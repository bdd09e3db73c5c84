/* recvmsg on Unix stream and datagram sockets, with passed files and credentials. */
#include "net/unix/unix.h"

/* Tells the receiver who sent the first message of a read. */
static void describe_sender(struct caller *c, const struct socket *s, const struct unix_message *msg,
			    struct socket_message *m)
{
	m->address = msg->from->name;
	if (s->type != SOCK_STREAM && s->options.timestamp)
		socket_append_timestamp(s, m, msg->realtime_ns ?: clock_now(CLOCK_REALTIME));
	if (s->options.pass_pidfd && !m->sender.pid)
		m->sender.pid = pid_get(msg->sender.pid);
	if (s->options.pass_credentials) {
		struct ucred sender = sender_to_guest(c, &msg->sender);
		control_append(&m->annotations, SOL_SOCKET, SCM_CREDENTIALS, &sender, sizeof sender);
	}
}

static void hand_over_rights(struct unix_message *msg, struct socket_message *m)
{
	if (!msg->rights)
		return;
	m->rights = m->flags & MSG_PEEK ? rights_copy(msg->rights) : unix_message_take_rights(msg);
	if (!m->rights)
		m->result_flags |= MSG_CTRUNC;
}

static ssize_t take_datagram(struct caller *c, struct unix_socket *u, struct socket_message *m)
{
	size_t skip = socket_peek_offset(&u->socket, m->flags);
	list_for_each(msg, &u->messages, struct unix_message, link) {
		if (skip && skip >= msg->size) {
			skip -= msg->size;
			continue;
		}
		describe_sender(c, &u->socket, msg, m);
		hand_over_rights(msg, m);
		ssize_t result =
			socket_take_datagram(&u->socket, m, reader_over(msg->bytes + skip, msg->size - skip));
		if (!(m->flags & MSG_PEEK))
			unix_message_remove(u, msg);
		return result;
	}
	return -EAGAIN;
}

static ssize_t receive_datagram(struct caller *c, struct unix_socket *u, struct socket_message *m)
{
	struct socket *s = &u->socket;
	if (s->type == SOCK_SEQPACKET && !u->peer)
		return -ENOTCONN;
	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	for (struct socket_timeout timeout = socket_receive_timeout(s, m->flags);;) {
		ssize_t result = socket_take_error(s) ?: take_datagram(c, u, m);
		if (result != -EAGAIN)
			return result;
		if (s->shutdown & SHUT_RECEIVING && (timeout.timeout_ns || s->type == SOCK_SEQPACKET))
			return 0;
		int err = socket_wait(c, &s->waiters, &timeout);
		if (err)
			return err;
	}
}

/* The emptied message stays, to mark the place. */
static ssize_t receive_urgent(struct unix_socket *u, struct socket_message *m)
{
	struct unix_message *msg = u->urgent;
	if (!msg || u->socket.options.oob_inline)
		return -EINVAL;
	if (!(m->flags & MSG_PEEK)) {
		msg->consumed = msg->size;
		u->urgent = NULL;
	}
	m->result_flags |= MSG_OOB;
	return socket_message_fill(m, msg->bytes, msg->size);
}

/* One read of a stream. */
struct progress {
	size_t done;
	bool started, finished;
	struct sender sender; /* of the first message; only compared */
};

static bool same_sender(const struct sender *a, const struct sender *b)
{
	return a->pid == b->pid && a->uid == b->uid && a->gid == b->gid;
}

/* A read stops before an urgent byte or another sender's credentials, and after passed files. */
static void read_messages(struct caller *c, struct unix_socket *u, struct socket_message *m,
			  struct progress *p)
{
	struct socket *s = &u->socket;
	bool peek = m->flags & MSG_PEEK;
	size_t skip = socket_peek_offset(s, m->flags);
	list_for_each_safe(msg, &u->messages, struct unix_message, link) {
		size_t left = msg->size - msg->consumed;
		bool at_mark = msg == u->urgent || !left;
		bool other_sender = socket_wants_sender(s) && !same_sender(&p->sender, &msg->sender);
		p->finished = p->started && (at_mark || other_sender);
		if (p->finished)
			return;
		if (at_mark && !s->options.oob_inline)
			left = 0;
		size_t skipped = MIN(skip, left), size = MIN(left - skipped, m->size - p->done);
		skip -= skipped;
		if (skipped && skipped == left)
			continue;
		if (left && !p->started) {
			describe_sender(c, s, msg, m);
			p->sender = msg->sender;
			p->started = true;
		}
		hand_over_rights(msg, m);
		memcpy((char *)m->data + p->done, msg->bytes + msg->consumed + skipped, size);
		p->done += size;
		socket_move_peek_offset(s, m->flags, size);
		msg->consumed += peek ? 0 : size;
		if (!peek && size == left)
			unix_message_remove(u, msg);
		p->finished = m->rights || p->done == m->size;
		if (p->finished)
			return;
	}
}

static ssize_t receive_stream(struct caller *c, struct unix_socket *u, struct socket_message *m)
{
	struct socket *s = &u->socket;
	if (!u->peer)
		return -EINVAL;
	if (m->flags & MSG_OOB)
		return receive_urgent(u, m);
	size_t enough =
		m->flags & MSG_WAITALL ? m->size : MIN(m->size, caller_bytes_due(c, s->options.low_water));
	struct socket_timeout timeout = socket_receive_timeout(s, m->flags);
	for (struct progress progress = { 0 };;) {
		read_messages(c, u, m, &progress);
		if (progress.finished || (progress.done && (progress.done >= enough || m->flags & MSG_PEEK)))
			return progress.done;
		if (s->error || s->shutdown & SHUT_RECEIVING)
			return progress.done ? (ssize_t)progress.done : socket_take_error(s);
		int err = socket_wait(c, &s->waiters, &timeout);
		if (err)
			return progress.done ? (ssize_t)progress.done : err;
	}
}

ssize_t unix_receive(struct caller *c, struct socket *s, struct socket_message *m)
{
	return s->type == SOCK_STREAM ? receive_stream(c, unix_of(s), m) : receive_datagram(c, unix_of(s), m);
}
