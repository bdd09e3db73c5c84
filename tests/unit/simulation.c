/* The simulated device and link. A frame under way is a timer. */
#include "tests/unit/simulation.h"

#include <check.h>
#include <stdlib.h>

#include "common/heap.h"
#include "net/ip/checksum.h"

enum { MTU = 1500, TRANSFER_MAX = 1 << 18, PATTERN_PERIOD = 65521, MANGLED_BYTES = 100 };

struct world world;
static struct file open_file;
static struct cred no_domain;
static struct caller unconfined = { .cred = &no_domain };
static uint8_t pattern[PATTERN_PERIOD + TRANSFER_MAX];

struct traveller {
	struct timer timer;
	struct host *to;
	size_t size;
	struct virtio_net_hdr offload;
	uint8_t bytes[];
};

static struct host *other(const struct host *host)
{
	return host == &world.client ? &world.server : &world.client;
}

static bool chance(int percent)
{
	return random() % 100 < percent;
}

static void arrive(struct timer *timer)
{
	struct traveller *frame = container_of(timer, struct traveller, timer);
	wire_receive(&frame->to->wire, reader_over(&frame->offload, sizeof frame->offload + frame->size));
	wire_finish_batch(&frame->to->wire);
	free(frame);
}

/* Fills in the checksum, as a device does. */
static struct traveller *finish(struct frame *frame, struct host *to)
{
	struct traveller *done = malloc(offsetof(struct traveller, bytes) + frame->size);
	memset(done, 0, offsetof(struct traveller, bytes));
	done->timer.fire = arrive;
	done->to = to;
	done->size = frame->size;
	frame_flatten(frame, done->bytes);
	if (frame->offload.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) {
		size_t start = frame->offload.csum_start;
		uint16_t sum = ~checksum_add(0, reader_over(done->bytes + start, done->size - start));
		memcpy(done->bytes + start + frame->offload.csum_offset, &sum, sizeof sum);
	}
	return done;
}

static void travel(struct host *from, struct frame *frame)
{
	struct faults *faults = &from->faults;
	bool unlucky = faults->lose_next;
	faults->lose_next -= unlucky;
	if (unlucky || chance(faults->loss_percent) ||
	    ns_until(from->busy_until, world.now) > faults->queue_ns)
		return;
	from->busy_until =
		MAX(from->busy_until, world.now) +
		(faults->bytes_per_second ? frame->size * NS_PER_SEC / faults->bytes_per_second : 0);
	for (int copies = 1 + chance(faults->duplicate_percent); copies; copies--) {
		struct traveller *copy = finish(frame, other(from));
		if (frame->offload.flags && chance(faults->damage_percent))
			copy->bytes[random() % copy->size] ^= 1 << random() % 8;
		if (chance(faults->mangle_percent)) {
			copy->offload.flags = VIRTIO_NET_HDR_F_DATA_VALID;
			copy->bytes[random() % MIN(copy->size, MANGLED_BYTES)] = random();
		}
		timer_start(&copy->timer,
			    from->busy_until + faults->delay_ns + random() % (faults->jitter_ns + 1));
	}
}

static struct frame frame_for(struct host *from, const struct segment *segment)
{
	struct host *to = other(from);
	struct frame frame = { 0 };
	frame_borrow(&frame, segment->payload.next, segment->payload.left);
	segment_prepend(segment, &frame);
	frame.offload = (struct virtio_net_hdr){ VIRTIO_NET_HDR_F_NEEDS_CSUM,
						 .csum_offset = offsetof(struct tcphdr, check) };
	uint16_t start = checksum_pseudo(from->address, to->address, IPPROTO_TCP, frame.size);
	memcpy(frame_head(&frame) + frame.offload.csum_offset, &start, sizeof start);
	ip_prepend_header(
		&(struct ip_path){ NULL, from->address, to->address, .protocol = IPPROTO_TCP, .ttl = 1 },
		&frame, NULL);
	struct ether_header header = { .ether_type = htobe16(ip_is_v4(to->address) ? ETHERTYPE_IP
										   : ETHERTYPE_IPV6) };
	memcpy(header.ether_dhost, to->wire.interface->hardware_address, ETH_ALEN);
	frame_prepend(&frame, &header, sizeof header);
	return frame;
}

static void send_segments(struct host *from, struct segment whole, size_t size_max)
{
	whole.sack_permitted &= !from->faults.no_sack;
	whole.has_scale &= !from->faults.no_scale;
	whole.has_stamps &= !from->faults.no_stamps;
	do {
		struct segment part = whole;
		reader_slice(&whole.payload, MIN(whole.payload.left, size_max), &part.payload);
		whole.seq += part.payload.left;
		part.flags &= whole.payload.left ? ~(TH_FIN | TH_PUSH) : ~0;
		from->last_sent = part;
		from->segments_sent++;
		struct frame frame = frame_for(from, &part);
		if (frame.size > ETH_HLEN + MTU)
			ck_abort_msg("a frame of %zu bytes", frame.size);
		travel(from, &frame);
	} while (whole.payload.left);
}

