/* Checks each lookup and connection of the guest against the rules, and tells the user which option would
 * have allowed one that is refused. */
#include "host/network/egress.h"

#include <netinet/tcp.h>
#include <stdio.h>

#include "common/hash.h"
#include "host/helpers/resolver.h"
#include "host/launcher/backlog.h"
#include "host/launcher/services.h"
#include "host/network/proxy.h"
#include "host/report/log.h"
#include "host/say.h"
#include "hostfilter/allowlist.h"

enum { LINE_SIZE = 3 * HOST_NAME_SIZE };

static const struct net_policy *policy_of(const struct launcher *l)
{
	return &l->sandbox->network.policy;
}

/* Each hint is named once, and the guest cannot fill the terminal with them. */
static void say_once(struct launcher *l, const char *lead, const char *hint)
{
	struct network_state *state = &l->network;
	if (l->sandbox->quiet || state->hint_count == HINTS_MAX)
		return;
	for (size_t i = 0; i < state->hint_count; i++)
		if (!strcmp(state->hints[i], hint))
			return;
	state->hints[state->hint_count++] = must_have(strdup(hint));
	say("%s%s%s", lead, hint, state->hint_count == HINTS_MAX ? " (no more refusals will be shown)" : "");
}

static void explain(struct launcher *l, const char *what, const char *hint)
{
	char lead[LINE_SIZE + sizeof "refused ; "];
	snprintf(lead, sizeof lead, "refused %s; ", what);
	say_once(l, lead, hint);
}

void egress_forget_hints(struct launcher *l)
{
	while (l->network.hint_count)
		free(l->network.hints[--l->network.hint_count]);
}

void egress_note(struct launcher *l, const char *line)
{
	say_once(l, "", line);
}

/* `host` is a name or, with port 0, may be a whole endpoint. */
static void suggest(struct launcher *l, const char *what, const char *host, uint16_t port)
{
	char hint[LINE_SIZE], suffix[sizeof ":65535"] = "";
	if (port && port != PORT_HTTP && port != PORT_HTTPS)
		snprintf(suffix, sizeof suffix, ":%u", port);
	if (!strcmp(host, "localhost")) { /* no rule can name it */
		explain(l, what, "the host's loopback is " HOST_ALIAS);
		return;
	}
	bool port_unknown = !port && !strcmp(host, HOST_ALIAS);
	snprintf(hint, sizeof hint, "to allow it, add --allow-net %s%s", host,
		 port_unknown ? ":PORT" : suffix);
	explain(l, what, hint);
}

#define resolved_for_each(entry, state)                       \
	for (struct resolved_name *entry = (state)->resolved; \
	     entry < (state)->resolved + MIN((state)->resolved_count, RESOLVED_NAMES_MAX); entry++)

static void remember_name(struct network_state *state, const char *name, ip_t address)
{
	resolved_for_each(entry, state)
		if (ip_equal(entry->address, address) && !strcmp(entry->name, name))
			return;
	struct resolved_name *added = &state->resolved[state->resolved_count++ % RESOLVED_NAMES_MAX];
	added->address = address;
	snprintf(added->name, sizeof added->name, "%s", name);
}

/* A name that the HTTP helper or a proxy serves has an address of its own in 240.0.0.0/8, which no network
 * uses. So the launcher knows which name a connection is for, and looks it up only then. */
static const struct ip_prefix virtual_range = { IPV4(240, 0, 0, 0), 8 };

static bool needs_virtual_address(const struct launcher *l, const char *name)
{
	return policy_inspects(policy_of(l), name, 0) || proxy_choose(l->sandbox->network.proxies, name, 0);
}

static bool is_taken_by_another(const struct network_state *state, ip_t address, const char *name)
{
	resolved_for_each(entry, state)
		if (ip_equal(entry->address, address) && strcmp(entry->name, name) != 0)
			return true;
	return false;
}

