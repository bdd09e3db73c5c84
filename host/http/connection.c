/* Finds out what the guest speaks on a connection, makes both TLS handshakes, and runs the relay. */
#include "host/http/connection.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "common/buffer.h"
#include "host/http/authority.h"
#include "host/http/trust.h"
#include "hostfilter/host.h"

#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"
#define HTTP2_PREFACE "PRI "

enum { ROUNDS_PER_TURN = 8 };

static SSL_CTX *contexts[SIDE_COUNT];

static int on_client_hello(SSL *ssl, int *alert, void *unused)
{
	struct connection *c = SSL_get_app_data(ssl);
	if (c->state == ANSWERING_GUEST)
		return SSL_CLIENT_HELLO_SUCCESS;
	struct reader list = { 0 }, name;
	SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation, &list.next,
				  &list.left);
	reader_skip(&list, sizeof(uint16_t));
	while (list.left && reader_slice(&list, 1 + *list.next, &name)) {
		c->offers_http1 |=
			name.left == strlen(ALPN_HTTP1) && !memcmp(name.next, ALPN_HTTP1, name.left);
		c->offers_http2 |=
			name.left == strlen(ALPN_HTTP2) && !memcmp(name.next, ALPN_HTTP2, name.left);
	}
	return SSL_CLIENT_HELLO_RETRY;
}

static bool speaks_http2(const SSL *ssl)
{
	const uint8_t *name;
	unsigned size;
	SSL_get0_alpn_selected(ssl, &name, &size);
	return size == strlen("h2") && !memcmp(name, "h2", size);
}

static int choose_protocol(SSL *ssl, const uint8_t **name, uint8_t *size, const uint8_t *offers,
			   unsigned offers_size, void *unused)
{
	const struct connection *c = SSL_get_app_data(ssl);
	bool http2 =
		c->offers_http2 && (*c->site.failure ? !c->offers_http1 : speaks_http2(c->peers[SERVER].ssl));
	if (!http2 && !c->offers_http1)
		return SSL_TLSEXT_ERR_NOACK;
	const uint8_t *chosen = (const uint8_t *)(http2 ? ALPN_HTTP2 : ALPN_HTTP1);
	*size = *chosen;
	*name = chosen + 1;
	return SSL_TLSEXT_ERR_OK;
}

