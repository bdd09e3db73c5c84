/* Opens, lists, reads, writes and removes the host's files, for trusted code. */
#include "host/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mman.h>

#include "host/error.h"
#include "hostfilter/host.h"

enum { WALK_FDS_MAX = 8 };

const struct dirent *directory_next(DIR *dir)
{
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			return entry;
	return NULL;
}

/* Goes through the first `length` bytes of the path. */
static int open_directory_at_start(const char *path, size_t length)
{
	char *copy = must_have(strndup(path, length)), *rest;
	int dir = host_openat(AT_FDCWD, "/", O_PATH | O_DIRECTORY, 0);
	for (char *name = strtok_r(copy, "/", &rest); name && dir >= 0; name = strtok_r(NULL, "/", &rest)) {
		AUTO_FD parent = dir;
		dir = strcmp(name, "..") ? host_openat(parent, name, O_PATH | O_DIRECTORY, 0) : -EINVAL;
	}
	free(copy);
	return dir;
}

int open_directory_exactly(const char *path)
{
	return open_directory_at_start(path, strlen(path));
}

int open_parent(const char *path)
{
	return open_directory_at_start(path, basename(path) - path);
}

int open_exactly(const char *path, int flags)
{
	AUTO_FD dir = open_parent(path);
	return dir < 0 ? dir : host_openat(dir, basename(path), O_RDONLY | O_NONBLOCK | flags, 0);
}

bool same_open_file(int a, int b)
{
	struct stat first, second;
	return !fstat(a, &first) && !fstat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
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

void host_directories_make(const char *path, mode_t mode)
{
	char *above = text_of("%s/", path);
	for (char *slash = above; (slash = strchr(slash + 1, '/'));)
		mkdir(text_of("%.*s", (int)(slash - above), above), mode);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path) && errno != ENOENT;
}

bool host_tree_remove(const char *path)
{
	return !nftw(path, remove_entry, WALK_FDS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) || errno == ENOENT;
}

void close_inherited(void)
{
	AUTO_DIR fds = opendir("/proc/self/fd");
	for (const struct dirent *entry; (entry = directory_next(fds));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO && !fcntl(fd, F_GETFD))
			close(fd);
	}
}
