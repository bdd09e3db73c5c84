/* Enters a network namespace and opens the sockets through which a sandbox uses its interface, for --netns
 * and for sentry-oci. */
#include "host/network/netns.h"

#include <linux/if_packet.h>
#include <linux/netlink.h>
#include <sched.h>

#include "host/error.h"
#include "host/file.h"
#include "host/network/network.h"

enum { SOCKET_BUFFER_BYTES = 8 << 20 }; /* more than any window: the host drops what does not fit */

static int open_socket(int family, int flags, int protocol, const char *what)
{
	int fd = socket(family, SOCK_RAW | SOCK_CLOEXEC | flags, protocol);
	if (fd < 0)
		error_set("cannot open %s socket: %m; --netns needs root, and a host with packet sockets and "
			  "nftables",
			  what);
	return fd;
}

int netns_open_netlink(int protocol)
{
	return open_socket(AF_NETLINK, 0, protocol, protocol == NETLINK_ROUTE ? "a netlink" : "a netfilter");
}

int netns_enter(const char *path)
{
	AUTO_FD there = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (there < 0)
		return error_set(
			"cannot open the network namespace \"%s\": %m; name one like /run/netns/NAME", path);
	int here = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	if (here < 0)
		return error_set("cannot find this process's network namespace: %m; mount /proc");
	if (same_open_file(here, there))
		return error_set("\"%s\" is this process's own network, which would be cut off; name another "
				 "namespace",
				 path);
	if (setns(there, CLONE_NEWNET)) {
		if (errno == EINVAL)
			return error_set("\"%s\" is not a network namespace; name one like /run/netns/NAME",
					 path);
		return error_set("cannot enter the network namespace \"%s\": %m; --netns needs root", path);
	}
	return here;
}

/* A socket stays in the namespace where it was made. */
int netns_leave(int way_back)
{
	if (setns(way_back, CLONE_NEWNET))
		return error_set("cannot leave a network namespace: %m; --netns needs root");
	close(way_back);
	return 0;
}

/* The root of a user namespace gets only as much as the host's limit allows. */
static void enlarge(int socket, int forced, int plain)
{
	if (socket_set_option(socket, SOL_SOCKET, forced, SOCKET_BUFFER_BYTES))
		socket_set_option(socket, SOL_SOCKET, plain, SOCKET_BUFFER_BYTES);
}

static bool bind_packets(int socket, int index)
{
	struct packet_mreq groups = { index, PACKET_MR_ALLMULTI };
	struct sockaddr_ll address = { AF_PACKET, htobe16(ETH_P_ALL), index };
	enlarge(socket, SO_RCVBUFFORCE, SO_RCVBUF);
	enlarge(socket, SO_SNDBUFFORCE, SO_SNDBUF);
	return !socket_set_option(socket, SOL_PACKET, PACKET_VNET_HDR, true) &&
	       !socket_set_option(socket, SOL_PACKET, PACKET_IGNORE_OUTGOING, true) &&
	       !setsockopt(socket, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &groups, sizeof groups) &&
	       !bind(socket, (struct sockaddr *)&address, sizeof address);
}

int netns_take(struct netns *netns, const char *path)
{
	const char *name = netns->config.name;
	netns->packets = open_socket(AF_PACKET, SOCK_NONBLOCK, 0, "a packet");
	if (netns->packets < 0)
		return -1;
	int err = netns_block_host(netns);
	if (err == -EPERM || err == -EEXIST)
		return error_set(
			"cannot claim %s in \"%s\": another sandbox has it; give each a namespace of its own",
			name, path);
	if (err)
		return error_set(
			"cannot claim %s in \"%s\": %s; --netns needs Linux 5.13 or later, with nftables",
			name, path, strerror(-err));
	if (!bind_packets(netns->packets, netns->index))
		return error_set("cannot receive the packets of %s in \"%s\": %m", name, path);
	return 0;
}

static struct netns *find_only_interface(const char *path)
{
	AUTO_FD route = netns_open_netlink(NETLINK_ROUTE);
	struct netns *list;
	size_t count;
	if (route < 0 || netns_read_interfaces(route, path, &list, &count))
		return NULL;
	if (count == 1)
		return list;
	error_set("\"%s\" has %zu Ethernet interfaces that are up; --netns needs exactly one", path, count);
	return NULL;
}

struct netns *netns_take_over(const char *path)
{
	int way_back = netns_enter(path);
	struct netns *netns = way_back < 0 ? NULL : find_only_interface(path);
	if (!netns)
		return NULL;
	netns->netfilter = netns_open_netlink(NETLINK_NETFILTER);
	return netns->netfilter < 0 || netns_take(netns, path) || netns_leave(way_back) ? NULL : netns;
}
