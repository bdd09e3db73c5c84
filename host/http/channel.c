/* Sends and receives the messages of the HTTP helper, each as one packet. */
#include "host/http/channel.h"

#include "common/protocol/rights.h"
#include "hostfilter/host.h"

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof((struct http_message){ 0 }.fds))];
};

int http_message_send(int socket, const struct http_message *m, int flags)
{
	size_t fd_bytes = m->fd_count * sizeof *m->fds;
	size_t size = offsetof(struct http_message, text) + strlen(m->text);
	union rights rights = { .header = { CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&rights.header), m->fds, fd_bytes);
	struct msghdr parts = { .msg_iov = &(struct iovec){ (void *)m, size },
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = fd_bytes ? CMSG_SPACE(fd_bytes) : 0 };
	ssize_t sent = host_sendmsg(socket, &parts, flags | MSG_NOSIGNAL);
	return (int)MIN(sent, 0);
}

int http_message_receive(int socket, struct http_message *m, int flags)
{
	union rights rights;
	struct msghdr parts = { .msg_iov = &(struct iovec){ m, sizeof *m },
				.msg_iovlen = 1,
				.msg_control = &rights,
				.msg_controllen = sizeof rights };
	*m = (struct http_message){ 0 };
	size_t fd_count = 0;
	ssize_t size = receive_with_rights(socket, &parts, m->fds, &fd_count, flags);
	m->fd_count = fd_count; /* in place of what the peer put there */
	if (size <= 0) {
		http_message_close(m);
		return (int)size ?: -EPIPE;
	}
	m->host[sizeof m->host - 1] = '\0';
	m->method[sizeof m->method - 1] = '\0';
	m->text[sizeof m->text - 1] = '\0';
	return 0;
}

void http_message_close(struct http_message *m)
{
	while (m->fd_count)
		host_close(m->fds[--m->fd_count]);
}
