/* Tells the netlink sockets that have joined a group of each change to a link, an address or a route. Each
 * keeps the kernel lock. */
#pragma once

#include "net/ip/route.h"

void netlink_notify_link(const struct interface *interface);
void netlink_notify_address(const struct interface *interface, struct ip_prefix prefix, bool added);
void netlink_notify_route(const struct route *route, bool added);
