/* Relays the requests of one connection of the guest's to one connection to its server. Both speak the same
 * version of HTTP. */
#pragma once

#include "host/http/exchange.h"
#include "host/http/peer.h"

enum side { GUEST, SERVER, SIDE_COUNT };

enum relay_state {
	RELAY_GOING,
	RELAY_DONE,   /* close once all has been sent */
	RELAY_BROKEN, /* the same, in a way that shows the guest that something is missing */
};

struct relay {
	const struct relay_ops *ops;
	struct peer *peers; /* one for each side. If the site has a failure, the server's is closed. */
	const struct site *site;
};

struct relay_ops {
	/* Reads what there is room for, and adds to what the peers have to send. */
	enum relay_state (*step)(struct relay *relay);
	void (*free)(struct relay *relay);
};

/* Each returns NULL for lack of memory. */
struct relay *http1_new(struct peer peers[SIDE_COUNT], const struct site *site);
struct relay *http2_new(struct peer peers[SIDE_COUNT], const struct site *site);
