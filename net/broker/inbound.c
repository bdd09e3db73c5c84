/* Passes connections that the launcher accepted on published ports to the guest. Each reaches whatever
 * listens on the guest's port, at any address. */
#include "net/broker/stream.h"

#include "net/ip/ports.h"

/* The guest sees the client's own address or, if that is of the other family, one that stands in for it. */
static bool find_endpoints(const struct stream *stream, int family, struct endpoint *local,
			   struct endpoint *remote)
{
	const struct interface *interface = stream->broker->interface;
	bool from_host = ip_is_loopback(stream->client.address);
	*remote = stream->client;
	if (ip_family(remote->address) != family)
		remote->address = from_host ? ip_loopback(family) : gateway_address(family);
	port_for_each(inet, &interface->ns->tcp_ports, stream->port) {
		*local = inet->local;
		if (ip_is_any(local->address))
			local->address = from_host ? ip_loopback(family) : guest_prefix(family).address;
		if (inet->remote.port)
			break;
		if (inet->socket.state == TCP_LISTEN && ip_family(local->address) == family &&
		    port_covers(inet, local->address, interface))
			return true;
	}
	return false;
}

static void admit(struct wait_entry *room, uint32_t events)
{
	struct stream *stream = container_of(room, struct stream, room);
	struct interface *interface = stream->broker->interface;
	struct endpoint local, remote;
	bool v4 = ip_is_v4(stream->client.address);
	bool found = find_endpoints(stream, v4 ? AF_INET : AF_INET6, &local, &remote) ||
		     find_endpoints(stream, v4 ? AF_INET6 : AF_INET, &local, &remote);
	struct tcp_socket *listener = found ? tcp_find_listener(interface, local, remote) : NULL;
	bool refused = listener && !tcp_takes_connection(listener, interface, local, remote,
							 interface->ns->settings.default_ttl);
	if (tcp_wait_if_full(listener, refused, room))
		return;
	struct tcp_socket *tcp = listener ? tcp_admit(listener, interface, local, remote) : NULL;
	if (!tcp) {
		stream_free(stream);
		return;
	}
	stream_attach(stream, tcp);
	watch_arm(&stream->host, POLLIN);
}

void broker_on_accepted(struct launcher_listener *listener, struct message *event)
{
	struct stream *stream =
		event->has_fd ? stream_new(container_of(listener, struct broker, accepted)) : NULL;
	if (!stream)
		return;
	event->has_fd = false;
	stream->host.fd = event->fd;
	stream->port = event->stream.guest_port;
	stream->client = (struct endpoint){ event->stream.address, event->stream.port };
	stream->room.wake = admit;
	admit(&stream->room, 0);
}
