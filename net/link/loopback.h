/* The loopback interface, which moves bytes between sockets without making packets. */
#pragma once

#include "net/interface.h"

struct interface *loopback_new(struct net_ns *ns); /* NULL means ENOMEM */

/* Counts a packet that loopback carries, as sent and as received. */
void loopback_count(struct net_ns *ns, ip_t to, int protocol, size_t size);
