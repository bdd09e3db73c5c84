/* The caller's proxies, from HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
#pragma once

#include "common/buffer.h"
#include "host/http/channel.h"

struct proxy {
	const char *variable; /* NULL if there is no such proxy */
	char host[HOST_NAME_SIZE];
	uint16_t port;
	bool socks;		   /* it speaks SOCKS 5, and not HTTP */
	struct reader credentials; /* USER:PASSWORD, in the environment itself, which the sentry wipes */
};

struct proxies {
	struct proxy list[PROXY_KIND_COUNT];
	struct net_rule *exceptions;
	size_t exception_count;
};

/* NULL if the caller has no proxy, or with an error recorded. */
struct proxies *proxies_from_environment(void);

/* The proxy for a name or an address. Port 0 asks whether there is one for any port. `proxies` may be NULL.
 */
enum proxy_kind proxy_choose(const struct proxies *proxies, const char *host, uint16_t port);
