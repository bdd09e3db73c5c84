/* Takes a connection through its steps: look up the host and judge its addresses, connect to it or to the
 * proxy, have the proxy open a tunnel, and give the socket to the sentry or to the HTTP helper. A tunnel goes
 * to the sentry as it is, so it costs nothing once it is open. */
#include "host/network/route.h"

#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>

#include "host/launcher/backlog.h"
#include "host/network/egress.h"
#include "host/network/proxy.h"
#include "host/report/log.h"
#include "host/say.h"
#include "hostfilter/host.h"

#define CACHE_LIFE_NS (30 * NS_PER_SEC)
/* Behind a proxy the host's name servers may never answer for outside names. */
#define PROXIED_LOOKUP_NS (500 * NS_PER_MS)
#define NEXT_ADDRESS_NS (3 * NS_PER_SEC)
#define TUNNEL_NS (60 * NS_PER_SEC)

enum { KEEPALIVE_SECONDS = 60 };

struct cached_lookup {
	struct message_lookup found;
	uint64_t expiry;
};

struct route {
	struct list link;
	struct launcher *launcher;
	struct message_stream stream;
	enum { FINDING_HOST, FINDING_PROXY, CONNECTING, TUNNELLING } state;
	struct http_message job; /* its host and port, and what the helper needs to know of it */
	bool inspected, plain;	 /* `plain`: the proxy gets requests, and makes no tunnel */
	enum proxy_kind proxy;
	struct message_lookup sought; /* the host or the proxy, and the addresses that may be tried */
	size_t tried;
	int error; /* of the last try */
	struct watch socket;
	struct timer timer;
};

static const struct net_policy *policy_of(const struct route *r)
{
	return &r->launcher->sandbox->network.policy;
}

static const struct proxy *proxy_of(const struct route *r)
{
	return &r->launcher->sandbox->network.proxies->list[r->proxy];
}

static void drop_socket(struct route *r)
{
	timer_stop(&r->timer);
	watch_cancel(&r->socket);
	if (r->socket.fd >= 0)
		close(r->socket.fd);
	r->socket.fd = -1;
}

static void route_free(struct route *r)
{
	drop_socket(r);
	list_remove(&r->link);
	r->launcher->network.routes.count--;
	free(r);
}

/* Gives the sentry a socket or a negative errno. */
static void finish(struct route *r, int fd)
{
	struct message event = { MESSAGE_CONNECTED, .has_fd = fd >= 0, .fd = fd, .result = MIN(fd, 0) };
	event.stream = r->stream;
	backlog_announce(r->launcher, &event);
	route_free(r);
}

/* The guest's own keep-alives and pings end at the helper. Without any, a NAT forgets a connection while its
 * server works on a long request, and nobody notices a server that has gone. */
static void keep_alive(int fd)
{
	socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
	socket_set_option(fd, SOL_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	socket_set_option(fd, SOL_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
}

/* The guest's connection leads to the helper, which gets the server's too if there is one. */
static void finish_by_helper(struct route *r)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair)) {
		finish(r, -errno);
		return;
	}
	r->job.type = HTTP_RELAY;
	r->job.proxy = r->plain ? PROXY_HTTP : PROXY_NONE;
	r->job.fds[r->job.fd_count++] = pair[1];
	if (r->socket.fd >= 0) {
		keep_alive(r->socket.fd);
		r->job.fds[r->job.fd_count++] = r->socket.fd;
	}
	r->socket.fd = -1;
	r->stream.check_name = false;
	bool sent = http_helper_send(r->launcher, &r->job);
	if (!sent)
		close(pair[0]);
	finish(r, sent ? pair[0] : -ENETDOWN);
}

static void succeed(struct route *r)
{
	if (r->inspected || r->plain) {
		finish_by_helper(r);
		return;
	}
	int fd = r->socket.fd;
	r->socket.fd = -1;
	finish(r, fd);
}

/* The helper answers an inspected host's requests all the same, with a refusal or with this reason. */
static __attribute__((format(printf, 3, 4))) void fail(struct route *r, int err, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsnprintf(r->job.text, sizeof r->job.text, format, args);
	va_end(args);
	drop_socket(r);
	if (r->inspected) {
		finish_by_helper(r);
		return;
	}
	if (r->proxy || err == -EACCES)
		egress_note(r->launcher, r->job.text);
	finish(r, err);
}

static void try_next_address(struct route *r)
{
	uint16_t port = r->proxy ? proxy_of(r)->port : r->job.port;
	drop_socket(r);
	r->state = CONNECTING;
	while (r->socket.fd < 0 && r->tried < r->sought.count) {
		int fd = egress_connect((struct endpoint){ r->sought.addresses[r->tried++], port });
		r->socket.fd = MAX(fd, -1);
		if (fd < 0 && !r->error)
			r->error = fd;
	}
	if (r->socket.fd >= 0) {
		watch_arm(&r->socket, POLLOUT);
		if (r->tried < r->sought.count)
			timer_start(&r->timer, deadline_after(NEXT_ADDRESS_NS));
	} else if (r->proxy) {
		fail(r, r->error, "cannot reach the proxy %s:%u that %s names: %s", r->sought.name, port,
		     proxy_of(r)->variable, strerror(-r->error));
	} else {
		fail(r, r->error, "cannot connect to %s:%u: %s", r->job.host, port, strerror(-r->error));
	}
}

