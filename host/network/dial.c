/* Connects an engine's sentry to Docker's name server, and to the Unix sockets that the operator has named.
 * The sentry names no path and no address. What it can open lies in its containers' mounts, so it reaches
 * only a socket that both the operator and a bundle have named. */

#include <stdio.h>
#include <sys/un.h>

#include "common/dns.h"
#include "host/launcher/services.h"
#include "hostfilter/host.h"

/* A symlink at the operator's path is not followed: a container may have put it there. */
static bool is_allowed(const struct sandbox *sandbox, int file)
{
	struct statx wanted, found;
	if (host_statx(file, "", &wanted) || !S_ISSOCK(wanted.stx_mode))
		return false;
	for (size_t i = 0; i < sandbox->host_socket_count; i++)
		if (!host_statx(AT_FDCWD, sandbox->host_sockets[i], &found) &&
		    host_id_equal(host_id_of(&found), host_id_of(&wanted)))
			return true;
	return false;
}

static int dial(const void *address, socklen_t size, int type)
{
	int fd =
		socket(((const struct sockaddr *)address)->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && (!connect(fd, address, size) || errno == EINPROGRESS))
		return fd;
	int err = -errno;
	close(fd);
	return err;
}

static int dial_as_asked(const struct sandbox *sandbox, const struct message *request)
{
	int type = request->socket_type;
	const struct sockaddr_in name_server = docker_name_server();
	if (!request->has_fd)
		return dial(&name_server, sizeof name_server, SOCK_STREAM);
	if ((type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET) ||
	    !is_allowed(sandbox, request->fd))
		return -EPERM;
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", request->fd);
	return dial(&address, sizeof address, type);
}

int64_t serve_dial(struct launcher *l, struct message *request, struct message *reply)
{
	reply->fd = l->sandbox->engine ? dial_as_asked(l->sandbox, request) : -EPERM;
	reply->has_fd = reply->fd >= 0;
	return MIN(reply->fd, 0);
}
