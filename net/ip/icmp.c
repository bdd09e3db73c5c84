/* Answers ICMP echo requests, and sends and receives ICMP errors, for the wire stack. The two families share
 * the layout of a header. */
#include "net/ip/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

#include "net/link/ndp.h"
#include "net/tcp/wire/wire.h"
#include "net/udp/wire.h"

enum {
	ERRORS_PER_SECOND = 1000,
	ERROR_BURST = 50,
	QUOTE_MAX_V4 = 576 - sizeof(struct iphdr) - sizeof(struct icmphdr),
	QUOTE_MAX_V6 = IPV6_MTU_MIN - sizeof(struct ip6_hdr) - sizeof(struct icmphdr),
	ANY_CODE = -1,
};

/* The errnos are Linux's. The first row that matches is the one, in either direction. */
static const struct meaning {
	int family, type, code, error;
	bool soft;
} meanings[] = {
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_HOST_UNREACH, EHOSTUNREACH, .soft = true },
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_NET_UNREACH, ENETUNREACH, .soft = true },
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_PROT_UNREACH, ENOPROTOOPT },
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_PORT_UNREACH, ECONNREFUSED },
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, EMSGSIZE },
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_NET_UNKNOWN, ENETUNREACH },
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_HOST_UNKNOWN, EHOSTDOWN },
	{ AF_INET, ICMP_DEST_UNREACH, ICMP_NET_ANO, ENETUNREACH },
	{ AF_INET, ICMP_DEST_UNREACH, ANY_CODE, EHOSTUNREACH },
	{ AF_INET, ICMP_TIME_EXCEEDED, ANY_CODE, EHOSTUNREACH, .soft = true },
	{ AF_INET, ICMP_PARAMETERPROB, ANY_CODE, EPROTO },
	{ AF_INET6, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADDR, EHOSTUNREACH, .soft = true },
	{ AF_INET6, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOROUTE, ENETUNREACH, .soft = true },
	{ AF_INET6, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_BEYONDSCOPE, EHOSTUNREACH, .soft = true },
	{ AF_INET6, ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_NOPORT, ECONNREFUSED },
	{ AF_INET6, ICMP6_DST_UNREACH, ANY_CODE, EACCES },
	{ AF_INET6, ICMP6_PACKET_TOO_BIG, ANY_CODE, EMSGSIZE },
	{ AF_INET6, ICMP6_TIME_EXCEEDED, ANY_CODE, EHOSTUNREACH, .soft = true },
	{ AF_INET6, ICMP6_PARAM_PROB, ANY_CODE, EPROTO },
};

/* NULL if the message is no error. */
static const struct meaning *meaning_of(int family, uint8_t type, uint8_t code)
{
	for (const struct meaning *m = meanings; m < meanings + ARRAY_SIZE(meanings); m++)
		if (m->family == family && m->type == type && (m->code == code || m->code == ANY_CODE))
			return m;
	return NULL;
}

static struct icmp_error message_for(int family, int error)
{
	const struct meaning *m = meanings;
	while (m->family != family || m->error != error)
		m++;
	return (struct icmp_error){ error, m->type, m->code, .soft = m->soft };
}

static int report(struct wire *wire, int family, struct reader quote, struct icmp_error error)
{
	struct ip_packet sent = { .wire = wire };
	if (ip_parse(family, quote, true, &sent))
		return -EBADMSG;
	if (!wire_has_address(wire, sent.from) || sent.fragment.offset)
		return 0;
	if (ip_is_any(error.reporter))
		error.reporter = sent.from;
	return sent.protocol == IPPROTO_TCP ? tcp_wire_report(&sent, &error) : udp_wire_report(&sent, &error);
}

void icmp_report_no_neighbour(struct wire *wire, int family, struct reader sent)
{
	report(wire, family, sent, message_for(family, EHOSTUNREACH));
}

static int answer(const struct ip_packet *packet, struct icmphdr header, struct reader body)
{
	struct ip_path path;
	ip_t from = wire_has_address(packet->wire, packet->to) ? packet->to : in6addr_any;
	if (ip_is_any(packet->from))
		return 0;
	return ip_path_find(packet->wire, from, packet->from, icmp_protocol(packet->from), &path)
		       ?: ip_send(&path, &header, sizeof header, body);
}

static bool may_send_error(struct wire *wire)
{
	const uint64_t cost_ns = NS_PER_SEC / ERRORS_PER_SECOND;
	uint64_t now = wire_now(wire);
	if (ns_until(wire->icmp_busy_until, now) >= ERROR_BURST * cost_ns)
		return false;
	wire->icmp_busy_until = MAX(wire->icmp_busy_until, now) + cost_ns;
	return true;
}

void icmp_refuse(const struct ip_packet *packet, int error)
{
	if (packet->to_many || !packet->whole.left || !may_send_error(packet->wire))
		return;
	struct icmp_error message = message_for(ip_family(packet->to), error);
	struct reader quote = packet->whole;
	quote.left = MIN(quote.left, (size_t)(ip_is_v4(packet->to) ? QUOTE_MAX_V4 : QUOTE_MAX_V6));
	answer(packet, (struct icmphdr){ message.type, message.code }, quote);
}

int icmp_receive(const struct ip_packet *packet)
{
	struct reader body = packet->payload;
	struct icmphdr header;
	if (!reader_copy(&body, &header, sizeof header) || !ip_checksum_good(packet))
		return -EBADMSG;
	bool v4 = ip_is_v4(packet->to);
	uint8_t reply = v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
	struct net_ns *ns = packet->wire->interface->ns;
	net_count_icmp(ns, INBOUND, packet->from, header.type);
	if (header.type == (v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST))
		return v4 && (packet->to_many || ns->settings.ignore_echo)
			       ? 0
			       : answer(packet, (struct icmphdr){ reply, .un = header.un }, body);
	if (header.type == reply) {
		udp_wire_deliver(packet, 0, be16toh(header.un.echo.id), packet->payload);
		return 0;
	}
	if (!v4 && (header.type == ND_NEIGHBOR_SOLICIT || header.type == ND_NEIGHBOR_ADVERT))
		return ndp_receive(packet);

	const struct meaning *m = meaning_of(ip_family(packet->to), header.type, header.code);
	if (!m || packet->to_many)
		return 0;
	struct icmp_error error = { m->error, header.type, header.code, .reporter = packet->from,
				    .soft = m->soft };
	if (m->error == EMSGSIZE)
		error.info = v4 ? be16toh(header.un.frag.mtu) : be32toh(header.un.gateway);
	return report(packet->wire, m->family, body, error);
}
