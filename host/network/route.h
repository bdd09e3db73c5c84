/* Allowed connections that take more than one connect: those that the HTTP helper reads, those that go
 * through a proxy, and those to a name that the launcher looks up only now. */
#pragma once

#include "common/list.h"
#include "common/protocol/message.h"

struct launcher;

enum { CACHED_LOOKUPS_MAX = 64 };

/* Zeroed, there are none. */
struct routes {
	struct list pending;
	size_t count;
	uint64_t last_id;
	struct cached_lookup *cache; /* a ring */
	size_t cached_count;	     /* ever made */
};

/* Ends in MESSAGE_CONNECTED, with `stream` as its body. `host` is a name or an address. */
void route_start(struct launcher *l, const char *host, uint16_t port, struct message_stream stream);

/* For the resolver's answer to a query of type MESSAGE_CONNECT, and the helper's to HTTP_TUNNEL. */
void route_on_resolved(struct launcher *l, const struct message_lookup *found);
void route_on_tunnelled(struct launcher *l, uint64_t id, int status);

void routes_stop(struct launcher *l);
