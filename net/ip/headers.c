/* Makes up the headers of packets. */
#include "net/ip/headers.h"

#include "net/ip/packet.h"

struct bpf_packet headers_make_up(const struct ip_datagram *datagram, struct reader transport,
				  struct frame *storage)
{
	const struct ip_path path = { .from = datagram->from.address,
				      .to = datagram->to.address,
				      .protocol = datagram->protocol,
				      .ttl = datagram->ttl,
				      .tos = datagram->tos };
	storage->size = transport.left + datagram->payload.left;
	ip_prepend_header(&path, storage, NULL);
	return (struct bpf_packet){ transport, datagram->payload,
				    reader_over(frame_head(storage), storage->head_size),
				    ip_is_v4(path.to) ? ETH_P_IP : ETH_P_IPV6, datagram->interface->index };
}

void headers_append_frame(const struct bpf_packet *packet, struct buffer *out)
{
	const struct ether_header link = { .ether_type = htobe16(packet->protocol) };
	buffer_append(out, &link, sizeof link);
	buffer_append(out, packet->network.next, packet->network.left);
	buffer_append(out, packet->head.next, packet->head.left);
	buffer_append(out, packet->body.next, packet->body.left);
}
