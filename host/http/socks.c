/* Asks a SOCKS proxy for a connection. A name is left to the proxy to resolve, as with an HTTP proxy. */
#include "host/http/socks.h"

#include <arpa/inet.h>
#include <errno.h>

enum { VERSION = 5, LOGIN_VERSION = 1, CONNECT = 1 };
enum { NO_LOGIN = 0, BY_PASSWORD = 2 };
enum { IPV4 = 1, NAME = 3, IPV6 = 4 };
enum { SUCCEEDED = 0, NOT_ALLOWED = 2 };

#define PUT_BYTES(out, ...) queue_append(out, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

enum socks_stage socks_start(const struct site *site, struct queue *out)
{
	if (settings.proxy_credentials[site->proxy])
		PUT_BYTES(out, VERSION, 2, NO_LOGIN, BY_PASSWORD);
	else
		PUT_BYTES(out, VERSION, 1, NO_LOGIN);
	return SOCKS_METHOD;
}

static void put_text(struct queue *out, const char *text, size_t size)
{
	PUT_BYTES(out, size);
	queue_append(out, text, size);
}

/* Returns false if there is no password, or one that the protocol has no room for. */
static bool put_login(const struct site *site, struct queue *out)
{
	const char *user = settings.proxy_credentials[site->proxy], *colon = user ? strchr(user, ':') : NULL;
	if (!colon || colon - user > UINT8_MAX || strlen(colon + 1) > UINT8_MAX)
		return false;
	PUT_BYTES(out, LOGIN_VERSION);
	put_text(out, user, colon - user);
	put_text(out, colon + 1, strlen(colon + 1));
	return true;
}

static void put_request(const struct site *site, struct queue *out)
{
	struct in6_addr address;
	PUT_BYTES(out, VERSION, CONNECT, 0);
	if (inet_pton(AF_INET, site->host, &address) > 0) {
		PUT_BYTES(out, IPV4);
		queue_append(out, &address, sizeof(struct in_addr));
	} else if (inet_pton(AF_INET6, site->host, &address) > 0) {
		PUT_BYTES(out, IPV6);
		queue_append(out, &address, sizeof address);
	} else {
		PUT_BYTES(out, NAME);
		put_text(out, site->host, strlen(site->host));
	}
	PUT_BYTES(out, site->port >> 8, site->port & UINT8_MAX);
}

/* Skips the rest of the last reply, which says where the proxy has connected from. */
static bool skip_endpoint(struct reader *in)
{
	uint8_t kind, size = sizeof(struct in_addr);
	if (!reader_skip(in, 1) || !reader_copy(in, &kind, 1) || (kind == NAME && !reader_copy(in, &size, 1)))
		return false;
	return reader_skip(in, (kind == IPV6 ? sizeof(struct in6_addr) : size) + sizeof(uint16_t));
}

int socks_read(enum socks_stage *stage, const struct site *site, struct reader *in, struct queue *out)
{
	struct reader rest = *in;
	struct {
		uint8_t version, code;
	} reply;
	if (!reader_copy(&rest, &reply, sizeof reply))
		return -EAGAIN;
	if (*stage != SOCKS_LOGIN && reply.version != VERSION)
		return 0;
	if (*stage == SOCKS_CONNECTION) {
		if (reply.code != SUCCEEDED)
			return reply.code == NOT_ALLOWED ? 403 : 502;
		if (!skip_endpoint(&rest))
			return -EAGAIN;
		*in = rest;
		return 200;
	}
	*in = rest;
	if (*stage == SOCKS_METHOD && reply.code == BY_PASSWORD) {
		*stage = SOCKS_LOGIN;
		return put_login(site, out) ? -EAGAIN : 407;
	}
	if (reply.code != SUCCEEDED) /* or, as a method, NO_LOGIN */
		return 407;
	*stage = SOCKS_CONNECTION;
	put_request(site, out);
	return -EAGAIN;
}
