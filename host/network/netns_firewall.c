/* The nftables rules that keep the host's stack from answering in the guest's place. A packet socket gets
 * each frame before nftables does, so a chain on the interface's ingress can drop them all. The host removes
 * a table when the socket that owns it is closed. */
#include <netinet/in.h> /* before the kernel's headers, which then leave out their copy */

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "common/dns.h"
#include "host/network/host_netlink.h"
#include "host/network/netns.h"

static const char chain[] = "host", chain_type[] = "filter";

static void mark_batch(struct host_request *request, uint16_t type)
{
	struct nfgenmsg fixed = { .res_id = htobe16(NFNL_SUBSYS_NFTABLES) };
	host_request_begin(request, type, 0, &fixed, sizeof fixed);
}

/* Every kind of message has its table's name as the first attribute. An interface has a table of the netdev
 * family and, if the host uses it for DNS, one of the inet family. */
static void begin(struct host_request *request, uint16_t type, const struct netns *netns, uint8_t family)
{
	struct nfgenmsg fixed = { family };
	char table[sizeof "sentry-2147483648"];
	snprintf(table, sizeof table, "sentry%d", netns->index);
	uint16_t flags = type == NFT_MSG_DELTABLE ? 0 : NLM_F_CREATE | NLM_F_EXCL;
	host_request_begin(request, NFNL_SUBSYS_NFTABLES << 8 | type, flags | NLM_F_ACK, &fixed,
			   sizeof fixed);
	host_request_put(request, NFTA_TABLE_NAME, table, strlen(table) + 1);
}

static void put_number(struct host_request *request, uint16_t type, uint32_t value)
{
	host_request_put(request, type, &(uint32_t){ htobe32(value) }, sizeof value);
}

/* Attributes that are put until end_nest lie within this one. */
static size_t begin_nest(struct host_request *request, uint16_t type)
{
	size_t start = request->bytes.size;
	host_request_put(request, NLA_F_NESTED | type, "", 0);
	return start;
}

static void end_nest(struct host_request *request, size_t start)
{
	if (!request->bytes.failed)
		((struct nlattr *)(request->bytes.data + start))->nla_len = request->bytes.size - start;
}

/* One expression of a rule: its name, and then its settings, each a number, until one of type 0. One that
 * has an operand gets it in the attribute `operand_type`: some bytes, or else a verdict. */
struct expression {
	const char *name;
	struct {
		uint16_t type;
		uint32_t value;
	} settings[5];
	uint16_t operand_type;
	uint8_t operand[2], operand_size;
};

/* clang-format off */
#define META(key) { "meta", { { NFTA_META_DREG, NFT_REG_1 }, { NFTA_META_KEY, key } } }
#define TRANSPORT(field) { "payload", { \
	{ NFTA_PAYLOAD_DREG, NFT_REG_1 }, { NFTA_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER }, \
	{ NFTA_PAYLOAD_OFFSET, offsetof(struct tcphdr, field) }, { NFTA_PAYLOAD_LEN, sizeof(((struct tcphdr *)NULL)->field) } } }
#define IS(size, ...) { "cmp", { { NFTA_CMP_SREG, NFT_REG_1 }, { NFTA_CMP_OP, NFT_CMP_EQ } }, NFTA_CMP_DATA, { __VA_ARGS__ }, size }
#define THEN(verdict) { "immediate", { { NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT } }, NFTA_IMMEDIATE_DATA, { verdict } }, { 0 }

static const struct expression
	arp[] = { META(NFT_META_PROTOCOL), IS(2, ETH_P_ARP >> 8, ETH_P_ARP & 0xff), THEN(NF_ACCEPT) },
	udp_answers[] = { META(NFT_META_L4PROTO), IS(1, IPPROTO_UDP), TRANSPORT(th_sport), IS(2, 0, DNS_PORT), THEN(NF_ACCEPT) },
	tcp_answers[] = { META(NFT_META_L4PROTO), IS(1, IPPROTO_TCP), TRANSPORT(th_sport), IS(2, 0, DNS_PORT), THEN(NF_ACCEPT) },
	no_resets[] = { META(NFT_META_L4PROTO), IS(1, IPPROTO_TCP), TRANSPORT(th_dport), IS(2, 0, DNS_PORT),
			TRANSPORT(th_flags), IS(1, TH_RST), THEN(NF_DROP) };
