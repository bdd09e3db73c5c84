/* Sorts the descriptors that a process inherits into those that the sentry gets, and TCP listeners; and sends
 * the caller those that it asks for. */
#include "cmd/oci/descriptors.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "cmd/fatal.h"
#include "host/file.h"

int64_t descriptors_activate(struct process_spec *process)
{
	const char *pid = getenv("LISTEN_PID"), *names = getenv("LISTEN_FDNAMES");
	if (!pid || strcmp(pid, text_of("%d", getpid())) != 0)
		return 0;
	int64_t activated = argument_number("LISTEN_FDS", getenv("LISTEN_FDS") ?: "0", false);
	if (activated <= 0)
		return 0;
	const char **envp = NULL;
	size_t count = 0;
	*APPEND(envp, count) = text_of("LISTEN_FDS=%ld", activated);
	*APPEND(envp, count) = "LISTEN_PID=1";
	if (names)
		*APPEND(envp, count) = text_of("LISTEN_FDNAMES=%s", names);
	size_t own_count = count;
	for (const char **variable = process->envp; *variable; variable++) {
		bool replaced = false;
		for (size_t i = 0; i < own_count; i++)
			replaced |= !strncmp(envp[i], *variable, strcspn(*variable, "=") + 1);
		if (!replaced)
			*APPEND(envp, count) = *variable;
	}
	*APPEND(envp, count) = NULL;
	process->envp = envp;
	return activated;
}

static int option_of(int fd, int name)
{
	int value;
	return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof value }) ? 0 : value;
}

static bool is_tcp_listener(int fd)
{
	return !fcntl(fd, F_GETFD) && option_of(fd, SO_ACCEPTCONN) &&
	       option_of(fd, SO_PROTOCOL) == IPPROTO_TCP;
}

/* Once it is closed on exec it counts as this program's own, so hooks lack it and a proxy process keeps it.
 */
static struct passed_listener take_listener(int fd)
{
	struct sockaddr_in6 address = { 0 }; /* both families have the port in the same place */
	if (getsockname(fd, &address, &(socklen_t){ sizeof address }) || fcntl(fd, F_SETFD, FD_CLOEXEC) ||
	    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK))
		fatal("cannot pass on descriptor %d: %m", fd);
	return (struct passed_listener){ fd, address.sin6_family, ntohs(address.sin6_port) };
}

/* A directory would lead the sentry out of its jail; and a guest makes no socket call on a host's socket. */
static const char *unfit_kind(int fd)
{
	struct stat status;
	struct sockaddr_storage peer;
	if (fcntl(fd, F_GETFD) || fstat(fd, &status)) /* this program's own are closed on exec */
		return "not open";
	if (S_ISDIR(status.st_mode) || fcntl(fd, F_GETFL) & O_PATH)
		return "a directory or a bare path, which is not supported; mount it";
	if (S_ISSOCK(status.st_mode) &&
	    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }))
		return "a socket that neither has a peer nor listens for TCP, which is not supported";
	return S_ISBLK(status.st_mode) ? "a host device, which is not supported" : NULL;
}

void descriptors_find(const struct arguments *a, int64_t activated, struct process_spec *process)
{
	int64_t preserved = MAX(argument_number("--preserve-fds", a->preserve_fds ?: "0", false), 0);
	for (int fd = STDERR_FILENO + 1; fd - STDERR_FILENO - activated <= preserved; fd++) {
		const char *origin = fd - STDERR_FILENO <= activated ? "LISTEN_FDS" : "--preserve-fds";
		if (is_tcp_listener(fd))
			*APPEND(process->listeners, process->listener_count) = take_listener(fd);
		else if (unfit_kind(fd))
			fatal("%s: descriptor %d is %s", origin, fd, unfit_kind(fd));
		else
			*APPEND(process->passed, process->passed_count) =
				(struct passed_fd){ fd, { fd, fcntl(fd, F_GETFL) } };
	}
}

void descriptors_close_passed(const struct process_spec *process)
{
	for (size_t i = 0; i < process->passed_count; i++)
		close(process->passed[i].host.fd);
}

void descriptors_close_listeners(const struct process_spec *process)
{
	for (size_t i = 0; i < process->listener_count; i++)
		close(process->listeners[i].number);
}

bool descriptor_send(const char *path, int fd, const char *name)
{
	struct sockaddr_un address = { AF_UNIX };
	const char *slash = strrchr(path, '/');
	AUTO_FD dir = open(slash ? text_of("%.*s/", (int)(slash - path), path) : ".", O_PATH | O_CLOEXEC);
	strncpy(address.sun_path, text_of("/proc/self/fd/%d/%s", dir, slash ? slash + 1 : path),
		sizeof address.sun_path - 1);
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof fd)];
	} control = { .header = { CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	struct msghdr message = { .msg_iov = &(struct iovec){ (char *)name, strlen(name) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };
	AUTO_FD receiver = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return dir >= 0 && !connect(receiver, &address, sizeof address) &&
	       sendmsg(receiver, &message, MSG_NOSIGNAL) >= 0;
}
