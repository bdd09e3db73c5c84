/* Connections that have no socket: those that are half open, and those in TIME-WAIT. */
#pragma once

#include "net/tcp/wire/negotiated.h"

struct minisock {
	struct minisocks *table;
	struct tree_node node;
	struct list link;
	struct timer timer;
	struct tcp_negotiated negotiated;
	uint64_t sent_at;	   /* its last segment */
	int repeats;		   /* of the SYN */
	int64_t own_end, peer_end; /* in TIME-WAIT, the positions past the two FINs */
};

/* Starts its timer. If the table has `limit` already, the oldest makes room. NULL means ENOMEM. */
struct minisock *minisock_new(struct minisocks *table, size_t limit, const struct tcp_negotiated *negotiated,
			      void (*fire)(struct timer *timer), uint64_t delay_ns);
void minisock_free(struct minisock *mini); /* accepts NULL */

struct minisock *minisock_find(const struct minisocks *table, const struct wire *wire, struct endpoint local,
			       struct endpoint remote);

/* Takes a segment for a listener: a SYN, or one of a half-open connection. */
int listen_receive(const struct ip_packet *packet, const struct segment *segment);

void time_wait_enter(const struct tcp_negotiated *negotiated, int64_t own_end, int64_t peer_end);
/* Returns false if the segment starts a new connection, which has then taken the old one's place. */
bool time_wait_receive(struct minisock *mini, const struct segment *segment);
