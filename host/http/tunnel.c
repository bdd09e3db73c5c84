/* Asks a proxy for a tunnel. The launcher keeps the socket, and hands it on once the proxy has agreed. */
#include <stdio.h>

#include "host/http/connection.h"
#include "host/http/http1_parser.h"
#include "hostfilter/host.h"

enum { ANSWER_BYTES_MAX = 32 << 10 };

static void put_connect(const struct site *site, struct queue *out)
{
	const char *password = settings.proxy_authorization[site->proxy];
	char authority[sizeof(struct site_text)];
	snprintf(authority, sizeof authority, strchr(site->host, ':') ? "[%s]:%u" : "%s:%u", site->host,
		 site->port);
	queue_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
	if (password)
		queue_printf(out, "Proxy-Authorization: %s\r\n", password);
	queue_printf(out, "\r\n");
}

void tunnel_start(struct connection *c, bool socks)
{
	c->state = TUNNELLING;
	if (socks)
		c->socks = socks_start(&c->site, &c->peers[SERVER].out);
	else
		put_connect(&c->site, &c->peers[SERVER].out);
}

static bool skip_body(struct http1_parser *parser)
{
	return parser->skips_body = true;
}

static bool accept_end(struct http1_parser *parser)
{
	return true;
}

static ssize_t receive(int fd, char *out, size_t size, int flags)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ out, size }, .msg_iovlen = 1 };
	return host_recvmsg(fd, &message, MSG_DONTWAIT | flags);
}

/* As socks_read. */
static int read_http(struct reader *in)
{
	static const struct http1_handlers handlers = { .head = skip_body, .end = accept_end };
	struct http1_parser parser = { 0 };
	struct queue rest = { (char *)in->next, (char *)in->next, in->left };
	http1_parser_start(&parser, HTTP_RESPONSE, &handlers);
	bool good = true;
	while (good && rest.size && !parser.complete)
		good = http1_parser_feed(&parser, &rest);
	http1_parser_free(&parser);
	if (!parser.complete)
		return good ? -EAGAIN : 0;
	reader_skip(in, in->left - rest.size);
	return parser.llhttp.status_code;
}

/* Returns the status, 0 if there will be none, or -EAGAIN. What follows the answer is the server's, and stays
 * in the socket. */
static int read_answer(struct connection *c)
{
	struct peer *proxy = &c->peers[SERVER];
	char bytes[ANSWER_BYTES_MAX];
	ssize_t size = receive(proxy->fd, bytes, sizeof bytes, MSG_PEEK);
	if (size <= 0)
		return size == -EAGAIN ? -EAGAIN : 0;
	struct reader in = reader_over(bytes, size);
	int status = c->socks ? socks_read(&c->socks, &c->site, &in, &proxy->out) : read_http(&in);
	if (in.left < (size_t)size)
		receive(proxy->fd, bytes, size - in.left, 0);
	bool can_go_on = !proxy->hangs_up && size < ANSWER_BYTES_MAX;
	return status == -EAGAIN && !can_go_on ? 0 : status;
}

bool tunnel_step(struct connection *c)
{
	int status = read_answer(c);
	if (status != -EAGAIN)
		tell_launcher(&(struct http_message){ HTTP_TUNNELLED, .id = c->id, .status = status });
	return status == -EAGAIN;
}
