/* The contract between a TCP socket and what carries its connection: loopback, the wire or the broker.
 *
 * The socket tells its transport what the guest did, and the transport tells the socket what the peer
 * did. Either may call back into the other. Nothing here drops the kernel lock, so all of it may be called
 * from the event loop. A call that can end the connection (each says so) can also free the socket: hold a
 * reference across it, and look at tcp->transport afterwards. */
#pragma once

#include "net/tcp/tcp.h"

struct tcp_transport {
	/* Starts a connection from inet.local to inet.remote through tcp->interface. Returns an errno, or
	 * 0 and then calls tcp_established or tcp_fail, at once or later. */
	int (*connect)(struct tcp_socket *tcp, ip_t next_hop);
	/* There is more in tcp->sending, or tcp_finishing has become true. Drop from that buffer what the
	 * peer has taken, and then call tcp_sent. */
	void (*send)(struct tcp_socket *tcp);
	/* The guest has read, so tcp_receive_room has grown. */
	void (*receive)(struct tcp_socket *tcp);
	/* The connection is over, and this is the last call. With `reset`, the peer must be told so. The
	 * socket's state is still the last one: a transport that needs TIME-WAIT keeps its own record. */
	void (*detach)(struct tcp_socket *tcp, bool reset);
	/* Optional: an option has changed, or the guest has closed the socket (it has no file). */
	void (*changed)(struct tcp_socket *tcp);
	/* Optional: how much of tcp->sending has been sent, and awaits the peer's word. */
	size_t (*in_flight)(const struct tcp_socket *tcp);

	/* Optional: improves on the figures that TCP_INFO gives. */
	void (*describe)(const struct tcp_socket *tcp, struct tcp_info *info);
};

extern const struct tcp_transport tcp_loopback;

/* A connection that comes in. */

/* Each gives a borrowed socket or NULL. */
struct tcp_socket *tcp_find_connection(const struct net_ns *ns, struct endpoint local,
				       struct endpoint remote);
struct tcp_socket *tcp_find_listener(const struct interface *interface, struct endpoint local,
				     struct endpoint remote);

static inline bool tcp_listener_full(const struct tcp_socket *listener)
{
	return listener->inet.socket.queued > listener->inet.socket.backlog;
}

/* If `listener`, which may be NULL, is full or has `refused` the connection, has `entry` woken when that may
 * have changed, and returns true. Otherwise takes the entry off any queue. */
bool tcp_wait_if_full(struct tcp_socket *listener, bool refused, struct wait_entry *entry);

/* What a socket's filter and IP_MINTTL let through. Only one of which the first is true refuses anything. */
static inline bool tcp_filters(const struct tcp_socket *tcp)
{
	return tcp->inet.socket.filter.size || tcp->inet.options.min_ttl || tcp->inet.options.min_hop_limit;
}
bool tcp_takes_segment(const struct tcp_socket *tcp, const struct ip_datagram *segment, struct reader header);

/* For a transport with no segments. `sender` is NULL if the peer is outside the sandbox. */
bool tcp_takes_connection(const struct tcp_socket *listener, struct interface *interface,
			  struct endpoint local, struct endpoint remote, uint8_t ttl);
bool tcp_takes_data(const struct tcp_socket *tcp, const struct tcp_socket *sender);

/* Queues an established connection for accept, carried by the interface's transport. Half-open ones are
 * the transport's business. Returns it, borrowed until it is detached, or NULL for ENOMEM. */
struct tcp_socket *tcp_admit(struct tcp_socket *listener, struct interface *interface, struct endpoint local,
			     struct endpoint remote);

/* What the peer did. */

void tcp_established(struct tcp_socket *tcp);

/* How many more bytes tcp->received should take. It is no hard limit. */
size_t tcp_receive_room(const struct tcp_socket *tcp);
/* Whether the guest will never read again, so that more data calls for tcp_abort. */
bool tcp_refuses_data(const struct tcp_socket *tcp);
/* After bytes were appended to tcp->received. */
void tcp_arrived(struct tcp_socket *tcp);
/* The byte before this position of the stream, which may be yet to come, is urgent. */
void tcp_mark_urgent(struct tcp_socket *tcp, uint64_t end);
/* After bytes were dropped from tcp->sending. */
void tcp_sent(struct tcp_socket *tcp);

/* Whether a FIN must follow what is in tcp->sending, and has not been acknowledged. */
bool tcp_finishing(const struct tcp_socket *tcp);
/* Each can end the connection: the peer has acknowledged our FIN; its own FIN has come, in order. */
void tcp_finish_acknowledged(struct tcp_socket *tcp);
void tcp_peer_finished(struct tcp_socket *tcp);

/* Each ends the connection. tcp_fail gives the guest a positive errno, tcp_reset_by_peer picks it by the
 * state, and tcp_abort also has the peer told. */
void tcp_fail(struct tcp_socket *tcp, int error);
void tcp_reset_by_peer(struct tcp_socket *tcp);
void tcp_abort(struct tcp_socket *tcp, int error);
