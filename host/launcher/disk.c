/* Makes unnamed files on the host's disk for the sentry, whose jail holds no directory to make them in. They
 * can never get a name, so the host frees them however the sandbox ends. */
#include "host/launcher/disk.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "host/error.h"
#include "host/file.h"
#include "host/launcher/services.h"
#include "hostfilter/host.h"

static int make_unnamed(int dir)
{
	return host_openat(dir, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* Returns why the guest's files cannot go there, or NULL. */
static const char *fault_of(int dir)
{
	struct statfs fs;
	if (dir < 0 || fstatfs(dir, &fs) || faccessat(dir, ".", W_OK | X_OK, 0))
		return strerror(errno);
	if (fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC)
		return "its file system is in memory";
	if (fs.f_flags & ST_NOEXEC)
		return "it is mounted noexec, so the guest could not run what it builds";
	/* Every start comes here, and these are known to have O_TMPFILE. */
	if (fs.f_type == EXT4_SUPER_MAGIC || fs.f_type == XFS_SUPER_MAGIC || fs.f_type == BTRFS_SUPER_MAGIC)
		return NULL;
	AUTO_FD trial = make_unnamed(dir);
	if (trial == -EOPNOTSUPP)
		return "its file system cannot make unnamed files";
	return trial < 0 ? strerror(-trial) : NULL;
}

/* Returns a descriptor; or -1, and sets *fault. */
static int open_directory(const char *path, const char **fault)
{
	int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	*fault = fault_of(dir);
	if (!*fault)
		return dir;
	close_if_open(&dir);
	return -1;
}

int disk_directory_open(const char **path)
{
	const char *fault;
	if (*path) {
		int dir = open_directory(*path, &fault);
		if (dir < 0)
			error_set("cannot keep files in --disk-dir \"%s\": %s; name a writable directory on "
				  "a local disk",
				  *path, fault);
		return dir;
	}
	const char *const usual[] = { getenv("TMPDIR"), "/var/tmp", "/tmp", getenv("HOME") };
	for (size_t i = 0; i < ARRAY_SIZE(usual); i++) {
		int dir = usual[i] ? open_directory(usual[i], &fault) : -1;
		if (dir >= 0) {
			*path = usual[i];
			return dir;
		}
	}
	return -1;
}

int64_t serve_disk_file(struct launcher *l, struct message *request, struct message *reply)
{
	const struct limits *limits = &l->sandbox->limits;
	int fd = limits->has_disk ? make_unnamed(l->sandbox->disk_directory) : -EPERM;
	if (fd < 0)
		return fd;
	reply->fd = fd;
	reply->has_fd = true;
	return 0;
}
