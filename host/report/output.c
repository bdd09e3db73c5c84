/* Opens and writes the files of --report, --trace and --record-seccomp. */
#include "host/report/output.h"

#include <stdio.h>

#include "host/error.h"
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

int write_fully(int fd, const void *data, size_t size, off_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t step = host_pwrite(fd, (const char *)data + done, size - done,
					   offset < 0 ? -1 : offset + (off_t)done, 0);
		if (step == -EAGAIN)
			host_ppoll(&(struct pollfd){ fd, POLLOUT }, 1, NULL, NULL);
		else if (step < 0 && step != -EINTR)
			return (int)step;
		done += MAX(step, 0);
	}
	return 0;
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
