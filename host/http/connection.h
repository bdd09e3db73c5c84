/* The helper's connections, from the launcher's message to their end. */
#pragma once

#include "common/list.h"
#include "host/http/relay.h"
#include "host/http/socks.h"

struct connection {
	struct peer peers[SIDE_COUNT];
	struct site site;
	enum {
		AWAITING_GREETING,
		GREETING_GUEST,
		GREETING_SERVER, /* the guest's handshake waits, until it is known which protocol they share
				  */
		ANSWERING_GUEST,
		RELAYING,
		CLOSING,
		LINGERING,
		TUNNELLING, /* it has only a server, which is a proxy */
	} state;
	uint64_t id; /* of a tunnel */
	enum socks_stage socks;
	bool tls_only, offers_http1, offers_http2;
	struct relay *relay;
	struct list busy; /* for the event loop */
};

/* Prepares TLS in both directions. Returns false if OpenSSL fails. */
bool connections_prepare(void);

/* For HTTP_RELAY or HTTP_TUNNEL. It takes the descriptors, unless it returns NULL. */
struct connection *connection_new(struct http_message *m);
void connection_free(struct connection *c);

/* Moves what it can without waiting, up to its share of a turn. */
enum connection_state { CONNECTION_WAITS, CONNECTION_HAS_MORE, CONNECTION_ENDED };
enum connection_state connection_run(struct connection *c);

/* In tunnel.c. The second returns false once the launcher has been told of the outcome. */
void tunnel_start(struct connection *c, bool socks);
bool tunnel_step(struct connection *c);
