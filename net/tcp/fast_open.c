/* TCP Fast Open. On loopback, a first connection to a listener that offers it earns the cookie, and later
 * ones need not wait for the handshake. Elsewhere the data follows the handshake, as it does with a peer
 * that gives no cookie. */
#include "net/tcp/transport.h"

/* The bits of net.ipv4.tcp_fastopen. */
enum {
	CLIENT = 1,
	SERVER = 2,
	CLIENT_NEEDS_NO_COOKIE = 4,
	SERVER_NEEDS_NO_COOKIE = 0x200,
	EVERY_LISTENER = 0x400
};

bool tcp_opens_fast(struct tcp_socket *client)
{
	struct socket *s = tcp_base(client);
	if (client->transport != &tcp_loopback || s->state != TCP_ESTABLISHED)
		return false;
	struct tcp_socket *server = client->link;
	int setting = s->ns->settings.tcp_fast_open;
	if (!server || !(setting & SERVER) || !(server->options.fast_open_queue || setting & EVERY_LISTENER))
		return false;
	bool *cookie = &s->ns->fast_open_cookies[!ip_is_v4(client->inet.remote.address)];
	bool waived = setting & CLIENT_NEEDS_NO_COOKIE && setting & SERVER_NEEDS_NO_COOKIE;
	client->opened_fast = server->opened_fast = *cookie || waived;
	*cookie = true;
	return client->opened_fast;
}

int tcp_connect_for_send(struct caller *c, struct socket *s, const struct socket_message *m)
{
	if (!(s->ns->settings.tcp_fast_open & CLIENT) || (m->address.size && m->address.family == AF_UNSPEC))
		return -EOPNOTSUPP;
	if (!m->address.size)
		return tcp_of(s)->connected ? -EISCONN : -EINVAL;
	return tcp_connect(c, s, &m->address, m->flags | MSG_FASTOPEN);
}
