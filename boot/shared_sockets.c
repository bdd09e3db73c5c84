/* Waits at a listener of the launcher's making, and turns each of its connections into a guest's. The sentry
 * has no call to accept with, so it asks the launcher. */
#include "boot/shared_sockets.h"

#include "base/launcher.h"
#include "common/heap.h"
#include "hostfilter/host.h"

struct shared_socket {
	struct socket_proxies *proxies;
	struct unix_socket *socket; /* NULL once it has lost its name */
	int path_fd;		    /* it keeps the host from giving the file's number to another */
	struct watch listener;
	struct wait_entry room; /* in the socket's backlog */
	struct deferred_work work;
};

static void release(struct shared_socket *shared)
{
	watch_cancel(&shared->listener);
	deferred_cancel(&shared->work);
	host_close(shared->listener.fd);
	host_close(shared->path_fd);
	kfree(shared);
}

/* A connection that fails from here on is closed, as by a server that has gone. */
static void admit(struct shared_socket *shared)
{
	struct message m = { MESSAGE_ADMIT, .has_fd = true, .fd = shared->listener.fd };
	if (launcher_ask(&m) || !m.has_fd)
		return;
	AUTO(file) f = NULL;
	if (!shared->socket || unix_connect_from_outside(shared->socket, m.dial.uid, m.dial.gid, &f))
		host_close(m.fd);
	else
		socket_proxy_start(shared->proxies, f, m.fd, m.dial.uid, m.dial.gid);
}

static bool is_full(const struct socket *s)
{
	return s->type != SOCK_DGRAM && s->queued > s->backlog;
}

/* While the guest's backlog is full, clients wait in the host's. */
static void serve(struct deferred_work *work)
{
	struct shared_socket *shared = container_of(work, struct shared_socket, work);
	if (shared->socket && !is_full(&shared->socket->socket))
		admit(shared);
	if (!shared->socket)
		release(shared);
	else if (!is_full(&shared->socket->socket))
		watch_arm(&shared->listener, POLLIN);
}

static void on_client(struct watch *watch, uint32_t events)
{
	deferred_schedule(&container_of(watch, struct shared_socket, listener)->work);
}

static void on_room(struct wait_entry *entry, uint32_t events)
{
	watch_arm(&container_of(entry, struct shared_socket, room)->listener, POLLIN);
}

struct shared_socket *shared_socket_open(struct socket_proxies *proxies, struct unix_socket *u, int path_fd)
{
	struct message m = { MESSAGE_SHARE, .has_fd = true, .fd = path_fd, .dial.type = u->socket.type };
	AUTO_FREE struct shared_socket *shared = kalloc(sizeof *shared);
	if (!shared || launcher_ask(&m) || !m.has_fd) {
		host_close(path_fd);
		return NULL;
	}
	*shared = (struct shared_socket){
		proxies, u, path_fd, { m.fd, on_client }, { .wake = on_room }, { proxies->queue, serve }
	};
	wait_add(&u->room_waiters, &shared->room);
	watch_arm(&shared->listener, POLLIN);
	return steal(shared);
}

/* The listener is closed later, but the very next connect must be refused. */
void shared_socket_close(struct shared_socket *shared)
{
	HOST(shutdown, (long)shared->listener.fd, (long)SHUT_RD);
	wait_remove(&shared->room);
	shared->socket = NULL;
	deferred_schedule(&shared->work);
}
