/* Listens on the host for each published port, and passes the connections to the sentry. */
#include "host/network/publish.h"

#include <netinet/tcp.h>

#include "host/error.h"
#include "host/launcher/backlog.h"
#include "host/launcher/services.h"

static void on_client(struct watch *watch, uint32_t events)
{
	struct published_port *published = container_of(watch, struct published_port, listener);
	struct launcher *l = published->launcher;
	if (l->network.backlog_count)
		return; /* clients wait in the host's queue until the sentry has caught up */
	struct sockaddr_storage address;
	int fd = accept4(watch->fd, (struct sockaddr *)&address, &(socklen_t){ sizeof address },
			 SOCK_NONBLOCK | SOCK_CLOEXEC);
	watch_arm(watch, POLLIN);
	if (fd < 0)
		return;
	struct endpoint client = endpoint_from_host((struct sockaddr *)&address);
	struct message event = { .type = MESSAGE_ACCEPTED, .has_fd = true, .fd = fd };
	event.stream = (struct message_stream){ .address = client.address,
						.port = client.port,
						.guest_port = published->guest_port };
	backlog_announce(l, &event);
}

static const char *hint_for(int error)
{
	if (error == EADDRINUSE || error == EACCES)
		return "choose another host port, or 0 for any free one, as in -p 0:";
	return "name an address that this host has, as in -p 127.0.0.1:0:";
}

int publish_open(struct published_port *published)
{
	struct ip_socket_address address = endpoint_to_host(published->host);
	struct sockaddr *raw = &address.any;
	int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) ||
	    socket_set_option(fd, SOL_TCP, TCP_NODELAY, true) || bind(fd, raw, address.size) ||
	    listen(fd, SOMAXCONN) || getsockname(fd, raw, &(socklen_t){ address.size })) {
		int err = -errno;
		close(fd);
		return err;
	}
	published->host.port = endpoint_from_host(raw).port;
	published->listener = (struct watch){ .fd = fd, .ready = on_client };
	return 0;
}

static int listen_on(struct published_port *published)
{
	bool any_port = !published->host.port;
	int error = -publish_open(published);
	if (error)
		return error_set("cannot publish on %s: %s; %s%u", endpoint_print(published->host).text,
				 strerror(error), hint_for(error), published->guest_port);
	if (any_port)
		say("port %u is published on %s", published->guest_port,
		    endpoint_print(published->host).text);
	return 0;
}

int publish_listen(struct network_grants *grants)
{
	if (grants->published_count > PUBLISHED_PORTS_MAX)
		return error_set("too many -p options; publish at most %d ports", PUBLISHED_PORTS_MAX);
	for (size_t i = 0; i < grants->published_count; i++)
		if (listen_on(&grants->published[i]))
			return -1;
	return 0;
}

struct published_port publish_inherited(int fd, uint16_t guest_port)
{
	return (struct published_port){ .guest_port = guest_port,
					.awaits_guest = true,
					.listener = { fd, on_client } };
}

/* If the launcher mirrors ports, publishes one for good in its network namespace, which is the container's.
 * One that the guest has on its loopback stays on the loopback. */
int64_t serve_listening(struct launcher *l, struct message *request, struct message *reply)
{
	struct network_grants *grants = &l->sandbox->network;
	uint16_t port = request->stream.guest_port;
	for (size_t i = 0; i < grants->published_count; i++)
		if (grants->published[i].awaits_guest && grants->published[i].guest_port == port) {
			grants->published[i].awaits_guest = false;
			publish_resume(l);
		}
	if (!l->sandbox->mirrors_ports || grants->published_count >= PUBLISHED_PORTS_MAX)
		return -EPERM;
	ip_t local = ip_is_loopback(request->stream.address) ? ip_loopback(AF_INET) : ip_any(AF_INET);
	struct ip_socket_address address = endpoint_to_host((struct endpoint){ local, port });
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, &address.in, address.size) || listen(fd, SOMAXCONN)) {
		close(fd);
		return -EADDRINUSE; /* as it is if the guest has listened there before */
	}
	grants->published[grants->published_count++] =
		(struct published_port){ .guest_port = port, .listener = { fd, on_client } };
	publish_resume(l);
	return 0;
}

void publish_resume(struct launcher *l)
{
	const struct network_grants *grants = &l->sandbox->network;
	for (size_t i = 0; i < grants->published_count; i++) {
		grants->published[i].launcher = l;
		if (!grants->published[i].awaits_guest)
			watch_arm(&grants->published[i].listener, POLLIN);
	}
}

void publish_stop(struct launcher *l)
{
	const struct network_grants *grants = &l->sandbox->network;
	for (size_t i = 0; i < grants->published_count; i++)
		watch_cancel(&grants->published[i].listener);
}
