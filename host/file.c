/* Whole-file reads and writes on the host, and the removal of a tree. */
#include "host/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/error.h"
#include "hostfilter/host.h"

enum { WALK_FDS_MAX = 8 };

struct file_text host_file_text(const char *directory, const char *name)
{
	struct file_text file;
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", directory, name);
	AUTO_FD fd = host_openat(AT_FDCWD, path, O_RDONLY, 0);
	ssize_t size = fd < 0 ? 0 : read(fd, file.text, sizeof file.text - 1);
	file.text[MAX(size, 0)] = '\0';
	return file;
}

int memory_file(const void *data, size_t size)
{
	int fd = memfd_create("sentry-oci", MFD_CLOEXEC);
	if (fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size)
		return fd;
	error_set("cannot make a file in memory: %m");
	close(fd);
	return -1;
}

static bool write_and_close(int fd, const char *text)
{
	if (fd < 0)
		return false;
	errno = ENOSPC; /* for a short write */
	bool written = write(fd, text, strlen(text)) == (ssize_t)strlen(text);
	return !close(fd) && written;
}

bool host_file_write(const char *path, const char *text)
{
	return write_and_close(open(path, O_WRONLY | O_CLOEXEC), text);
}

bool host_file_replace(const char *path, const char *text, mode_t mode)
{
	const char *draft = text_of("%s.new", path);
	unlink(draft);
	if (write_and_close(open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), text) &&
	    !rename(draft, path))
		return true;
	int cause = errno;
	unlink(draft);
	errno = cause;
	return false;
}

int host_path_within(int root, const char *path)
{
	struct open_how how = { O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	return HOST(openat2, (long)root, path, &how, sizeof how);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path) && errno != ENOENT;
}

bool host_tree_remove(const char *path)
{
	return !nftw(path, remove_entry, WALK_FDS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) || errno == ENOENT;
}
