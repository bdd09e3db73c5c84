/* The Ethernet layer: attaches an interface, sends its frames, and passes those received to ARP or IP. */
#include "net/link/wire.h"

#include <net/if_arp.h>

#include "net/ip/packet.h"
#include "net/ip/route.h"
#include "net/link/arp.h"
#include "net/tcp/wire/wire.h"
#include "net/udp/wire.h"

bool wire_peer_plausible(const struct wire *wire, ip_t address)
{
	const struct net_ns *ns = wire->interface->ns;
	return !ip_is_loopback(address) && !ip_is_multicast(address) && !ip_is_broadcast(ns, address) &&
	       !interface_owning(ns, address);
}

static int take_frame(struct wire *wire, struct reader frame)
{
	struct virtio_net_hdr offload;
	struct ether_header header;
	if (!reader_copy(&frame, &offload, sizeof offload) || !reader_copy(&frame, &header, sizeof header))
		return -EBADMSG;
	interface_count(&wire->interface->received, sizeof header + frame.left);
	bool to_group = ether_is_group(*(struct ether_addr *)header.ether_dhost);
	if (!to_group && memcmp(header.ether_dhost, wire->interface->hardware_address, ETH_ALEN) != 0)
		return 0;
	struct ip_packet packet = {
		.wire = wire,
		.to_many = to_group,
		.checksum_trusted =
			offload.flags & (VIRTIO_NET_HDR_F_NEEDS_CSUM | VIRTIO_NET_HDR_F_DATA_VALID),
		.segment_size = offload.gso_size,
	};
	switch (be16toh(header.ether_type)) {
	case ETHERTYPE_ARP:
		return arp_receive(wire, frame);
	case ETHERTYPE_IP:
		return ip_receive(&packet, AF_INET, frame);
	case ETHERTYPE_IPV6:
		return ip_receive(&packet, AF_INET6, frame);
	default:
		return -EPROTONOSUPPORT;
	}
}

void wire_receive(struct wire *wire, struct reader frame)
{
	int err = wire->interface->flags & IFF_UP ? take_frame(wire, frame) : -ENETDOWN;
	if (err == -EBADMSG)
		wire->interface->received.errors++;
	else if (err)
		wire->interface->received.drops++;
}

void wire_finish_batch(struct wire *wire)
{
	tcp_wire_finish_batch(wire);
	wire_flush(wire);
}

void wire_queue(struct wire *wire, struct frame *frame, struct ether_addr to, uint16_t type)
{
	struct ether_header header = { .ether_type = htobe16(type) };
	memcpy(header.ether_dhost, &to, ETH_ALEN);
	memcpy(header.ether_shost, wire->interface->hardware_address, ETH_ALEN);
	frame_prepend(frame, &header, sizeof header);
	if (!(wire->interface->flags & IFF_UP)) {
		wire->interface->sent.drops++;
		return;
	}
	interface_count(&wire->interface->sent, frame->size);
	wire->device->queue(wire, frame);
}

static const struct link_ops wire_ops = { .tcp = &tcp_wire,
					  .send_datagram = udp_wire_send,
					  .visit_neighbours = neighbours_visit };

int wire_attach(struct wire *wire, struct net_ns *ns, const struct wire_config *config)
{
	struct interface *interface = wire->interface = interface_new(ns, &wire_ops, config->name);
	if (!interface)
		return -ENOMEM;
	net_ns_get(ns);
	interface->data = wire;
	interface->flags = IFF_BROADCAST | IFF_MULTICAST;
	interface->hardware_type = ARPHRD_ETHER;
	memcpy(interface->hardware_address, &config->hardware_address, ETH_ALEN);
	wire->tcp.reordered_bytes.limit = TCP_REORDERED_BYTES_MAX;

	return interface_set_up(interface, true) ?: wire_configure(wire, config);
}

int wire_configure(struct wire *wire, const struct wire_config *config)
{
	struct interface *interface = wire->interface;
	wire->host_hears_dns = config->host_hears_dns;
	route_remove_all(interface);
	int err = interface_set_mtu(interface, config->mtu);
	for (size_t i = 0; i < config->address_count && !err; i++)
		if ((err = interface_add_address(interface, config->addresses[i])) == -EEXIST ||
		    err == -EACCES)
			err = 0;
	for (size_t i = 0; i < config->route_count && !err; i++) {
		const struct wire_route *route = &config->routes[i];
		err = route_add(&(struct route){ .destination = route->destination,
						 .gateway = route->gateway,
						 .interface = interface,
						 .metric = route->metric });
	}
	for (size_t i = 0; i < config->neighbour_count && !err; i++)
		err = neighbour_pin(wire, config->neighbours[i].address,
				    config->neighbours[i].hardware_address);
	interface_note_setup(interface);
	return err;
}

void wire_unplug(struct wire *wire)
{
	interface_set_up(wire->interface, false);
	route_remove_all(wire->interface);
	list_remove(&wire->interface->link);
}
