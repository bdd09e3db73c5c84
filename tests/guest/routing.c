/* A network namespace of one's own: its routes, notifications, settings and counters. */
#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

static void start_loopback(void)
{
	OK(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS,
		 &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }));
}

static void enter_network(void)
{
	OK(unshare(CLONE_NEWNET));
	start_loopback();
}

static int listening_to(uint32_t groups)
{
	int fd = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
	OK(bind(fd, (struct sockaddr *)&(struct sockaddr_nl){ AF_NETLINK, .nl_groups = groups },
		sizeof(struct sockaddr_nl)));
	return fd;
}

static struct nlmsghdr *next_message(int fd)
{
	static _Alignas(struct nlmsghdr) char message[8192];
	OK(recv(fd, message, sizeof message, 0));
	return (struct nlmsghdr *)message;
}

/* Returns the errno of a request about a /24. */
static int change_route(int type, int flags, int kind, const char *network)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg route;
		struct {
			struct rtattr header;
			uint32_t value;
		} destination, interface;
	} request = {
		{ sizeof request, type, NLM_F_REQUEST | NLM_F_ACK | flags },
		{ AF_INET, 24, .rtm_table = RT_TABLE_MAIN, .rtm_scope = RT_SCOPE_LINK, .rtm_type = kind },
		{ { 8, RTA_DST }, inet_addr(network) },
		{ { 8, RTA_OIF }, kind == RTN_UNICAST },
	};
	int fd = listening_to(0);
	OK(send(fd, &request, sizeof request, 0));
	return -((struct nlmsgerr *)NLMSG_DATA(next_message(fd)))->error;
}

static int connect_udp(const char *to)
{
	struct sockaddr_in address = { AF_INET, htons(9), { inet_addr(to) } };
	int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
	return connect(fd, &address, sizeof address) ?: fd;
}

ROOT_TEST(routes_are_added_used_announced_and_deleted)
{
	enter_network();
	const int create = NLM_F_CREATE | NLM_F_EXCL;
	int monitor = listening_to(RTMGRP_IPV4_ROUTE);
	FAILS(connect_udp("198.51.100.1"), ENETUNREACH);
	EQUAL(change_route(RTM_NEWROUTE, create, RTN_UNICAST, "198.51.100.1"), EINVAL);
	EQUAL(change_route(RTM_NEWROUTE, create, RTN_UNICAST, "198.51.100.0"), 0);
	EQUAL(change_route(RTM_NEWROUTE, create, RTN_UNICAST, "198.51.100.0"), EEXIST);
	EQUAL(next_message(monitor)->nlmsg_type, RTM_NEWROUTE);
	CHECK(strstr(text_of("/proc/net/route"), "006433C6"));
	OK(connect_udp("198.51.100.1"));
	EQUAL(change_route(RTM_DELROUTE, 0, RTN_UNICAST, "198.51.100.0"), 0);
	EQUAL(change_route(RTM_DELROUTE, 0, RTN_UNICAST, "198.51.100.0"), ESRCH);
	EQUAL(next_message(monitor)->nlmsg_type, RTM_DELROUTE);
	EQUAL(change_route(RTM_NEWROUTE, create, RTN_PROHIBIT, "198.51.100.0"), 0);
	FAILS(connect_udp("198.51.100.1"), EACCES);
}

