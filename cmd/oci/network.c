/* The engine's interfaces, and Docker's name server. */
#include "cmd/oci/network.h"

#include <sched.h>

#include "cmd/host_path.h"
#include "cmd/netns.h"
#include "cmd/oci/client.h"
#include "cmd/oci/dns_relay.h"
#include "cmd/oci/log.h"
#include "hostfilter/host.h"

enum { SOCKET_LIST_BYTES_MAX = 64 << 10 };

/* On a user-defined network, Docker listens at an address on the namespace's own loopback. */
static bool has_name_server(const struct record *r)
{
	const char *sockets = path_read(text_of("/proc/%d/net/udp", r->stand_in.pid), SOCKET_LIST_BYTES_MAX,
					&(size_t){ 0 });
	return sockets && strstr(sockets, text_of(": %08X:", dns_relay_address().in.sin_addr.s_addr));
}

static int connect_to_name_server(const char *path)
{
	struct socket_address server = dns_relay_address();
	int here = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), there = open(path, O_RDONLY | O_CLOEXEC);
	int fd = setns(there, CLONE_NEWNET) ? -1
					    : socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setns(here, CLONE_NEWNET) || connect(fd, &server.in, sizeof server.in))
		fail("cannot reach the engine's name server: %m");
	close(here);
	close(there);
	return fd;
}

void network_hand_over(const struct record *r)
{
	const char *path = text_of("/proc/%d/ns/net", r->stand_in.pid);
	bool relays = has_name_server(r);
	for (int ordinal = 0, count = 1; ordinal < count; ordinal++) {
		/* Docker puts other questions to the host's servers from inside this namespace. */
		struct netns netns = { .ordinal = ordinal, .host_hears_dns = relays };
		count = netns_take_one(path, &netns);
		if (ordinal >= count)
			break;
		client_entrust(r, netns.claim);
		client_attach(r, &netns.config, netns.packets);
		close(netns.claim);
		close(netns.packets);
	}
	if (!relays)
		return;
	int server = connect_to_name_server(path);
	client_order(r, (struct packet){ ORDER_RELAY_DNS, .fds = { server }, .fd_count = 1 }, "start");
	close(server);
}
