/* Connects the first container's network namespace to the outside: through the launcher's broker, or through
 * interfaces of the host's, which an engine may add and remove at any time. */
#include "boot/server.h"
#include "net/link/packet_socket.h"
#include "net/tcp/wire/wire.h"
#include "sentry/task.h"

#define FLUSH_STALL_NS (5 * NS_PER_SEC)

struct host_interface {
	struct list link;
	uint32_t index; /* on the host */
	struct wire *wire;
};

/* Takes the wire, which is NULL if there was no memory for it. */
static int attach(struct server *s, uint32_t index, struct wire *wire, const struct wire_config *config)
{
	if (!wire)
		return -ENOMEM;
	AUTO_FREE struct host_interface *interface = kalloc(sizeof *interface);
	int err = interface ? packet_socket_start(wire, s->net, config) : -ENOMEM;
	if (err) {
		packet_socket_stop(wire);
		return err;
	}
	*interface = (struct host_interface){ .index = index, .wire = wire };
	list_append(&s->interfaces, &steal(interface)->link);
	return 0;
}

/* The first container's init acts for the kernel from then on, also once its container has ended. */
static void start_host_sockets(struct server *s)
{
	s->proxies = (struct socket_proxies){ &s->deferred, &task_get(s->first->init)->caller };
	host_sockets_start(&s->host_sockets, &s->proxies, !s->sandbox->engine);
}

static void start_for_engine(struct server *s)
{
	if (!s->sandbox->mirrors_ports && !s->sandbox->network.published_count)
		return;
	s->net->mirrored = true;
	s->mirror = (struct broker){ s->net, .interface = s->net->loopback,
				     .accepted = { MESSAGE_ACCEPTED, broker_on_accepted } };
	launcher_listen(&s->mirror.accepted);
}

static int start_broker(struct server *s, const struct network_grants *grants)
{
	int err = broker_start(s->net, &grants->policy, grants->published_count || s->sandbox->box);
	if (err)
		return err;
	s->net->broker->forwarded = grants->forwarded;
	s->net->broker->forwarded_count = grants->forwarded_count;
	return 0;
}

int network_start(struct server *s)
{
	const struct sandbox *sandbox = s->sandbox;
	s->net = net_ns_get(s->first->init->ns.net);
	if (sandbox->engine || sandbox->host_socket_count)
		start_host_sockets(s);
	if (sandbox->wire)
		return attach(s, 0, s->wire, sandbox->wire);
	if (!sandbox->engine || sandbox->network.policy.count)
		return start_broker(s, &sandbox->network);
	start_for_engine(s);
	return 0;
}

int network_open_listener(struct task *t, const struct passed_listener *listener)
{
	struct socket_address address = {
		sizeof address.in, .in = { AF_INET, htobe16(listener->port), { htobe32(INADDR_LOOPBACK) } }
	};
	if (listener->family == AF_INET6)
		address = (struct socket_address){ sizeof address.in6,
						   .in6 = { AF_INET6, htobe16(listener->port),
							    .sin6_addr = IN6ADDR_LOOPBACK_INIT } };
	struct caller *root = &t->container->init->caller; /* the port may be a privileged one */
	AUTO(file) f = NULL;
	int err = socket_create(root, t->ns.net, listener->family, SOCK_STREAM, 0, 0, &f);
	err = err ?: socket_bind(root, socket_of(f), &address);
	err = err ?: socket_listen(root, socket_of(f), SOMAXCONN);
	int result = err ?: fd_table_install_at(&t->caller, t->files, listener->number, f, false);
	return MIN(result, 0);
}

static struct host_interface *find_interface(const struct server *s, uint32_t index)
{
	list_for_each(interface, &s->interfaces, struct host_interface, link)
		if (interface->index == index)
			return interface;
	return NULL;
}

struct message handle_interface(struct client *client, struct message *request)
{
	struct server *s = client->server;
	const struct message_interface *wanted = &request->interface;
	const struct host_interface *known = find_interface(s, wanted->index);
	if (!request->has_fd)
		return reply_unless(known ? wire_configure(known->wire, &wanted->config) : -ENODEV,
				    "change an interface");
	if (known || !s->net)
		return reply_unless(known ? -EEXIST : -ENETDOWN, "take over an interface");
	struct wire *wire = packet_socket_open(request->fd, false);
	request->has_fd = !wire;
	return reply_unless(attach(s, wanted->index, wire, &wanted->config), "take over an interface");
}

struct message handle_detach(struct client *client, struct message *request)
{
	AUTO_FREE struct host_interface *interface = find_interface(client->server, request->interface.index);
	if (!interface)
		return reply_unless(-ENODEV, "remove an interface");
	list_remove(&interface->link);
	packet_socket_stop(interface->wire);
	return reply_of(0);
}

struct message handle_relay_dns(struct client *client, struct message *request)
{
	struct server *s = client->server;
	int err = -EINVAL;
	if (request->has_fd && s->proxies.caller && !s->dns_relay.proxies)
		err = dns_relay_start(&s->dns_relay, &s->proxies, s->net, request->fd);
	if (!err)
		request->has_fd = false;
	return reply_unless(err, "relay DNS");
}

static size_t count_unsent(const struct server *s)
{
	size_t unsent = s->net->broker ? broker_unsent(s->net->broker) : 0;
	list_for_each(interface, &s->interfaces, struct host_interface, link)
		unsent += tcp_wire_unsent(interface->wire);
	return unsent;
}

/* The launcher may bring s->flush_end_ns forward meanwhile. */
void network_flush(struct server *s)
{
	if (!s->net)
		return;
	socket_proxies_flush(&s->proxies);
	struct timer timeout = { 0 };
	uint64_t stall_ns = 0;
	for (size_t least = SIZE_MAX, unsent; (unsent = count_unsent(s));
	     kernel_run_once(s->deferred.kernel)) {
		if (unsent < least)
			stall_ns = deadline_after(FLUSH_STALL_NS);
		if (monotonic_now() >= MIN(stall_ns, s->flush_end_ns))
			break;
		timer_start(&timeout, MIN(stall_ns, s->flush_end_ns));
		least = MIN(least, unsent);
	}
	timer_stop(&timeout);
	list_for_each(interface, &s->interfaces, struct host_interface, link)
		tcp_wire_halt(interface->wire);
}
