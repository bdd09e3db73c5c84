/* The rules of --allow-net, and what follows from them. The launcher judges addresses with them, and the
 * sentry, which alone looks at the guest's bytes, judges server names. Nothing here has an effect. */
#pragma once

#include "common/address.h"

enum { HOST_NAME_SIZE = 256, LABEL_MAX = 63, PORT_HTTP = 80, PORT_HTTPS = 443 };

/* The name of the host's own loopback. To the guest that is the address of its gateway. */
#define HOST_ALIAS "host.sentry.internal"

struct net_rule {
	enum { RULE_NAME, RULE_DOMAIN, RULE_ADDRESS, RULE_PUBLIC } kind;
	const char *name; /* normalised; of a domain, with its leading dot */
	struct ip_prefix prefix;
	uint16_t port;	/* 0 stands for 80 and 443 after a name or a domain, and otherwise for all */
	bool inspected; /* it comes from a secret or an HTTP rule, so its connections go to the HTTP helper */
};

struct net_policy {
	struct net_rule *rules;
	size_t count;
};

/* A port of the host's loopback that the guest finds on its own. */
struct forwarded_port {
	uint16_t guest_port, host_port;
};

/* Lowers the case and drops a last dot. False if what is left is not a host's name. */
bool host_name_normalise(const char *text, size_t size, char out[HOST_NAME_SIZE]);

/* The two ends of the link to the broker, and between an address as the guest and as the host spell it. */
struct ip_prefix guest_prefix(int family);
ip_t gateway_address(int family);
ip_t address_for_host(ip_t guests);
ip_t address_for_guest(ip_t hosts);

/* Whether it is private, loopback, link-local, a metadata service's, or another spelling of such a one. */
bool address_restricted(ip_t address);

/* In all that follows, addresses are as the host spells them, and port 0 asks about any port. */

bool rule_covers(const struct net_rule *rule, const char *name, uint16_t port);
bool policy_resolves(const struct net_policy *policy, const char *name);
bool policy_allows_name(const struct net_policy *policy, const char *name, uint16_t port);
bool policy_inspects(const struct net_policy *policy, const char *name, uint16_t port);
bool policy_allows_public(const struct net_policy *policy, uint16_t port);
/* Whether it is open whatever it is called. */
bool policy_allows_address(const struct net_policy *policy, struct endpoint to);
/* Whether it is open because `name` resolved to it. */
bool policy_allows_by_name(const struct net_policy *policy, const char *name, struct endpoint to);
