/* Chooses the standard streams of a container's process, and makes its terminal. */
#include "cmd/oci/console.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cmd/fatal.h"
#include "cmd/oci/descriptors.h"
#include "cmd/oci/relay.h"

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
	if (!console_socket) {
		relay_open(master);
		return slave;
	}
	if (!descriptor_send(console_socket, master, "/dev/ptmx"))
		fatal("cannot send the terminal to \"%s\": %m", console_socket);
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
	if (terminal && !a->console_socket && detached)
		fatal("process.terminal needs --console-socket, unless the process runs in the foreground");
	int slave = terminal ? make_terminal(a->console_socket, process) : -1;
	for (int i = 0; i < 3; i++) {
		int fd = slave >= 0 ? slave : i;
		stdio[i] = (struct host_stdio){ fd, fcntl(fd, F_GETFL), .console = terminal };
	}
	return slave;
}
