/* Raw ICMP sockets, as far as an old ping needs them. They send echo requests with identifiers of their own,
 * and hear every echo reply from their first request on. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "net/ip/checksum.h"
#include "net/ip/ports.h"
#include "net/udp/udp.h"

enum { ABI_ICMP_FILTER = 1 };

int raw_set_option(struct socket *s, int level, int name, struct reader value)
{
	bool v4 = s->family == AF_INET;
	if (v4 ? level == SOL_RAW && name == ABI_ICMP_FILTER : level == SOL_ICMPV6 && name == ICMP6_FILTER) {
		struct icmp6_filter blocked = { 0 }; /* in both families, a bit for each type */
		reader_copy(&value, &blocked, MIN(value.left, sizeof blocked));
		udp_of(s)->filters_replies =
			ICMP6_FILTER_WILLBLOCK(v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY, &blocked);
		return 0;
	}
	int offset;
	if (v4 || level != SOL_RAW || name != IPV6_CHECKSUM)
		return -ENOPROTOOPT;
	bool usual = reader_copy(&value, &offset, sizeof offset) &&
		     offset == offsetof(struct icmp6_hdr, icmp6_cksum);
	return usual ? 0 : -EINVAL;
}

/* Only in IPv4 does a raw socket get the packet's header. */
static void append_header(const struct ip_datagram *reply, struct buffer *out)
{
	struct iphdr header = {
		.ihl = sizeof header / sizeof(uint32_t),
		.version = IPVERSION,
		.tos = reply->tos,
		.tot_len = htobe16(sizeof header + reply->payload.left),
		.ttl = reply->ttl,
		.protocol = reply->protocol,
		.saddr = ip_to_v4(reply->from.address),
		.daddr = ip_to_v4(reply->to.address),
	};
	header.check = ~checksum_add(0, reader_over(&header, sizeof header));
	if (ip_is_v4(reply->to.address))
		buffer_append(out, &header, sizeof header);
}

void raw_deliver(const struct ip_datagram *reply)
{
	AUTO_BUFFER packet = { 0 };
	append_header(reply, &packet);
	buffer_append(&packet, reply->payload.next, reply->payload.left);
	struct ip_datagram whole = *reply;
	whole.payload = reader_over(packet.data, packet.size);
	tree_for_each(inet, &reply->interface->ns->icmp_ports, struct inet_socket, node) {
		const struct socket *s = &inet->socket;
		bool from_peer =
			s->state != TCP_ESTABLISHED || ip_equal(inet->remote.address, reply->from.address);
		if (s->type == SOCK_RAW && s->protocol == reply->protocol && !udp_of(s)->filters_replies &&
		    from_peer && !packet.failed && port_covers(inet, reply->to.address, reply->interface))
			udp_enqueue(inet, &whole);
	}
}
