/* The device behind the interface. */
#include "tests/fuzz/machine/link.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

/* A sentry never takes an interface down, so only this file's own function can empty its table. */
#include "net/link/neighbour.c"

#include "net/ip/checksum.h"
#include "net/tcp/wire/wire.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/threads.h"

enum { MTU = 1500, FRAME_MAX = 1 << 17 };

static const struct ether_addr own_hardware = { { 2, [5] = 1 } }, peer_hardware = { { 2, [5] = 2 } };
static struct wire link_wire;
static void (*listener)(struct reader packet);

static ip_t address_of(int family, uint8_t host)
{
	ip_t v4 = IPV4(192, 0, 2, host), v6 = { { { 0x20, 0x01, 0x0d, 0xb8, [15] = host } } };
	return family == AF_INET ? v4 : v6;
}

ip_t link_own(int family)
{
	return address_of(family, 1);
}

ip_t link_peer(int family)
{
	return address_of(family, 2);
}

uint64_t link_guest_address(ip_t address, uint16_t port)
{
	struct socket_address formatted =
		inet_format(ip_family(address), (struct endpoint){ address, port }, 0);
	return guest_bytes(formatted.bytes, sizeof(struct sockaddr_in6));
}

static uint64_t device_now(struct wire *wire)
{
	return threads_now();
}

static void device_queue(struct wire *wire, const struct frame *given)
{
	static uint8_t bytes[FRAME_MAX];
	struct frame frame = *given;
	EXPECT(frame.size <= sizeof bytes);
	EXPECT(frame.offload.gso_size || frame.size <= ETH_HLEN + (size_t)MAX(wire->interface->mtu, MTU));
	frame_flatten(&frame, bytes);
	if (listener && ((struct ether_header *)bytes)->ether_type != htobe16(ETHERTYPE_ARP))
		listener(reader_over(bytes + ETH_HLEN, frame.size - ETH_HLEN));
}

static void device_flush(struct wire *wire)
{
}

void link_attach(struct machine *machine, bool known, void (*hear)(struct reader packet))
{
	static const struct device_ops device = { .now = device_now,
						  .queue = device_queue,
						  .flush = device_flush };
	struct ip_prefix addresses[] = { { link_own(AF_INET), 24 }, { link_own(AF_INET6), 64 } };
	struct wire_route routes[] = { { { ip_any(AF_INET) }, link_peer(AF_INET) },
				       { { ip_any(AF_INET6) }, link_peer(AF_INET6) } };
	struct wire_neighbour neighbours[] = { { link_peer(AF_INET), peer_hardware },
					       { link_peer(AF_INET6), peer_hardware } };
	struct wire_config config = { "eth0",
				      own_hardware,
				      .mtu = MTU,
				      .addresses = addresses,
				      .routes = routes,
				      .neighbours = neighbours,
				      .address_count = ARRAY_SIZE(addresses),
				      .route_count = ARRAY_SIZE(routes),
				      .neighbour_count = known ? ARRAY_SIZE(neighbours) : 0 };
	link_wire = (struct wire){ &device, { 1, 2 } };
	listener = hear;
	EXPECT(!wire_attach(&link_wire, machine->container->init->ns.net, &config));
}

void link_detach(void)
{
	tcp_wire_halt(&link_wire);
	for (int i = 0; i < 1000 && threads_skip_to_next_deadline(); i++)
		continue;
	for (struct neighbour *n; (n = tree_first(&link_wire.neighbours.by_address, struct neighbour, node));)
		forget(n, false);
	net_ns_put(link_wire.interface->ns);
}

void link_receive(uint16_t ether_type, bool broadcast, struct virtio_net_hdr offload, struct reader payload)
{
	struct ether_header header = { .ether_type = htobe16(ether_type) };
	memcpy(header.ether_dhost, broadcast ? &ETHER_BROADCAST : &own_hardware, ETH_ALEN);
	memcpy(header.ether_shost, &peer_hardware, ETH_ALEN);
	size_t size = sizeof offload + sizeof header + payload.left;
	uint8_t *frame = malloc(size); /* so that its end is guarded */
	memcpy(mempcpy(mempcpy(frame, &offload, sizeof offload), &header, sizeof header), payload.next,
	       payload.left);
	wire_receive(&link_wire, reader_over(frame, size));
	wire_finish_batch(&link_wire);
	free(frame);
	threads_settle();
}

static uint8_t *put_v4(uint8_t *out, const struct link_packet *p)
{
	size_t options = MIN(align_down(p->options.left, 4), MAX_IPOPTLEN),
	       size = sizeof(struct iphdr) + options;
	struct iphdr *header = memset(out, 0, size);
	*header = (struct iphdr){ size / 4,
				  IPVERSION,
				  .tot_len = htobe16(size + p->payload.left),
				  .id = p->id,
				  .frag_off = htobe16(p->fragment),
				  .ttl = p->ttl,
				  .protocol = p->protocol,
				  .saddr = p->from.s6_addr32[3],
				  .daddr = p->to.s6_addr32[3] };
	reader_copy(&(struct reader){ p->options.next, options }, header + 1, options);
	header->check = ~checksum_add(0, reader_over(header, size));
	return out + size;
}

static uint8_t *put_v6(uint8_t *out, const struct link_packet *p)
{
	struct ip6_frag fragment = { p->protocol, .ip6f_ident = p->id,
				     .ip6f_offlg = htobe16((p->fragment & IP_OFFMASK) << 3 |
							   !!(p->fragment & IP_MF)) };
	size_t extension = p->fragment ? sizeof fragment : 0;
	struct ip6_hdr header = { .ip6_src = p->from, .ip6_dst = p->to };
	header.ip6_vfc = 6 << 4;
	header.ip6_plen = htobe16(extension + p->payload.left);
	header.ip6_nxt = extension ? IPPROTO_FRAGMENT : p->protocol;
	header.ip6_hlim = p->ttl;
	return mempcpy(mempcpy(out, &header, sizeof header), &fragment, extension);
}

void link_receive_ip(const struct link_packet *p)
{
	static _Alignas(uint32_t) uint8_t bytes[FRAME_MAX];
	uint8_t *payload = (ip_is_v4(p->to) ? put_v4 : put_v6)(bytes, p);
	memcpy(payload, p->payload.next, p->payload.left);
	link_receive(ip_is_v4(p->to) ? ETHERTYPE_IP : ETHERTYPE_IPV6, false, p->offload,
		     reader_over(bytes, payload + p->payload.left - bytes));
}

void link_receive_icmp(struct link_packet p, struct icmphdr *message, size_t size)
{
	p.protocol = ip_is_v4(p.to) ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	p.payload = reader_over(message, size);
	message->checksum = 0;
	uint16_t start = ip_is_v4(p.to) ? 0 : checksum_pseudo(p.from, p.to, p.protocol, size);
	message->checksum = ~checksum_add(start, p.payload);
	link_receive_ip(&p);
}

struct icmphdr link_icmp_error(int family, bool too_big, uint16_t detail)
{
	if (!too_big)
		return (struct icmphdr){ family == AF_INET ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
					 detail % 16 };
	return (struct icmphdr){ family == AF_INET ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG,
				 family == AF_INET ? ICMP_FRAG_NEEDED : 0,
				 .un.frag.mtu = htobe16(detail % 2048) };
}
