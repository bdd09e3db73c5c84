/* Netlink sockets, on which programs ask the kernel about interfaces, routes and sockets. */
#pragma once

#include "common/address.h"
#include "net/datagram_queue.h"

struct netlink_socket {
	struct socket socket;
	struct list link; /* in its namespace */
	uint32_t port, groups;
	struct datagram_queue replies;
	int short_acks, extended_acks, strict, want_info, no_overrun_errors, broadcast_errors;
};

int netlink_create(struct caller *c, struct net_ns *ns, int type, int protocol, struct socket **out);

/* Queues a datagram from the kernel for a netlink socket. */
void netlink_tell(struct socket *s, struct reader datagram);

/* Answers every request of a datagram that `from` sent. */
void netlink_serve(struct caller *c, struct netlink_socket *from, struct reader datagram);

/* A request that is being answered. */
struct netlink_request {
	struct caller *caller;
	struct netlink_socket *from; /* NULL, like the caller, in a notification */
	struct net_ns *ns;
	struct nlmsghdr header;
	struct reader body;
	bool dump;	       /* the answer is a list, which its handler must say before it replies */
	struct buffer replies; /* those that are not yet queued */
	size_t reply_start;
};

/* Each answers one request, and returns 0 or a negative errno. */
int netlink_route(struct netlink_request *request);
int netlink_diag(struct netlink_request *request);

/* RTM_NEWROUTE, RTM_DELROUTE and RTM_GETROUTE, in routing_table.c. */
int netlink_change_route(struct netlink_request *request, bool add);
int netlink_get_route(struct netlink_request *request);
void netlink_dump_routes(struct netlink_request *request);
void netlink_dump_rules(struct netlink_request *request);

/* Every request for a dump starts with the family that it is for. */
bool netlink_dump_wants(const struct netlink_request *request, int family);

/* Sends the replies of a request that nobody has made to the members of a group of NETLINK_ROUTE. */
void netlink_broadcast(struct netlink_request *notification, int group);

bool netlink_find_ip(const struct netlink_request *request, uint16_t type, int family, ip_t *out);
void netlink_put_ip(struct netlink_request *request, uint16_t type, ip_t ip);

/* Takes the next attribute, and returns its type; or -1 past the last. */
int netlink_next(struct reader *attributes, struct reader *out);
/* Finds the first attribute of that type. */
bool netlink_find(struct reader attributes, uint16_t type, struct reader *out);

/* A reply is its fixed part and then its attributes, until the next one begins. */
void netlink_reply(struct netlink_request *request, uint16_t type, const void *fixed, size_t size);
void netlink_put(struct netlink_request *request, uint16_t type, const void *data, size_t size);

static inline void netlink_put_u32(struct netlink_request *request, uint16_t type, uint32_t value)
{
	netlink_put(request, type, &value, sizeof value);
}

static inline void netlink_put_u8(struct netlink_request *request, uint16_t type, uint8_t value)
{
	netlink_put(request, type, &value, sizeof value);
}

static inline void netlink_put_string(struct netlink_request *request, uint16_t type, const char *text)
{
	netlink_put(request, type, text, strlen(text) + 1);
}