static void answer_virtually(struct launcher *l, const char *name)
{
	struct message event = { .type = MESSAGE_RESOLVED, .lookup.count = 1 };
	unsigned hash;
	HASH_FNV(name, strlen(name), hash);
	do
		*event.lookup.addresses =
			ip_from_v4(ip_to_v4(virtual_range.address) | htobe32(hash++ & IN_CLASSA_HOST));
	while (is_taken_by_another(&l->network, *event.lookup.addresses, name));
	remember_name(&l->network, name, *event.lookup.addresses);
	snprintf(event.lookup.name, sizeof event.lookup.name, "%s", name);
	backlog_announce(l, &event);
}

/* The guest hears only of addresses that it may use, so it cannot map the host's private networks. */
static void answer(struct launcher *l, const struct message_lookup *found, int err)
{
	struct message event = { .type = MESSAGE_RESOLVED };
	snprintf(event.lookup.name, sizeof event.lookup.name, "%s", found->name);
	for (size_t i = 0; i < MIN(found->count, ARRAY_SIZE(found->addresses)); i++) {
		struct endpoint to = { found->addresses[i] };
		if (policy_allows_by_name(policy_of(l), event.lookup.name, to))
			remember_name(&l->network, event.lookup.name, to.address);
		else if (!policy_allows_address(policy_of(l), to))
			continue;
		event.lookup.addresses[event.lookup.count++] = address_for_guest(to.address);
	}
	if (found->count && !event.lookup.count) {
		char what[LINE_SIZE];
		snprintf(what, sizeof what, "to look up %s, whose address is not a public one",
			 event.lookup.name);
		suggest(l, what, endpoint_print((struct endpoint){ found->addresses[0] }).text, 0);
		log_destination(l->sandbox->log, false, event.lookup.name);
	}
	event.result = event.lookup.count ? 0 : err ?: -ENOENT;
	backlog_announce(l, &event);
}

static void on_answer(struct watch *watch, uint32_t events)
{
	struct launcher *l = container_of(watch, struct launcher, network.answers);
	struct message found;
	int err = message_receive(watch->fd, &found, MSG_DONTWAIT);
	if (!err) {
		l->network.lookups--;
		found.lookup.name[sizeof found.lookup.name - 1] = '\0';
		if (found.type == MESSAGE_CONNECT)
			route_on_resolved(l, &found.lookup);
		else
			answer(l, &found.lookup, found.result);
	}
	if (!err || err == -EAGAIN)
		watch_arm(watch, POLLIN);
	else
		say("the resolver has died, so no more names can be looked up; please report it");
}

bool egress_ask_resolver(struct launcher *l, enum message_type type, const char *name)
{
	struct network_state *state = &l->network;
	struct message query = { type };
	snprintf(query.lookup.name, sizeof query.lookup.name, "%s", name);
	if (state->lookups == LOOKUPS_MAX || message_send(state->answers.fd, &query, MSG_DONTWAIT))
		return false;
	state->lookups++;
	return true;
}

int64_t serve_resolve(struct launcher *l, struct message *request, struct message *reply)
{
	struct message_lookup *lookup = &(struct message_lookup){ 0 };
	if (!host_name_normalise(request->lookup.name, strnlen(request->lookup.name, sizeof lookup->name),
				 lookup->name))
		return -EINVAL;
	if (!policy_resolves(policy_of(l), lookup->name)) {
		char what[LINE_SIZE];
		snprintf(what, sizeof what, "to look up %s", lookup->name);
		suggest(l, what, lookup->name, 0);
		log_destination(l->sandbox->log, false, lookup->name);
		answer(l, lookup, -EACCES);
	} else if (!strcmp(lookup->name, HOST_ALIAS)) {
		lookup->addresses[lookup->count++] = ip_loopback(AF_INET);
		lookup->addresses[lookup->count++] = ip_loopback(AF_INET6);
		answer(l, lookup, 0);
	} else if (needs_virtual_address(l, lookup->name)) {
		answer_virtually(l, lookup->name);
	} else if (!egress_ask_resolver(l, MESSAGE_RESOLVE, lookup->name)) {
		answer(l, lookup, -EAGAIN);
	}
	return 0;
}

