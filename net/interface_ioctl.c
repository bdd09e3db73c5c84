/* SIOCGIFCONF and the other interface ioctls, for programs such as ifconfig. */
#include "net/interface_ioctl.h"

#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "net/interface.h"
#include "net/ip/route.h"

static void put_address(struct ifreq *request, in_addr_t address)
{
	memcpy(&request->ifr_addr, &(struct sockaddr_in){ .sin_family = AF_INET, .sin_addr = { address } },
	       sizeof request->ifr_addr);
}

static int list_addresses(struct caller *c, const struct net_ns *ns, gaddr_t arg)
{
	struct {
		int size, padding;
		gaddr_t buffer;
	} conf;
	if (caller_copy_in(c, &conf, arg, sizeof conf))
		return -EFAULT;
	AUTO_BUFFER list = { 0 };
	list_for_each(interface, &ns->interfaces, struct interface, link) {
		list_for_each(address, &interface->addresses, struct interface_address, link) {
			struct ifreq entry = { 0 };
			memcpy(entry.ifr_name, interface->name, IFNAMSIZ);
			put_address(&entry, ip_to_v4(address->prefix.address));
			if (ip_is_v4(address->prefix.address) &&
			    (!conf.buffer.raw || (int)(list.size + sizeof entry) <= conf.size))
				buffer_append(&list, &entry, sizeof entry);
		}
	}
	if (list.failed)
		return -ENOMEM;
	conf.size = list.size;
	if (conf.buffer.raw && caller_copy_out(c, conf.buffer, list.data, list.size))
		return -EFAULT;
	return caller_copy_out(c, arg, &conf.size, sizeof conf.size);
}

static int get_address(const struct interface *interface, uint32_t what, struct ifreq *request)
{
	const struct ip_prefix *prefix = interface_address(interface, AF_INET);
	if (!prefix)
		return -EADDRNOTAVAIL;

	if (what == SIOCGIFNETMASK)
		put_address(request, ip_prefix_netmask(*prefix));
	else if (what == SIOCGIFBRDADDR)
		put_address(request, interface->flags & IFF_BROADCAST ? ip_to_v4(ip_prefix_last(*prefix))
								      : INADDR_ANY);
	else
		put_address(request, ip_to_v4(prefix->address));
	return 0;
}

static int get(const struct interface *interface, uint32_t what, struct ifreq *request)
{
	switch (what) {
	case SIOCGIFNAME:
		memcpy(request->ifr_name, interface->name, IFNAMSIZ);
		return 0;
	case SIOCGIFINDEX:
		request->ifr_ifindex = interface->index;
		return 0;
	case SIOCGIFFLAGS:
		request->ifr_flags = (short)interface->flags;
		return 0;
	case SIOCGIFMTU:
		request->ifr_mtu = interface->mtu;
		return 0;
	case SIOCGIFMETRIC:
		request->ifr_metric = 0;
		return 0;
	case SIOCGIFTXQLEN:
		request->ifr_qlen = interface->queue_length;
		return 0;
	case SIOCGIFMAP:
		memset(&request->ifr_map, 0, sizeof request->ifr_map);
		return 0;
	case SIOCETHTOOL:
		return -EOPNOTSUPP; /* no interface has a driver */
	case SIOCGIFHWADDR:
		request->ifr_hwaddr.sa_family = interface->hardware_type;
		memcpy(request->ifr_hwaddr.sa_data, interface->hardware_address, ETH_ALEN);
		return 0;
	default:
		return get_address(interface, what, request);
	}
}

