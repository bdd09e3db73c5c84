/* The engine's interfaces, and Docker's name server. This runs in the container's network namespace. */
#include "cmd/oci/link_monitor.h"

#include <linux/rtnetlink.h>
#include <sys/prctl.h>

#include "cmd/oci/log.h"
#include "cmd/oci/proxy.h"
#include "host/cgroup/container.h"
#include "host/client/client.h"
#include "host/network/netns.h"
#include "host/path.h"
#include "hostfilter/host.h"

enum { SOCKET_LIST_BYTES_MAX = 64 << 10 };

struct network {
	const struct record *record;
	const char *path;
	int route, claim;
	struct netns *taken;
	size_t count;
	bool relays;
};

/* On a user-defined network, Docker listens at an address on the namespace's own loopback. */
static bool has_name_server(void)
{
	char *sockets = path_read("/proc/self/net/udp", SOCKET_LIST_BYTES_MAX, &(size_t){ 0 });
	char *wanted = text_of(": %08X:", name_server_address().sin_addr.s_addr);
	bool found = sockets && strstr(sockets, wanted);
	free(sockets);
	free(wanted);
	return found;
}

static void relay_dns(const struct record *r)
{
	const struct sockaddr_in server = name_server_address();
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, &server, sizeof server))
		fatal("cannot reach the engine's name server: %m");
	client_order(r, (struct packet){ ORDER_RELAY_DNS, .fds = { fd }, .fd_count = 1 }, "start");
	close(fd);
}

static const struct netns *find(const struct netns *list, size_t count, int index)
{
	for (size_t i = 0; i < count; i++)
		if (list[i].index == index)
			return &list[i];
	return NULL;
}

static void hand_over(struct network *n, struct netns *interface)
{
	if (n->claim < 0) {
		n->claim = netns_open_netlink(NETLINK_NETFILTER);
		exit_on_error();
		client_entrust(n->record, n->claim);
	}
	const struct netns *before = find(n->taken, n->count, interface->index);
	interface->netfilter = n->claim;
	interface->packets = -1;
	interface->config.host_hears_dns = n->relays;
	if (!before)
		netns_take(interface, n->path);
	exit_on_error();
	/* Docker puts other questions to the host's servers from inside this namespace. */
	if (n->relays && !(before && before->config.host_hears_dns) && (errno = -netns_admit_dns(interface)))
		fatal("cannot let the engine's name server use %s: %m", interface->config.name);
	client_wire(n->record, interface->index, &interface->config, interface->packets);
	close(interface->packets);
}

static void catch_up(struct network *n)
{
	size_t count;
	struct netns *found;
	netns_survey(n->route, n->path, &found, &count);
	exit_on_error();
	for (const struct netns *old = n->taken; old < n->taken + n->count; old++) {
		if (find(found, count, old->index))
			continue;
		client_order(n->record, (struct packet){ ORDER_DETACH, old->index }, "disconnect");
		netns_release(old);
	}
	if (!n->relays && (n->relays = has_name_server()))
		relay_dns(n->record);
	for (size_t i = 0; i < count; i++)
		hand_over(n, &found[i]);
	netns_survey_free(n->taken, n->count);
	n->taken = found;
	n->count = count;
}

static int subscribe(void)
{
	const struct sockaddr_nl groups = { AF_NETLINK, .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
								     RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_IFADDR |
								     RTMGRP_IPV6_ROUTE };
	int news = netns_open_netlink(NETLINK_ROUTE);
	exit_on_error();
	if (bind(news, (const struct sockaddr *)&groups, sizeof groups))
		fatal("cannot watch the container's interfaces: %m");
	return news;
}

/* The connection only tells it of the sandbox's end. */
static _Noreturn void be_lookout(struct network *n, int news, int connection)
{
	stand_in_settle(&(struct stand_in){ .terminal = -1, .detached = true });
	dup2(STDOUT_FILENO, STDERR_FILENO);
	prctl(PR_SET_NAME, "sentry-lookout");
	container_cgroup_adopt(n->record->cgroup, getpid());
	exit_on_error();
	struct pollfd watched[] = { { connection, POLLIN }, { news, POLLIN } };
	while (ppoll(watched, ARRAY_SIZE(watched), NULL, NULL) < 0 || !watched[0].revents) {
		while (recv(news, NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
			continue;
		catch_up(n);
	}
	_exit(0);
}

void network_hand_over(const struct record *r)
{
	struct network n = { r, text_of("/proc/%d/ns/net", r->stand_in.pid), .claim = -1 };
	int way_back = netns_enter(n.path);
	exit_on_error();
	int news = subscribe();
	n.route = netns_open_netlink(NETLINK_ROUTE);
	exit_on_error();
	catch_up(&n);
	if (n.count && !config_is_kubernetes(r->config)) {
		int connection = client_connect(r);
		if (!stand_in_fork())
			be_lookout(&n, news, connection);
		close(connection);
	}
	close(news);
	close(n.route);
	close(n.claim);
	netns_leave(way_back);
	exit_on_error();
}
