/* Messages as they travel. */
#include "common/protocol/message.h"

#include <string.h>

#include "hostfilter/host.h"

struct header {
	uint32_t type, wants_reply;
	int64_t result;
};

union one_fd {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

/* Only a file's path needs the whole of a body. */
static size_t body_bytes(uint32_t type)
{
	return type >= MESSAGE_INSPECT && type <= MESSAGE_GIT_USER ? MESSAGE_BODY_MAX : MESSAGE_BODY_BYTES;
}

int message_send(int socket, const struct message *m, int flags)
{
	struct header header = { m->type, m->wants_reply, m->result };
	struct iovec parts[] = { { &header, sizeof header }, { (void *)m->bytes, body_bytes(m->type) } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = 2 };
	union one_fd control = { .header = { CMSG_LEN(sizeof m->fd), SOL_SOCKET, SCM_RIGHTS } };
	if (m->has_fd) {
		memcpy(CMSG_DATA(&control.header), &m->fd, sizeof m->fd);
		packet.msg_control = &control;
		packet.msg_controllen = sizeof control;
	}
	ssize_t sent;
	do
		sent = host_sendmsg(socket, &packet, flags | MSG_NOSIGNAL);
	while (sent == -EINTR);
	return sent < 0 ? (int)sent : 0;
}

int message_receive(int socket, struct message *m, int flags)
{
	struct header header = { 0 };
	struct iovec parts[] = { { &header, sizeof header }, { m->bytes, sizeof m->bytes } };
	union one_fd control = { 0 };
	/* CMSG_SPACE would leave room for a second descriptor, which nobody would close. */
	struct msghdr packet = {
		.msg_iov = parts,
		.msg_iovlen = 2,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN(sizeof m->fd),
	};
	ssize_t size;
	do /* ECONNRESET comes once, ahead of what the peer sent before it left with messages unread */
		size = host_recvmsg(socket, &packet, flags);
	while (size == -EINTR || size == -ECONNRESET);
	if (size < 0)
		return (int)size;

	m->has_fd = packet.msg_controllen && control.header.cmsg_type == SCM_RIGHTS;
	m->fd = -1;
	if (m->has_fd)
		memcpy(&m->fd, CMSG_DATA(&control.header), sizeof m->fd);
	if ((size_t)size != sizeof header + body_bytes(header.type) || packet.msg_flags & MSG_TRUNC ||
	    header.type >= MESSAGE_TYPE_COUNT) {
		if (m->has_fd)
			host_close(m->fd);
		return size ? -EBADMSG : -EPIPE;
	}
	m->type = header.type;
	m->wants_reply = header.wants_reply;
	m->result = header.result;
	return 0;
}
