/* Registers the file systems that this folder provides. */
#include "sentry/filesystems.h"

#include "fs/vfs.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/procfs/procfs.h"

int filesystems_register(struct kernel *k)
{
	return vfs_register_type(k->vfs, &procfs_type) ?: vfs_register_type(k->vfs, &sysfs_type) ?: vfs_register_type(k->vfs, &mqueue_fs_type);
}
