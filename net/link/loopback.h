/* The loopback interface, which moves bytes between sockets without making packets. */
#pragma once

#include "net/interface.h"

struct interface *loopback_new(struct net_ns *ns); /* NULL means ENOMEM */