static void open_tunnel(struct route *r)
{
	struct http_message m = r->job;
	m.type = HTTP_TUNNEL;
	m.proxy = r->proxy;
	m.socks = proxy_of(r)->socks;
	m.fds[0] = fcntl(r->socket.fd, F_DUPFD_CLOEXEC, 0);
	m.fd_count = m.fds[0] >= 0;
	r->state = TUNNELLING;
	timer_start(&r->timer, deadline_after(TUNNEL_NS));
	if (!m.fd_count || !http_helper_send(r->launcher, &m))
		finish(r, -ENETDOWN);
}

static void on_connected(struct watch *watch, uint32_t events)
{
	struct route *r = container_of(watch, struct route, socket);
	if (events & POLLERR) {
		ssize_t err = host_recvmsg(watch->fd, &(struct msghdr){ 0 }, MSG_DONTWAIT);
		r->error = r->error ?: err < 0 ? (int)err : -ECONNRESET;
		try_next_address(r);
	} else if (r->proxy && !r->plain) {
		open_tunnel(r);
	} else {
		succeed(r);
	}
}

static bool is_named_exactly(const struct route *r)
{
	const struct net_policy *policy = policy_of(r);
	for (const struct net_rule *rule = policy->rules; rule < policy->rules + policy->count; rule++)
		if (rule->inspected && rule->kind == RULE_NAME && rule_covers(rule, r->job.host, r->job.port))
			return true;
	return false;
}

/* Keeps the addresses that the rules open. A host that is named exactly may be at any address, if it proves
 * its name: an address rule would let the guest go round the helper. Returns false if none is left. */
static bool judge_addresses(struct route *r)
{
	struct message_lookup *found = &r->sought;
	size_t kept = 0;
	for (size_t i = 0; i < found->count; i++) {
		struct endpoint to = { found->addresses[i], r->job.port };
		if (policy_allows_by_name(policy_of(r), found->name, to) ||
		    policy_allows_address(policy_of(r), to))
			found->addresses[kept++] = to.address;
	}
	r->job.tls_only = !kept && is_named_exactly(r);
	if (kept)
		found->count = kept;
	return kept || r->job.tls_only;
}

/* Returns whether `sought` has the answer already. */
static bool look_up(struct route *r, const char *name)
{
	struct network_state *state = &r->launcher->network;
	struct message_lookup *sought = &r->sought;
	*sought = (struct message_lookup){ 0 };
	snprintf(sought->name, sizeof sought->name, "%s", name);
	if (!strcmp(name, HOST_ALIAS) || (r->state == FINDING_PROXY && !strcmp(name, "localhost"))) {
		sought->addresses[sought->count++] = ip_loopback(AF_INET);
		sought->addresses[sought->count++] = ip_loopback(AF_INET6);
	}
	if (sought->count || (sought->count = address_parse(name, sought->addresses)))
		return true;
	for (size_t i = 0; i < MIN(state->routes.cached_count, CACHED_LOOKUPS_MAX); i++) {
		const struct cached_lookup *cached = &state->routes.cache[i];
		bool will_do = cached->found.count || (r->proxy && r->state == FINDING_HOST);
		if (will_do && cached->expiry > monotonic_now() && !strcmp(cached->found.name, name)) {
			*sought = cached->found;
			return true;
		}
	}
	list_for_each(other, &state->routes.pending, struct route, link)
		if (other != r && other->state <= FINDING_PROXY && !strcmp(other->sought.name, name))
			return false;
	return !egress_ask_resolver(r->launcher, MESSAGE_CONNECT, name);
}

static void on_proxy_found(struct route *r)
{
	if (r->sought.count)
		try_next_address(r);
	else
		fail(r, -EHOSTUNREACH, "cannot find the proxy %s that %s names", r->sought.name,
		     proxy_of(r)->variable);
}

static void find_proxy(struct route *r)
{
	drop_socket(r);
	r->state = FINDING_PROXY;
	r->tried = r->error = 0;
	if (look_up(r, proxy_of(r)->host))
		on_proxy_found(r);
}

/* A name that the host cannot resolve is left to the proxy. */
static void on_host_found(struct route *r)
{
	struct endpoint first = { r->sought.addresses[0] };
	if (r->sought.count && !judge_addresses(r)) {
		log_destination(r->launcher->sandbox->log, false, r->job.host);
		fail(r, -EACCES,
		     "refused a connection to %s, whose address is not a public one; to allow it, add "
		     "--allow-net %s",
		     r->job.host, endpoint_print(first).text);
	} else if (r->proxy) {
		find_proxy(r);
	} else if (r->sought.count) {
		try_next_address(r);
	} else {
		fail(r, -EHOSTUNREACH, "cannot find the address of %s", r->job.host);
	}
}