static void queue(struct wire *wire, const struct frame *given)
{
	static uint8_t bytes[ETH_HLEN + UINT16_MAX];
	struct host *from = container_of(wire, struct host, wire);
	struct frame frame = *given;
	frame_flatten(&frame, bytes);
	struct ip_packet packet = { 0 };
	struct segment segment;
	if (!ip_parse(ip_family(from->address), reader_over(bytes + ETH_HLEN, frame.size - ETH_HLEN), false,
		      &packet) &&
	    packet.protocol == IPPROTO_TCP && ip_equal(packet.to, other(from)->address) &&
	    segment_parse(packet.payload, &segment))
		send_segments(from, segment, frame.offload.gso_size ?: SIZE_MAX);
	else
		travel(from, &frame);
}

static void flush(struct wire *wire)
{
}

static uint64_t now(struct wire *wire)
{
	return world.now;
}

static const struct device_ops device = { .now = now, .queue = queue, .flush = flush };

static void start_host(struct host *host, int family, uint8_t number, struct faults faults)
{
	ip_t v4 = IPV4(192, 0, 2, number), v6 = { { { 0x20, 0x01, 0x0d, 0xb8, [15] = number } } };
	*host = (struct host){ .wire = { &device, { random(), random() } },
			       .ns = net_ns_new(user_ns_new(NULL, 0)),
			       .address = family == AF_INET ? v4 : v6,
			       .faults = faults };
	struct ip_prefix prefix = { host->address, ip_bits(host->address) - 8 };
	struct wire_config config = {
		"eth0", { { 2, [5] = number } }, .mtu = MTU, &prefix, .address_count = 1
	};
	ck_assert_int_eq(wire_attach(&host->wire, host->ns, &config), 0);
}

void world_start(unsigned seed, int family, struct faults faults)
{
	srandom(seed);
	loop.timers = (struct tree){ 0 };
	for (size_t i = 0; i < sizeof pattern; i++)
		pattern[i] = i < PATTERN_PERIOD ? random() : pattern[i - PATTERN_PERIOD];
	world.now = NS_PER_SEC;
	start_host(&world.client, family, 1, faults);
	start_host(&world.server, family, 2, faults);
}

static bool step_until(uint64_t limit)
{
	struct timer *first = tree_first(&loop.timers, struct timer, node);
	if (!first || timer_deadline(first) > limit)
		return false;
	world.now = MAX(world.now, timer_deadline(first));
	timers_fire(world.now);
	return true;
}

bool world_step(void)
{
	return step_until(FOREVER);
}

void world_run(uint64_t duration_ns)
{
	uint64_t end = world.now + duration_ns;
	while (step_until(end))
		continue;
	world.now = end;
}

void world_inject(struct host *to, struct segment segment)
{
	struct frame frame = frame_for(other(to), &segment);
	arrive(&finish(&frame, to)->timer);
}

struct tcp_socket *host_socket(struct host *host, uint16_t port)
{
	struct socket *s;
	ck_assert_int_eq(inet_create(NULL, host->ns, ip_family(host->address), SOCK_STREAM, 0, &s), 0);
	s->family = ip_family(host->address);
	s->file = &open_file;
	s->options.reuse_address = true;
	struct socket_address address = inet_format(s->family, (struct endpoint){ host->address, port }, 0);
	ck_assert_int_eq(inet_bind(&unconfined, s, &address), 0);
	return tcp_of(s);
}

void host_connect(struct tcp_socket *tcp, struct host *to, uint16_t port)
{
	struct socket_address address =
		inet_format(tcp_base(tcp)->family, (struct endpoint){ to->address, port }, 0);
	ck_assert_int_eq(tcp_connect(&unconfined, tcp_base(tcp), &address, MSG_DONTWAIT), -EINPROGRESS);
}

struct tcp_socket *host_accept(struct tcp_socket *listener)
{
	struct socket *s;
	if (tcp_accept(NULL, tcp_base(listener), MSG_DONTWAIT, &s))
		return NULL;
	s->file = &open_file;
	return tcp_of(s);
}

void host_close_socket(struct tcp_socket *tcp)
{
	tcp_base(tcp)->file = NULL;
	tcp_close(tcp_base(tcp));
	socket_put(tcp_base(tcp));
}

ssize_t stream_write(struct tcp_socket *tcp, size_t size)
{
	struct socket_message m = { pattern + stream_buffer_end(&tcp->sending) % PATTERN_PERIOD,
				    MIN(size, TRANSFER_MAX), MSG_DONTWAIT };
	return tcp_base(tcp)->ops->send(NULL, tcp_base(tcp), &m);
}

ssize_t stream_read(struct tcp_socket *tcp, size_t size)
{
	static uint8_t bytes[TRANSFER_MAX];
	uint64_t position = tcp->received.start;
	struct socket_message m = { bytes, MIN(size, TRANSFER_MAX), MSG_DONTWAIT };
	ssize_t got = tcp_base(tcp)->ops->receive(&(struct caller){ 0 }, tcp_base(tcp), &m);
	if (got > 0 && !world.client.faults.mangle_percent &&
	    memcmp(bytes, pattern + position % PATTERN_PERIOD, got) != 0)
		ck_abort_msg("wrong bytes after position %lu", position);
	return got;
}
