/* Receives a packet and the descriptors that come with it, for the channels between the product's processes.
 */
#pragma once

#include <sys/socket.h>

#include "hostfilter/host.h"

/* `fds` has room for as many descriptors as the control buffer of `parts`. Returns the packet's size or a
 * negative errno, and sets *fd_count only if descriptors came. */
static inline ssize_t receive_with_rights(int socket, struct msghdr *parts, int *fds, size_t *fd_count,
					  int flags)
{
	const struct cmsghdr *header = parts->msg_control;
	ssize_t size;
	do /* ECONNRESET comes once, ahead of what the peer sent before it left with messages unread */
		size = host_recvmsg(socket, parts, flags | MSG_CMSG_CLOEXEC);
	while (size == -EINTR || size == -ECONNRESET);
	if (size >= 0 && parts->msg_controllen && header->cmsg_type == SCM_RIGHTS) {
		*fd_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof *fds;
		memcpy(fds, CMSG_DATA(header), *fd_count * sizeof *fds);
	}
	return size;
}
