/* Listening and accepting for the guest. */
#include "host/network/publish.h"

#include <netinet/tcp.h>

#include "host/launcher/backlog.h"
#include "host/say.h"

static void on_client(struct watch *watch, uint32_t events)
{
	struct publication *publication = container_of(watch, struct publication, listener);
	struct launcher *l = publication->launcher;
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
						.guest_port = publication->guest_port };
	backlog_announce(l, &event);
}

static const char *cure_for(int error)
{
	if (error == EADDRINUSE || error == EACCES)
		return "choose another host port, or 0 for any free one, as in -p 0:";
	return "name an address that this host has, as in -p 127.0.0.1:0:";
}

static void listen_on(struct publication *publication)
{
	struct ip_socket_address address = endpoint_to_host(publication->host);
	struct sockaddr *raw = &address.any;
	int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
	    setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof on) || bind(fd, raw, address.size) ||
	    listen(fd, SOMAXCONN) || getsockname(fd, raw, &(socklen_t){ address.size })) {
		int error = errno;
		fatal("cannot publish on %s: %s; %s%u", endpoint_print(publication->host).text,
		      strerror(error), cure_for(error), publication->guest_port);
	}
	if (!publication->host.port) {
		publication->host.port = endpoint_from_host(raw).port;
		say("port %u is published on %s", publication->guest_port,
		    endpoint_print(publication->host).text);
	}
	publication->listener = (struct watch){ .fd = fd, .ready = on_client };
}

void publish_listen(struct network_grants *grants)
{
	if (grants->publication_count > PUBLICATIONS_MAX)
		fatal("too many -p options; publish at most %d ports", PUBLICATIONS_MAX);
	for (size_t i = 0; i < grants->publication_count; i++)
		listen_on(&grants->publications[i]);
}

int64_t serve_listening(struct launcher *l, struct message *request, struct message *reply)
{
	struct network_grants *grants = &l->sandbox->network;
	if (!l->sandbox->mirrors_ports || grants->publication_count == PUBLICATIONS_MAX)
		return -EPERM;
	uint16_t port = request->stream.guest_port;
	struct ip_socket_address address = endpoint_to_host((struct endpoint){ ip_loopback(AF_INET), port });
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, &address.in, address.size) || listen(fd, SOMAXCONN)) {
		close(fd);
		return -EADDRINUSE; /* as it is if the guest has listened there before */
	}
	grants->publications[grants->publication_count++] =
		(struct publication){ .guest_port = port, .listener = { fd, on_client } };
	publish_resume(l);
	return 0;
}

void publish_resume(struct launcher *l)
{
	const struct network_grants *grants = &l->sandbox->network;
	for (size_t i = 0; i < grants->publication_count; i++) {
		grants->publications[i].launcher = l;
		watch_arm(&grants->publications[i].listener, POLLIN);
	}
}

void publish_stop(struct launcher *l)
{
	const struct network_grants *grants = &l->sandbox->network;
	for (size_t i = 0; i < grants->publication_count; i++)
		watch_cancel(&grants->publications[i].listener);
}