static void remember_lookup(struct routes *routes, const struct message_lookup *found)
{
	routes->cache = routes->cache ?: must_have(calloc(CACHED_LOOKUPS_MAX, sizeof *routes->cache));
	size_t slot = 0, used = MIN(routes->cached_count, CACHED_LOOKUPS_MAX);
	while (slot < used && strcmp(routes->cache[slot].found.name, found->name) != 0)
		slot++;
	if (slot == used)
		slot = routes->cached_count++ % CACHED_LOOKUPS_MAX;
	routes->cache[slot] = (struct cached_lookup){ *found, deadline_after(CACHE_LIFE_NS) };
}

void route_on_resolved(struct launcher *l, const struct message_lookup *found)
{
	struct message_lookup bounded = *found;
	bounded.count = MIN(bounded.count, ARRAY_SIZE(bounded.addresses));
	remember_lookup(&l->network.routes, &bounded);
	list_for_each_safe(r, &l->network.routes.pending, struct route, link) {
		if (r->state > FINDING_PROXY || strcmp(r->sought.name, bounded.name) != 0)
			continue;
		r->sought = bounded;
		if (r->state == FINDING_HOST)
			on_host_found(r);
		else
			on_proxy_found(r);
	}
}

static void on_timeout(struct timer *timer)
{
	struct route *r = container_of(timer, struct route, timer);
	if (r->state == FINDING_HOST) {
		remember_lookup(&r->launcher->network.routes, &r->sought);
		find_proxy(r);
	} else if (r->state == CONNECTING) {
		r->error = r->error ?: -ETIMEDOUT;
		try_next_address(r);
	} else {
		fail(r, -ETIMEDOUT, "the proxy has not connected to %s:%u in time", r->job.host, r->job.port);
	}
}

/* Most proxies make tunnels only to port 443, and pass plain HTTP to many others. */
static bool fall_back_to_plain(struct route *r, int status)
{
	const struct proxy *plain = &r->launcher->sandbox->network.proxies->list[PROXY_HTTP];
	char line[2 * HOST_NAME_SIZE];
	if (status != 403 || r->job.port == PORT_HTTPS || !plain->variable || plain->socks)
		return false;
	snprintf(line, sizeof line,
		 "the proxy refused a tunnel to %s:%u with status 403, so only plain HTTP is tried",
		 r->job.host, r->job.port);
	egress_note(r->launcher, line);
	r->proxy = PROXY_HTTP;
	r->plain = true;
	find_proxy(r);
	return true;
}

void route_on_tunnelled(struct launcher *l, uint64_t id, int status)
{
	list_for_each(r, &l->network.routes.pending, struct route, link) {
		if (r->job.id != id || r->state != TUNNELLING)
			continue;
		const char *variable = proxy_of(r)->variable;
		if (status / 100 == 2)
			succeed(r);
		else if (!status)
			fail(r, -ECONNRESET, "the proxy that %s names gave no answer in %s", variable,
			     proxy_of(r)->socks ? "SOCKS 5" : "HTTP");
		else if (status == 407 || status == 401)
			fail(r, -ECONNREFUSED,
			     "the proxy refused with status %d; check the USER:PASSWORD@ in %s", status,
			     variable);
		else if (!fall_back_to_plain(r, status))
			fail(r, -ECONNREFUSED, "the proxy refused a tunnel to %s:%u with status %d",
			     r->job.host, r->job.port, status);
		return;
	}
}

/* What a proxy would take for an address or for itself, though it is written as a name. */
static bool is_disguised_address(const char *name)
{
	const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
	return (*last >= '0' && *last <= '9') || !strcmp(last, "localhost");
}

void route_start(struct launcher *l, const char *host, uint16_t port, struct message_stream stream)
{
	struct routes *routes = &l->network.routes;
	struct route *r = must_have(malloc(sizeof *r));
	*r = (struct route){ .launcher = l,
			     .stream = stream,
			     .job = { .id = ++routes->last_id, .port = port },
			     .proxy = proxy_choose(l->sandbox->network.proxies, host, port),
			     .socket = { -1, on_connected },
			     .timer.fire = on_timeout };
	snprintf(r->job.host, sizeof r->job.host, "%s", host);
	r->job.any_host = address_parse(host, &(ip_t){ 0 });
	r->inspected = policy_inspects(policy_of(r), host, port);
	r->plain = r->proxy && port == PORT_HTTP && !proxy_of(r)->socks;
	list_append(&routes->pending, &r->link);
	if (++routes->count > CONNECTS_MAX)
		finish(r, -ENOBUFS);
	else if (r->proxy && !r->job.any_host && is_disguised_address(host))
		fail(r, -EACCES, "refused a connection to %s, which a proxy would not take for a name", host);
	else if (look_up(r, host))
		on_host_found(r);
	else if (r->proxy)
		timer_start(&r->timer, deadline_after(PROXIED_LOOKUP_NS));
}

void routes_stop(struct launcher *l)
{
	list_for_each_safe(r, &l->network.routes.pending, struct route, link)
		route_free(r);
	free(steal(l->network.routes.cache));
}
