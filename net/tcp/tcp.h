/* TCP sockets. This layer owns ports, the accept queue, both buffers and the states of RFC 9293. How
 * bytes reach the peer is up to a transport: see net/tcp/transport.h. */
#pragma once

#include "common/loop.h"
#include "net/ip/inet.h"
#include "net/stream_buffer.h"

enum { TCP_CONGESTION_NAME_SIZE = 16 };

struct tcp_options {
	int no_delay, cork, quick_ack;
	int keep_alive_idle_s, keep_alive_interval_s, keep_alive_probes;
	int user_timeout_ms, syn_retries, fin_timeout_s;
	int max_segment, window_clamp; /* 0 if the guest has not set them */
	int defer_accept_s, unsent_low_water, want_queued;
	int fast_open_queue, fast_open_connect;
	char congestion[TCP_CONGESTION_NAME_SIZE];
};

struct tcp_socket {
	struct inet_socket inet;
	struct tcp_options options;

	/* Set from the start of a connection to its end, and holding a reference meanwhile. */
	const struct tcp_transport *transport;
	void *link; /* the transport's own */
	struct interface *interface;

	struct stream_buffer received; /* what the guest has yet to read */
	struct stream_buffer sending;  /* what the peer has yet to acknowledge */
	bool connecting;	       /* connect has yet to report how it went */
	bool connected;		       /* it has, or the socket was accepted */
	bool peer_finished;
	bool wants_room; /* a writer has found the send buffer full */

	bool held_back; /* by MSG_MORE or TCP_CORK: the transport need not send a partial segment */
	struct timer push_timer;

	/* Each is the stream position just past an urgent byte, or 0. */
	uint64_t urgent_sent, urgent_received;
	bool urgent_announced, urgent_taken;

	bool opened_fast;	  /* its first data counts as having come with the SYN */
	struct timer stall_timer; /* on loopback, ends a connection that has waited too long for its peer */
	struct list stamps;	  /* the timestamps that its sends wait for */
	size_t stamp_count;

	/* Of a listener. */
	struct list accept_queue;

	struct wait_queue room_waiters; /* woken when the queue shrinks, or the listening ends */
	struct list accept_link;

	/* With TCP_DEFER_ACCEPT, a connection waits in its listener's other list until it has something to
	 * read. */
	struct list deferred;
	size_t deferred_count;
	struct tcp_socket *deferred_by;
	struct timer defer_timer;
};

static inline struct tcp_socket *tcp_of(const struct socket *s)
{
	return container_of(s, struct tcp_socket, inet.socket);
}

static inline struct socket *tcp_base(struct tcp_socket *tcp)
{
	return &tcp->inet.socket;
}

struct inet_socket *tcp_new(struct net_ns *ns); /* NULL means ENOMEM */

void tcp_append_info(const struct tcp_socket *tcp, struct buffer *out); /* the value of TCP_INFO */

bool tcp_has_more(const struct tcp_socket *tcp); /* for a receive that has got some bytes already */

/* For a guest that reads a copy of `received` and writes ahead: see sentry/cache/sockets.h. */
struct tcp_socket *tcp_of_file(const struct file *f); /* NULL if it is no TCP socket */
/* Whether a receive with no flags would give just the first bytes of `received`, or else wait for some. */
bool tcp_reads_plainly(const struct tcp_socket *tcp);
void tcp_consume(struct tcp_socket *tcp, size_t size);
/* How many bytes it takes without waiting, until it next wakes its waiters with no events named. */
size_t tcp_promise_room(const struct tcp_socket *tcp);
void tcp_send_promised(struct tcp_socket *tcp, const void *bytes, size_t size, int flags);

/* Between the files of this folder. */
int tcp_connect(struct caller *c, struct socket *s, const struct socket_address *address, int flags);
int tcp_listen(struct caller *c, struct socket *s, int backlog);
int tcp_accept(struct caller *c, struct socket *s, int flags, struct socket **out);
int tcp_shutdown(struct socket *s, enum shut how);
void tcp_close(struct socket *s);
int tcp_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value);
int tcp_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out);
void tcp_option_changed(struct socket *s);
void tcp_push(struct tcp_socket *tcp); /* ends any holding back, and lets the transport send */
void tcp_push_late(struct timer *push_timer);
void tcp_end_deferral(struct tcp_socket *tcp); /* queues it for accept, if it was deferred */
void tcp_end_deferral_late(struct timer *defer_timer);

void tcp_defer(struct tcp_socket *listener, struct tcp_socket *tcp);

/* fast_open.c. The second is for a connection that has just been started, and says whether it may send. */
int tcp_connect_for_send(struct caller *c, struct socket *s, const struct socket_message *m);
bool tcp_opens_fast(struct tcp_socket *client);

/* stamps.c. A request is for the last byte in tcp->sending. A report queues the timestamps that are due. */
struct snapshot;
void tcp_stamps_request(struct tcp_socket *tcp, const struct socket_message *m);
void tcp_stamps_report(struct tcp_socket *tcp);
void tcp_stamps_clear(struct tcp_socket *tcp);
void tcp_stamps_snapshot(struct snapshot *s, struct tcp_socket *tcp);
void tcp_append_headers(const struct tcp_socket *tcp, struct buffer *out); /* as of a frame that it sent */

void *tcp_snapshot_create(struct snapshot *s, void *object);
void tcp_snapshot_link(struct snapshot *s, void *object);
void tcp_snapshot_finish(struct snapshot *s, void *object);
