/* Opens, names and marks the file of a snapshot. */
#include "host/snapshot/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/protocol/stamp.h"
#include "host/alloc.h"
#include "host/client/client.h"
#include "host/error.h"
#include "host/file.h"
#include "host/path.h"

#define FILE_NAME "snapshot"

/* A number of nanoseconds that only this file has, and only during this boot. */
static long mark_of(int fd, struct statx *status)
{
	uint64_t mark = host_statx(fd, "", status)
				? 0
				: stamp_mix(stamp_mix(0, status->stx_ino), stamp_ns(status->stx_btime));
	struct file_text boot = host_file_text("/proc/sys/kernel/random", "boot_id");
	for (const char *digit = boot.text; *digit; digit++)
		mark = stamp_mix(mark, *digit);
	return (long)(mark % (NS_PER_SEC - 1) + 1);
}

static struct snapshot_file *file_of(const char *directory, int dir, int fd, struct statx *status)
{
	struct snapshot_file *file = must_have(malloc(sizeof *file));
	*file = (struct snapshot_file){ directory, dir, fd, mark_of(fd, status) };
	return file;
}

struct snapshot_file *snapshot_file_draft(const char *directory)
{
	int dir = mkdir(directory, S_IRWXU) && errno != EEXIST
			  ? -1
			  : open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int fd = dir < 0 ? -1 : openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd >= 0)
		return file_of(directory, dir, fd, &(struct statx){ 0 });
	error_set("cannot keep a snapshot in \"%s\": %m; choose a directory that you may write to, on a "
		  "local disk",
		  directory);
	return NULL;
}

void snapshot_file_mark_whole(const struct snapshot_file *file)
{
	struct statx status;
	if (!host_statx(file->fd, "", &status))
		futimens(file->fd,
			 (struct timespec[]){ { 0, UTIME_OMIT }, { status.stx_mtime.tv_sec, file->mark } });
}

/* Waiting for the disk takes longer than the save. It is needed only where a power failure could otherwise
 * destroy a snapshot that is whole. */
static int protect_predecessor(const struct snapshot_file *draft)
{
	struct statx status;
	if (host_statx(draft->dir, FILE_NAME, &status) == -ENOENT)
		return 0;
	errno = -host_fsync(draft->fd);
	return errno ? error_set("cannot write the snapshot to the disk of \"%s\": %m", draft->directory) : 0;
}

/* A link cannot replace a name, so the file has another for a moment. */
int snapshot_file_commit(const struct snapshot_file *draft)
{
	if (protect_predecessor(draft))
		return -1;
	snapshot_file_mark_whole(draft);
	const char *unnamed = text_of("/proc/self/fd/%d", draft->fd),
		   *name = text_of("." FILE_NAME "-%ld", draft->mark);
	if (linkat(AT_FDCWD, unnamed, draft->dir, name, AT_SYMLINK_FOLLOW))
		return error_set("cannot put the snapshot in \"%s\": %m", draft->directory);
	errno = -host_renameat2(draft->dir, name, draft->dir, FILE_NAME, 0);
	return errno ? error_set("cannot rename \"%s\" to " FILE_NAME " in \"%s\": %m", name,
				 draft->directory)
		     : 0;
}

struct snapshot_file *snapshot_file_open(const char *directory)
{
	int fd = open(text_of("%s/" FILE_NAME, directory), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0) {
		error_set("cannot open the snapshot in \"%s\": %m; name the directory that it was saved in",
			  directory);
		return NULL;
	}
	struct statx status = { 0 };
	struct snapshot_file *file = file_of(directory, -1, fd, &status);
	file->request.check_data = status.stx_mtime.tv_nsec != file->mark;
	if (S_ISREG(status.stx_mode))
		return file;
	error_set("\"%s\" holds no snapshot: its " FILE_NAME " is not a regular file", directory);
	free(file);
	return NULL;
}

const char *snapshot_file_to_hide(const char *directory)
{
	const char *file = text_of("%s/" FILE_NAME, directory);
	AUTO_DIR entries = opendir(directory);
	for (const struct dirent *entry; (entry = directory_next(entries));)
		if (strcmp(entry->d_name, FILE_NAME) != 0)
			return path_mode(file, 0) ? file : NULL;
	return directory;
}

int snapshot_file_send(int connection, enum message_type type, const struct snapshot_file *file)
{
	if (!file)
		return 0;
	struct message m = { type, .has_fd = true, .fd = file->fd,
			     .control = { "", .snapshot = file->request } };
	return client_send_request(connection, &m);
}