/* clang-format on */

static void put_operand(struct host_request *request, const struct expression *expression)
{
	size_t operand = begin_nest(request, expression->operand_type);
	if (expression->operand_size) {
		host_request_put(request, NFTA_DATA_VALUE, expression->operand, expression->operand_size);
	} else {
		size_t verdict = begin_nest(request, NFTA_DATA_VERDICT);
		put_number(request, NFTA_VERDICT_CODE, *expression->operand);
		end_nest(request, verdict);
	}
	end_nest(request, operand);
}

static void put_rule(struct host_request *request, const struct netns *netns, uint8_t family,
		     const struct expression *expression)
{
	begin(request, NFT_MSG_NEWRULE, netns, family);
	host_request_put(request, NFTA_RULE_CHAIN, chain, sizeof chain);
	size_t list = begin_nest(request, NFTA_RULE_EXPRESSIONS);
	for (; expression->name; expression++) {
		size_t element = begin_nest(request, NFTA_LIST_ELEM);
		host_request_put(request, NFTA_EXPR_NAME, expression->name, strlen(expression->name) + 1);
		size_t data = begin_nest(request, NFTA_EXPR_DATA);
		for (size_t i = 0; expression->settings[i].type; i++)
			put_number(request, expression->settings[i].type, expression->settings[i].value);
		if (expression->operand_type)
			put_operand(request, expression);
		end_nest(request, data);
		end_nest(request, element);
	}
	end_nest(request, list);
}

/* With its one chain: on the ingress of a device, where it drops what no rule accepts; or else on output. */
static void put_table(struct host_request *request, const struct netns *netns, uint8_t family)
{
	const char *device = family == NFPROTO_NETDEV ? netns->config.name : NULL;
	begin(request, NFT_MSG_NEWTABLE, netns, family);
	put_number(request, NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);
	begin(request, NFT_MSG_NEWCHAIN, netns, family);
	host_request_put(request, NFTA_CHAIN_NAME, chain, sizeof chain);
	host_request_put(request, NFTA_CHAIN_TYPE, chain_type, sizeof chain_type);
	put_number(request, NFTA_CHAIN_POLICY, device ? NF_DROP : NF_ACCEPT);
	size_t hook = begin_nest(request, NFTA_CHAIN_HOOK);
	put_number(request, NFTA_HOOK_HOOKNUM, device ? NF_NETDEV_INGRESS : NF_INET_LOCAL_OUT);
	put_number(request, NFTA_HOOK_PRIORITY, device ? INT32_MIN + 1 : 0);
	if (device)
		host_request_put(request, NFTA_HOOK_DEV, device, strlen(device) + 1);
	end_nest(request, hook);
}

static struct host_request begin_batch(void)
{
	struct host_request request = { 0 };
	mark_batch(&request, NFNL_MSG_BATCH_BEGIN);
	return request;
}

static int run_batch(struct host_request *request, const struct netns *netns)
{
	mark_batch(request, NFNL_MSG_BATCH_END);
	return host_request_run(request, netns->netfilter, NULL, NULL);
}

int netns_block_host(const struct netns *netns)
{
	struct host_request request = begin_batch();
	put_table(&request, netns, NFPROTO_NETDEV);
	return run_batch(&request, netns);
}

/* Both stacks then receive each other's connections to name servers, and neither may reset them. */
int netns_admit_dns(const struct netns *netns)
{
	struct host_request request = begin_batch();
	put_rule(&request, netns, NFPROTO_NETDEV, arp);
	put_rule(&request, netns, NFPROTO_NETDEV, udp_answers);
	put_rule(&request, netns, NFPROTO_NETDEV, tcp_answers);
	put_table(&request, netns, NFPROTO_INET);
	put_rule(&request, netns, NFPROTO_INET, no_resets);
	return run_batch(&request, netns);
}

int netns_release(const struct netns *netns)
{
	struct host_request request = begin_batch();
	begin(&request, NFT_MSG_DELTABLE, netns, NFPROTO_NETDEV);
	if (netns->config.host_hears_dns)
		begin(&request, NFT_MSG_DELTABLE, netns, NFPROTO_INET);
	return run_batch(&request, netns);
}
