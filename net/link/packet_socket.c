/* Moves an Ethernet interface's frames through a host packet socket: in batches through io_uring or, without
 * that, with one call for each. */
#include "net/link/packet_socket.h"

#include "common/heap.h"
#include "hostfilter/ring.h"
#include "net/stream_buffer.h"

enum {
	BATCH_MAX = 32,
	FRAME_BYTES_MAX = sizeof(struct virtio_net_hdr) + ETH_HLEN + UINT16_MAX + FRAME_HEAD_MAX,
	/* Then the lock is dropped, and timers and the guest have their turn. */
	POLL_BUDGET_BYTES = 256 * 1024,
	FRAME_COST = 2048, /* what a frame counts as beyond its bytes */
};

struct outgoing {
	struct frame frame;
	struct iovec pieces[2 + FRAME_PIECES_MAX];
};

struct packet_socket {
	struct wire wire;
	struct watch watch;
	struct timer reader_timer; /* runs in place of the watch while a task is expected to poll */
	uint64_t polled_at;
	struct io_uring ring;
	bool has_ring;
	ssize_t results[BATCH_MAX]; /* of the last batch */
	struct outgoing queue[BATCH_MAX];
	size_t queued;
	struct stream_chunk *incoming[BATCH_MAX]; /* the first is always there */
	struct stream_chunk *spare;
};

static struct packet_socket *socket_of_wire(struct wire *wire)
{
	return container_of(wire, struct packet_socket, wire);
}

/* RWF_NOWAIT has it end within the call that submits it, so it is tied to no thread. */
static void prepare(struct packet_socket *s, size_t index, int opcode, const void *data, size_t size)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(&s->ring);
	io_uring_prep_rw(opcode, entry, 0, data, size, -1);
	entry->flags = IOSQE_FIXED_FILE;
	entry->rw_flags = RWF_NOWAIT;
	entry->user_data = index;
	s->results[index] = -EAGAIN;
}

/* A ring that will not take a whole batch is never entered again, as the rest would run late. */
static void run_prepared(struct packet_socket *s, size_t count)
{
	int submitted = io_uring_submit(&s->ring);
	s->has_ring = submitted == (int)count;
	for (struct io_uring_cqe *done; submitted > 0;) {
		if (io_uring_wait_cqe(&s->ring, &done))
			continue;
		s->results[done->user_data] = done->res;
		io_uring_cqe_seen(&s->ring, done);
		submitted--;
	}
}

static void flush(struct wire *wire)
{
	struct packet_socket *s = socket_of_wire(wire);
	for (size_t i = 0; i < s->queued; i++) {
		size_t count = 2 + s->queue[i].frame.piece_count;
		if (s->has_ring)
			prepare(s, i, IORING_OP_WRITEV, s->queue[i].pieces, count);
		else
			s->results[i] = host_writev(s->watch.fd, s->queue[i].pieces, count);
	}
	if (s->has_ring && s->queued)
		run_prepared(s, s->queued);
	for (size_t i = 0; i < s->queued; i++)
		wire->interface->sent.drops += s->results[i] < 0;
	s->queued = 0;
}

static void queue(struct wire *wire, const struct frame *frame)
{
	struct packet_socket *s = socket_of_wire(wire);
	struct outgoing *out = &s->queue[s->queued++];
	out->frame = *frame;
	out->pieces[0] = (struct iovec){ &out->frame.offload, sizeof frame->offload };
	out->pieces[1] = (struct iovec){ frame_head(&out->frame), frame->head_size };
	memcpy(out->pieces + 2, frame->pieces, sizeof frame->pieces);
	if (s->queued == BATCH_MAX)
		flush(wire);
}

/* TCP may keep the chunk of a large frame, provided that there is another to take its place. */
static void deliver(struct packet_socket *s, struct stream_chunk **chunk, size_t size)
{
	if (!s->spare && size >= STREAM_SHARE_MIN && !heap_is_tight())
		s->spare = stream_chunk_new(FRAME_BYTES_MAX);
	s->wire.arriving = s->spare ? *chunk : NULL;
	wire_receive(&s->wire, reader_over((*chunk)->bytes, size));
	s->wire.arriving = NULL;
	if ((*chunk)->adopted) {
		stream_chunk_put(*chunk);
		*chunk = steal(s->spare);
	}
}

/* Returns how many frames there is memory for, up to `count`. */
static size_t make_room(struct packet_socket *s, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!s->incoming[i] && !(s->incoming[i] = stream_chunk_new(FRAME_BYTES_MAX)))
			return i;
	return count;
}