ROOT_TEST(routes_come_and_go_with_their_interface)
{
	OK(unshare(CLONE_NEWNET));
	int monitor = listening_to(RTMGRP_IPV4_ROUTE);
	start_loopback();
	const struct nlmsghdr *implied = next_message(monitor);
	EQUAL(implied->nlmsg_type, RTM_NEWROUTE);
	EQUAL(((struct rtmsg *)NLMSG_DATA(implied))->rtm_table, RT_TABLE_LOCAL);
	EQUAL(change_route(RTM_NEWROUTE, NLM_F_CREATE, RTN_UNICAST, "198.51.100.0"), 0);
	EQUAL(change_route(RTM_NEWROUTE, NLM_F_CREATE, RTN_PROHIBIT, "203.0.113.0"), 0);
	OK(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo" }));
	start_loopback();
	FAILS(connect_udp("198.51.100.1"), ENETUNREACH);
	FAILS(connect_udp("203.0.113.1"), EACCES);
}

/* Whether a dump of IPv4's routes or rules has one of that kind, in the local table. */
static bool local_table_has(int type, int kind)
{
	struct {
		struct nlmsghdr header;
		struct rtmsg filter;
	} request = { { sizeof request, type, NLM_F_REQUEST | NLM_F_DUMP }, { AF_INET } };
	int fd = listening_to(0);
	OK(send(fd, &request, sizeof request, 0));
	_Alignas(struct nlmsghdr) char replies[8192];
	long size = OK(recv(fd, replies, sizeof replies, 0));
	for (struct nlmsghdr *m = (void *)replies; NLMSG_OK(m, size); m = NLMSG_NEXT(m, size)) {
		const struct rtmsg *entry = NLMSG_DATA(m); /* a rule starts with the same fields */
		if (m->nlmsg_type != NLMSG_DONE && entry->rtm_table == RT_TABLE_LOCAL &&
		    entry->rtm_type == kind)
			return true;
	}
	return false;
}

ROOT_TEST(own_addresses_are_in_the_local_table)
{
	enum { LOOK_UP_TABLE = 1 };
	enter_network();
	CHECK(local_table_has(RTM_GETROUTE, RTN_LOCAL));
	CHECK(local_table_has(RTM_GETROUTE, RTN_BROADCAST));
	CHECK(local_table_has(RTM_GETRULE, LOOK_UP_TABLE));
	CHECK(strstr(text_of("/proc/net/fib_trie"), "/32 host LOCAL"));
	CHECK(strstr(text_of("/proc/net/igmp"), "010000E0"));
}

ROOT_TEST(an_interface_keeps_its_flags_and_the_length_of_its_queue)
{
	enter_network();
	int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
	struct ifreq request = { .ifr_name = "lo" };
	OK(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_MULTICAST }));
	OK(ioctl(fd, SIOCGIFFLAGS, &request));
	EQUAL(request.ifr_flags, IFF_UP | IFF_RUNNING | IFF_LOOPBACK | IFF_MULTICAST);
	OK(ioctl(fd, SIOCSIFTXQLEN, &(struct ifreq){ .ifr_name = "lo", .ifr_qlen = 5 }));
	OK(ioctl(fd, SIOCGIFTXQLEN, &request));
	EQUAL(request.ifr_qlen, 5);
}

ROOT_TEST(links_and_addresses_are_announced)
{
	OK(unshare(CLONE_NEWNET));
	int links = listening_to(RTMGRP_LINK), addresses = listening_to(RTMGRP_IPV4_IFADDR),
	    nothing = listening_to(0);
	start_loopback();
	CHECK(((struct ifinfomsg *)NLMSG_DATA(next_message(links)))->ifi_flags & IFF_UP);
	EQUAL(next_message(addresses)->nlmsg_type, RTM_NEWADDR);
	FAILS(recv(nothing, &(char){ 0 }, 1, MSG_DONTWAIT), EAGAIN);
}

static int option_of_new_socket(int level, int name)
{
	int value;
	OK(getsockopt(OK(socket(AF_INET, SOCK_STREAM, 0)), level, name, &value,
		      &(socklen_t){ sizeof value }));
	return value;
}

ROOT_TEST(settings_take_effect)
{
	enter_network();
	OK(put_text("/proc/sys/net/ipv4/tcp_rmem", "4096 50000 1000000"));
	OK(put_text("/proc/sys/net/ipv4/tcp_syn_retries", "2"));
	OK(put_text("/proc/sys/net/ipv4/tcp_fin_timeout", "9"));
	EQUAL(option_of_new_socket(SOL_SOCKET, SO_RCVBUF), 50000);
	EQUAL(option_of_new_socket(SOL_TCP, TCP_SYNCNT), 2);
	EQUAL(option_of_new_socket(SOL_TCP, TCP_LINGER2), 9);

	struct sockaddr_in foreign = { AF_INET, 0, { inet_addr("198.51.100.1") } };
	FAILS(bind(socket(AF_INET, SOCK_STREAM, 0), &foreign, sizeof foreign), EADDRNOTAVAIL);
	OK(put_text("/proc/sys/net/ipv4/ip_nonlocal_bind", "1"));
	OK(bind(socket(AF_INET, SOCK_STREAM, 0), &foreign, sizeof foreign));

	struct sockaddr_in6 own = { AF_INET6, .sin6_addr = in6addr_loopback };
	OK(put_text("/proc/sys/net/ipv6/conf/all/disable_ipv6", "1"));
	SAME_STRING(text_of("/proc/sys/net/ipv6/conf/lo/disable_ipv6"), "1\n");
	FAILS(bind(socket(AF_INET6, SOCK_STREAM, 0), &own, sizeof own), EADDRNOTAVAIL);
	OK(put_text("/proc/sys/net/ipv6/conf/lo/disable_ipv6", "0"));
	CHECK(strstr(text_of("/proc/net/if_inet6"), "lo"));
}