static int on_interface(struct caller *c, const struct net_ns *ns, uint32_t what, gaddr_t arg)
{
	bool changes = what == SIOCSIFFLAGS || what == SIOCSIFMTU || what == SIOCSIFTXQLEN;
	struct ifreq request;
	if (caller_copy_in(c, &request, arg, sizeof request))
		return -EFAULT;
	if (changes && !net_ns_admin(ns, c->cred))
		return -EPERM;
	request.ifr_name[IFNAMSIZ - 1] = '\0';
	struct interface *interface = what == SIOCGIFNAME ? interface_by_index(ns, request.ifr_ifindex)
							  : interface_by_name(ns, request.ifr_name);
	if (!interface)
		return -ENODEV;
	if (!changes)
		return get(interface, what, &request) ?: caller_copy_out(c, arg, &request, sizeof request);
	if (what == SIOCSIFTXQLEN)
		return interface_set_queue_length(interface, request.ifr_qlen);
	return what == SIOCSIFMTU ? interface_set_mtu(interface, request.ifr_mtu)
				  : interface_change_flags(interface, request.ifr_flags, UINT16_MAX);
}

/* A netmask must be all ones and then all zeroes. Returns their number, or -EINVAL. */
static int prefix_length(const struct sockaddr *mask)
{
	uint32_t hosts = ~be32toh(((const struct sockaddr_in *)mask)->sin_addr.s_addr);
	return hosts & (hosts + 1) ? -EINVAL : IPV4_BITS - __builtin_popcount(hosts);
}

static ip_t address_in(const struct sockaddr *address)
{
	return ip_from_v4(((const struct sockaddr_in *)address)->sin_addr.s_addr);
}

/* SIOCADDRT and SIOCDELRT, for the route command. */
static int change_route(struct caller *c, struct net_ns *ns, bool add, gaddr_t arg)
{
	struct rtentry entry;
	char name[IFNAMSIZ] = "";
	if (caller_copy_in(c, &entry, arg, sizeof entry) ||
	    (entry.rt_dev &&
	     caller_copy_string(c, name, gaddr((uintptr_t)entry.rt_dev), sizeof name - 1) == -EFAULT))
		return -EFAULT;
	if (!net_ns_admin(ns, c->cred))
		return -EPERM;
	if (entry.rt_dst.sa_family != AF_INET)
		return -EAFNOSUPPORT;
	struct route route = {
		.destination = { address_in(&entry.rt_dst),
				 entry.rt_flags & RTF_HOST ? IPV4_BITS : prefix_length(&entry.rt_genmask) },
		.gateway = entry.rt_gateway.sa_family == AF_INET ? address_in(&entry.rt_gateway)
								 : ip_any(AF_INET),
		.interface = interface_by_name(ns, name),
		.metric = entry.rt_metric > 0 ? entry.rt_metric - 1 : 0,
		.type = entry.rt_flags & RTF_REJECT ? RTN_UNREACHABLE : 0,
		.protocol = RTPROT_BOOT,
	};
	if (route.destination.length < 0 ||
	    !ip_equal(ip_prefix_first(route.destination), route.destination.address))
		return -EINVAL;
	if (*name && !route.interface)
		return -ENODEV;
	return add ? route_insert(ns, &route, NLM_F_CREATE, false) : route_delete(ns, &route);
}

long interface_ioctl(struct caller *c, const struct socket *s, uint32_t request, gaddr_t arg)
{
	switch (request) {
	case SIOCGIFCONF:
		return list_addresses(c, s->ns, arg);
	case SIOCADDRT:
	case SIOCDELRT:
		return s->family == AF_INET ? change_route(c, s->ns, request == SIOCADDRT, arg) : -ENOTTY;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
	case SIOCGIFBRDADDR:
	case SIOCGIFNETMASK:
		return s->family == AF_INET ? on_interface(c, s->ns, request, arg) : -ENOTTY;
	case SIOCGIFNAME:
	case SIOCGIFINDEX:
	case SIOCGIFFLAGS:
	case SIOCGIFMTU:
	case SIOCGIFMETRIC:
	case SIOCGIFTXQLEN:
	case SIOCGIFMAP:
	case SIOCGIFHWADDR:
	case SIOCETHTOOL:
	case SIOCSIFFLAGS:
	case SIOCSIFMTU:
	case SIOCSIFTXQLEN:
		return on_interface(c, s->ns, request, arg);
	default:
		return -ENOTTY;
	}
}
