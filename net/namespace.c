/* Creates and frees network namespaces, with their default settings and their loopback interface. */
#include "net/namespace.h"

#include <limits.h>

#include "base/core.h"
#include "common/heap.h"
#include "net/link/loopback.h"

static const struct net_settings default_settings = {
	.backlog_max = 4096,
	.send_buffer_default = 212992,
	.receive_buffer_default = 212992,
	.send_buffer_max = 4 << 20,
	.receive_buffer_max = 4 << 20,
	.ephemeral_ports = { 32768, 60999 },
	.first_unprivileged_port = 1024,
	.ping_groups = { 0, INT_MAX },
	.default_ttl = 64,
	.keep_alive_idle_s = 7200,
	.keep_alive_interval_s = 75,
	.keep_alive_probes = 9,
	.unix_datagram_backlog = 512,
};

struct net_ns *net_ns_new(struct user_ns *owner)
{
	AUTO_FREE struct net_ns *ns = kalloc(sizeof *ns);
	if (!ns || !(ns->loopback = loopback_new(ns)))
		return NULL;
	ns->refs = 1;
	ns->id = unique_id();
	ns->owner = user_ns_get(owner);
	ns->settings = default_settings;
	return steal(ns);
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
	list_for_each_safe(interface, &ns->interfaces, struct interface, link)
		interface_free(interface);
	user_ns_put(ns->owner);
	kfree(ns);
}

int net_ns_start_loopback(struct net_ns *ns)
{
	return interface_set_up(ns->loopback, true);
}
