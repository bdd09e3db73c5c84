/* Connects a sentry to the Unix sockets that the user has named, and an engine's to Docker's name server.
 * The sentry names no path and no address. What an engine's can open lies in its containers' mounts, so it
 * reaches only a socket that both the operator and a bundle have named, or one of another sandbox that shares
 * a volume with it. */

#include <stdio.h>
#include <sys/un.h>

#include "common/dns.h"
#include "host/file.h"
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

static int dial_file(const struct sandbox *sandbox, int file, int type)
{
	if ((type != SOCK_STREAM && type != SOCK_DGRAM && type != SOCK_SEQPACKET) ||
	    !is_allowed(sandbox, file))
		return -EPERM;
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
	return dial(&address, sizeof address, type);
}

static int dial_for_engine(struct launcher *l, const struct message *request)
{
	const struct sockaddr_in name_server = docker_name_server();
	if (!request->has_fd && l->sandbox->network.policy.count) /* this loopback is the host's own */
		return -EPERM;
	if (!request->has_fd)
		return dial(&name_server, sizeof name_server, SOCK_STREAM);
	int fd = dial_file(l->sandbox, request->fd, request->dial.type);
	return fd == -EPERM ? shared_sockets_dial(l, request->fd, &request->dial) : fd;
}

/* The path is opened anew each time, so the server may restart. No symlink is followed on the way. */
static int dial_by_number(const struct sandbox *sandbox, const struct message_dial *wanted)
{
	if (!wanted->number || wanted->number > sandbox->host_socket_count)
		return -EPERM;
	const char *path = sandbox->host_sockets[wanted->number - 1];
	AUTO_FD directory = open_parent(path);
	AUTO_FD file = directory < 0 ? directory : host_openat(directory, basename(path), O_PATH, 0);
	int fd = file < 0 ? -EPERM : dial_file(sandbox, file, wanted->type);
	return fd == -EPERM ? -ECONNREFUSED : fd;
}

int64_t serve_dial(struct launcher *l, struct message *request, struct message *reply)
{
	const struct sandbox *sandbox = l->sandbox;
	reply->fd = sandbox->engine ? dial_for_engine(l, request) : dial_by_number(sandbox, &request->dial);
	reply->has_fd = reply->fd >= 0;
	return MIN(reply->fd, 0);
}
