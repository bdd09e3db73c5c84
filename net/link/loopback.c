/* The loopback interface and its datagrams. Its TCP is in net/tcp/loopback.c. */
#include "net/link/loopback.h"

#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "common/heap.h"
#include "net/broker/broker.h"
#include "net/ip/checksum.h"
#include "net/tcp/transport.h"
#include "net/udp/udp.h"

enum { LOOPBACK_MTU = 65536, LOOPBACK_V4_PREFIX = 8 };

static int answer_echo(const struct ip_datagram *request)
{
	struct ip_datagram reply = *request;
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
	udp_deliver(&reply);
	return 0;
}

static int loopback_send_datagram(const struct ip_datagram *datagram, ip_t next_hop)
{
	interface_count(&datagram->interface->sent, datagram->payload.left);
	interface_count(&datagram->interface->received, datagram->payload.left);
	if (datagram->protocol != IPPROTO_UDP)
		return answer_echo(datagram);
	struct broker *broker = datagram->interface->ns->broker;
	if (!udp_deliver(datagram) && !(broker && broker_resolve(broker, datagram))) {
		bool v4 = ip_is_v4(next_hop);
		struct icmp_error unreachable = {
			.error = ECONNREFUSED,
			.type = v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
			.code = v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT,
			.reporter = next_hop,
		};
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
