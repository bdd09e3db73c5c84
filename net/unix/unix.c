/* Unix sockets: connecting, accepting, readiness and closing. */
#include "net/unix/unix.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "net/options.h"
#include "net/snapshot/snapshot.h"

static struct unix_socket *add_to_namespace(struct unix_socket *u)
{
	if (u)
		list_append(&u->socket.ns->unix_sockets, &u->link);
	return u;
}

static void set_peer_identity(struct unix_socket *u, struct pid *pid, struct cred *cred)
{
	pid_put(u->peer_pid);
	cred_put(u->peer_cred);
	u->peer_pid = pid_get(pid);
	u->peer_cred = cred_get(cred);
}

int unix_set_outside_identity(struct unix_socket *u, uid_t uid, gid_t gid)
{
	const struct caller *owner = core.unix_gateway->owner;
	AUTO(cred) cred = cred_new(owner->cred->ns, uid, gid);
	if (cred)
		set_peer_identity(u, owner->pid, cred);
	return cred ? 0 : -ENOMEM;
}

void unix_set_peer(struct unix_socket *u, struct unix_socket *peer)
{
	struct socket *old = u->peer ? &u->peer->socket : NULL;
	wait_remove(&u->peer_room);
	u->peer = peer ? unix_of(socket_get(&peer->socket)) : NULL;
	u->socket.state = peer ? TCP_ESTABLISHED : TCP_CLOSE;
	socket_put(old);
}

static int unix_pair(struct caller *c, struct socket *a, struct socket *b)
{
	unix_set_peer(unix_of(a), unix_of(b));
	unix_set_peer(unix_of(b), unix_of(a));
	set_peer_identity(unix_of(a), c->pid, c->cred);
	set_peer_identity(unix_of(b), c->pid, c->cred);
	return 0;
}

static int unix_listen(struct caller *c, struct socket *s, int backlog)
{
	struct unix_socket *u = unix_of(s);
	if (s->type == SOCK_DGRAM)
		return -EOPNOTSUPP;
	if (!u->name.size || u->peer)
		return -EINVAL;
	s->state = TCP_LISTEN;
	s->backlog = backlog;
	set_peer_identity(u, c->pid, c->cred);
	wait_wake(&u->room_waiters, 0);
	unix_share(u);
	return 0;
}

static int join(struct caller *c, struct unix_socket *client, struct unix_socket *listener)
{
	if (client->socket.state != TCP_CLOSE)
		return client->peer ? -EISCONN : -EINVAL;
	struct unix_socket *server = add_to_namespace(socket_alloc_child(sizeof *server, &listener->socket));
	if (!server)
		return -ENOMEM;
	server->name = listener->name;
	server->socket.options.pass_credentials = listener->socket.options.pass_credentials;
	server->socket.options.pass_pidfd = listener->socket.options.pass_pidfd;
	server->socket.options.pass_label = listener->socket.options.pass_label;
	unix_set_peer(server, client);
	unix_set_peer(client, server);
	set_peer_identity(server, c->pid, c->cred);
	set_peer_identity(client, listener->peer_pid, listener->peer_cred);
	list_append(&listener->accept_queue, &server->accept_link);
	listener->socket.queued++;
	socket_wake(&listener->socket, POLL_READABLE);
	return 0;
}

static int connect_stream(struct caller *c, struct unix_socket *u, const struct socket_address *address,
			  int flags)
{
	for (struct socket_timeout timeout = socket_send_timeout(&u->socket, flags);;) {
		struct unix_socket *listener;
		int err = unix_lookup(c, u, address, &listener);
		if (err)
			return err;
		AUTO(socket) held = socket_get(&listener->socket);
		if (held->state != TCP_LISTEN || held->shutdown & SHUT_RECEIVING)
			return -ECONNREFUSED;
		if (held->queued <= held->backlog)
			return join(c, u, listener);
		if ((err = socket_wait(c, &listener->room_waiters, &timeout)))
			return err;
	}
}

/* What the old peer sent is thrown away, and if it is connected to us, it is told so. */
static void replace_peer(struct unix_socket *u, struct unix_socket *peer)
{
	struct list unread = { 0 };
	struct unix_socket *old = u->peer;
	if (old && old != peer && u->socket.queued) {
		unix_messages_take_all(u, &unread);
		if (old->peer == u) {
			old->socket.error = ECONNRESET;
			socket_wake(&old->socket, POLLERR);
		}
	}
	unix_set_peer(u, peer);
	socket_wake(&u->socket, POLL_WRITABLE);
	unix_messages_discard(&unread);
}

