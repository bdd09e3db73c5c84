/* The datagrams that wait for a socket to read them. Zeroed, a queue is empty. */
#pragma once

#include "net/socket.h"

struct datagram_queue {
	struct list datagrams;
	size_t cost; /* bytes, with an overhead for each datagram */
	uint64_t drops;
};

static inline bool datagram_queue_full(const struct socket *s, const struct datagram_queue *q)
{
	return q->cost >= (size_t)s->options.receive_buffer;
}

/* Queues a copy and wakes `s`, even if the queue is full. Without memory, it counts a drop. */
void datagram_queue_push(struct socket *s, struct datagram_queue *q, const struct socket_address *from,
			 const struct buffer *annotations, struct reader payload);

/* Receives the first, or returns -EAGAIN. */
ssize_t datagram_queue_take(struct socket *s, struct datagram_queue *q, struct socket_message *m);

/* The same, but it reports the socket's error first, and may sleep. */
ssize_t datagram_queue_receive(struct caller *c, struct socket *s, struct datagram_queue *q,
			       struct socket_message *m);

size_t datagram_queue_next_size(const struct datagram_queue *q);
void datagram_queue_clear(struct datagram_queue *q);
