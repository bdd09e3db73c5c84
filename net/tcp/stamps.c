/* Timestamps for what a TCP socket sends. Each is about the last byte of one send. */
#include "common/heap.h"
#include "net/ip/error_queue.h"
#include "net/snapshot/snapshot.h"
#include "net/tcp/transport.h"

enum { ON_SENDING = SOF_TIMESTAMPING_TX_SCHED | SOF_TIMESTAMPING_TX_SOFTWARE };

struct tcp_stamp {
	struct list link;
	uint64_t end; /* the position in the stream just past that byte */
	int awaited;  /* SOF_TIMESTAMPING_TX_ flags */
};

static bool add_stamp(struct tcp_socket *tcp, uint64_t end, int awaited)
{
	struct tcp_stamp *stamp = kalloc_lasting(sizeof *stamp);
	if (!stamp)
		return false;
	*stamp = (struct tcp_stamp){ .end = end, .awaited = awaited };
	list_append(&tcp->stamps, &stamp->link);
	tcp->stamp_count++;
	return true;
}

static void remove_stamp(struct tcp_socket *tcp, struct tcp_stamp *stamp)
{
	list_remove(&stamp->link);
	tcp->stamp_count--;
	kfree(stamp);
}

/* Linux loses stamps too, when it joins small sends in one segment. */
void tcp_stamps_request(struct tcp_socket *tcp, const struct socket_message *m)
{
	enum { STAMPS_MAX = 256 };
	int wanted = error_queue_stamps_wanted(tcp_base(tcp), m);
	if (wanted && m->size && tcp->stamp_count < STAMPS_MAX)
		add_stamp(tcp, stream_buffer_end(&tcp->sending), wanted);
}

void tcp_stamps_report(struct tcp_socket *tcp)
{
	if (!tcp->stamp_count || !tcp->transport)
		return;
	uint64_t acknowledged = tcp->sending.start;
	uint64_t sent = acknowledged + (tcp->transport->in_flight ? tcp->transport->in_flight(tcp) : 0);
	list_for_each_safe(stamp, &tcp->stamps, struct tcp_stamp, link) {
		if (stamp->end > sent)
			break;
		int due = stamp->end <= acknowledged ? stamp->awaited : stamp->awaited & ON_SENDING;
		if (due) {
			AUTO_BUFFER frame = { 0 };
			tcp_append_headers(tcp, &frame);
			error_queue_stamp(&tcp->inet, due, stamp->end - 1 - tcp_base(tcp)->stamp_origin,
					  reader_over(frame.data, frame.size));
		}
		stamp->awaited &= ~due;
		if (!stamp->awaited)
			remove_stamp(tcp, stamp);
	}
}

void tcp_stamps_clear(struct tcp_socket *tcp)
{
	list_for_each_safe(stamp, &tcp->stamps, struct tcp_stamp, link)
		remove_stamp(tcp, stamp);
}

void tcp_stamps_snapshot(struct snapshot *s, struct tcp_socket *tcp)
{
	SNAP_LIST(s, "stamp", saved, &tcp->stamps, struct tcp_stamp, link) {
		uint64_t end = snap_number(s, "end", saved->end);
		int awaited = (int)snap_up_to(s, "awaited", saved->awaited, SOF_TIMESTAMPING_MASK);
		if (s->loading && !add_stamp(tcp, end, awaited))
			snapshot_made(s, NULL);
	}
}
