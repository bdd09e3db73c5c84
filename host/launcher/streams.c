/* Choosing the descriptors that the command inherits, and keeping 0 to 2 occupied. */
#include "host/launcher/streams.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "host/error.h"

/* A socket whose peer is gone leads nowhere, and exists on a host without /dev. */
static int occupy(int fd)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || close(pair[1]) || dup2(pair[0], fd) < 0)
		return error_set("cannot open a descriptor: %m; raise ulimit -n");
	if (pair[0] != fd)
		close(pair[0]);
	return 0;
}

/* It is no stream, and paths from it would lead out of the jail's root. */
static bool is_directory(int fd)
{
	struct stat status;
	return !fstat(fd, &status) && S_ISDIR(status.st_mode);
}

int streams_claim(struct host_stdio stdio[3])
{
	for (int fd = 0; fd < 3; fd++) {
		int flags = is_directory(fd) ? -1 : fcntl(fd, F_GETFL);
		stdio[fd] = (struct host_stdio){ flags < 0 ? -1 : fd, flags };
		if (flags < 0 && occupy(fd))
			return -1;
	}
	return 0;
}

/* Whether the start of an argument is what may stand before a file's name: nothing, "-f", "--file=", "if="
 * or "@". A script that merely mentions a descriptor gets none. */
static bool introduces_path(const char *argument, size_t length)
{
	if (!length || (length == 2 && *argument == '-'))
		return true;
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)argument[i]) && !strchr("-_.=@:", argument[i]))
			return false;
	return strchr("=@:", argument[length - 1]);
}

/* The N of an argument that ends in /dev/fd/N or /proc/self/fd/N, or -1. */
static int descriptor_named_by(const char *argument)
{
	static const char *const directories[] = { "/dev/fd/", "/proc/self/fd/" };
	const char *path = strchr(argument, '/');
	if (!path || !introduces_path(argument, path - argument))
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		size_t length = strlen(directories[i]);
		if (strncmp(path, directories[i], length) != 0 || !isdigit((unsigned char)path[length]))
			continue;
		char *end;
		unsigned long number = strtoul(path + length, &end, 10);
		return *end || number > INT_MAX ? -1 : (int)number;
	}
	return -1;
}

static bool is_passed(const struct process_spec *process, int fd)
{
	for (size_t i = 0; i < process->passed_count; i++)
		if (process->passed[i].number == fd)
			return true;
	return false;
}

void streams_claim_named(struct process_spec *process)
{
	for (const char **argument = process->argv; *argument; argument++) {
		int fd = descriptor_named_by(*argument);
		if (fd <= STDERR_FILENO || is_passed(process, fd))
			continue;
		int flags = fcntl(fd, F_GETFL);
		if (flags >= 0 && !(flags & O_PATH) && !is_directory(fd) && !isatty(fd))
			*APPEND(process->passed, process->passed_count) =
				(struct passed_fd){ fd, { fd, flags } };
	}
}

int streams_release(const struct process_spec *process)
{
	for (size_t i = 0; i < process->passed_count; i++)
		close(process->passed[i].host.fd);
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		if (!isatty(fd) && occupy(fd))
			return -1;
	return 0;
}