ROOT_TEST(settings_are_the_defaults_of_new_sockets)
{
	static const struct {
		const char *setting, *text;
		int type, level, option, value;
	} cases[] = {
		{ "ipv4/ip_default_ttl", "9", SOCK_DGRAM, SOL_IP, IP_TTL, 9 },
		{ "ipv4/tcp_keepalive_time", "77", SOCK_STREAM, SOL_TCP, TCP_KEEPIDLE, 77 },
		{ "ipv4/tcp_keepalive_intvl", "7", SOCK_STREAM, SOL_TCP, TCP_KEEPINTVL, 7 },
		{ "ipv4/tcp_keepalive_probes", "3", SOCK_STREAM, SOL_TCP, TCP_KEEPCNT, 3 },
		{ "ipv4/tcp_wmem", "4096 60000 1000000", SOCK_STREAM, SOL_SOCKET, SO_SNDBUF, 60000 },
		{ "ipv6/bindv6only", "1", SOCK_STREAM, SOL_IPV6, IPV6_V6ONLY, 1 },
	};
	enter_network();
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		int value;
		OK(put_text(formatted("/proc/sys/net/%s", cases[i].setting), cases[i].text));
		int fd = OK(socket(cases[i].level == SOL_IPV6 ? AF_INET6 : AF_INET, cases[i].type, 0));
		OK(getsockopt(fd, cases[i].level, cases[i].option, &value, &(socklen_t){ sizeof value }));
		EQUAL(value, cases[i].value);
	}
}

static long counter(const char *file, const char *group, const char *name)
{
	char *names = strstr(text_of(file), group), *values = strchr(names, '\n');
	const char *wanted = strstr(names, formatted(" %s", name));
	CHECK(wanted && wanted < values);
	for (; names <= wanted; names++)
		if (*names == ' ')
			values = strchr(values, ' ') + 1;
	return strtol(values, NULL, 10);
}

ROOT_TEST(traffic_is_counted)
{
	enter_network();
	int fd = OK(connect_udp("127.0.0.1"));
	put(fd, "x");
	FAILS(read(fd, &(char){ 0 }, 1), ECONNREFUSED);
	EQUAL(counter("/proc/net/snmp", "Udp:", "NoPorts"), 1);
	EQUAL(counter("/proc/net/snmp", "Icmp:", "OutDestUnreachs"), 1);
	EQUAL(counter("/proc/net/snmp", "Ip:", "InReceives"), 2);
	CHECK(counter("/proc/net/netstat", "IpExt:", "InOctets") > 0);
	struct sockaddr_in closed = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
	FAILS(connect(socket(AF_INET, SOCK_STREAM, 0), &closed, sizeof closed), ECONNREFUSED);
	EQUAL(counter("/proc/net/snmp", "Tcp:", "InSegs"), 2);
	EQUAL(counter("/proc/net/snmp", "Tcp:", "OutRsts"), 1);
}

ROOT_TEST(the_route_command_and_groups_are_served)
{
	enter_network();
	int fd = OK(connect_udp("127.0.0.1"));
	struct rtentry entry = { .rt_flags = RTF_UP | RTF_HOST, .rt_dev = "lo" };
	memcpy(&entry.rt_dst, &(struct sockaddr_in){ AF_INET, 0, { inet_addr("198.51.100.1") } },
	       sizeof entry.rt_dst);
	OK(ioctl(fd, SIOCADDRT, &entry));
	FAILS(ioctl(fd, SIOCADDRT, &entry), EEXIST);
	CHECK(strstr(text_of("/proc/net/route"), "016433C6"));
	OK(ioctl(fd, SIOCDELRT, &entry));
	FAILS(ioctl(fd, SIOCDELRT, &entry), ESRCH);
	struct ip_mreqn group = { { inet_addr("239.1.2.3") }, .imr_ifindex = 1 };
	OK(setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, &group, sizeof group));
	CHECK(strstr(text_of("/proc/net/igmp"), "\t030201EF     1 0:"));
}
