/* Unix sockets in a snapshot, with their messages and the files that those carry. */
#include "net/snapshot/snapshot.h"

#include <sys/stat.h>

#include "net/unix/unix.h"

void *unix_snapshot_create(struct snapshot *s, void *object)
{
	struct socket identity, *socket = object;
	socket_snapshot_identity(s, socket, &identity);
	snap_check(s, identity.family == AF_UNIX && identity.type != SOCK_RAW, "family");
	if (s->loading)
		snapshot_try(s, unix_create(identity.ns, identity.type, 0, &socket), "make a socket");
	struct unix_socket *u = unix_of(socket);
	socket_snapshot_fields(s, socket, &identity);
	SNAP(s, "closed", u->closed);
	if (u->closed)
		list_remove(&u->link);
	struct socket_address name = u->name;
	socket_address_snapshot(s, "name", &name);
	bool abstract = snap_flag(s, "bound_abstract", tree_linked(&u->name_node));
	if (s->loading && abstract)
		snap_check(s,
			   !u->closed && !unix_check_address(&name) && !*name.un.sun_path &&
				   !unix_bind(s->caller, socket, &name),
			   "name");
	u->name = name;
	SNAP_HOLD(s, "peer_pid", pid, u->peer_pid);
	SNAP_HOLD(s, "peer_cred", cred, u->peer_cred);
	snap_check(s, u->peer_cred || socket->state != TCP_LISTEN, "peer_cred");
	return socket;
}

static struct unix_socket *relative_field(struct snapshot *s, const char *name, struct unix_socket *u,
					  const struct unix_socket *relative)
{
	struct socket *found = snapshot_relative(s, name, &u->socket, relative ? &relative->socket : NULL);
	return found ? unix_of(found) : NULL;
}

static struct rights *rights_fields(struct snapshot *s, const struct rights *saved)
{
	size_t count = snap_up_to(s, "file_count", saved ? saved->count : 0, RIGHTS_MAX);
	struct rights *rights = s->loading && count ? snapshot_made(s, rights_new(count)) : NULL;
	for (size_t i = 0; i < count; i++) {
		struct file *f = snap_need(s, "file", file, saved->files[i]);
		if (rights)
			rights->files[rights->count++] = file_get(f);
	}
	return rights;
}

static void message_fields(struct snapshot *s, struct unix_socket *u, struct unix_message *msg)
{
	struct unix_socket *from = relative_field(s, "from", u, SAVED(s, msg->from));
	struct socket_message m = { .rights = rights_fields(s, SAVED(s, msg->rights)) };
	struct reader data = snap_bytes(s, "data", &msg->bytes[0], msg->size);
	snap_check(s, from && !u->closed && u->socket.state != TCP_LISTEN, "from");
	msg = msg ?: snapshot_made(s, unix_message_enqueue(s->caller, from, u, &m, data));
	SNAP_WITHIN(s, "consumed", msg->consumed, 0, msg->size);
	SNAP_HOLD(s, "pid", pid, msg->sender.pid);
	SNAP(s, "uid", msg->sender.uid);
	SNAP(s, "gid", msg->sender.gid);
	SNAP(s, "realtime_ns", msg->realtime_ns);
	if (snap_flag(s, "urgent", u->urgent == msg))
		u->urgent = msg;
	snap_check(s, u->urgent != msg || msg->size == 1, "urgent");
}

void unix_snapshot_link(struct snapshot *s, void *object)
{
	struct unix_socket *u = unix_of(object);
	struct unix_socket *peer = relative_field(s, "peer", u, u->peer);
	snap_check(s, !peer || (!u->closed && u->socket.state != TCP_LISTEN), "peer");
	if (s->loading && u->socket.state != TCP_LISTEN)
		unix_set_peer(u, peer);
	SNAP_HOLD(s, "inode", inode, u->inode);
	if (s->loading && u->inode) {
		struct inode *inode = inode_primary(u->inode);
		snap_check(s, S_ISSOCK(inode->mode) && !inode->socket && !u->closed, "inode");
		inode->socket = &u->socket;
	}
	SNAP_LIST(s, "message", msg, &u->messages, struct unix_message, link)
		message_fields(s, u, msg);
	SNAP_LIST(s, "queued", saved, &u->accept_queue, struct unix_socket, accept_link) {
		struct unix_socket *waiting = relative_field(s, "socket", u, saved);
		if (!s->loading)
			continue;
		snap_check(s,
			   waiting && waiting->socket.state != TCP_LISTEN &&
				   !list_linked(&waiting->accept_link),
			   "socket");
		snap_check(s, u->socket.state == TCP_LISTEN && !u->closed && !waiting->closed, "socket");
		list_append(&u->accept_queue, &unix_of(socket_get(&waiting->socket))->accept_link);
		u->socket.queued++;
	}
}

/* One that no guest could reach, such as the far end of a proxy to the host, is closed. */
void unix_snapshot_finish(struct snapshot *s, void *object)
{
	struct unix_socket *u = unix_of(object);
	snap_check(s, !u->socket.file || !list_linked(&u->accept_link), "socket");
	if (s->loading && !u->socket.file && !list_linked(&u->accept_link))
		u->socket.ops->close(&u->socket);
	else if (s->loading)
		unix_share(u);
}
