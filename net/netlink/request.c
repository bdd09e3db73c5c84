/* Parses netlink requests and builds replies, dumps and acknowledgements, for route.c and diag.c. */
#include "net/filter.h"
#include "net/netlink/netlink.h"

enum { DATAGRAM_FULL = 3072 }; /* with one more reply it still fits the page that programs read into */

static void skip_padding(struct reader *r, size_t size)
{
	reader_skip(r, MIN(r->left, NLMSG_ALIGN(size) - size));
}

int netlink_next(struct reader *attributes, struct reader *out)
{
	struct nlattr header;
	if (!reader_copy(attributes, &header, sizeof header) || header.nla_len < sizeof header ||
	    !reader_slice(attributes, header.nla_len - sizeof header, out))
		return -1;
	skip_padding(attributes, header.nla_len);
	return header.nla_type & NLA_TYPE_MASK;
}

bool netlink_find(struct reader attributes, uint16_t type, struct reader *out)
{
	for (int next; (next = netlink_next(&attributes, out)) >= 0;)
		if (next == type)
			return true;
	return false;
}

bool netlink_find_ip(const struct netlink_request *request, uint16_t type, int family, ip_t *out)
{
	struct reader value;
	return netlink_find(request->body, type, &value) &&
	       ip_from_bytes(family, value.next, value.left, out);
}

bool netlink_dump_wants(const struct netlink_request *request, int family)
{
	int wanted = *request->body.next;
	return wanted == family || (wanted != AF_INET && wanted != AF_INET6);
}

static void deliver(struct netlink_socket *to, uint32_t groups, struct reader datagram)
{
	const struct socket_address kernel = { .size = sizeof kernel.nl,
					       .nl = { AF_NETLINK, .nl_groups = groups } };
	if (socket_filter_message(&to->socket, &datagram))
		datagram_queue_push(&to->socket, &to->replies, &kernel, &(struct buffer){ 0 }, datagram);
}

void netlink_tell(struct socket *s, struct reader datagram)
{
	deliver(container_of(s, struct netlink_socket, socket), 0, datagram);
}

static void overrun(struct netlink_socket *netlink)
{
	netlink->replies.drops++;
	netlink->socket.error = netlink->no_overrun_errors ? 0 : ENOBUFS;
	socket_wake(&netlink->socket, POLLERR);
}

void netlink_broadcast(struct netlink_request *notification, int group)
{
	AUTO_BUFFER message = notification->replies;
	uint32_t bit = 1U << (group - 1);
	list_for_each(member, &notification->ns->netlink_sockets, struct netlink_socket, link) {
		if (member->socket.protocol != NETLINK_ROUTE || !(member->groups & bit))
			continue;
		if (message.failed || datagram_queue_full(&member->socket, &member->replies))
			overrun(member);
		else
			deliver(member, bit, reader_over(message.data, message.size));
	}
}

static void flush(struct netlink_request *request)
{
	AUTO_BUFFER replies = request->replies;
	request->replies = (struct buffer){ 0 };
	if (replies.failed)
		request->from->socket.error = ENOBUFS;
	else if (replies.size)
		netlink_tell(&request->from->socket, reader_over(replies.data, replies.size));
}

/* Appends to the last reply, and keeps its length, which comes first in its header, true. */
static void extend(struct netlink_request *request, const void *data, size_t size)
{
	struct buffer *replies = &request->replies;
	buffer_append(replies, data, size);
	buffer_extend(replies, NLMSG_ALIGN(size) - size);
	uint32_t length = replies->size - request->reply_start;
	if (!replies->failed)
		memcpy(replies->data + request->reply_start, &length, sizeof length);
}

static void begin(struct netlink_request *request, uint16_t type, uint16_t flags)
{
	if (request->replies.size >= DATAGRAM_FULL)
		flush(request);
	struct nlmsghdr header = { 0, type, flags, request->header.nlmsg_seq,
				   request->from ? request->from->port : 0 };
	request->reply_start = request->replies.size;
	extend(request, &header, sizeof header);
}

void netlink_reply(struct netlink_request *request, uint16_t type, const void *fixed, size_t size)
{
	begin(request, type, request->dump ? NLM_F_MULTI : 0);
	extend(request, fixed, size);
}

void netlink_put(struct netlink_request *request, uint16_t type, const void *data, size_t size)
{
	extend(request, &(struct nlattr){ NLA_HDRLEN + size, type }, NLA_HDRLEN);
	extend(request, data, size);
}

void netlink_put_ip(struct netlink_request *request, uint16_t type, ip_t ip)
{
	netlink_put(request, type, ip_bytes(&ip), ip_size(ip));
}

static void acknowledge(struct netlink_request *request, int err, struct reader body)
{
	bool quote = err && !request->from->short_acks;
	begin(request, NLMSG_ERROR, quote ? 0 : NLM_F_CAPPED);
	extend(request, &(struct nlmsgerr){ err, request->header }, sizeof(struct nlmsgerr));
	if (quote)
		extend(request, body.next, body.left);
}

static int dispatch(struct netlink_request *request)
{
	int protocol = request->from->socket.protocol, err = -EOPNOTSUPP;
	if (!(request->header.nlmsg_flags & NLM_F_REQUEST) || request->header.nlmsg_type < NLMSG_MIN_TYPE)
		return 0;
	if (protocol == NETLINK_ROUTE)
		err = netlink_route(request);
	else if (protocol == NETLINK_SOCK_DIAG)
		err = netlink_diag(request);
	if (err == -EOPNOTSUPP)
		request->caller->ops->unsupported(request->caller, "netlink request",
						  (uint64_t)protocol << 32 | request->header.nlmsg_type);
	return err;
}

static void answer(struct netlink_request *request)
{
	struct reader body = request->body;
	int err = dispatch(request);
	flush(request);
	if (!err && request->dump)
		netlink_reply(request, NLMSG_DONE, &err, sizeof err);
	else if (err || request->header.nlmsg_flags & NLM_F_ACK)
		acknowledge(request, err, body);
	flush(request);
}

/* An answer is queued whole, however long. What bounds the queue is that a full one gets no more. */
void netlink_serve(struct caller *c, struct netlink_socket *from, struct reader datagram)
{
	struct nlmsghdr header;
	struct reader body;
	while (reader_copy(&datagram, &header, sizeof header) && header.nlmsg_len >= sizeof header &&
	       reader_slice(&datagram, header.nlmsg_len - sizeof header, &body)) {
		if (datagram_queue_full(&from->socket, &from->replies)) {
			overrun(from);
			return;
		}
		answer(&(struct netlink_request){ c, from, from->socket.ns, header, body });
		skip_padding(&datagram, header.nlmsg_len);
	}
}