/* Tries for `count` frames, and returns how many came. What they cost is added to *spent. */
static size_t receive_batch(struct packet_socket *s, size_t count, size_t *spent)
{
	for (size_t i = 0; i < count; i++) {
		if (s->has_ring)
			prepare(s, i, IORING_OP_READ, s->incoming[i]->bytes, FRAME_BYTES_MAX);
		else if (i && s->results[i - 1] == -EAGAIN)
			s->results[i] = -EAGAIN;
		else
			s->results[i] =
				host_pread(s->watch.fd, s->incoming[i]->bytes, FRAME_BYTES_MAX, -1, 0);
	}
	if (s->has_ring)
		run_prepared(s, count);

	ssize_t sizes[BATCH_MAX]; /* an answer may start another batch */
	memcpy(sizes, s->results, sizeof sizes);
	size_t came = 0;
	for (size_t i = 0; i < count; i++) {
		if (sizes[i] < 0)
			continue;
		deliver(s, &s->incoming[i], sizes[i]);
		*spent += FRAME_COST + sizes[i];
		came++;
	}
	return came;
}

/* A read that finds nothing is not free, so a batch grows only while the last one was full. */
static void poll_frames(struct wire *wire)
{
	struct packet_socket *s = socket_of_wire(wire);
	if (s->watch.fd < 0)
		return;
	wire->reader_polls = false;
	s->polled_at = monotonic_now();
	size_t spent = 0;
	for (size_t count = 2; spent < POLL_BUDGET_BYTES; count = MIN(2 * count, BATCH_MAX))
		if (receive_batch(s, make_room(s, count), &spent) < count)
			break;
	wire_finish_batch(wire);
	if (!wire->reader_polls)
		watch_arm(&s->watch, POLLIN);
	else if (!timer_running(&s->reader_timer))
		timer_start(&s->reader_timer, deadline_after(READER_POLL_NS));
}

static void on_readable(struct watch *watch, uint32_t events)
{
	struct packet_socket *s = container_of(watch, struct packet_socket, watch);
	if (!s->wire.reader_polls)
		poll_frames(&s->wire);
}

static void on_reader_timer(struct timer *timer)
{
	struct packet_socket *s = container_of(timer, struct packet_socket, reader_timer);
	uint64_t due = s->polled_at + READER_POLL_NS;
	if (s->wire.reader_polls && monotonic_now() < due)
		timer_start(timer, due);
	else if (s->wire.reader_polls)
		poll_frames(&s->wire);
}

static uint64_t now(struct wire *wire)
{
	return monotonic_now();
}

static const struct device_ops packet_socket_ops = {
	.now = now, .queue = queue, .flush = flush, .poll = poll_frames
};

struct wire *packet_socket_open(int fd, bool with_ring)
{
	struct packet_socket *s = kalloc(sizeof *s);
	if (!s || !make_room(s, 1)) {
		kfree(s);
		return NULL;
	}
	s->wire.device = &packet_socket_ops;
	host_getrandom(s->wire.secret, sizeof s->wire.secret);
	s->watch = (struct watch){ .fd = fd, .ready = on_readable };
	s->reader_timer.fire = on_reader_timer;
	/* Sockets take RWF_NOWAIT from Linux 6.4 on. */
	s->has_ring = with_ring && !ring_open(&s->ring, RING_PACKETS, BATCH_MAX, fd);
	if (s->has_ring) {
		prepare(s, 0, IORING_OP_READ, s->incoming[0]->bytes, 0);
		run_prepared(s, 1);
		s->has_ring &= s->results[0] != -EOPNOTSUPP;
	}
	return &s->wire;
}

int packet_socket_start(struct wire *wire, struct net_ns *ns, const struct wire_config *config)
{
	int err = wire_attach(wire, ns, config);
	if (!err)
		watch_arm(&socket_of_wire(wire)->watch, POLLIN);
	return err;
}

void packet_socket_stop(struct wire *wire)
{
	struct packet_socket *s = socket_of_wire(wire);
	if (wire->interface) {
		flush(wire);
		wire_unplug(wire);
	}
	watch_cancel(&s->watch);
	timer_stop(&s->reader_timer);
	host_close(s->watch.fd);
	s->watch.fd = -1;
	for (size_t i = 0; i < BATCH_MAX; i++)
		stream_chunk_put(steal(s->incoming[i]));
	stream_chunk_put(steal(s->spare));
}
