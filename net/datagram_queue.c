/* Queues received datagrams and hands them to recvmsg, for UDP, ICMP and netlink sockets. */
#include "net/datagram_queue.h"

#include "common/heap.h"
#include "net/snapshot/snapshot.h"

enum { DATAGRAM_OVERHEAD = 576 };

struct datagram {
	struct list link;
	struct socket_address from;
	size_t size, annotations_size;
	uint64_t realtime_ns;
	uint32_t drops; /* before it */
	char bytes[];	/* the payload, then the annotations */
};

void datagram_queue_push(struct socket *s, struct datagram_queue *q, const struct socket_address *from,
			 const struct buffer *annotations, struct reader payload)
{
	struct datagram *d =
		annotations->failed ? NULL : kalloc_raw(sizeof *d + payload.left + annotations->size);
	if (!d) {
		q->drops++;
		return;
	}
	*d = (struct datagram){ .from = *from,
				.size = payload.left,
				.annotations_size = annotations->size,
				.realtime_ns = clock_now(CLOCK_REALTIME),
				.drops = q->drops };
	reader_copy(&payload, d->bytes, d->size);
	if (annotations->size)
		memcpy(d->bytes + d->size, annotations->data, annotations->size);
	list_append(&q->datagrams, &d->link);
	q->cost += d->size + DATAGRAM_OVERHEAD;
	socket_wake(s, POLL_READABLE);
}

static void discard(struct datagram_queue *q, struct datagram *d)
{
	q->cost -= d->size + DATAGRAM_OVERHEAD;
	list_remove(&d->link);
	kfree(d);
}

ssize_t datagram_queue_take(struct socket *s, struct datagram_queue *q, struct socket_message *m)
{
	size_t skip = socket_peek_offset(s, m->flags);
	list_for_each(d, &q->datagrams, struct datagram, link) {
		if (skip && skip >= d->size) {
			skip -= d->size;
			continue;
		}
		m->address = d->from;
		s->stamp_ns = d->realtime_ns;
		if (s->family != AF_NETLINK)
			socket_append_timestamp(s, m, d->realtime_ns);
		if (s->options.count_drops && d->drops)
			control_append_int(&m->annotations, SOL_SOCKET, SO_RXQ_OVFL, (int)d->drops);
		if (d->annotations_size)
			buffer_append(&m->annotations, d->bytes + d->size, d->annotations_size);
		ssize_t result = socket_take_datagram(s, m, reader_over(d->bytes + skip, d->size - skip));
		if (!(m->flags & MSG_PEEK))
			discard(q, d);
		return result;
	}
	return -EAGAIN;
}

ssize_t datagram_queue_receive(struct caller *c, struct socket *s, struct datagram_queue *q,
			       struct socket_message *m)
{
	for (struct socket_timeout timeout = socket_receive_timeout(s, m->flags);;) {
		ssize_t result = socket_take_error(s) ?: datagram_queue_take(s, q, m);
		if (result != -EAGAIN)
			return result;
		if (s->shutdown & SHUT_RECEIVING && timeout.timeout_ns)
			return 0;
		int err = socket_wait(c, &s->waiters, &timeout);
		if (err)
			return err;
	}
}

size_t datagram_queue_next_size(const struct datagram_queue *q)
{
	const struct datagram *first = list_first(&q->datagrams, struct datagram, link);
	return first ? first->size : 0;
}

void datagram_queue_clear(struct datagram_queue *q)
{
	list_for_each_safe(d, &q->datagrams, struct datagram, link)
		discard(q, d);
}

void datagram_queue_snapshot(struct snapshot *s, const char *name, struct socket *socket,
			     struct datagram_queue *q)
{
	SNAP_LIST(s, name, d, &q->datagrams, struct datagram, link) {
		struct socket_address from = d ? d->from : (struct socket_address){ 0 };
		socket_address_snapshot(s, "from", &from);
		struct reader payload = snap_bytes(s, "payload", &d->bytes[0], d->size);
		struct reader control = snap_bytes(s, "control", &d->bytes[d->size], d->annotations_size);
		uint64_t realtime_ns = snap_number(s, "realtime_ns", d->realtime_ns);
		uint32_t drops = snap_number(s, "drops_before", d->drops);
		if (!s->loading)
			continue;
		datagram_queue_push(socket, q, &from, &(struct buffer){ (char *)control.next, control.left },
				    payload);
		snapshot_made(s, q->drops ? NULL : q);
		struct datagram *restored = list_last(&q->datagrams, struct datagram, link);
		restored->realtime_ns = realtime_ns;
		restored->drops = drops;
	}
	SNAP(s, "drops", q->drops);
}
