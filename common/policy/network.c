/* Matching names and addresses against rules. */
#include "common/policy/network.h"

/* clang-format off */
#define IPV6(...) { { { __VA_ARGS__ } } }

static const struct ip_prefix restricted_ranges[] = {
	{ IPV4(0, 0, 0, 0), 8 },        /* "this host": Linux takes it for loopback */
	{ IPV4(10, 0, 0, 0), 8 },
	{ IPV4(100, 64, 0, 0), 10 },    /* carriers, VPNs, and Alibaba's metadata */
	{ IPV4(127, 0, 0, 0), 8 },
	{ IPV4(168, 63, 129, 16), 32 }, /* Azure's host agent */
	{ IPV4(169, 254, 0, 0), 16 },   /* link-local, with most clouds' metadata */
	{ IPV4(172, 16, 0, 0), 12 },
	{ IPV4(192, 0, 0, 0), 24 },     /* protocol assignments, with Oracle's metadata */
	{ IPV4(192, 168, 0, 0), 16 },
	{ IPV4(224, 0, 0, 0), 3 },      /* multicast, reserved and broadcast */
	{ IPV6(0xfc), 7 },
	{ IPV6(0xfe, 0x80), 10 },
	{ IPV6(0x20, 0x01), 32 },       /* Teredo, which tunnels to any IPv4 address */
};

static const struct ip_prefix global_unicast = { IPV6(0x20), 3 };
static const struct ip_prefix nat64 = { IPV6(0, 0x64, 0xff, 0x9b), 96 };
static const struct ip_prefix six_to_four = { IPV6(0x20, 0x02), 16 };

/* No real network uses these: RFC 7335 keeps the first for a host's own translators. */
static const struct ip_prefix guest_v4 = { IPV4(192, 0, 0, 2), 29 };
static const struct ip_prefix guest_v6 = { IPV6(0xfd, 0x73, 0x65, 0x6e, 0x74, 0x72, [15] = 2), 64 };
/* clang-format on */

enum { NAME_LENGTH_MAX = 253 };

bool host_name_normalise(const char *text, size_t size, char out[HOST_NAME_SIZE])
{
	size_t label = 0;
	size -= size && text[size - 1] == '.';
	*out = '\0';
	for (size_t i = 0; i < MIN(size, NAME_LENGTH_MAX); i++) {
		char c = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];
		bool plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
		if (!plain && !(label && (c == '.' || c == '-')))
			return false;
		label = c == '.' ? 0 : label + 1;
		if (label > LABEL_MAX)
			return false;
		out[i] = c;
		out[i + 1] = '\0';
	}
	return label && size <= NAME_LENGTH_MAX;
}

struct ip_prefix guest_prefix(int family)
{
	return family == AF_INET ? guest_v4 : guest_v6;
}

ip_t gateway_address(int family)
{
	ip_t gateway = ip_prefix_first(guest_prefix(family));
	gateway.s6_addr[sizeof gateway - 1]++;
	return gateway;
}

ip_t address_for_host(ip_t guests)
{
	int family = ip_family(guests);
	return ip_equal(guests, gateway_address(family)) ? ip_loopback(family) : guests;
}

ip_t address_for_guest(ip_t hosts)
{
	int family = ip_family(hosts);
	return ip_equal(hosts, ip_loopback(family)) ? gateway_address(family) : hosts;
}

static int listed_length(ip_t address)
{
	for (size_t i = 0; i < ARRAY_SIZE(restricted_ranges); i++)
		if (ip_prefix_contains(restricted_ranges[i], address))
			return restricted_ranges[i].length;
	return 0;
}

/* How long a rule's prefix must be to count as naming the address: 0 for a public one. */
static int naming_length(ip_t address)
{
	bool translated = ip_prefix_contains(nat64, address);
	if (translated || ip_prefix_contains(six_to_four, address)) {
		ip_t embedded;
		ip_from_bytes(AF_INET, address.s6_addr + (translated ? nat64 : six_to_four).length / 8,
			      sizeof(in_addr_t), &embedded);
		return listed_length(embedded) ? IP_BITS : 0;
	}
	return listed_length(address)
		       ?: ip_is_v4(address) || ip_prefix_contains(global_unicast, address) ? 0
											   : IP_BITS;
}

bool address_restricted(ip_t address)
{
	return naming_length(address);
}

static bool covers_port(const struct net_rule *rule, uint16_t port)
{
	if (!port || rule->port)
		return !port || port == rule->port;
	return rule->kind == RULE_ADDRESS || rule->kind == RULE_PUBLIC || port == PORT_HTTP ||
	       port == PORT_HTTPS;
}

static bool covers_name(const struct net_rule *rule, const char *name)
{
	if (rule->kind != RULE_DOMAIN)
		return rule->kind == RULE_NAME && !strcmp(rule->name, name);
	size_t length = strlen(name), suffix = strlen(rule->name);
	return length > suffix && !strcmp(name + length - suffix, rule->name) &&
	       strcmp(name, HOST_ALIAS) != 0;
}

static bool covers_address(const struct net_rule *rule, ip_t address)
{
	if (rule->kind != RULE_ADDRESS)
		return rule->kind == RULE_PUBLIC && !address_restricted(address);
	return ip_prefix_contains(rule->prefix, address) && rule->prefix.length >= naming_length(address);
}

bool rule_covers(const struct net_rule *rule, const char *name, uint16_t port)
{
	return covers_name(rule, name) && covers_port(rule, port);
}

bool policy_allows_name(const struct net_policy *policy, const char *name, uint16_t port)
{
	for (size_t i = 0; i < policy->count; i++)
		if (rule_covers(&policy->rules[i], name, port))
			return true;
	return false;
}

bool policy_inspects(const struct net_policy *policy, const char *name, uint16_t port)
{
	for (size_t i = 0; i < policy->count; i++)
		if (policy->rules[i].inspected && rule_covers(&policy->rules[i], name, port))
			return true;
	return false;
}

bool policy_allows_public(const struct net_policy *policy, uint16_t port)
{
	for (size_t i = 0; i < policy->count; i++)
		if (policy->rules[i].kind == RULE_PUBLIC && covers_port(&policy->rules[i], port))
			return true;
	return false;
}

bool policy_allows_address(const struct net_policy *policy, struct endpoint to)
{
	for (size_t i = 0; i < policy->count; i++)
		if (covers_address(&policy->rules[i], to.address) && covers_port(&policy->rules[i], to.port))
			return true;
	return false;
}

bool policy_allows_by_name(const struct net_policy *policy, const char *name, struct endpoint to)
{
	bool reachable = strcmp(name, HOST_ALIAS) ? !address_restricted(to.address)
						  : ip_equal(to.address, ip_loopback(ip_family(to.address)));
	return reachable && policy_allows_name(policy, name, to.port);
}

bool policy_resolves(const struct net_policy *policy, const char *name)
{
	if (policy_allows_name(policy, name, 0))
		return true;
	if (!strcmp(name, HOST_ALIAS))
		return policy_allows_address(policy, (struct endpoint){ ip_loopback(AF_INET) }) ||
		       policy_allows_address(policy, (struct endpoint){ ip_loopback(AF_INET6) });
	return policy_allows_public(policy, 0);
}
