/* The HTTP helper between a guest and a server that are both hostile. The first byte of the input has flags.
 * After it, "|>" begins a write of the guest's, and "|<" one of the server's. */
#include <sanitizer/lsan_interface.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/http/authority.h"
#include "host/http/connection.h"
#include "host/http/http1_parser.h"
#include "tests/fuzz/harness/fuzz.h"

#define SECRET "real/key+0123456"

enum { AS_IF_TLS = 1, SERVER_IS_PROXY = 2, NO_SERVER = 4, GUESSED_TOO_OFTEN = 8, TUNNEL = 16, SOCKS = 32 };

void fuzz_prepare(void)
{
	static char text[] = SETTING_SECRET "\0a.test\0placeholder01234\0" SECRET "\0" SETTING_RULE
					    "\0GET,POST a.test/open/*\0" SETTING_PROXY "\0http\0me:password";
	settings.key = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
	__lsan_disable(); /* the settings are never freed */
	EXPECT(settings_load(text, sizeof text) && connections_prepare() && authority_create());
	__lsan_enable();
}

static void run(struct connection **c, const int ends[SIDE_COUNT], struct queue received[SIDE_COUNT])
{
	for (bool more = true; more;) {
		for (enum side side = 0; *c && side < SIDE_COUNT; side++)
			peer_notify(&(*c)->peers[side], EPOLLIN | EPOLLOUT);
		enum connection_state state = *c ? connection_run(*c) : CONNECTION_WAITS;
		if (state == CONNECTION_ENDED)
			connection_free(steal(*c));
		more = state == CONNECTION_HAS_MORE;
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			char bytes[4096];
			for (ssize_t size; (size = read(ends[side], bytes, sizeof bytes)) > 0; more = true)
				queue_append(&received[side], bytes, size);
		}
	}
}

static bool check_request(struct http1_parser *parser)
{
	const char *method = head_get(&parser->fields, ":method"),
		   *target = head_get(&parser->fields, ":path");
	if (!strncmp(target, "http://", strlen("http://")))
		target = strchrnul(target + strlen("http://"), '/');
	char *path = strndup(target, strcspn(target, "?"));
	path[percent_decode(path, strlen(path))] = '\0';
	EXPECT(!strcmp(method, "GET") || !strcmp(method, "POST"));
	EXPECT(!strncmp(path, "/open/", strlen("/open/")) && !strstr(path, "/../") &&
	       !strstr(target, SECRET));
	EXPECT(head_count(&parser->fields, "host") == 1 && http1_framing_is_plain(parser));
	free(path);
	return !parser->llhttp.upgrade;
}

static bool check_body(struct http1_parser *parser, const char *data, size_t size)
{
	EXPECT(!memmem(data, size, SECRET, strlen(SECRET)));
	return true;
}

static bool accept_end(struct http1_parser *parser)
{
	return true;
}

/* All that the server gets is well-formed requests that the rule allows. */
static void check_requests(struct queue *sent)
{
	static const struct http1_handlers handlers = { check_request, check_body, accept_end };
	struct http1_parser parser = { 0 };
	while (sent->size && !parser.stopped) {
		http1_parser_start(&parser, HTTP_REQUEST, &handlers);
		bool good = http1_parser_feed(&parser, sent);
		EXPECT(good || parser.stopped || parser.llhttp.error == HPE_USER);
	}
	http1_parser_free(&parser);
}

static bool holds(const struct queue *bytes, const char *text)
{
	return bytes->size && memmem(bytes->data, bytes->size, text, strlen(text));
}

static struct connection *connect_both(uint8_t flags, int ends[SIDE_COUNT])
{
	struct http_message m = { HTTP_RELAY, SIDE_COUNT, .host = "a.test", .port = PORT_HTTPS };
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		int pair[2];
		EXPECT(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
		ends[side] = pair[0];
		m.fds[side] = pair[1];
	}
	m.proxy = flags & SERVER_IS_PROXY ? PROXY_HTTP : PROXY_NONE;
	if (flags & TUNNEL) {
		m.type = HTTP_TUNNEL;
		m.socks = flags & SOCKS;
		close(m.fds[GUEST]);
		m.fds[0] = m.fds[--m.fd_count];
	} else if (flags & NO_SERVER) {
		strcpy(m.text, "there is no server");
		close(m.fds[--m.fd_count]);
	}
	struct connection *c = connection_new(&m);
	c->site.tls = flags & AS_IF_TLS;
	settings.all_needles.prefixes_shown = flags & GUESSED_TOO_OFTEN ? UINT16_MAX : 0;
	return c;
}

void fuzz_one(struct reader input)
{
	int ends[SIDE_COUNT];
	uint8_t flags = TAKE(&input, uint8_t);
	struct connection *c = connect_both(flags, ends);
	struct queue received[SIDE_COUNT] = { 0 };
	AUTO_QUEUE said = { 0 };
	for (enum side side = GUEST; input.left;) {
		const uint8_t *bar = memchr(input.next, '|', input.left);
		struct reader piece = input;
		reader_slice(&input, bar ? (size_t)(bar - input.next) : input.left, &piece);
		struct msghdr message = { .msg_iov = &(struct iovec){ (void *)piece.next, piece.left },
					  .msg_iovlen = 1 };
		sendmsg(ends[side], &message, MSG_NOSIGNAL);
		if (side == GUEST)
			queue_append(&said, piece.next, piece.left);
		run(&c, ends, received);
		side = TAKE(&input, uint16_t) >> 8 == '<' ? SERVER : GUEST;
	}
	shutdown(ends[SERVER], SHUT_WR);
	if (c && flags & TUNNEL)
		peer_notify(&c->peers[SERVER], EPOLLRDHUP);
	run(&c, ends, received);
	shutdown(ends[GUEST], SHUT_RDWR);
	if (c)
		peer_notify(&c->peers[GUEST], EPOLLHUP);
	run(&c, ends, received);
	EXPECT(!c); /* nothing outlives its guest */

	bool is_http1 = !holds(&received[SERVER], "PRI *") && !(said.size && *said.data == SSL3_RT_HANDSHAKE);
	if (!holds(&said, "real")) {
		EXPECT(!holds(&received[GUEST], SECRET));
		EXPECT(flags & AS_IF_TLS || !holds(&received[SERVER], SECRET));
		if (is_http1 && !(flags & TUNNEL))
			check_requests(&received[SERVER]);
	}
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		queue_free(&received[side]);
		close(ends[side]);
	}
}
