/* What the user grants of the network, and the launcher's state in serving it. */
#pragma once

#include <arpa/inet.h>

#include "common/loop.h"
#include "common/protocol/sandbox.h"
#include "host/helpers/helper.h"
#include "host/network/http_helper.h"
#include "host/network/route.h"

struct published_port {
	struct endpoint host;
	uint16_t guest_port;
	bool awaits_guest; /* its clients stay in the host's queue until the guest listens */
	struct watch listener;
	struct launcher *launcher;
};

/* Each reads one option's value. It returns NULL, or what is wrong with it and what to write instead. */
const char *rule_parse(const char *text, struct net_rule *out);
const char *published_port_parse(const char *text, struct published_port *out);
const char *forwarded_port_parse(const char *text, struct forwarded_port *out);

bool address_parse(const char *text, ip_t *out);

/* "192.0.2.1:80" or "[2001:db8::1]:80"; for port 0, the bare address. */
struct endpoint_text {
	char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

struct endpoint_text endpoint_print(struct endpoint endpoint);

/* Between endpoints and the addresses of host sockets. */
struct ip_socket_address endpoint_to_host(struct endpoint endpoint);
struct endpoint endpoint_from_host(const struct sockaddr *address);

static inline int socket_set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof value);
}

/* That a name resolved to an address. */
struct resolved_name {
	ip_t address;
	char name[HOST_NAME_SIZE];
};

enum { RESOLVED_NAMES_MAX = 4096, HINTS_MAX = 32 };

struct network_state {
	struct helper_process resolver; /* none if no rule needs one */
	struct watch answers;
	size_t lookups;			/* under way */
	struct resolved_name *resolved; /* a ring */
	size_t resolved_count;		/* ever made */
	char *hints[HINTS_MAX];		/* those that the user has been shown */
	size_t hint_count;
	struct list backlog; /* events that the sentry has had no room for */
	size_t backlog_count;
	struct watch room;
	struct routes routes;
	struct http_helper http;
};
