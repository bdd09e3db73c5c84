/* Opens and writes the files of --report, --trace and --record-seccomp. */
#include "host/report/output.h"

#include <stdio.h>

#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

/* The descriptor that a path names, or -1. */
static int named_descriptor(const char *path)
{
	if (!strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/stderr"))
		return strcmp(path, "/dev/stdout") ? STDERR_FILENO : STDOUT_FILENO;
	const char *rest = path_below(path, "/dev/fd") ?: path_below(path, "/proc/self/fd");
	char *end;
	long fd = rest && *rest ? strtol(rest + 1, &end, 10) : -1;
	return fd < 0 || fd > INT_MAX || *end || end == rest + 1 ? -1 : (int)fd;
}

struct output output_open(const char *option, const char *path, int flags)
{
	int given = named_descriptor(path);
	if (given >= 0 && (fcntl(given, F_GETFD) || (fcntl(given, F_GETFL) & O_ACCMODE) == O_RDONLY)) {
		error_set("%s %s: descriptor %d is not open for writing; open it, as in %d>FILE", option,
			  path, given, given);
		return (struct output){ .fd = -1 };
	}
	/* An earlier guest may have left a symlink there. */
	int fd = given >= 0 ? fcntl(given, F_DUPFD_CLOEXEC, 0)
			    : open(path, flags | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0666);
	if (fd >= 0)
		return (struct output){ path, fd, given >= 0 || !S_ISREG(path_mode(path, 0)) };
	if (errno == ELOOP)
		error_set("%s \"%s\" is a symlink; name the file itself", option, path);
	else
		error_set("cannot write %s \"%s\": %m; name a file in a directory that you can write", option,
			  path);
	return (struct output){ .fd = -1 };
}

bool output_replace(const struct output *out, const char *text)
{
	int err = write_fully(out->fd, text, strlen(text), out->shared ? -1 : 0);
	if (!err && !out->shared)
		err = host_ftruncate(out->fd, (off_t)strlen(text));
	if (err)
		say("cannot write \"%s\": %s", out->path, strerror(-err));
	return !err;
}
