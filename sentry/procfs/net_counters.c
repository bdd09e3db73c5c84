/* /proc/net/snmp, snmp6, netstat and softnet_stat: the traffic of a namespace, which is their subject. Some
 * readers go by position, and .NET fails on a missing name, so snmp and snmp6 also list what is not counted.
 */
#include <netinet/tcp.h>

#include "net/interface.h"
#include "net/ip/inet.h"
#include "sentry/procfs/procfs.h"

/* A list of them ends with a NULL name. */
struct named_count {
	const char *name;
	int64_t value;
};

static void print_table(const char *group, const struct named_count *counters, struct buffer *out)
{
	buffer_printf(out, "%s:", group);
	for (const struct named_count *c = counters; c->name; c++)
		buffer_printf(out, " %s", c->name);
	buffer_printf(out, "\n%s:", group);
	for (const struct named_count *c = counters; c->name; c++)
		buffer_printf(out, " %ld", c->value);
	buffer_printf(out, "\n");
}

static void print_list(const char *group, const struct named_count *counters, struct buffer *out)
{
	for (const struct named_count *c = counters; c->name; c++)
		buffer_printf(out, "%s%-*s\t%ld\n", group, 32 - (int)strlen(group), c->name, c->value);
}

static size_t count_established(const struct net_ns *ns)
{
	size_t count = 0;
	tree_for_each(inet, &ns->tcp_ports, struct inet_socket, node)
		count += inet->socket.state == TCP_ESTABLISHED || inet->socket.state == TCP_CLOSE_WAIT;
	return count;
}

/* clang-format off */
#define COUNTERS(...) (const struct named_count[]){ __VA_ARGS__, { 0 } }
#define UDP_COUNTERS(ip) COUNTERS( \
	{ "InDatagrams", (ip)->udp_received }, { "NoPorts", (ip)->udp_unwanted }, \
	{ "InErrors", (ip)->udp_overflows + (ip)->udp_filtered }, { "OutDatagrams", (ip)->udp_sent }, \
	{ "RcvbufErrors", (ip)->udp_overflows }, { "SndbufErrors" }, { "InCsumErrors" }, { "IgnoredMulti" }, \
	{ "MemErrors" })
#define ICMP6_COUNTERS(ip, direction) COUNTERS( \
	{ "DestUnreachs", (ip)->unreachables[direction] }, { "PktTooBigs" }, { "TimeExcds" }, { "ParmProblems" }, \
	{ "Echos", (ip)->echo_requests[direction] }, { "EchoReplies", (ip)->echo_replies[direction] }, \
	{ "GroupMembQueries" }, { "GroupMembResponses" }, { "GroupMembReductions" }, { "RouterSolicits" }, \
	{ "RouterAdvertisements" }, { "NeighborSolicits" }, { "NeighborAdvertisements" }, { "Redirects" })

int snmp_show(const struct pseudo *p, struct buffer *out)
{
	enum { NOT_FORWARDING = 2 };
	static const struct ip_counters none;
	const struct net_ns *ns = p->subject;
	const struct net_counters *n = &ns->counters;
	const struct ip_counters *ip = &n->v4;
	print_table("Ip", COUNTERS(
		{ "Forwarding", NOT_FORWARDING }, { "DefaultTTL", ns->settings.default_ttl },
		{ "InReceives", ip->packets[INBOUND] }, { "InHdrErrors" }, { "InAddrErrors" }, { "ForwDatagrams" },
		{ "InUnknownProtos" }, { "InDiscards" }, { "InDelivers", ip->packets[INBOUND] },
		{ "OutRequests", ip->packets[OUTBOUND] }, { "OutDiscards" }, { "OutNoRoutes" }, { "ReasmTimeout" },
		{ "ReasmReqds" }, { "ReasmOKs" }, { "ReasmFails" }, { "FragOKs" }, { "FragFails" },
		{ "FragCreates" }, { "OutTransmits", ip->packets[OUTBOUND] }), out);
	print_table("Icmp", COUNTERS(
		{ "InMsgs", ip->icmp[INBOUND] }, { "InErrors" }, { "InCsumErrors" },
		{ "InDestUnreachs", ip->unreachables[INBOUND] }, { "InTimeExcds" }, { "InParmProbs" },
		{ "InSrcQuenchs" }, { "InRedirects" }, { "InEchos", ip->echo_requests[INBOUND] },
		{ "InEchoReps", ip->echo_replies[INBOUND] }, { "InTimestamps" }, { "InTimestampReps" },
		{ "InAddrMasks" }, { "InAddrMaskReps" }, { "OutMsgs", ip->icmp[OUTBOUND] }, { "OutErrors" },
		{ "OutRateLimitGlobal" }, { "OutRateLimitHost" }, { "OutDestUnreachs", ip->unreachables[OUTBOUND] },
		{ "OutTimeExcds" }, { "OutParmProbs" }, { "OutSrcQuenchs" }, { "OutRedirects" },
		{ "OutEchos", ip->echo_requests[OUTBOUND] }, { "OutEchoReps", ip->echo_replies[OUTBOUND] },
		{ "OutTimestamps" }, { "OutTimestampReps" }, { "OutAddrMasks" }, { "OutAddrMaskReps" }), out);
	print_table("Tcp", COUNTERS(
		{ "RtoAlgorithm", 1 }, { "RtoMin", 200 }, { "RtoMax", 120000 }, { "MaxConn", -1 },
		{ "ActiveOpens", n->tcp_connects }, { "PassiveOpens", n->tcp_passive_opens },
		{ "AttemptFails", n->tcp_failed_connects }, { "EstabResets", n->tcp_resets },
		{ "CurrEstab", count_established(ns) }, { "InSegs", n->tcp_segments[INBOUND] },
		{ "OutSegs", n->tcp_segments[OUTBOUND] }, { "RetransSegs", n->tcp_retransmissions }, { "InErrs" },
		{ "OutRsts", n->tcp_resets_sent }, { "InCsumErrors" }), out);
	print_table("Udp", UDP_COUNTERS(ip), out);
	print_table("UdpLite", UDP_COUNTERS(&none), out);
	return 0;
}