static int unix_connect(struct caller *c, struct socket *s, const struct socket_address *address, int flags)
{
	struct unix_socket *u = unix_of(s), *peer = NULL;
	if (s->type != SOCK_DGRAM || address->family != AF_UNSPEC) {
		int err = unix_check_address(address) ?: unix_bind_for_credentials(u);
		if (err || s->type != SOCK_DGRAM)
			return err ?: connect_stream(c, u, address, flags);
		if ((err = unix_lookup(c, u, address, &peer)))
			return err;
		if (peer->peer && peer->peer != u)
			return -EPERM;
	}
	replace_peer(u, peer);
	return 0;
}

int unix_connect_from_outside(struct unix_socket *u, uid_t uid, gid_t gid, struct file **out)
{
	struct caller *owner = core.unix_gateway->owner;
	struct socket *s = &u->socket;
	if (s->shutdown & SHUT_RECEIVING || u->peer)
		return -ECONNREFUSED;
	int err = socket_create(owner, s->ns, AF_UNIX, s->type, 0, O_NONBLOCK, out);
	if (err)
		return err;
	struct unix_socket *client = unix_of(socket_of(*out));
	if (s->type != SOCK_DGRAM)
		return join(owner, client, u) ?: unix_set_outside_identity(client->peer, uid, gid);
	unix_set_peer(client, u);
	return 0;
}

/* The caller gets the queue's reference. */
static struct unix_socket *dequeue(struct unix_socket *listener)
{
	struct unix_socket *u = list_first(&listener->accept_queue, struct unix_socket, accept_link);
	list_remove(&u->accept_link);
	listener->socket.queued--;
	wait_wake(&listener->room_waiters, 0);
	return u;
}

static int unix_accept(struct caller *c, struct socket *s, int flags, struct socket **out)
{
	if (s->state != TCP_LISTEN)
		return s->type == SOCK_DGRAM ? -EOPNOTSUPP : -EINVAL;
	for (struct socket_timeout timeout = socket_receive_timeout(s, flags); !s->queued;) {
		if (s->shutdown & SHUT_RECEIVING && timeout.timeout_ns)
			return -EINVAL;
		int err = socket_wait(c, &s->waiters, &timeout);
		if (err)
			return err;
	}
	*out = &dequeue(unix_of(s))->socket;
	return 0;
}

static int unix_shutdown(struct socket *s, enum shut how)
{
	struct unix_socket *u = unix_of(s);
	s->shutdown |= how;
	socket_wake(s, 0);
	wait_wake(&u->room_waiters, 0);
	if (u->peer && s->type != SOCK_DGRAM) {
		u->peer->socket.shutdown |=
			(how & SHUT_RECEIVING ? SHUT_SENDING : 0) | (how & SHUT_SENDING ? SHUT_RECEIVING : 0);
		socket_wake(&u->peer->socket, 0);
	}
	return 0;
}

static int unix_name(const struct socket *s, struct socket_address *out)
{
	*out = unix_of(s)->name;
	out->family = AF_UNIX;
	out->size = out->size ?: sizeof out->family;
	return 0;
}

static int unix_peer_name(const struct socket *s, struct socket_address *out)
{
	return unix_of(s)->peer ? unix_name(&unix_of(s)->peer->socket, out) : -ENOTCONN;
}

bool unix_queue_full(const struct unix_socket *receiver, const struct unix_socket *u)
{
	return receiver->peer != u && receiver->socket.queued > receiver->socket.backlog;
}

static void pass_room_on(struct wait_entry *entry, uint32_t events)
{
	wait_remove(entry);
	socket_wake(entry->owner, POLL_WRITABLE);
}

static uint32_t unix_poll(struct socket *s)
{
	struct unix_socket *u = unix_of(s);
	uint32_t events = socket_poll_state(s) | (s->queued ? POLL_READABLE : 0) | (u->urgent ? POLLPRI : 0);
	if (s->type != SOCK_DGRAM && s->state == TCP_CLOSE)
		events |= POLLHUP;
	if (s->type == SOCK_DGRAM && u->peer && unix_queue_full(u->peer, u)) {
		wait_remove(&u->peer_room);
		u->peer_room = (struct wait_entry){ .wake = pass_room_on, .owner = s };
		wait_add(&u->peer->room_waiters, &u->peer_room);
		return events;
	}
	return events | (unix_writable(u) ? POLL_WRITABLE | POLLWRBAND : 0);
}

