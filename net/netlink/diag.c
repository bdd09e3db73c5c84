/* NETLINK_SOCK_DIAG: the lists of sockets that ss shows. It applies its own filters again, so the
 * programs that it attaches to a request are not run. */
#include "net/netlink/netlink.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/sysmacros.h>

#include "fs/inode.h"
#include "net/ip/inet.h"
#include "net/tcp/tcp.h"
#include "net/unix/unix.h"

static bool port_matches(uint16_t wanted_be, uint16_t port)
{
	return !wanted_be || be16toh(wanted_be) == port;
}

static void copy_address(uint32_t out[4], int family, ip_t ip)
{
	if (family == AF_INET)
		*out = ip_to_v4(ip);
	else
		memcpy(out, &ip, sizeof ip);
}

/* `extensions` has a bit for each optional attribute that was asked for. */
static void put_tcp_details(struct netlink_request *request, const struct tcp_socket *tcp, uint8_t extensions)
{
	AUTO_BUFFER info = { 0 };
	tcp_append_info(tcp, &info);
	if (extensions & 1 << (INET_DIAG_INFO - 1) && !info.failed)
		netlink_put(request, INET_DIAG_INFO, info.data, info.size);
	if (extensions & 1 << (INET_DIAG_CONG - 1))
		netlink_put_string(request, INET_DIAG_CONG, tcp->options.congestion);
}

static void put_memory(struct netlink_request *request, uint16_t type, const struct socket *s)
{
	uint32_t figures[SK_MEMINFO_VARS];
	socket_memory(s, figures);
	netlink_put(request, type, figures, sizeof figures);
}

static void reply_inet(struct netlink_request *request, const struct inet_socket *inet, uint8_t extensions)
{
	const struct socket *s = &inet->socket;
	struct socket_queues queues = socket_queues(s);
	struct inet_diag_msg reply = {
		.idiag_family = s->family,
		.idiag_state = s->state,
		.id = { .idiag_sport = htobe16(inet->local.port),
			.idiag_dport = htobe16(inet->remote.port),
			.idiag_if = s->options.device,
			.idiag_cookie = { s->cookie, s->cookie >> 32 } },
		.idiag_rqueue = queues.received,
		.idiag_wqueue = queues.sending,
		.idiag_uid = uid_to_guest(request->caller->cred, s->uid),
		.idiag_inode = socket_inode_number(s),
	};
	copy_address(reply.id.idiag_src, s->family, inet->local.address);
	copy_address(reply.id.idiag_dst, s->family, inet->remote.address);
	netlink_reply(request, SOCK_DIAG_BY_FAMILY, &reply, sizeof reply);
	netlink_put_u8(request, INET_DIAG_SHUTDOWN, s->shutdown);
	if (extensions & 1 << (INET_DIAG_SKMEMINFO - 1))
		put_memory(request, INET_DIAG_SKMEMINFO, s);
	if (extensions & 1 << (INET_DIAG_TOS - 1))
		netlink_put_u8(request, INET_DIAG_TOS, inet->options.tos);
	if (extensions && s->protocol == IPPROTO_TCP)
		put_tcp_details(request, tcp_of(s), extensions);
	if (s->family == AF_INET6 && !inet->remote.port)
		netlink_put_u8(request, INET_DIAG_SKV6ONLY, inet->options.v6_only);
}

static int list_inet(struct netlink_request *request)
{
	struct inet_diag_req_v2 wanted;
	if (!reader_copy(&request->body, &wanted, sizeof wanted))
		return -EINVAL;
	bool tcp = wanted.sdiag_protocol == IPPROTO_TCP;
	if (!tcp && wanted.sdiag_protocol != IPPROTO_UDP)
		return -ENOENT;
	tree_for_each(inet, tcp ? &request->ns->tcp_ports : &request->ns->udp_ports, struct inet_socket,
		      node) {
		const struct socket *s = &inet->socket;
		if (s->family != wanted.sdiag_family || (tcp && s->state == TCP_CLOSE) ||
		    !port_matches(wanted.id.idiag_sport, inet->local.port) ||
		    !port_matches(wanted.id.idiag_dport, inet->remote.port))
			continue;
		if (!request->dump || wanted.idiag_states & 1U << s->state)
			reply_inet(request, inet, wanted.idiag_ext);
		if (!request->dump)
			return 0;
	}
	return request->dump ? 0 : -ENOENT;
}

static void reply_unix(struct netlink_request *request, const struct unix_socket *u, uint32_t show)
{
	const struct socket *s = &u->socket;
	struct socket_queues queues = socket_queues(s);
	struct unix_diag_msg reply = {
		AF_UNIX, s->type, s->state, 0, socket_inode_number(s), { s->cookie, s->cookie >> 32 }
	};
	netlink_reply(request, SOCK_DIAG_BY_FAMILY, &reply, sizeof reply);
	if (show & UDIAG_SHOW_NAME && u->name.size)
		netlink_put(request, UNIX_DIAG_NAME, u->name.bytes + sizeof u->name.family,
			    u->name.size - sizeof u->name.family);
	if (show & UDIAG_SHOW_VFS && u->inode) {
		dev_t dev = u->inode->fs->dev;
		struct unix_diag_vfs file = { u->inode->ino, major(dev) << 20 | minor(dev) };
		netlink_put(request, UNIX_DIAG_VFS, &file, sizeof file);
	}
	if (show & UDIAG_SHOW_PEER && u->peer)
		netlink_put_u32(request, UNIX_DIAG_PEER, socket_inode_number(&u->peer->socket));
	if (show & UDIAG_SHOW_RQLEN)
		netlink_put(request, UNIX_DIAG_RQLEN,
			    &(struct unix_diag_rqlen){ queues.received, queues.sending },
			    sizeof(struct unix_diag_rqlen));
	if (show & UDIAG_SHOW_MEMINFO)
		put_memory(request, UNIX_DIAG_MEMINFO, s);
	netlink_put_u8(request, UNIX_DIAG_SHUTDOWN, s->shutdown);
	if (show & UDIAG_SHOW_UID)
		netlink_put_u32(request, UNIX_DIAG_UID, uid_to_guest(request->caller->cred, s->uid));
}

static int list_unix(struct netlink_request *request)
{
	struct unix_diag_req wanted;
	bool found = request->dump;
	if (!reader_copy(&request->body, &wanted, sizeof wanted))
		return -EINVAL;
	list_for_each(u, &request->ns->unix_sockets, struct unix_socket, link) {
		if (request->dump ? wanted.udiag_states & 1U << u->socket.state
				  : wanted.udiag_ino == socket_inode_number(&u->socket)) {
			reply_unix(request, u, wanted.udiag_show);
			found = true;
		}
	}
	return found ? 0 : -ENOENT;
}

int netlink_diag(struct netlink_request *request)
{
	if (request->header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return -EOPNOTSUPP;
	if (!request->body.left)
		return -EINVAL;
	int family = *request->body.next;
	request->dump = request->header.nlmsg_flags & NLM_F_DUMP;
	if (family == AF_INET || family == AF_INET6)
		return list_inet(request);
	return family == AF_UNIX ? list_unix(request) : -ENOENT;
}
