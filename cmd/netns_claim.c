/* Keeping the host's stack from answering in the guest's place. A packet socket gets each frame before
 * nftables does, so a chain on the interface's ingress can drop them all. The host removes its table when the
 * socket that owns it is closed. */
#include <netinet/in.h> /* before the kernel's headers, which then leave out their copy */

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "cmd/host_netlink.h"
#include "cmd/netns.h"

static const char table[] = "sentry", chain[] = "deaf", chain_type[] = "filter";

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

int netns_claim(int socket, const char *interface)
{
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
	host_request_put(&request, NFTA_TABLE_NAME, table, sizeof table);
	put_number(&request, NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);
	begin_new(&request, NFT_MSG_NEWCHAIN);
	host_request_put(&request, NFTA_CHAIN_TABLE, table, sizeof table);
	host_request_put(&request, NFTA_CHAIN_NAME, chain, sizeof chain);
	host_request_put(&request, NFTA_CHAIN_TYPE, chain_type, sizeof chain_type);
	put_number(&request, NFTA_CHAIN_POLICY, NF_DROP);
	host_request_put(&request, NLA_F_NESTED | NFTA_CHAIN_HOOK, &hook,
			 2 * sizeof hook.number + hook.device_header.nla_len);
	mark_batch(&request, NFNL_MSG_BATCH_END);
	return host_request_run(&request, socket, NULL, NULL);
}