/* The name that opens `to`; failing that, one that resolved to its address; failing that, NULL. */
static const char *find_name(struct launcher *l, struct endpoint to)
{
	const char *name = NULL;
	if (ip_equal(to.address, ip_loopback(ip_family(to.address))))
		return HOST_ALIAS;
	resolved_for_each(entry, &l->network)
		if (ip_equal(entry->address, to.address) &&
		    !(name && policy_allows_name(policy_of(l), name, to.port)))
			name = entry->name;
	return name;
}

static void log_connection(struct launcher *l, struct endpoint to, const char *name, bool allowed)
{
	char named[LINE_SIZE];
	snprintf(named, sizeof named, "%s:%u", name ?: "", to.port);
	log_destination(l->sandbox->log, allowed, name ? named : endpoint_print(to).text);
}

static void explain_connection(struct launcher *l, struct endpoint to)
{
	char what[LINE_SIZE];
	const char *name = find_name(l, to);
	if (name)
		snprintf(what, sizeof what, "a connection to %s:%u", name, to.port);
	else
		snprintf(what, sizeof what, "a connection to %s", endpoint_print(to).text);
	suggest(l, what, name ?: endpoint_print(to).text, name ? to.port : 0);
}

/* The guest's own writes decide the segments. */
int egress_connect(struct endpoint to)
{
	struct ip_socket_address address = endpoint_to_host(to);
	int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return errno == EAFNOSUPPORT ? -ENETUNREACH : -errno;
	socket_set_option(fd, SOL_TCP, TCP_NODELAY, true);
	if (!connect(fd, &address.any, address.size) || errno == EINPROGRESS)
		return fd;
	int err = -errno;
	close(fd);
	return err;
}

/* Whether an allowed connection takes more than one connect. A name that has its real addresses was found to
 * need no proxy. */
static bool needs_route(const struct launcher *l, struct endpoint to, const char *name)
{
	if (!name)
		return proxy_choose(l->sandbox->network.proxies,
				    endpoint_print((struct endpoint){ to.address }).text, to.port);
	return ip_prefix_contains(virtual_range, to.address) || policy_inspects(policy_of(l), name, to.port);
}

int64_t serve_connect(struct launcher *l, struct message *request, struct message *reply)
{
	struct endpoint to = { address_for_host(request->stream.address), request->stream.port };
	struct message event = { .type = MESSAGE_CONNECTED, .stream.id = request->stream.id };
	const char *name = find_name(l, to);
	bool is_virtual = name && ip_prefix_contains(virtual_range, to.address);
	bool by_address = policy_allows_address(policy_of(l), to);
	bool by_name = name && policy_allows_by_name(policy_of(l), name, to);
	if (is_virtual) {
		by_address = policy_allows_public(policy_of(l), to.port);
		by_name = policy_allows_name(policy_of(l), name, to.port);
	}
	if (to.port && !by_address && !by_name)
		explain_connection(l, to);
	log_connection(l, to, name, by_address || by_name);
	/* The host's loopback is one machine, whose services on other ports may go by any name. */
	event.stream.check_name =
		!by_address && (!ip_is_loopback(to.address) || to.port == PORT_HTTP || to.port == PORT_HTTPS);
	bool allowed = to.port && (by_address || by_name);
	if (allowed && needs_route(l, to, name)) {
		route_start(l, name ?: endpoint_print((struct endpoint){ to.address }).text, to.port,
			    event.stream);
		return 0;
	}
	event.fd = to.port ? -EACCES : -ECONNREFUSED;
	if (allowed)
		event.fd = egress_connect(to);
	event.has_fd = event.fd >= 0;
	event.result = MIN(event.fd, 0);
	backlog_announce(l, &event);
	return 0;
}

