/* "devtmpfs": a file system in memory that starts out holding what a container's /dev holds. */
#include "fs/dev/dev.h"

#include <linux/magic.h>
#include <sys/sysmacros.h>

#include "fs/dev/loop.h"
#include "fs/dev/memory.h"
#include "fs/tmp/tmp.h"
#include "fs/tty/pty.h"
#include "fs/vfs.h"

static const struct node {
	const char *name;
	mode_t mode;
	uint32_t major, minor;
	const char *target;
} nodes[] = {
	{ "null", S_IFCHR | 0666, MEMORY_MAJOR, MINOR_NULL },
	{ "zero", S_IFCHR | 0666, MEMORY_MAJOR, MINOR_ZERO },
	{ "full", S_IFCHR | 0666, MEMORY_MAJOR, MINOR_FULL },
	{ "random", S_IFCHR | 0666, MEMORY_MAJOR, MINOR_RANDOM },
	{ "urandom", S_IFCHR | 0666, MEMORY_MAJOR, MINOR_URANDOM },
	{ "tty", S_IFCHR | 0666, TTY_AUX_MAJOR, MINOR_TTY },
	{ "ptmx", S_IFLNK | 0777, .target = "pts/ptmx" },
	{ "fd", S_IFLNK | 0777, .target = "/proc/self/fd" },
	{ "stdin", S_IFLNK | 0777, .target = "/proc/self/fd/0" },
	{ "stdout", S_IFLNK | 0777, .target = "/proc/self/fd/1" },
	{ "stderr", S_IFLNK | 0777, .target = "/proc/self/fd/2" },
	{ "pts", S_IFDIR | 0755 },
	{ "shm", S_IFDIR | 01777 },
};

static int dev_mount(struct caller *c, const char *options, struct filesystem **out)
{
	AUTO(filesystem) fs = tmp_fs_new(c, &dev_fs_type, &(struct inode_spec){ S_IFDIR | 0755 });
	if (!fs)
		return -ENOMEM;
	for (const struct node *node = nodes; node < nodes + ARRAY_SIZE(nodes); node++) {
		struct inode_spec spec = { node->mode, .rdev = makedev(node->major, node->minor),
					   .target = node->target };
		int err = tmp_add(c, fs->root, node->name, &spec, NULL);
		if (err)
			return err;
	}
	/* An engine's containers have it only if their configuration says so, as under runc. */
	const struct inode_spec control = { S_IFCHR | 0660, 0, DISK_GID,
					    makedev(MISC_MAJOR, MINOR_LOOP_CONTROL) };
	int err = strcmp(options, "loop") == 0 ? tmp_add(c, fs->root, "loop-control", &control, NULL) : 0;
	if (!err)
		*out = steal(fs);
	return err;
}

const struct fs_type dev_fs_type = { .name = "devtmpfs", .magic = TMPFS_MAGIC, .mount = dev_mount };

static const struct driver {
	mode_t type;
	uint32_t major, first_minor, count;
	file_opener *open;
} drivers[] = {
	{ S_IFCHR, MEMORY_MAJOR, 0, MINOR_URANDOM + 1, memory_device_open },
	{ S_IFCHR, TTY_AUX_MAJOR, MINOR_TTY, 1, tty_open_controlling },
	{ S_IFCHR, TTY_AUX_MAJOR, MINOR_PTMX, 1, pty_open_master },
	{ S_IFCHR, PTS_MAJOR, 0, PTS_COUNT_MAX, pts_open },
	{ S_IFCHR, MISC_MAJOR, MINOR_LOOP_CONTROL, 1, loop_control_open },
	{ S_IFBLK, LOOP_MAJOR, 0, LOOP_COUNT_MAX, loop_open },
};

int devices_register(struct vfs *vfs)
{
	int err = vfs_register_type(vfs, &dev_fs_type) ?: vfs_register_type(vfs, &pts_fs_type);
	for (const struct driver *d = drivers; !err && d < drivers + ARRAY_SIZE(drivers); d++)
		err = vfs_register_devices(vfs, d->type, makedev(d->major, d->first_minor),
					   makedev(d->major, d->first_minor + d->count - 1), d->open);
	return err;
}
