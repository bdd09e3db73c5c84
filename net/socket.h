/* Sockets: what every family shares, and the operations by which they differ.
 *
 * A socket lives as long as its open file, and beyond it while a peer or a transport holds a reference.
 * An operation keeps the kernel lock unless its comment says otherwise; those with a caller may sleep. */
#pragma once

#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include "net/message.h"
#include "net/namespace.h"

enum shut { SHUT_RECEIVING = 1, SHUT_SENDING = 2, SHUT_BOTH = 3 };

enum { SEND_BUFFER_MIN = 4608, RECEIVE_BUFFER_MIN = 2304 };
enum { ABI_SO_PASSPIDFD = 76, ABI_SO_PEERPIDFD = 77 };

/* The options of level SOL_SOCKET. */
struct socket_options {
	int send_buffer, receive_buffer;
	bool send_buffer_fixed, receive_buffer_fixed; /* the guest chose the size */
	uint64_t send_timeout_ns, receive_timeout_ns;
	struct linger linger;
	int reuse_address, reuse_port, keep_alive, broadcast, oob_inline, pass_credentials;
	int low_water, peek_offset;
	int timestamp;	       /* 0, or the form of SO_TIMESTAMP or SO_TIMESTAMPNS that is set */
	int timestamping;      /* the flags of SO_TIMESTAMPING */
	bool timestamping_new; /* they were set by SO_TIMESTAMPING_NEW */
	int zero_copy, errors_are_urgent;
	int pass_pidfd;
	int pass_label; /* SO_PASSSEC; as on a Linux with no security module, nothing has one */
	int filter_locked, count_drops;
	int device; /* the index of the interface that it is bound to, or 0 */
	int dont_route;
	int debug, no_check, priority, mark, busy_poll,
		incoming_cpu; /* hints for parts that a sandbox lacks */
};

struct socket {
	int refs;
	const struct socket_ops *ops;
	struct net_ns *ns;
	struct file *file; /* borrowed; NULL before it is accepted and after it is closed */
	uint64_t cookie;
	uid_t uid;
	int family, type, protocol;
	int state;		/* TCP_CLOSE, TCP_LISTEN and so on: as in Linux, every family uses them */
	int shutdown;		/* enum shut */
	int error;		/* a positive errno that the next call reports */
	size_t queued, backlog; /* the connections that wait for accept, and how many may */
	struct wait_queue waiters;
	struct socket_options options;
	struct buffer filter;  /* see net/filter.h */
	uint64_t stamp_origin; /* the `sent_count` at which SOF_TIMESTAMPING_OPT_ID starts from 0 */
	uint64_t stamp_ns;     /* when what it last received had arrived, on the wall clock; or 0 */
};

/* For lists of sockets: the bytes that wait each way or, of a listener, its queue's length and limit. */
struct socket_queues {
	size_t received, sending;
};

/* Lists only what a kind of socket does; the socket_ wrappers supply Linux's defaults. */
struct socket_ops {
	int (*bind)(struct caller *c, struct socket *s, const struct socket_address *address);
	int (*connect)(struct caller *c, struct socket *s, const struct socket_address *address, int flags);
	int (*pair)(struct caller *c, struct socket *a, struct socket *b);
	int (*listen)(struct caller *c, struct socket *s, int backlog);
	int (*accept)(struct caller *c, struct socket *s, int flags, struct socket **out);
	int (*shutdown)(struct socket *s, enum shut how);
	int (*name)(const struct socket *s, struct socket_address *out);
	int (*peer_name)(const struct socket *s, struct socket_address *out);
	ssize_t (*send)(struct caller *c, struct socket *s, struct socket_message *m);
	ssize_t (*receive)(struct caller *c, struct socket *s, struct socket_message *m);
	uint32_t (*poll)(struct socket *s);
	/* Answers SIOCINQ, SIOCOUTQ, SIOCOUTQNSD or SIOCATMARK with a count, or returns -ENOTTY. */
	int (*measure)(const struct socket *s, uint32_t request);
	/* Optional: where what it has received waits. */
	const struct datagram_queue *(*datagrams)(const struct socket *s);
	/* Options of other levels than SOL_SOCKET. `get_option` is offered those of that level too, and
	 * declines them with -ENOPROTOOPT. */
	int (*set_option)(struct caller *c, struct socket *s, int level, int name, struct reader value);
	int (*get_option)(struct caller *c, struct socket *s, int level, int name, struct buffer *out);
	void (*option_changed)(struct socket *s);
	/* What numbers its timestamps: the datagrams that have had one, or the bytes of a stream. Of those,
	 * it counts all that were written, or else only the acknowledged ones. */
	uint64_t (*sent_count)(const struct socket *s, bool written);
	void (*close)(struct socket *s); /* may drop the kernel lock */
	void (*destroy)(struct socket *s);
};

