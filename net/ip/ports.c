/* Port tables: trees keyed by the local port, then the remote port, then a hash of the remote address. */
#include "net/ip/ports.h"

#include "base/bpf.h"

static uint64_t key_for(uint16_t port, struct endpoint remote)
{
	return (uint64_t)port << 48 |
	       (remote.port ? (uint64_t)remote.port << 32 | ip_hash(remote.address) : 0);
}

static struct inet_socket *if_on_port(struct tree_node *node, uint16_t port)
{
	struct inet_socket *inet = tree_entry(node, struct inet_socket, node);
	return inet && inet->local.port == port ? inet : NULL;
}

struct inet_socket *port_first(const struct tree *ports, uint16_t port)
{
	return if_on_port(tree_at_least(ports, key_for(port, (struct endpoint){ 0 })), port);
}

struct inet_socket *port_next(const struct inet_socket *inet)
{
	return if_on_port(tree_next(&inet->node), inet->local.port);
}

static bool covers_address(const struct inet_socket *inet, ip_t address)
{
	ip_t own = inet->local.address;
	if (!ip_is_any(own))
		return ip_equal(own, address);
	return ip_is_v4(address) ? !inet->options.v6_only : !ip_is_v4(own);
}

bool port_covers(const struct inet_socket *inet, ip_t address, const struct interface *interface)
{
	int device = inet->socket.options.device;
	return covers_address(inet, address) && (!device || device == interface->index);
}

static bool may_share(const struct inet_socket *inet, const struct inet_socket *holder)
{
	const struct socket_options *ours = &inet->socket.options, *theirs = &holder->socket.options;
	if (inet->shares_port || holder->shares_port)
		return true;
	if (ours->device && theirs->device && ours->device != theirs->device)
		return true;
	if (!covers_address(inet, holder->local.address) && !covers_address(holder, inet->local.address))
		return true;
	if (ours->reuse_address && theirs->reuse_address && holder->socket.state != TCP_LISTEN)
		return true;
	return ours->reuse_port && theirs->reuse_port && inet->socket.uid == holder->socket.uid;
}

static bool contested(const struct inet_socket *inet, uint16_t port)
{
	port_for_each(holder, inet->ports, port)
		if (holder != inet && !may_share(inet, holder))
			return true;
	return false;
}

bool port_contested(const struct inet_socket *inet)
{
	return contested(inet, inet->local.port);
}

/* The search starts at random and then moves on, so a port is not soon used again. Gives 0 for none. */
static uint16_t find_free_port(const struct inet_socket *inet)
{
	struct net_ns *ns = inet->socket.ns;
	int first = ns->settings.ephemeral_ports[0], last = ns->settings.ephemeral_ports[1];
	int own_first = (uint16_t)inet->options.port_range,
	    own_last = (uint32_t)inet->options.port_range >> 16;
	if (own_first >= first && own_first <= last)
		first = own_first;
	if (own_last >= first && own_last <= last)
		last = own_last;
	int count = last - first + 1;
	if (!ns->port_cursor)
		host_getrandom(&ns->port_cursor, sizeof ns->port_cursor);
	for (int tries = 0; tries < count; tries++) {
		uint16_t port = first + ns->port_cursor++ % count;
		if (!port_first(inet->ports, port))
			return port;
	}
	return 0;
}

int port_claim(struct inet_socket *inet, uint16_t port)
{
	if (port ? contested(inet, port) : !(port = find_free_port(inet)))
		return -EADDRINUSE;
	port_connect(inet, (struct endpoint){ inet->local.address, port }, inet->remote);
	return 0;
}

void port_release(struct inet_socket *inet)
{
	if (port_held(inet))
		tree_remove(inet->ports, &inet->node);
}

void port_connect(struct inet_socket *inet, struct endpoint local, struct endpoint remote)
{
	port_release(inet);
	inet->local = local;
	inet->remote = remote;
	tree_insert(inet->ports, &inet->node, key_for(local.port, remote));
}

