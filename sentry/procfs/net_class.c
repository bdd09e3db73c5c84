/* /sys/class/net, for the reader's own network namespace. */
#include <stdio.h>
#include <stdlib.h>

#include "net/interface.h"
#include "sentry/procfs/procfs.h"

static void net_owner(const struct pseudo *p, uid_t *uid, gid_t *gid)
{
	namespace_root(reader_of(p)->ns.net->owner, uid, gid);
}

static void *find_loopback(const struct pseudo *p)
{
	return reader_of(p)->ns.net->loopback;
}

static void *find_ethernet(const struct pseudo *p)
{
	char name[IFNAMSIZ];
	snprintf(name, sizeof name, "eth%u", (unsigned)p->number);
	return interface_by_name(reader_of(p)->ns.net, name);
}

bool advance_ethernet(struct pseudo *p)
{
	uint64_t next = UINT64_MAX;
	list_for_each(interface, &reader_of(p)->ns.net->interfaces, struct interface, link) {
		bool ethernet = !strncmp(interface->name, "eth", strlen("eth"));
		uint64_t number = ethernet ? strtoul(interface->name + strlen("eth"), NULL, 10) : UINT64_MAX;
		next = number >= p->number ? MIN(next, number) : next;
	}
	p->number = next;
	return next <= INT_MAX && find_ethernet(p);
}

const struct pseudo_scope loopback_scope = { find_loopback, net_owner },
			  ethernet_scope = { find_ethernet, net_owner };

static int show_address(const struct pseudo *p, struct buffer *out)
{
	const struct interface *interface = p->subject;
	for (size_t i = 0; i < ETH_ALEN; i++)
		buffer_printf(out, "%02x%c", interface->hardware_address[i], i == ETH_ALEN - 1 ? '\n' : ':');
	return 0;
}

static int show_flags(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%#x\n", ((const struct interface *)p->subject)->flags & ~IFF_RUNNING);
	return 0;
}

static int show_state(const struct pseudo *p, struct buffer *out)
{
	uint32_t flags = ((const struct interface *)p->subject)->flags;
	buffer_printf(out, "%s\n", !(flags & IFF_UP) ? "down" : flags & IFF_LOOPBACK ? "unknown" : "up");
	return 0;
}

static int show_carrier(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "1\n");
	return ((const struct interface *)p->subject)->flags & IFF_UP ? 0 : -EINVAL;
}

static int show_broadcast(const struct pseudo *p, struct buffer *out)
{
	bool has_one = ((const struct interface *)p->subject)->flags & IFF_BROADCAST;
	buffer_printf(out, "%s\n", has_one ? "ff:ff:ff:ff:ff:ff" : "00:00:00:00:00:00");
	return 0;
}

static int show_uevent(const struct pseudo *p, struct buffer *out)
{
	const struct interface *interface = p->subject;
	buffer_printf(out, "INTERFACE=%s\nIFINDEX=%d\n", interface->name, interface->index);
	return 0;
}

/* As in Linux, for a link that has no speed or duplex mode. */
static int show_unknown(const struct pseudo *p, struct buffer *out)
{
	return -EINVAL;
}

static int show_type(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%u\n", ((const struct interface *)p->subject)->hardware_type);
	return 0;
}

static int show_counter(const struct pseudo *p, struct buffer *out)
{
	buffer_printf(out, "%lu\n", *(const uint64_t *)((const char *)p->subject + p->node->arg));
	return 0;
}

#define FIELD(name, show_function, field) \
	PSEUDO_FILE(name, show_function, .arg = offsetof(struct interface, field))

static const struct pseudo_node statistics_nodes[] = {
	FIELD("rx_bytes", show_counter, received.bytes),
	FIELD("rx_dropped", show_counter, received.drops),
	FIELD("rx_errors", show_counter, received.errors),
	FIELD("rx_packets", show_counter, received.packets),
	FIELD("tx_bytes", show_counter, sent.bytes),
	FIELD("tx_dropped", show_counter, sent.drops),
	FIELD("tx_errors", show_counter, sent.errors),
	FIELD("tx_packets", show_counter, sent.packets),
	PSEUDO_TEXT("collisions", "0\n"),
	PSEUDO_TEXT("multicast", "0\n"),
	/* Only hardware has errors of these kinds. */
	PSEUDO_TEXT("rx_compressed", "0\n"),
	PSEUDO_TEXT("rx_crc_errors", "0\n"),
	PSEUDO_TEXT("rx_fifo_errors", "0\n"),
	PSEUDO_TEXT("rx_frame_errors", "0\n"),
	PSEUDO_TEXT("rx_length_errors", "0\n"),
	PSEUDO_TEXT("rx_missed_errors", "0\n"),
	PSEUDO_TEXT("rx_over_errors", "0\n"),
	PSEUDO_TEXT("tx_aborted_errors", "0\n"),
	PSEUDO_TEXT("tx_carrier_errors", "0\n"),
	PSEUDO_TEXT("tx_compressed", "0\n"),
	PSEUDO_TEXT("tx_fifo_errors", "0\n"),
	PSEUDO_TEXT("tx_heartbeat_errors", "0\n"),
	PSEUDO_TEXT("tx_window_errors", "0\n"),
	{ 0 },
};

static const struct pseudo_node interface_nodes[] = {
	PSEUDO_FILE("address", show_address),
	PSEUDO_FILE("flags", show_flags),
	FIELD("ifindex", pseudo_show_int, index),
	FIELD("mtu", pseudo_show_int, mtu),
	PSEUDO_FILE("operstate", show_state),
	PSEUDO_DIR("statistics", statistics_nodes),
	PSEUDO_FILE("type", show_type),
	PSEUDO_FILE("broadcast", show_broadcast),
	PSEUDO_FILE("carrier", show_carrier),
	PSEUDO_FILE("duplex", show_unknown),
	PSEUDO_FILE("speed", show_unknown),
	PSEUDO_FILE("uevent", show_uevent),
	FIELD("iflink", pseudo_show_int, index),
	PSEUDO_TEXT("addr_len", "6\n"),
	PSEUDO_TEXT("dormant", "0\n"),
	PSEUDO_TEXT("ifalias", ""),
	PSEUDO_TEXT("link_mode", "0\n"),
	FIELD("tx_queue_len", pseudo_show_int, queue_length),
	PSEUDO_TEXT("addr_assign_type", "0\n"),
	PSEUDO_TEXT("dev_id", "0x0\n"),
	PSEUDO_TEXT("dev_port", "0\n"),
	PSEUDO_TEXT("netdev_group", "0\n"),
	{ 0 },
};

const struct pseudo_node net_class_nodes[] = {
	PSEUDO_DIR("lo", interface_nodes, &loopback_scope),
	PSEUDO_DIR("eth", interface_nodes, &ethernet_scope, .advance = advance_ethernet),
	{ 0 },
};
