/* Registers the file system types of sentry/, such as proc and sysfs, so that they can be mounted. */
#include "sentry/filesystems.h"

#include "fs/vfs.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/procfs/procfs.h"

int filesystems_register(struct kernel *k)
{
	static const struct fs_type *const types[] = { &procfs_type, &sysfs_type, &cgroup_type,
						       &mqueue_fs_type };
	int err = 0;
	for (size_t i = 0; i < ARRAY_SIZE(types) && !err; i++)
		err = vfs_register_type(k->vfs, types[i]);
	return err;
}
