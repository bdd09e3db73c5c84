/* The multicast groups that a socket has joined, and the sources that it hears in each (RFC 3678). */
#include "net/ip/multicast.h"
#include "common/heap.h"
#include "net/snapshot/snapshot.h"

enum { GROUPS_MAX = 64, SOURCES_MAX = 10 };

struct membership {
	struct list link;
	ip_t group;
	const struct interface *interface;
	bool only_listed; /* it hears only its sources, and not all but them */
	size_t source_count;
	ip_t sources[SOURCES_MAX];
};

static struct membership *find_membership(const struct inet_socket *inet, ip_t group,
					  const struct interface *interface)
{
	list_for_each(membership, &inet->groups, struct membership, link)
		if (ip_equal(membership->group, group) && (!interface || membership->interface == interface))
			return membership;
	return NULL;
}

/* Gives the number of sources for one that is not listed. */
static size_t find_source(const struct membership *membership, ip_t source)
{
	size_t i = 0;
	while (i < membership->source_count && !ip_equal(membership->sources[i], source))
		i++;
	return i;
}

bool inet_in_group(const struct inet_socket *inet, ip_t group, const struct interface *interface)
{
	return find_membership(inet, group, interface);
}

bool inet_hears_group(const struct inet_socket *inet, const struct ip_datagram *datagram)
{
	ip_t group = datagram->to.address;
	const struct membership *membership = find_membership(inet, group, datagram->interface);
	if (!membership)
		return ip_is_v4(group) ? inet->options.multicast_all : inet->options.multicast_all6;
	bool listed = find_source(membership, datagram->from.address) < membership->source_count;
	return listed == membership->only_listed;
}

void inet_list_groups(const struct inet_socket *inet, const struct interface *interface, struct buffer *out)
{
	list_for_each(membership, &inet->groups, struct membership, link)
		if (membership->interface == interface)
			buffer_append(out, &membership->group, sizeof membership->group);
}

static void membership_free(struct membership *membership)
{
	list_remove(&membership->link);
	kfree(membership);
}

void inet_leave_groups(struct inet_socket *inet)
{
	list_for_each_safe(membership, &inet->groups, struct membership, link)
		membership_free(membership);
}

static struct membership *join(struct inet_socket *inet, ip_t group, const struct interface *interface)
{
	size_t count = 0;
	list_for_each(other, &inet->groups, struct membership, link)
		count++;
	struct membership *membership = count < GROUPS_MAX ? kalloc(sizeof *membership) : NULL;
	if (membership) {
		*membership = (struct membership){ .group = group, .interface = interface };
		list_append(&inet->groups, &membership->link);
	}
	return membership;
}

static int change_sources(struct membership *membership, enum group_action action, ip_t source)
{
	bool only_listed = action == GROUP_JOIN_SOURCE || action == GROUP_LEAVE_SOURCE;
	if (membership->source_count && membership->only_listed != only_listed)
		return -EINVAL;
	size_t at = find_source(membership, source);
	bool adds = action == GROUP_JOIN_SOURCE || action == GROUP_BLOCK_SOURCE;
	if (adds == (at < membership->source_count))
		return -EADDRNOTAVAIL;
	if (adds && at == SOURCES_MAX)
		return -ENOBUFS;
	membership->only_listed = only_listed;
	if (adds)
		membership->sources[membership->source_count++] = source;
	else
		membership->sources[at] = membership->sources[--membership->source_count];
	if (only_listed && !membership->source_count)
		membership_free(membership);
	return 0;
}

int inet_change_group(struct inet_socket *inet, const struct group_change *change)
{
	if (!ip_is_multicast(change->group))
		return -EINVAL;
	struct route_result route;
	bool routed = !route_find(inet->socket.ns, change->group, change->device, &route);
	struct membership *membership = find_membership(inet, change->group, routed ? route.interface : NULL);
	if (change->action == GROUP_LEAVE) {
		if (!membership)
			return -EADDRNOTAVAIL;
		membership_free(membership);
		return 0;
	}
	if (!routed)
		return -ENODEV;
	if (change->action == GROUP_JOIN && membership)
		return -EADDRINUSE;
	if (!membership && change->action != GROUP_JOIN && change->action != GROUP_JOIN_SOURCE)
		return -EINVAL;
	membership = membership ?: join(inet, change->group, route.interface);
	if (!membership)
		return -ENOBUFS;
	return change->action == GROUP_JOIN ? 0 : change_sources(membership, change->action, change->source);
}

/* A group on an interface that this sandbox lacks has no traffic. */
void inet_snapshot_groups(struct snapshot *s, struct inet_socket *inet)
{
	SNAP_LIST(s, "group", saved, &inet->groups, struct membership, link) {
		struct membership one = saved ? *saved : (struct membership){ 0 };
		SNAP_ABI(s, "address", one.group);
		one.interface = snapshot_interface(s, inet->socket.ns, one.interface);
		SNAP(s, "only_listed", one.only_listed);
		SNAP_COUNT(s, "source", i, one.source_count) {
			snap_check(s, i < SOURCES_MAX, "source");
			SNAP_ABI(s, "address", one.sources[i]);
			one.source_count = MAX(one.source_count, i + 1);
		}
		if (s->loading && one.interface)
			list_append(&inet->groups, snapshot_made(s, kmemdup(&one, sizeof one)));
	}
}
