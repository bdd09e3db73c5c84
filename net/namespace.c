/* Network namespaces. */
#include "net/namespace.h"

#include "base/core.h"
#include "base/heap.h"

struct net_ns *net_ns_new(struct user_ns *owner)
{
	struct net_ns *ns = kalloc(sizeof *ns);
	if (!ns)
		return NULL;
	ns->refs = 1;
	ns->id = unique_id();
	ns->owner = user_ns_get(owner);
	return ns;
}

struct net_ns *net_ns_get(struct net_ns *ns)
{
	ns->refs++;
	return ns;
}

void net_ns_put(struct net_ns *ns)
{
	if (!ns || --ns->refs)
		return;
	user_ns_put(ns->owner);
	kfree(ns);
}
