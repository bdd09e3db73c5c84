/* One side of a relayed connection: a socket that never blocks, with or without TLS. */
#pragma once

#include <openssl/ssl.h>

#include "host/http/queue.h"

/* Nothing more is read for a peer that has this much waiting. */
enum { PEER_BACKLOG_BYTES = 128 << 10 };

struct peer {
	int fd; /* or -1 */
	SSL *ssl;
	struct queue in, out;		/* plain text. Whoever parses `in` drops what it has used. */
	struct queue wire_in, wire_out; /* under TLS */
	bool readable, writable;	/* as far as is known */
	bool hangs_up;			/* an end of file is waiting in the socket */
	bool closed;			/* the other end has gone, and not only stopped sending */
	bool ended, reset;		/* nothing more will be added to `in`; because of an error */
	bool deaf;			/* what is sent from now on is dropped */
	uint64_t bytes_read;		/* that have been added to `in` */
	uint64_t steps;			/* it grows whenever anything moves */
};

/* The epoll that watches every peer's socket. */
extern int peer_epoll;

/* Notes the events of an edge-triggered epoll. */
void peer_notify(struct peer *peer, uint32_t events);

/* What `in` holds becomes the start of the handshake. The peer takes `ssl`, which may be NULL for lack of
 * memory. */
bool peer_start_tls(struct peer *peer, SSL *ssl);

/* Adds to `in`, and returns whether it did. */
bool peer_read(struct peer *peer);
void peer_flush(struct peer *peer);

size_t peer_unsent(const struct peer *peer);

static inline bool peer_has_room(const struct peer *peer)
{
	return peer_unsent(peer) < PEER_BACKLOG_BYTES;
}

/* Whether memory ran out. */
bool peer_failed(const struct peer *peer);

/* Queues TLS's notice that all has been sent. */
void peer_say_goodbye(struct peer *peer);

/* Frees the memory of empty queues, so that an idle connection holds none. */
void peer_trim(struct peer *peer);

/* Leaves one that has ended, and takes nothing. */
void peer_close(struct peer *peer);
