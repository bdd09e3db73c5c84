/* The socket operations of netlink. The kernel is the only peer. */
#include "net/netlink/netlink.h"

#include "net/options.h"
#include "net/snapshot/snapshot.h"

static const struct int_option plain_options[] = {
	FLAG_OPTION(NETLINK_CAP_ACK, struct netlink_socket, short_acks),
	FLAG_OPTION(NETLINK_EXT_ACK, struct netlink_socket, extended_acks),
	FLAG_OPTION(NETLINK_GET_STRICT_CHK, struct netlink_socket, strict),
	FLAG_OPTION(NETLINK_PKTINFO, struct netlink_socket, want_info),
	FLAG_OPTION(NETLINK_NO_ENOBUFS, struct netlink_socket, no_overrun_errors),
	FLAG_OPTION(NETLINK_BROADCAST_ERROR, struct netlink_socket, broadcast_errors),
	{ 0 },
};

static struct netlink_socket *netlink_of(const struct socket *s)
{
	return container_of(s, struct netlink_socket, socket);
}

static bool port_taken(const struct socket *s, uint32_t port)
{
	list_for_each(other, &s->ns->netlink_sockets, struct netlink_socket, link)
		if (other->port == port && other->socket.protocol == s->protocol)
			return true;
	return false;
}

/* A process's first socket gets its pid, and others a negative number. */
static void ensure_port(struct caller *c, struct socket *s)
{
	for (uint32_t port = caller_pid_nr(c, c->pid); !netlink_of(s)->port;
	     port = (uint32_t)unique_id() | 1U << 31)
		if (!port_taken(s, port))
			netlink_of(s)->port = port;
}

static int check_address(const struct socket_address *address)
{
	return address->size >= sizeof address->nl && address->family == AF_NETLINK ? 0 : -EINVAL;
}

static int check_destination(const struct socket_address *address)
{
	return check_address(address) ?: address->nl.nl_pid || address->nl.nl_groups ? -EPERM : 0;
}

static int netlink_bind(struct caller *c, struct socket *s, const struct socket_address *address)
{
	struct netlink_socket *netlink = netlink_of(s);
	uint32_t port = address->nl.nl_pid;
	if (check_address(address) || (netlink->port && port != netlink->port))
		return -EINVAL;
	if (port && !netlink->port && port_taken(s, port))
		return -EADDRINUSE;
	netlink->port = port;
	netlink->groups = address->nl.nl_groups;
	ensure_port(c, s);
	return 0;
}

static int netlink_connect(struct caller *c, struct socket *s, const struct socket_address *address,
			   int flags)
{
	if (address->family == AF_UNSPEC)
		return 0;
	int err = check_destination(address);
	if (!err)
		ensure_port(c, s);
	return err;
}

static int netlink_peer_name(const struct socket *s, struct socket_address *out)
{
	*out = (struct socket_address){ .size = sizeof out->nl, .nl = { AF_NETLINK } };
	return 0;
}

static int netlink_name(const struct socket *s, struct socket_address *out)
{
	out->size = sizeof out->nl;
	out->nl = (struct sockaddr_nl){ AF_NETLINK, 0, netlink_of(s)->port, netlink_of(s)->groups };
	return 0;
}

static ssize_t netlink_send(struct caller *c, struct socket *s, struct socket_message *m)
{
	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	int err = !m->size ? -ENODATA : m->address.size ? check_destination(&m->address) : 0;
	if (err)
		return err;
	ensure_port(c, s);
	if (m->size > (size_t)s->options.send_buffer)
		return -EMSGSIZE;
	netlink_serve(c, netlink_of(s), reader_over(m->data, m->size));
	return m->size;
}

static ssize_t netlink_receive(struct caller *c, struct socket *s, struct socket_message *m)
{
	if (m->flags & MSG_OOB)
		return -EOPNOTSUPP;
	ssize_t result = datagram_queue_receive(c, s, &netlink_of(s)->replies, m);
	if (netlink_of(s)->want_info)
		control_append_int(&m->annotations, SOL_NETLINK, NETLINK_PKTINFO,
				   __builtin_ffs((int)m->address.nl.nl_groups));
	if (s->options.pass_credentials)
		control_append(&m->annotations, SOL_SOCKET, SCM_CREDENTIALS, &(struct ucred){ 0 },
			       sizeof(struct ucred));
	return result;
}

