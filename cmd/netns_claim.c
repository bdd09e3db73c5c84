/* Keeping the host's stack from answering in the guest's place. A packet socket gets each frame before
 * nftables does, so a chain on the interface's ingress can drop them all. The host removes its table when the
 * socket that owns it is closed. */
#include <netinet/in.h> /* before the kernel's headers, which then leave out their copy */

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "cmd/host_netlink.h"
#include "cmd/netns.h"
#include "cmd/say.h"

static const char chain[] = "deaf", chain_type[] = "filter";

static void mark_batch(struct host_request *request, uint16_t type)
{
	struct nfgenmsg fixed = { .res_id = htobe16(NFNL_SUBSYS_NFTABLES) };
	host_request_begin(request, type, 0, &fixed, sizeof fixed);
}

static void begin_new(struct host_request *request, uint16_t type)
{
	struct nfgenmsg fixed = { NFPROTO_NETDEV };
	host_request_begin(request, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK,
			   &fixed, sizeof fixed);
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

/* One step of a rule: its name, and then its settings, each a number, until one of type 0. A step that has
 * an operand gets it in the attribute `operand_type`. */
struct step {
	const char *name;
	struct {
		uint16_t type;
		uint32_t value;
	} settings[5];
	uint16_t operand_type;
	uint8_t operand[2], operand_size;
};

#define LOAD_META(key)                                 \
	{                                              \
		"meta",                                \
		{                                      \
			{ NFTA_META_DREG, NFT_REG_1 }, \
			{                              \
				NFTA_META_KEY, key     \
			}                              \
		}                                      \
	}
#define EQUALS(size, ...)                                                                            \
	{                                                                                            \
		"cmp", { { NFTA_CMP_SREG, NFT_REG_1 }, { NFTA_CMP_OP, NFT_CMP_EQ } }, NFTA_CMP_DATA, \
			{ __VA_ARGS__ }, size                                                        \
	}
#define ACCEPT                                                                                 \
	{                                                                                      \
		"immediate", { { NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT } }, NFTA_IMMEDIATE_DATA \
	}

static const struct step arp[] = {
	LOAD_META(NFT_META_PROTOCOL), EQUALS(2, ETH_P_ARP >> 8, ETH_P_ARP & 0xff), ACCEPT, { 0 }
};
static const struct step dns_answers[] = {
	LOAD_META(NFT_META_L4PROTO),
	EQUALS(1, IPPROTO_UDP),
	{ "payload",
	  { { NFTA_PAYLOAD_DREG, NFT_REG_1 },
	    { NFTA_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER },
	    { NFTA_PAYLOAD_OFFSET, 0 },
	    { NFTA_PAYLOAD_LEN, 2 } } },
	EQUALS(2, 0, 53),
	ACCEPT,
	{ 0 },
};

static void put_operand(struct host_request *request, const struct step *step)
{
	size_t operand = begin_nest(request, step->operand_type);
	if (step->operand_size) {
		host_request_put(request, NFTA_DATA_VALUE, step->operand, step->operand_size);
	} else {
		size_t verdict = begin_nest(request, NFTA_DATA_VERDICT);
		put_number(request, NFTA_VERDICT_CODE, NF_ACCEPT);
		end_nest(request, verdict);
	}
	end_nest(request, operand);
}

static void put_rule(struct host_request *request, const char *table, const struct step *step)
{
	begin_new(request, NFT_MSG_NEWRULE);
	host_request_put(request, NFTA_RULE_TABLE, table, strlen(table) + 1);
	host_request_put(request, NFTA_RULE_CHAIN, chain, sizeof chain);
	size_t steps = begin_nest(request, NFTA_RULE_EXPRESSIONS);
	for (; step->name; step++) {
		size_t element = begin_nest(request, NFTA_LIST_ELEM);
		host_request_put(request, NFTA_EXPR_NAME, step->name, strlen(step->name) + 1);
		size_t data = begin_nest(request, NFTA_EXPR_DATA);
		for (size_t i = 0; step->settings[i].type; i++)
			put_number(request, step->settings[i].type, step->settings[i].value);
		if (step->operand_type)
			put_operand(request, step);
		end_nest(request, data);
		end_nest(request, element);
	}
	end_nest(request, steps);
}

int netns_claim(int socket, const struct netns *netns)
{
	const char *interface = netns->config.name,
		   *table = netns->ordinal ? text_of("sentry%d", netns->ordinal) : "sentry";
	struct hook_number {
		struct nlattr header;
		uint32_t value;
	};
	struct {
		struct hook_number number, priority;
		struct nlattr device_header;
		char device[IFNAMSIZ];
	} hook = {
		{ { sizeof hook.number, NFTA_HOOK_HOOKNUM }, htobe32(NF_NETDEV_INGRESS) },
		{ { sizeof hook.priority, NFTA_HOOK_PRIORITY }, htobe32(INT32_MIN + 1) },
		{ NLA_HDRLEN + strlen(interface) + 1, NFTA_HOOK_DEV },
	};
	memcpy(hook.device, interface, strlen(interface));

	struct host_request request = { 0 };
	mark_batch(&request, NFNL_MSG_BATCH_BEGIN);
	begin_new(&request, NFT_MSG_NEWTABLE);
	host_request_put(&request, NFTA_TABLE_NAME, table, strlen(table) + 1);
	put_number(&request, NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);
	begin_new(&request, NFT_MSG_NEWCHAIN);
	host_request_put(&request, NFTA_CHAIN_TABLE, table, strlen(table) + 1);
	host_request_put(&request, NFTA_CHAIN_NAME, chain, sizeof chain);
	host_request_put(&request, NFTA_CHAIN_TYPE, chain_type, sizeof chain_type);
	put_number(&request, NFTA_CHAIN_POLICY, NF_DROP);
	host_request_put(&request, NLA_F_NESTED | NFTA_CHAIN_HOOK, &hook,
			 2 * sizeof hook.number + hook.device_header.nla_len);
	if (netns->host_hears_dns) {
		put_rule(&request, table, arp);
		put_rule(&request, table, dns_answers);
	}
	mark_batch(&request, NFNL_MSG_BATCH_END);
	return host_request_run(&request, socket, NULL, NULL);
}