/* The first option fails on anything but a TCP socket. */
int64_t serve_tune(struct launcher *l, struct message *request, struct message *reply)
{
	const struct message_tuning *tuning = &request->tuning;
	int fd = request->fd;
	if (!request->has_fd || !(sandbox_features(l->sandbox) & FOR_NETWORK) ||
	    socket_set_option(fd, SOL_TCP, TCP_USER_TIMEOUT, tuning->user_timeout_ms))
		return -EINVAL;
	if (tuning->keep_alive) {
		socket_set_option(fd, SOL_TCP, TCP_KEEPIDLE, tuning->idle_s);
		socket_set_option(fd, SOL_TCP, TCP_KEEPINTVL, tuning->interval_s);
		socket_set_option(fd, SOL_TCP, TCP_KEEPCNT, tuning->probes);
	}
	socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, tuning->keep_alive);
	if (tuning->reset)
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = true },
			   sizeof(struct linger));
	return 0;
}

int64_t serve_refused(struct launcher *l, struct message *request, struct message *reply)
{
	const struct message_refused *refused = &request->refused;
	struct endpoint to = { address_for_host(refused->address), refused->port };
	char what[LINE_SIZE], name[HOST_NAME_SIZE];
	const char *asked_for = find_name(l, to);
	if (refused->why == REFUSED_NO_ROUTE) {
		explain_connection(l, to);
	} else if (refused->why == REFUSED_OWN_LOOPBACK) {
		snprintf(what, sizeof what, "a connection to %s, which is the sandbox's own",
			 endpoint_print(to).text);
		explain(l, what, "the host's loopback is " HOST_ALIAS);
	} else if (refused->why == REFUSED_DATAGRAM) {
		snprintf(what, sizeof what, "a datagram to %s", endpoint_print(to).text);
		explain(l, what, "--allow-net opens only TCP");
	} else if (host_name_normalise(refused->name, strnlen(refused->name, sizeof name), name) &&
		   !policy_allows_name(policy_of(l), name, to.port)) {
		snprintf(what, sizeof what, "a request for %s at %s", name, endpoint_print(to).text);
		suggest(l, what, name, to.port);
		asked_for = name;
	} else if (policy_inspects(policy_of(l), name, to.port)) {
		snprintf(what, sizeof what, "a request for %s at %s", name, endpoint_print(to).text);
		explain(l, what,
			"a host that has a secret or an HTTP rule is reached only at the address of its "
			"name");
		asked_for = name;
	} else {
		snprintf(what, sizeof what, "a request to %s that does not plainly name its server",
			 endpoint_print(to).text);
		suggest(l, what, endpoint_print(to).text, 0);
	}
	log_connection(l, to, asked_for, false);
	return 0;
}

static bool needs_resolver(const struct net_policy *policy)
{
	for (size_t i = 0; i < policy->count; i++) {
		const struct net_rule *rule = &policy->rules[i];
		if (rule->kind != RULE_ADDRESS &&
		    (rule->kind != RULE_NAME || strcmp(rule->name, HOST_ALIAS) != 0))
			return true;
	}
	return false;
}

int egress_start(struct launcher *l)
{
	struct network_state *state = &l->network;
	if (policy_of(l)->count)
		state->resolved = must_have(calloc(RESOLVED_NAMES_MAX, sizeof *state->resolved));
	if (http_helper_start(l))
		return -1;
	if (!needs_resolver(policy_of(l)) && !l->sandbox->network.proxies)
		return 0;
	if (resolver_start(&state->resolver))
		return -1;
	state->answers = (struct watch){ .fd = state->resolver.socket, .ready = on_answer };
	watch_arm(&state->answers, POLLIN);
	return 0;
}

void egress_stop(struct launcher *l)
{
	struct network_state *state = &l->network;
	routes_stop(l);
	http_helper_stop(l);
	if (state->resolver.pid) {
		watch_cancel(&state->answers);
		kill(state->resolver.pid, SIGKILL);
		helper_reap(&state->resolver);
	}
	egress_forget_hints(l);
	free(state->resolved);
}