/* For a family, whose own struct of `size` bytes starts with the socket. NULL means ENOMEM. */
void *socket_alloc(size_t size, const struct socket_ops *ops, struct net_ns *ns);
/* The same for a new connection, which takes after its listener. */
void *socket_alloc_child(size_t size, const struct socket *listener);

struct socket *socket_get(struct socket *s);
void socket_put(struct socket *s); /* keeps the kernel lock */
DEFINE_AUTO(socket);

int socket_create(struct caller *c, struct net_ns *ns, int family, int type, int protocol, int flags,
		  struct file **out);
struct socket *socket_of(const struct file *f);	      /* NULL if it is no socket */
uint64_t socket_inode_number(const struct socket *s); /* 0 if it has no file */

struct socket_queues socket_queues(const struct socket *s);
void socket_memory(const struct socket *s, uint32_t figures[SK_MEMINFO_VARS]); /* as SO_MEMINFO gives */

static inline bool socket_is_inet(const struct socket *s)
{
	return s->family == AF_INET || s->family == AF_INET6;
}

/* Whether what it receives must say who sent it. */
static inline bool socket_wants_sender(const struct socket *s)
{
	return s->options.pass_credentials || s->options.pass_pidfd;
}

/* For close: gives a new reference if the file is a socket with a time for SO_LINGER, or else NULL. The
 * second then sleeps, if the socket has been closed, until its peer has all that it sent. */
struct socket *socket_get_if_lingering(const struct file *f);
void socket_linger(struct caller *c, struct socket *s);

/* As the syscalls. */
int socket_bind(struct caller *c, struct socket *s, const struct socket_address *address);
int socket_connect(struct caller *c, struct socket *s, const struct socket_address *address);
int socket_pair(struct caller *c, struct socket *a, struct socket *b);
int socket_listen(struct caller *c, struct socket *s, int backlog);
int socket_accept(struct caller *c, struct socket *s, int flags, struct file **out);
int socket_shutdown(struct socket *s, int how);
int socket_name(const struct socket *s, bool of_peer, struct socket_address *out);
ssize_t socket_send(struct caller *c, struct socket *s, struct socket_message *m);
ssize_t socket_receive(struct caller *c, struct socket *s, struct socket_message *m);

/* The timeout of one blocking call. Its deadline is set by the call's first sleep. */
struct socket_timeout {
	uint32_t events; /* the POLL bits that are worth waking for */
	uint64_t timeout_ns, deadline;
};

static inline struct socket_timeout socket_send_timeout(const struct socket *s, int flags)
{
	return (struct socket_timeout){ POLLOUT, flags & MSG_DONTWAIT ? 0 : s->options.send_timeout_ns };
}

static inline struct socket_timeout socket_receive_timeout(const struct socket *s, int flags)
{
	return (struct socket_timeout){ POLLIN, flags & MSG_DONTWAIT ? 0 : s->options.receive_timeout_ns };
}

/* Sleeps once. Returns 0, -EAGAIN, -ERESTARTSYS or, as Linux never restarts a timed call, -EINTR. */
int socket_wait(struct caller *c, struct wait_queue *q, struct socket_timeout *timeout);

static inline void socket_wake(struct socket *s, uint32_t events)
{
	wait_wake(&s->waiters, events);
}

/* Returns the pending error, negated, and forgets it. */
static inline int socket_take_error(struct socket *s)
{
	int err = -s->error;
	s->error = 0;
	return err;
}

/* SO_PEEK_OFF: how many queued bytes a receive passes over, and how its `size` bytes change that. */
static inline size_t socket_peek_offset(const struct socket *s, int flags)
{
	return flags & MSG_PEEK ? MAX(s->options.peek_offset, 0) : 0;
}

static inline void socket_move_peek_offset(struct socket *s, int flags, int size)
{
	if (s->options.peek_offset >= 0)
		s->options.peek_offset = MAX(s->options.peek_offset + (flags & MSG_PEEK ? size : -size), 0);
}

/* Fills `m` from a datagram, or from what a peek has left of it, and returns what the receive does. */
ssize_t socket_take_datagram(struct socket *s, struct socket_message *m, struct reader datagram);

/* The POLL bits that its error and its shutdown state give. */
uint32_t socket_poll_state(const struct socket *s);

/* Appends the control message for `realtime_ns` that the options for timestamps ask for, if any. */
void socket_append_timestamp(const struct socket *s, struct socket_message *m, uint64_t realtime_ns);

static inline bool is_timestamping(int name)
{
	return name == SO_TIMESTAMPING_OLD || name == SO_TIMESTAMPING_NEW;
}
