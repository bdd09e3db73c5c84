/* A socket's multicast groups. Each function keeps the kernel lock. */
#pragma once

#include "net/ip/inet.h"

struct group_change {
	enum group_action {
		GROUP_JOIN = 1,
		GROUP_LEAVE,
		GROUP_JOIN_SOURCE,
		GROUP_LEAVE_SOURCE,
		GROUP_BLOCK_SOURCE,
		GROUP_UNBLOCK_SOURCE
	} action;
	ip_t group, source;
	int device; /* the index of an interface, or 0 to have one chosen */
};

/* Every interface is in this one. */
static inline ip_t all_hosts_group(int family)
{
	const ip_t v6 = { .s6_addr = { 0xff, 0x02, [15] = 1 } };
	return family == AF_INET ? ip_from_v4(htobe32(INADDR_ALLHOSTS_GROUP)) : v6;
}

int inet_change_group(struct inet_socket *inet, const struct group_change *change);
void inet_leave_groups(struct inet_socket *inet);

bool inet_in_group(const struct inet_socket *inet, ip_t group, const struct interface *interface);

/* Whether it gets a datagram for a group that some socket has joined. With IP_MULTICAST_ALL, which is the
 * default, it need not be a member itself. */
bool inet_hears_group(const struct inet_socket *inet, const struct ip_datagram *datagram);

/* Appends an ip_t for each group that the socket has joined on an interface. */
void inet_list_groups(const struct inet_socket *inet, const struct interface *interface, struct buffer *out);