void port_disconnect(struct inet_socket *inet)
{
	port_release(inet);
	inet->remote = (struct endpoint){ ip_any(inet->socket.family) };
	if (!inet->address_chosen)
		inet->local.address = inet->remote.address;
	if (inet->port_chosen)
		port_connect(inet, inet->local, inet->remote);
}

struct inet_socket *port_find_connected(const struct tree *ports, struct endpoint local,
					struct endpoint remote)
{
	uint64_t key = key_for(local.port, remote);
	tree_for_each_at(inet, ports, key, struct inet_socket, node)
		if (inet->socket.state != TCP_CLOSE && ip_equal(inet->local.address, local.address) &&
		    endpoint_equal(inet->remote, remote))
			return inet;
	return NULL;
}

static int buffer_assign(struct buffer *b, struct reader bytes)
{
	buffer_free(b);
	if (bytes.left) /* so that an empty one has no data */
		buffer_append(b, bytes.next, bytes.left);
	return b->failed ? -ENOMEM : 0;
}

static bool in_same_group(const struct inet_socket *a, const struct inet_socket *b)
{
	const struct socket *x = &a->socket, *y = &b->socket;
	return x->options.reuse_port && y->options.reuse_port && !a->remote.port && !b->remote.port &&
	       x->state == y->state && x->family == y->family && x->options.device == y->options.device &&
	       ip_equal(a->local.address, b->local.address);
}

/* Each member has a copy, so that the program outlasts the socket that brought it. */
int port_set_selector(struct inet_socket *inet, struct reader code)
{
	if (!inet->socket.options.reuse_port)
		return -EINVAL;
	bool had = inet->selector.size;
	int err = buffer_assign(&inet->selector, code);
	port_for_each(member, inet->ports, inet->local.port) {
		if (err || member == inet || !port_held(inet) || !in_same_group(inet, member))
			continue;
		had |= member->selector.size;
		err = buffer_assign(&member->selector, code);
	}
	return had || code.left ? err : -ENOENT;
}

/* Members are numbered in the order in which they were bound. A number past the last leaves the choice. */
static struct inet_socket *select_member(struct inet_socket *chosen, struct reader payload)
{
	const struct sock_filter *code = NULL;
	port_for_each(member, chosen->ports, chosen->local.port) {
		if (code || member->remote.port)
			break;
		if (in_same_group(chosen, member))
			code = (const struct sock_filter *)member->selector.data;
	}
	if (!code)
		return chosen;
	uint32_t index = bpf_run_on_packet(code, &(struct bpf_packet){ .body = payload });
	port_for_each(member, chosen->ports, chosen->local.port) {
		if (member->remote.port)
			break;
		if (in_same_group(chosen, member) && !index--)
			return member;
	}
	return chosen;
}

/* The closest match wins. Among equals, SO_REUSEPORT spreads the flows, and otherwise the newest wins. */
static uint64_t rank(const struct inet_socket *inet, struct endpoint remote)
{
	const struct socket *s = &inet->socket;
	uint64_t closeness =
		1 + 4 * !ip_is_any(inet->local.address) + 2 * !!s->options.device + (s->family == AF_INET);
	ip_t flow = { .s6_addr32 = { s->cookie, remote.port, ip_hash(remote.address) } };
	return closeness << 32 | (s->options.reuse_port ? ip_hash(flow) : 0);
}

struct inet_socket *port_find_bound(const struct tree *ports, int state, struct endpoint local,
				    struct endpoint remote, const struct interface *interface,
				    struct reader payload)
{
	struct inet_socket *best = NULL;
	port_for_each(inet, ports, local.port) {
		if (inet->remote.port)
			break;
		if (inet->socket.state == state && port_covers(inet, local.address, interface) &&
		    (!best || rank(inet, remote) >= rank(best, remote)))
			best = inet;
	}
	return best && best->socket.options.reuse_port ? select_member(best, payload) : best;
}
