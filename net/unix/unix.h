/* Unix domain sockets and their queued messages, for the socket layer and the files of this folder. */
#pragma once

#include "net/socket.h"

struct unix_socket {
	struct socket socket;
	struct list link; /* in its namespace, until it is closed */
	bool closed;

	struct socket_address name;   /* its size is 0 until it is bound */
	struct inode *inode;	      /* of a name in the file system */
	struct shared_socket *shared; /* the gateway's, if other sandboxes can reach that name */
	struct tree_node name_node;   /* of an abstract one */

	struct unix_socket *peer; /* a reference, which outlasts the peer's close */
	struct pid *peer_pid;	  /* with peer_cred, for SO_PEERCRED. A listener's are its own. */
	struct cred *peer_cred;

	struct list messages; /* what it has yet to read */
	struct unix_message *urgent;
	size_t sent_cost; /* of its messages in others' queues */

	struct list accept_queue, accept_link;
	struct wait_queue room_waiters; /* woken when socket.queued falls, which counts messages too */
	struct wait_entry peer_room;	/* passes that on from a datagram socket's peer, for poll */

	struct list flight_link;
	size_t in_flight;     /* how many times messages carry it */
	size_t outside_count; /* the collector's: references that no socket in flight explains */
};

/* One datagram, or one piece of a stream. */
struct unix_message {
	struct list link;
	struct unix_socket *from; /* a reference */
	struct sender sender;
	struct rights *rights;
	uint64_t realtime_ns;
	size_t size, consumed;
	char bytes[];
};

static inline struct unix_socket *unix_of(const struct socket *s)
{
	return container_of(s, struct unix_socket, socket);
}

int unix_create(struct net_ns *ns, int type, int protocol, struct socket **out);

/* Leads to socket files that no guest has bound, if core.unix_gateway points to one. */
struct unix_gateway {
	struct caller *owner; /* whom their peers see */
	/* `far` is a new socket that stands for the one outside: it takes one connection or, bound to the
	 * inode, every datagram. To succeed, this keeps a reference. May drop the kernel lock. */
	int (*connect)(struct unix_gateway *gateway, struct caller *c, struct inode *inode, struct file *far);

	/* Each may be NULL. The first is for a socket with a name in the file system that is ready for peers.
	 * It may return NULL, and drop the kernel lock. The second undoes it, and keeps the lock. */
	struct shared_socket *(*share)(struct unix_gateway *gateway, struct unix_socket *u);
	void (*unshare)(struct shared_socket *shared);
};

/* For the gateway: makes a socket that does not block, and is connected to `u` as by that user. */
int unix_connect_from_outside(struct unix_socket *u, uid_t uid, gid_t gid, struct file **out);

/* Between the files of this folder. */

/* name.c */
int unix_bind(struct caller *c, struct socket *s, const struct socket_address *address);
int unix_check_address(const struct socket_address *address);
/* Gives it an abstract name if it has none and passes credentials. */
int unix_bind_for_credentials(struct unix_socket *u);
void unix_unbind(struct unix_socket *u);
/* Lets other sandboxes reach it, if it is ready for peers. May drop the kernel lock. */
void unix_share(struct unix_socket *u);
/* Gives a borrowed socket, of the type of `u`. May drop the kernel lock, but not once it has found it. */
int unix_lookup(struct caller *c, const struct unix_socket *u, const struct socket_address *address,
		struct unix_socket **out);

/* unix.c */
void unix_set_peer(struct unix_socket *u, struct unix_socket *peer); /* accepts NULL */
/* Has a listener, or the server's end of a connection, name that user of another sandbox for SO_PEERCRED. */
int unix_set_outside_identity(struct unix_socket *u, uid_t uid, gid_t gid);
/* Whether a datagram from `u` has to wait for `receiver` to read. */
bool unix_queue_full(const struct unix_socket *receiver, const struct unix_socket *u);
/* All of a close but freeing its messages, which join `unread`. */
void unix_retire(struct unix_socket *u, struct list *unread);

/* send.c and receive.c */
ssize_t unix_send(struct caller *c, struct socket *s, struct socket_message *m);
ssize_t unix_receive(struct caller *c, struct socket *s, struct socket_message *m);

/* queue.c */
bool unix_writable(const struct unix_socket *u);
/* Queues a message, which takes the rights of `m`, and wakes the receiver. NULL means ENOMEM. */
struct unix_message *unix_message_enqueue(struct caller *c, struct unix_socket *from, struct unix_socket *to,
					  struct socket_message *m, struct reader data);
struct rights *unix_message_take_rights(struct unix_message *msg);
void unix_message_remove(struct unix_socket *owner, struct unix_message *msg); /* once it has no rights */
void unix_messages_take_all(struct unix_socket *owner, struct list *out);
/* Frees messages, and closes the sockets that only they carry, however deep. May drop the kernel lock. */
void unix_messages_discard(struct list *messages);
struct unix_socket *unix_of_file(const struct file *f); /* NULL if it is something else */

/* garbage.c: closes the sockets that are only in each other's queues. May drop the kernel lock. */
void unix_collect_garbage(void);
/* The same, but only now and then while much is in flight, so that no close costs much on average. */
void unix_collect_after_close(void);

/* snapshot.c */
struct snapshot;
void *unix_snapshot_create(struct snapshot *s, void *object);
void unix_snapshot_link(struct snapshot *s, void *object);
void unix_snapshot_finish(struct snapshot *s, void *object);
