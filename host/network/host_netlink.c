/* Writes netlink requests to the host's kernel, and takes its replies apart. */
#include "host/network/host_netlink.h"

#include "hostfilter/host.h"

enum { DATAGRAM_MAX = 32768 }; /* the most that the host puts in one */

static void append_aligned(struct host_request *request, const void *data, size_t size)
{
	void *room = buffer_extend(&request->bytes, NLMSG_ALIGN(size));
	if (!room)
		return;
	memcpy(room, data, size);
	struct nlmsghdr *header = (struct nlmsghdr *)(request->bytes.data + request->message_start);
	header->nlmsg_len = request->bytes.size - request->message_start;
}

void host_request_begin(struct host_request *request, uint16_t type, uint16_t flags, const void *fixed,
			size_t size)
{
	struct nlmsghdr header = { .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags };
	request->message_start = request->bytes.size;
	request->answers_due += flags & NLM_F_ACK || (flags & NLM_F_DUMP) == NLM_F_DUMP;
	append_aligned(request, &header, sizeof header);
	append_aligned(request, fixed, size);
}

void host_request_put(struct host_request *request, uint16_t type, const void *data, size_t size)
{
	append_aligned(request, &(struct nlattr){ NLA_HDRLEN + size, type }, NLA_HDRLEN);
	append_aligned(request, data, size);
}

int host_request_run(struct host_request *request, int socket,
		     void (*take)(struct reader body, void *context), void *context)
{
	AUTO_BUFFER bytes = request->bytes;
	if (bytes.failed)
		return -ENOMEM;
	int err = write(socket, bytes.data, bytes.size) < 0 ? -errno : 0;
	while (!err && request->answers_due) {
		char datagram[DATAGRAM_MAX];
		ssize_t size = host_result(read(socket, datagram, sizeof datagram));
		if (size < 0)
			return size;
		struct reader rest = reader_over(datagram, size), body;
		for (struct nlmsghdr header; !err && reader_copy(&rest, &header, sizeof header);) {
			if (!reader_slice(&rest, NLMSG_ALIGN(header.nlmsg_len) - sizeof header, &body))
				return -EBADMSG;
			if (header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE) {
				reader_copy(&body, &err, sizeof err);
				request->answers_due--;
			} else if (take) {
				take(body, context);
			}
		}
	}
	return err;
}

bool host_reply_find(struct reader attributes, uint16_t type, struct reader *value)
{
	for (struct nlattr header; reader_copy(&attributes, &header, sizeof header) &&
				   reader_slice(&attributes, header.nla_len - sizeof header, value);) {
		if ((header.nla_type & NLA_TYPE_MASK) == type)
			return true;
		reader_skip(&attributes, NLA_ALIGN(header.nla_len) - header.nla_len);
	}
	return false;
}