bool connections_prepare(void)
{
	SSL_CTX *guest = contexts[GUEST] = SSL_CTX_new(TLS_server_method());
	SSL_CTX *server = contexts[SERVER] = SSL_CTX_new(TLS_client_method());
	if (!guest || !server)
		return false;
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		SSL_CTX_set_min_proto_version(contexts[side], TLS1_2_VERSION);
		/* Many servers close with no notice. HTTP's own framing shows whether anything is missing. */
		SSL_CTX_set_options(contexts[side], SSL_OP_IGNORE_UNEXPECTED_EOF);
		SSL_CTX_set_options(contexts[side], SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
		SSL_CTX_set_mode(contexts[side], SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
		SSL_CTX_set_session_cache_mode(contexts[side], SSL_SESS_CACHE_OFF);
		SSL_CTX_set_security_level(contexts[side], 2);
	}
	/* The guest is on this machine, so it gets the cheapest cipher. */
	SSL_CTX_set_options(guest, SSL_OP_CIPHER_SERVER_PREFERENCE);
	SSL_CTX_set_ciphersuites(
		guest, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_256_GCM_SHA384");
	SSL_CTX_set_num_tickets(guest, 0);
	SSL_CTX_set_client_hello_cb(guest, on_client_hello, NULL);
	SSL_CTX_set_alpn_select_cb(guest, choose_protocol, NULL);

	SSL_CTX_set_verify(server, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_cert_verify_callback(server, trust_verify, NULL);
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(server), X509_V_FLAG_PARTIAL_CHAIN);
	return true;
}

struct connection *connection_new(struct http_message *m)
{
	bool tunnels = m->type == HTTP_TUNNEL;
	size_t needed = tunnels || *m->text ? 1 : 2;
	struct connection *c = m->fd_count == needed ? calloc(1, sizeof *c) : NULL;
	if (!c)
		return NULL;
	for (enum side side = 0; side < SIDE_COUNT; side++)
		c->peers[side] = (struct peer){ -1, .ended = true, .deaf = true };
	for (size_t i = 0; i < needed; i++)
		c->peers[tunnels ? SERVER : i] = (struct peer){ m->fds[i], .writable = true };
	m->fd_count = 0;
	c->site = (struct site){ .port = m->port, .proxy = m->proxy, .any_host = m->any_host };
	strcpy(c->site.host, m->host);
	snprintf(c->site.failure, sizeof c->site.failure, "%.1000s", m->text);
	c->id = m->id;
	c->tls_only = m->tls_only;
	if (tunnels)
		tunnel_start(c, m->socks);
	return c;
}

void connection_free(struct connection *c)
{
	if (c->relay)
		c->relay->ops->free(c->relay);
	peer_close(&c->peers[GUEST]);
	peer_close(&c->peers[SERVER]);
	list_remove(&c->busy);
	free(c);
}

/* From now on the helper answers every request itself. */
static void fail(struct connection *c, const char *what, const char *why)
{
	if (!*c->site.failure)
		snprintf(c->site.failure, sizeof c->site.failure, "%s %s: %s", what,
			 site_print(&c->site).text, why);
	peer_flush(&c->peers[SERVER]);
	peer_close(&c->peers[SERVER]);
}

static bool start_relay(struct connection *c, bool http2)
{
	c->state = RELAYING;
	c->relay = http2 ? http2_new(c->peers, &c->site) : http1_new(c->peers, &c->site);
	return c->relay;
}

static bool await_greeting(struct connection *c)
{
	struct peer *guest = &c->peers[GUEST], *server = &c->peers[SERVER];
	while (guest->in.size < strlen(HTTP2_PREFACE))
		if (!peer_read(guest))
			return !guest->ended && !server->hangs_up;
	if (*guest->in.data != SSL3_RT_HANDSHAKE) {
		if (c->tls_only)
			fail(c, "refused plain HTTP to", "its address is not a public one; use https://");
		bool http2 = !c->site.proxy && !memcmp(guest->in.data, HTTP2_PREFACE, strlen(HTTP2_PREFACE));
		return start_relay(c, http2);
	}
	c->site.tls = true;
	c->state = GREETING_GUEST;
	if (c->site.proxy) /* it has made no tunnel, and the user has been told if it refused one */
		return false;
	return peer_start_tls(guest, SSL_new(contexts[GUEST])) && SSL_set_app_data(guest->ssl, c) &&
	       authority_certify(guest->ssl, c->site.host);
}

static bool start_server_tls(struct connection *c)
{
	struct peer *server = &c->peers[SERVER];
	char offers[sizeof ALPN_HTTP2 ALPN_HTTP1];
	int size =
		sprintf(offers, "%s%s", c->offers_http2 ? ALPN_HTTP2 : "", c->offers_http1 ? ALPN_HTTP1 : "");
	c->state = *c->site.failure ? ANSWERING_GUEST : GREETING_SERVER;
	if (*c->site.failure)
		return true;
	if (!peer_start_tls(server, SSL_new(contexts[SERVER])))
		return false;
	SSL_set_hostflags(server->ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return SSL_set_tlsext_host_name(server->ssl, c->site.host) &&
	       SSL_set1_host(server->ssl, c->site.host) &&
	       !SSL_set_alpn_protos(server->ssl, (uint8_t *)offers, size);
}

static void explain_server_failure(struct connection *c)
{
	long verdict = SSL_get_verify_result(c->peers[SERVER].ssl);
	bool is_unknown = verdict == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
			  verdict == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN ||
			  verdict == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
			  verdict == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE;
	char why[256];
	snprintf(why, sizeof why, "%s%s", X509_verify_cert_error_string(verdict),
		 is_unknown ? "; to trust its authority, add --ca-bundle FILE" : "");
	if (verdict != X509_V_OK)
		fail(c, "refused the certificate of", why);
	else
		fail(c, "cannot speak TLS to",
		     ERR_reason_error_string(ERR_peek_error()) ?: "it closed the connection");
}

static bool greet_server(struct connection *c)
{
	SSL *ssl = c->peers[SERVER].ssl;
	int result = SSL_connect(ssl);
	if (result <= 0 && SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ)
		return !c->peers[GUEST].closed;
	if (result <= 0)
		explain_server_failure(c);
	ERR_clear_error();
	c->state = ANSWERING_GUEST;
	return true;
}

static void explain_guest_failure(const struct connection *c)
{
	int reason = ERR_GET_REASON(ERR_peek_error());
	char line[REASON_SIZE];
	snprintf(
		line, sizeof line,
		"a program does not trust the sandbox's certificate for %s; have it trust the authorities in "
		"$SSL_CERT_FILE",
		site_print(&c->site).text);
	if (reason == SSL_R_TLSV1_ALERT_UNKNOWN_CA || reason == SSL_R_SSLV3_ALERT_BAD_CERTIFICATE ||
	    reason == SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN)
		tell_user(line);
}

static bool greet_guest(struct connection *c)
{
	SSL *ssl = c->peers[GUEST].ssl;
	int result = SSL_accept(ssl), error = SSL_get_error(ssl, result);
	if (result > 0)
		return start_relay(c, speaks_http2(ssl));
	if (error == SSL_ERROR_WANT_CLIENT_HELLO_CB)
		return start_server_tls(c);
	if (error != SSL_ERROR_WANT_READ) {
		explain_guest_failure(c);
		c->state = CLOSING;
	}
	ERR_clear_error();
	return true;
}

static bool relay(struct connection *c)
{
	struct peer *guest = &c->peers[GUEST], *server = &c->peers[SERVER];
	uint64_t read_before = guest->bytes_read;
	bool had_room = peer_has_room(server);
	enum relay_state state = c->relay->ops->step(c->relay);
	/* What a guest has written before it left is still sent on, but nobody waits for the response. */
	bool deserted = (guest->closed || guest->deaf) && had_room && guest->bytes_read == read_before &&
			!peer_unsent(server);
	if (state == RELAY_GOING && !deserted)
		return true;
	if (state == RELAY_DONE)
		peer_say_goodbye(guest);
	peer_say_goodbye(server);
	c->relay->ops->free(c->relay);
	c->relay = NULL;
	c->state = CLOSING;
	return true;
}

/* A guest that is still sending must be able to finish, and then read why it has been refused. */
static bool close_gently(struct connection *c)
{
	struct peer *guest = &c->peers[GUEST], *server = &c->peers[SERVER];
	if (server->fd >= 0 && !peer_unsent(server))
		peer_close(server);
	if (c->state == CLOSING && !peer_unsent(guest)) {
		host_shutdown_sending(guest->fd);
		SSL_free(steal(guest->ssl));
		c->state = LINGERING;
	}
	if (!guest->ssl || SSL_is_init_finished(guest->ssl))
		peer_read(guest);
	queue_drop(&guest->in, guest->in.size);
	return c->state == CLOSING || !guest->ended || server->fd >= 0;
}

/* Returns false at its end. */
static bool step(struct connection *c)
{
	switch (c->state) {
	case AWAITING_GREETING:
		return await_greeting(c);
	case GREETING_GUEST:
	case ANSWERING_GUEST:
		return greet_guest(c);
	case GREETING_SERVER:
		return greet_server(c);
	case RELAYING:
		return relay(c);
	case CLOSING:
	case LINGERING:
		return close_gently(c);
	case TUNNELLING:
		return tunnel_step(c);
	}
	return false;
}

enum connection_state connection_run(struct connection *c)
{
	struct peer *guest = &c->peers[GUEST], *server = &c->peers[SERVER];
	for (int round = 0; round < ROUNDS_PER_TURN; round++) {
		uint64_t steps = guest->steps + server->steps;
		unsigned state = c->state;
		if (!step(c) || peer_failed(guest) || peer_failed(server))
			return CONNECTION_ENDED;
		peer_flush(server);
		peer_flush(guest);
		if (steps == guest->steps + server->steps && state == c->state) {
			peer_trim(guest);
			peer_trim(server);
			return CONNECTION_WAITS;
		}
	}
	return CONNECTION_HAS_MORE;
}
