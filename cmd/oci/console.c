/* Chooses the descriptors that a container's process inherits, and makes its terminal. */
#include "cmd/oci/console.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "cmd/fatal.h"

static void send_master(const char *path, int master)
{
	struct sockaddr_un address = { AF_UNIX };
	const char *slash = strrchr(path, '/');
	int dir = open(slash ? text_of("%.*s/", (int)(slash - path), path) : ".", O_PATH | O_CLOEXEC);
	strncpy(address.sun_path, text_of("/proc/self/fd/%d/%s", dir, slash ? slash + 1 : path),
		sizeof address.sun_path - 1);
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof master)];
	} control = { .header = { CMSG_LEN(sizeof master), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&control.header), &master, sizeof master);
	struct msghdr message = { .msg_iov = &(struct iovec){ "/dev/ptmx", strlen("/dev/ptmx") },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof control };
	int console = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (dir < 0 || connect(console, &address, sizeof address) ||
	    sendmsg(console, &message, MSG_NOSIGNAL) < 0)
		fatal("cannot send the terminal to \"%s\": %m", path);
	close(console);
	close(dir);
}

static int make_terminal(const char *console_socket, const json_t *process)
{
	struct winsize size = { field_within(process, "consoleSize.height", 0, USHRT_MAX),
				field_within(process, "consoleSize.width", 0, USHRT_MAX) };
	exit_on_error();
	int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC), slave = -1;
	if (master >= 0 && !unlockpt(master) && !ioctl(master, TIOCSWINSZ, &size))
		slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
	if (slave < 0)
		fatal("cannot make a terminal: %m");
	send_master(console_socket, master);
	close(master);
	return slave;
}

int console_choose_streams(const struct arguments *a, const json_t *process, bool detached,
			   struct host_stdio stdio[3])
{
	bool terminal = field_true(process, "terminal");
	exit_on_error();
	if (a->console_socket && !terminal)
		fatal("--console-socket needs process.terminal");
	if (terminal && !a->console_socket && (detached || !isatty(STDIN_FILENO)))
		fatal("process.terminal needs --console-socket, or a terminal to run in the foreground of");
	int slave = a->console_socket ? make_terminal(a->console_socket, process) : -1;
	for (int i = 0; i < 3; i++) {
		int fd = slave >= 0 ? slave : i;
		stdio[i] = (struct host_stdio){ fd, fcntl(fd, F_GETFL), .console = terminal && isatty(fd) };
	}
	return slave;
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
		return "a socket with no peer, which is not supported; publish a port";
	return S_ISBLK(status.st_mode) ? "a host device, which is not supported" : NULL;
}

struct passed_fd *console_find_preserved(const struct arguments *a, size_t *count)
{
	int64_t wanted = argument_number("--preserve-fds", a->preserve_fds ?: "0", false);
	struct passed_fd *list = NULL;
	*count = 0;
	for (int fd = STDERR_FILENO + 1; fd - STDERR_FILENO <= wanted; fd++) {
		if (unfit_kind(fd))
			fatal("--preserve-fds: descriptor %d is %s", fd, unfit_kind(fd));
		*APPEND(list, *count) = (struct passed_fd){ fd, { fd, fcntl(fd, F_GETFL) } };
	}
	return list;
}

void console_close_preserved(const struct process_spec *process)
{
	for (size_t i = 0; i < process->passed_count; i++)
		close(process->passed[i].host.fd);
}