static int unix_measure(const struct socket *s, uint32_t request)
{
	const struct unix_socket *u = unix_of(s);
	const struct unix_message *first = list_first(&u->messages, struct unix_message, link);
	if (request == SIOCATMARK)
		return first && (first == u->urgent || (first->size && first->consumed == first->size));
	if (request != SIOCINQ)
		return request == SIOCOUTQ ? (int)u->sent_cost : -ENOTTY;
	size_t size = 0;
	list_for_each(msg, &u->messages, struct unix_message, link)
		if (s->type != SOCK_DGRAM || msg == first)
			size += msg->size - msg->consumed;
	return s->state == TCP_LISTEN ? -EINVAL : (int)size;
}

static int unix_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out)
{
	const struct unix_socket *u = unix_of(s);
	const struct cred *cred = u->peer_cred;
	if (level != SOL_SOCKET)
		return -EOPNOTSUPP;
	if (cred && name == SO_PEERCRED) {
		struct ucred peer = sender_to_guest(
			c, &(struct sender){ u->peer_pid, cred->uid.effective, cred->gid.effective });
		return option_give(out, &peer, sizeof peer);
	}
	if (!cred || name != SO_PEERGROUPS)
		return -ENOPROTOOPT;
	for (size_t i = 0; i < cred->group_count; i++)
		option_give_int(out, gid_to_guest(c->cred, cred->groups[i]));
	return 0;
}

static void hang_up(struct unix_socket *u, bool reset, struct list *unread)
{
	u->closed = true;
	u->socket.shutdown = SHUT_BOTH;
	list_remove(&u->link);
	if (u->peer && u->socket.type != SOCK_DGRAM) {
		u->peer->socket.shutdown = SHUT_BOTH;
		if (reset)
			u->peer->socket.error = ECONNRESET;
		socket_wake(&u->peer->socket, 0);
	}
	unix_set_peer(u, NULL);
	unix_messages_take_all(u, unread);
	unix_unbind(u);
}

void unix_retire(struct unix_socket *u, struct list *unread)
{
	while (!list_empty(&u->accept_queue)) {
		AUTO(socket) unaccepted = &dequeue(u)->socket;
		hang_up(unix_of(unaccepted), true, unread);
	}
	hang_up(u, u->socket.queued, unread);
}

static void unix_close(struct socket *s)
{
	if (unix_of(s)->closed)
		return;
	struct list unread = { 0 };
	unix_retire(unix_of(s), &unread);
	unix_messages_discard(&unread);
	unix_collect_after_close();
}

static void unix_destroy(struct socket *s)
{
	pid_put(unix_of(s)->peer_pid);
	cred_put(unix_of(s)->peer_cred);
}

static const struct socket_ops unix_ops = {
	.bind = unix_bind,
	.connect = unix_connect,
	.pair = unix_pair,
	.listen = unix_listen,
	.accept = unix_accept,
	.shutdown = unix_shutdown,
	.name = unix_name,
	.peer_name = unix_peer_name,
	.send = unix_send,
	.receive = unix_receive,
	.poll = unix_poll,
	.measure = unix_measure,
	.get_option = unix_get_option,
	.close = unix_close,
	.destroy = unix_destroy,
};

int unix_create(struct net_ns *ns, int type, int protocol, struct socket **out)
{
	if (protocol && protocol != PF_UNIX)
		return -EPROTONOSUPPORT;
	if (type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET && type != SOCK_RAW)
		return -ESOCKTNOSUPPORT;
	struct unix_socket *u = add_to_namespace(socket_alloc(sizeof *u, &unix_ops, ns));
	if (!u)
		return -ENOMEM;
	u->socket.type = type == SOCK_RAW ? SOCK_DGRAM : type;
	u->socket.backlog = ns->settings.unix_datagram_backlog;
	*out = &u->socket;
	return 0;
}

SNAPSHOT_TYPE(socket, local, &unix_ops, unix_snapshot_create, unix_snapshot_link, unix_snapshot_finish);