int snmp6_show(const struct pseudo *p, struct buffer *out)
{
	const struct ip_counters *ip = &((const struct net_ns *)p->subject)->counters.v6;
	print_list("Ip6", COUNTERS(
		{ "InReceives", ip->packets[INBOUND] }, { "InHdrErrors" }, { "InTooBigErrors" }, { "InNoRoutes" },
		{ "InAddrErrors" }, { "InUnknownProtos" }, { "InTruncatedPkts" }, { "InDiscards" },
		{ "InDelivers", ip->packets[INBOUND] }, { "OutForwDatagrams" }, { "OutRequests", ip->packets[OUTBOUND] },
		{ "OutDiscards" }, { "OutNoRoutes" }, { "ReasmTimeout" }, { "ReasmReqds" }, { "ReasmOKs" },
		{ "ReasmFails" }, { "FragOKs" }, { "FragFails" }, { "FragCreates" },
		{ "InOctets", ip->bytes[INBOUND] }, { "OutOctets", ip->bytes[OUTBOUND] }), out);
	print_list("Icmp6", COUNTERS(
		{ "InMsgs", ip->icmp[INBOUND] }, { "InErrors" }, { "OutMsgs", ip->icmp[OUTBOUND] }, { "OutErrors" },
		{ "InCsumErrors" }), out);
	print_list("Icmp6In", ICMP6_COUNTERS(ip, INBOUND), out);
	print_list("Icmp6Out", ICMP6_COUNTERS(ip, OUTBOUND), out);
	print_list("Udp6", UDP_COUNTERS(ip), out);
	return 0;
}

int netstat_show(const struct pseudo *p, struct buffer *out)
{
	const struct net_counters *n = &((const struct net_ns *)p->subject)->counters;
	print_table("TcpExt", COUNTERS(
		{ "SyncookiesSent" }, { "SyncookiesRecv" }, { "SyncookiesFailed" },
		{ "ListenOverflows", n->tcp_listen_overflows }, { "ListenDrops", n->tcp_listen_overflows },
		{ "TCPTimeouts", n->tcp_timeouts }), out);
	print_table("IpExt", COUNTERS({ "InOctets", n->v4.bytes[INBOUND] }, { "OutOctets", n->v4.bytes[OUTBOUND] }), out);
	return 0;
}
/* clang-format on */

/* All packets are shown as the first processor's. */
int softnet_show(const struct pseudo *p, struct buffer *out)
{
	const struct net_counters *n = &((const struct net_ns *)p->subject)->counters;
	uint32_t packets = n->v4.packets[INBOUND] + n->v6.packets[INBOUND];
	for (int cpu = 0; (cpu = cpu_set_next(cpus_of(p), cpu)) >= 0; cpu++, packets = 0) {
		buffer_printf(out, "%08x", packets);
		for (int column = 1; column < 12; column++)
			buffer_printf(out, " 00000000");
		buffer_printf(out, " %08x\n", cpu);
	}
	return 0;
}
