/* What passes between the launcher and the HTTP helper. The helper reads hostile bytes, so the launcher
 * trusts nothing that it says. */
#pragma once

#include "common/policy/network.h"

/* The helper's settings are a file of strings, each ended by a NUL. Every setting is a key and then the
 * values that its comment names. */
#define SETTING_SECRET "secret"	      /* HOST[:PORT], the placeholder, the value */
#define SETTING_KEY "key"	      /* the private key of the authority, in hex */
#define SETTING_RULE "rule"	      /* as it was typed after --allow-http */
#define SETTING_PROXY "proxy"	      /* "http" or "https", and USER:PASSWORD, still percent-encoded */
#define SETTING_AUTHORITIES "trusted" /* the text of a --ca-bundle */
#define SETTING_HOST_BUNDLE "bundle"  /* the path of the host's own authorities */
#define SETTING_LOG "log"	      /* none: the launcher wants HTTP_LOG */

enum { SECRET_BYTES_MIN = 4, SECRET_BYTES_MAX = 16 << 10, METHOD_SIZE = 32 };

enum proxy_kind { PROXY_NONE, PROXY_HTTP, PROXY_HTTPS, PROXY_KIND_COUNT };

enum http_message_type {
	/* To the helper. */
	HTTP_WAKE,   /* start now, if it has yet to */
	HTTP_RELAY,  /* with the guest's socket and, unless `text` says why there is none, the server's */
	HTTP_TUNNEL, /* with a socket to a proxy, which is to connect it to the host */
	HTTP_FINISH, /* send on what the guest has written, and exit */

	/* To the launcher. */
	HTTP_TRUST,	/* with the file whose enum trust_file is `id`. These come first. */
	HTTP_TUNNELLED, /* `status` is the proxy's answer in HTTP's terms, or 0 if it gave none */
	HTTP_NOTE,	/* `text` is a line for the user */
	HTTP_LOG,	/* `text` is the path of a request that has ended */
};

struct http_message {
	uint32_t type, fd_count;
	int fds[2];
	uint64_t id;
	uint64_t request_bytes, response_bytes;
	uint32_t proxy; /* an enum proxy_kind: what the server's socket leads to */
	uint16_t port, status;
	bool socks;    /* the proxy that is to make a tunnel speaks SOCKS 5 */
	bool tls_only; /* the server has a restricted address, so it must prove its name */
	bool any_host; /* `host` is an address that is open whatever it is called */
	char host[HOST_NAME_SIZE], method[METHOD_SIZE], text[2048];
};

/* Each returns 0 or a negative errno. The sender keeps its descriptors. The receiver gets terminated strings.
 */
int http_message_send(int socket, const struct http_message *m, int flags);
int http_message_receive(int socket, struct http_message *m, int flags);

void http_message_close(struct http_message *m);
