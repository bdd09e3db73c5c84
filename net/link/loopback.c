/* The loopback interface and its datagrams. Its TCP is in net/tcp/loopback.c. */
#include "net/link/loopback.h"

#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

#include "common/heap.h"
#include "net/broker/broker.h"
#include "net/ip/checksum.h"
#include "net/tcp/transport.h"
#include "net/udp/udp.h"

enum { LOOPBACK_MTU = 65536, LOOPBACK_V4_PREFIX = 8 };

void loopback_count(struct net_ns *ns, ip_t to, int protocol, size_t size)
{
	interface_count(&ns->loopback->sent, size);
	interface_count(&ns->loopback->received, size);
	net_count_packet(ns, OUTBOUND, to, protocol, size);
	net_count_packet(ns, INBOUND, to, protocol, size);
}

static void count_icmp(const struct ip_datagram *cause, uint8_t type)
{
	struct net_ns *ns = cause->interface->ns;
	loopback_count(ns, cause->to.address, IPPROTO_ICMP, cause->payload.left);
	net_count_icmp(ns, OUTBOUND, cause->to.address, type);
	net_count_icmp(ns, INBOUND, cause->to.address, type);
}

static int answer_echo(const struct ip_datagram *request)
{
	struct ip_datagram reply = *request;
	count_icmp(request, *request->payload.next);
	if (request->protocol == IPPROTO_ICMP && request->interface->ns->settings.ignore_echo)
		return 0;
	AUTO_FREE struct icmphdr *message = kmemdup(request->payload.next, request->payload.left);
	if (!message)
		return -ENOBUFS;
	message->type = request->protocol == IPPROTO_ICMP ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
	reply.from = (struct endpoint){ request->to.address };
	reply.to = request->from;
	reply.ttl = request->interface->ns->settings.default_ttl;
	reply.payload.next = (const uint8_t *)message;
	message->checksum = 0;
	message->checksum = ~checksum_add(
		checksum_pseudo(reply.from.address, reply.to.address, reply.protocol, reply.payload.left),
		reply.payload);
	count_icmp(request, message->type);
	udp_deliver(&reply);
	return 0;
}

static int loopback_send_datagram(const struct ip_datagram *datagram, ip_t next_hop)
{
	struct net_ns *ns = datagram->interface->ns;
	ip_t to = datagram->to.address;
	if (!interface_owning(ns, to) && !ip_is_multicast(to) && !ip_is_broadcast(ns, to))
		return 0; /* a route has led it here, and nothing is forwarded */
	if (datagram->protocol != IPPROTO_UDP)
		return answer_echo(datagram);
	loopback_count(ns, to, IPPROTO_UDP, sizeof(struct udphdr) + datagram->payload.left);
	struct broker *broker = ns->broker;
	if (!udp_deliver(datagram) && !(broker && broker_resolve(broker, datagram))) {
		bool v4 = ip_is_v4(next_hop);
		struct icmp_error unreachable = {
			.error = ECONNREFUSED,
			.type = v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
			.code = v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT,
			.reporter = next_hop,
		};
		count_icmp(datagram, unreachable.type);
		udp_report(datagram, &unreachable);
	}
	return 0;
}

static int loopback_start(struct interface *interface)
{
	const struct ip_prefix addresses[] = { { ip_loopback(AF_INET), LOOPBACK_V4_PREFIX },
					       { ip_loopback(AF_INET6), IP_BITS } };
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		if (interface_add_address(interface, addresses[i]) == -ENOBUFS)
			return -ENOMEM;
	return 0;
}

static const struct link_ops loopback_ops = {
	.tcp = &tcp_loopback,
	.send_datagram = loopback_send_datagram,
	.start = loopback_start,
};

struct interface *loopback_new(struct net_ns *ns)
{
	struct interface *interface = interface_new(ns, &loopback_ops, "lo");
	if (!interface)
		return NULL;
	interface->flags = IFF_LOOPBACK;
	interface->mtu = LOOPBACK_MTU;
	interface->hardware_type = ARPHRD_LOOPBACK;
	return interface;
}
