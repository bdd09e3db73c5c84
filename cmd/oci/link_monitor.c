/* Hands the engine's interfaces and Docker's name server to the sentry, and follows later changes. This runs
 * in the container's network namespace. */
#include "cmd/oci/link_monitor.h"

#include <linux/rtnetlink.h>
#include <sys/prctl.h>

#include "cmd/fatal.h"
#include "cmd/oci/bundle.h"
#include "cmd/oci/log.h"
#include "cmd/oci/proxy.h"
#include "cmd/oci/request.h"
#include "cmd/oci/userns.h"
#include "common/dns.h"
#include "host/cgroup/container.h"
#include "host/network/netns.h"
#include "host/path.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { SOCKET_LIST_BYTES_MAX = 64 << 10 };

struct network {
	const struct record *record;
	const char *path;
	int connection, route, netfilter;
	struct netns *taken;
	size_t count;
	bool relays, monitoring;
};

/* On a user-defined network, Docker listens at an address on the namespace's own loopback. */
static bool has_name_server(void)
{
	char *sockets = path_read("/proc/self/net/udp", SOCKET_LIST_BYTES_MAX, &(size_t){ 0 });
	char *wanted = text_of(": %08X:", docker_name_server().sin_addr.s_addr);
	bool found = sockets && strstr(sockets, wanted);
	free(sockets);
	free(wanted);
	return found;
}

static void relay_dns(const struct network *n)
{
	const struct sockaddr_in server = docker_name_server();
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, &server, sizeof server))
		fatal("cannot reach the engine's name server: %m");
	sentry_call(n->connection, (struct message){ MESSAGE_RELAY_DNS, .has_fd = true, .fd = fd },
		    "reach the name server");
	close(fd);
}

static const struct netns *find(const struct netns *list, size_t count, int index)
{
	for (size_t i = 0; i < count; i++)
		if (list[i].index == index)
			return &list[i];
	return NULL;
}

/* An interface may be gone again by the time that the monitor gets to it, and later changes must still be
 * followed. If it is not gone, the next change tries it again. */
static void pass_over(struct netns *interface)
{
	log_warning(error_take());
	interface->config.host_hears_dns = false;
	netns_release(interface);
	close(interface->packets);
	interface->index = 0;
}

static void hand_over(struct network *n, struct netns *interface)
{
	if (n->netfilter < 0) {
		n->netfilter = netns_open_netlink(NETLINK_NETFILTER);
		exit_on_error();
		client_keep_open(record_sandbox_path(n->record, ""), n->netfilter);
		exit_on_error();
	}
	const struct netns *before = find(n->taken, n->count, interface->index);
	interface->netfilter = n->netfilter;
	interface->packets = -1;
	interface->config.host_hears_dns = n->relays;
	if (!before && netns_take(interface, n->path) && n->monitoring) {
		pass_over(interface);
		return;
	}
	exit_on_error();
	/* Docker puts other questions to the host's servers from inside this namespace. */
	if (n->relays && !(before && before->config.host_hears_dns) && (errno = -netns_admit_dns(interface)))
		fatal("cannot let the engine's name server use %s: %m", interface->config.name);
	sentry_call(n->connection,
		    (struct message){ MESSAGE_INTERFACE, .has_fd = !before, .fd = interface->packets,
				      .interface = { interface->index, interface->config } },
		    "connect the container");
	close(interface->packets);
}

static void catch_up(struct network *n)
{
	size_t count;
	struct netns *found;
	netns_read_interfaces(n->route, n->path, &found, &count);
	exit_on_error();
	for (const struct netns *old = n->taken; old < n->taken + n->count; old++) {
		if (!old->index || find(found, count, old->index))
			continue;
		sentry_call(n->connection, (struct message){ MESSAGE_DETACH, .interface.index = old->index },
			    "disconnect the container");
		netns_release(old);
	}
	if (!n->relays && (n->relays = has_name_server()))
		relay_dns(n);
	for (size_t i = 0; i < count; i++)
		hand_over(n, &found[i]);
	netns_free_interfaces(n->taken, n->count);
	n->taken = found;
	n->count = count;
}

static int subscribe(void)
{
	const struct sockaddr_nl groups = { AF_NETLINK, .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
								     RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_IFADDR |
								     RTMGRP_IPV6_ROUTE };
	int changes = netns_open_netlink(NETLINK_ROUTE);
	exit_on_error();
	if (bind(changes, (const struct sockaddr *)&groups, sizeof groups))
		fatal("cannot watch the container's interfaces: %m");
	return changes;
}

/* The sentry sends nothing unasked, so the connection is readable only once the sandbox has ended. */
static _Noreturn void follow_changes(struct network *n, int changes)
{
	proxy_settle(&(struct proxy){ .terminal = -1, .detached = true });
	dup2(STDOUT_FILENO, STDERR_FILENO);
	prctl(PR_SET_NAME, "sentry-lookout"); /* scripts may match this name */
	container_cgroup_adopt(n->record->cgroup, getpid());
	exit_on_error();
	if ((errno = -allowlist_enforce(ROLE_LINK_MONITOR, 0)))
		fatal("cannot apply the link monitor's allowlist: %m");
	n->monitoring = true;
	struct pollfd watched[] = { { n->connection, POLLIN }, { changes, POLLIN } };
	while (ppoll(watched, ARRAY_SIZE(watched), NULL, NULL) < 0 || !watched[0].revents) {
		while (recv(changes, NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
			continue;
		catch_up(n);
	}
	_exit(0);
}

static _Noreturn void connect_network(const struct record *r)
{
	struct network n = { r, text_of("/proc/%d/ns/net", r->proxy.pid), container_connect(r),
			     .netfilter = -1 };
	close(netns_enter(n.path));
	exit_on_error();
	int changes = subscribe();
	n.route = netns_open_netlink(NETLINK_ROUTE);
	exit_on_error();
	catch_up(&n);
	if (n.count && !config_is_kubernetes(r->config) && !proxy_fork())
		follow_changes(&n, changes);
	_exit(0);
}

void link_monitor_start(const struct record *r)
{
	if (userns_fork(r))
		connect_network(r);
}