static uint32_t netlink_poll(struct socket *s)
{
	return socket_poll_state(s) | POLL_WRITABLE | POLLWRBAND |
	       (netlink_of(s)->replies.cost ? POLL_READABLE : 0);
}

static int netlink_set_option(struct caller *c, struct socket *s, int level, int name, struct reader value)
{
	struct netlink_socket *netlink = netlink_of(s);
	uint32_t number = 0;
	reader_copy(&value, &number, sizeof number);
	if (level != SOL_NETLINK)
		return -ENOPROTOOPT;
	if (name != NETLINK_ADD_MEMBERSHIP && name != NETLINK_DROP_MEMBERSHIP)
		return int_option_set(plain_options, netlink, name, number);
	uint32_t bit = number - 1 < 32 ? 1U << (number - 1) : 0;
	netlink->groups = name == NETLINK_ADD_MEMBERSHIP ? netlink->groups | bit : netlink->groups & ~bit;
	return number ? 0 : -EINVAL;
}

static int netlink_get_option(struct caller *c, struct socket *s, int level, int name, struct buffer *out)
{
	if (level != SOL_NETLINK)
		return -ENOPROTOOPT;
	if (name == NETLINK_LIST_MEMBERSHIPS)
		return netlink_of(s)->groups ? option_give_int(out, netlink_of(s)->groups) : 0;
	return int_option_get(plain_options, netlink_of(s), name, out);
}

static void netlink_close(struct socket *s)
{
	list_remove(&netlink_of(s)->link);
	datagram_queue_clear(&netlink_of(s)->replies);
}

static const struct socket_ops netlink_ops = {
	.bind = netlink_bind,
	.connect = netlink_connect,
	.name = netlink_name,
	.peer_name = netlink_peer_name,
	.send = netlink_send,
	.receive = netlink_receive,
	.poll = netlink_poll,
	.set_option = netlink_set_option,
	.get_option = netlink_get_option,
	.close = netlink_close,
};

int netlink_create(struct caller *c, struct net_ns *ns, int type, int protocol, struct socket **out)
{
	if (type != SOCK_RAW && type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	/* No device ever comes or goes, so a listener for uevents rightly hears nothing. */
	if (protocol != NETLINK_ROUTE && protocol != NETLINK_SOCK_DIAG &&
	    protocol != NETLINK_KOBJECT_UEVENT) {
		c->ops->unsupported(c, "netlink protocol", protocol);
		return -EPROTONOSUPPORT;
	}
	struct netlink_socket *netlink = socket_alloc(sizeof *netlink, &netlink_ops, ns);
	if (!netlink)
		return -ENOMEM;
	netlink->socket.type = type;
	netlink->socket.protocol = protocol;
	list_append(&ns->netlink_sockets, &netlink->link);
	*out = &netlink->socket;
	return 0;
}

static void *snapshot_netlink(struct snapshot *s, void *object)
{
	struct socket identity, *socket = object;
	socket_snapshot_identity(s, socket, &identity);
	snap_check(s, identity.family == AF_NETLINK, "family");
	if (s->loading)
		snapshot_try(
			s, netlink_create(s->caller, identity.ns, identity.type, identity.protocol, &socket),
			"make a socket");
	struct netlink_socket *netlink = netlink_of(socket);
	socket_snapshot_fields(s, socket, &identity);
	SNAP(s, "port", netlink->port);
	SNAP(s, "groups", netlink->groups);
	SNAP(s, "short_acks", netlink->short_acks);
	SNAP(s, "extended_acks", netlink->extended_acks);
	SNAP(s, "strict", netlink->strict);
	SNAP(s, "want_info", netlink->want_info);
	SNAP(s, "no_overrun_errors", netlink->no_overrun_errors);
	SNAP(s, "broadcast_errors", netlink->broadcast_errors);
	datagram_queue_snapshot(s, "reply", socket, &netlink->replies);
	return socket;
}

SNAPSHOT_TYPE(socket, netlink, &netlink_ops, snapshot_netlink);
