/* Network namespaces. Each starts with a loopback interface, and costs one small allocation. */
#pragma once

#include "base/cred.h"

struct net_ns {
	int refs;
	uint64_t id;
	struct user_ns *owner;
};

struct net_ns *net_ns_new(struct user_ns *owner); /* NULL means ENOMEM */
struct net_ns *net_ns_get(struct net_ns *ns);
void net_ns_put(struct net_ns *ns);
