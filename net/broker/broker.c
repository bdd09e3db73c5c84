/* Sets up the eth0 of a sentry-run guest, whose connections the launcher makes or refuses. */
#include "net/broker/broker.h"

#include <net/if_arp.h>
#include <stdio.h>

#include "common/heap.h"
#include "net/ip/route.h"

void broker_report(enum refusal why, struct endpoint to, const char *name)
{
	struct message m = { .type = MESSAGE_REFUSED, .refused = { why, to.address, to.port } };
	snprintf(m.refused.name, sizeof m.refused.name, "%s", name);
	launcher_tell(&m);
}

void broker_explain_failure(const struct net_ns *ns, struct endpoint to)
{
	if (!ns->broker)
		return;
	if (!ns->broker->policy->count && !interface_owning(ns, to.address))
		broker_report(REFUSED_NO_ROUTE, to, "");
	else if (ip_is_loopback(to.address) && policy_allows_address(ns->broker->policy, to))
		broker_report(REFUSED_OWN_LOOPBACK, to, "");
	else if (ip_is_loopback(to.address))
		ns->broker->unanswered_port = to.port;
}

uint16_t broker_forwarded_port(const struct net_ns *ns, struct endpoint to)
{
	const struct broker *broker = ns->broker;
	for (size_t i = 0; broker && ip_is_loopback(to.address) && i < broker->forwarded_count; i++)
		if (broker->forwarded[i].guest_port == to.port)
			return broker->forwarded[i].host_port;
	return 0;
}

static int refuse_datagram(const struct ip_datagram *datagram, ip_t next_hop)
{
	if (ip_is_multicast(datagram->to.address) ||
	    ip_is_broadcast(datagram->interface->ns, datagram->to.address))
		return 0; /* local sockets have received it, and this link has no other host */
	datagram->interface->sent.drops++;
	broker_report(REFUSED_DATAGRAM, datagram->to, "");
	return -EPERM;
}

static const struct link_ops broker_ops = { .tcp = &tcp_brokered, .send_datagram = refuse_datagram };

static int add_family(struct broker *broker, int family)
{
	struct route everywhere = { .destination = { ip_any(family) },
				    .gateway = gateway_address(family),
				    .interface = broker->interface };
	return interface_add_address(broker->interface, guest_prefix(family))
		       ?: broker->policy->count ? route_add(&everywhere)
						: 0;
}

static int add_interface(struct broker *broker)
{
	static const uint8_t locally_administered[ETH_ALEN] = { 0x02, [ETH_ALEN - 1] = 0x02 };
	struct interface *interface = broker->interface = interface_new(broker->ns, &broker_ops, "eth0");
	if (!interface)
		return -ENOMEM;
	interface->flags = IFF_BROADCAST | IFF_MULTICAST;
	interface->mtu = ETHERMTU;
	interface->hardware_type = ARPHRD_ETHER;
	memcpy(interface->hardware_address, locally_administered, ETH_ALEN);
	int err = add_family(broker, AF_INET) ?: add_family(broker, AF_INET6);
	interface_note_setup(interface);
	return err ?: interface_set_up(interface, true);
}

/* With AI_ADDRCONFIG, libc resolves a name, even localhost, only in a family that has an address besides
 * 127.0.0.1 or ::1. */
static int add_second_loopback_addresses(struct net_ns *ns)
{
	const struct ip_prefix v4 = { IPV4(127, 0, 1, 1), IPV4_BITS },
			       v6 = { { { { 0xfe, 0x80, [15] = 1 } } }, 64 };
	return interface_add_address(ns->loopback, v4) ?: interface_add_address(ns->loopback, v6);
}

int broker_start(struct net_ns *ns, const struct net_policy *policy, bool publishes)
{
	struct broker *broker = ns->broker = kalloc(sizeof *broker);
	if (!broker)
		return -ENOMEM;
	*broker = (struct broker){
		.ns = net_ns_get(ns),
		.policy = policy,
		.resolved = { MESSAGE_RESOLVED, broker_on_resolved },
		.connected = { MESSAGE_CONNECTED, broker_on_connected },
		.accepted = { MESSAGE_ACCEPTED, broker_on_accepted },
	};
	launcher_listen(&broker->resolved);
	if (!policy->count && !publishes)
		return add_second_loopback_addresses(ns);
	launcher_listen(&broker->connected);
	launcher_listen(&broker->accepted);
	return add_interface(broker);
}
