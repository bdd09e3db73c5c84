/* The VFS as a whole: its limits, its internal file systems, and what is registered with it. */
#include <linux/magic.h>

#include "common/heap.h"
#include "fs/state.h"
#include "fs/tmp/tmp.h"
#include "fs/union/union.h"

enum { LISTING_CACHE_BYTES = 8 << 20, SPARE_FDS_MIN = 32 };

static const struct inode_ops no_ops;
static const struct fs_type anon_type = { .name = "anon_inodefs", .magic = ANON_INODE_FS_MAGIC };
static const struct fs_type pipe_type = { .name = "pipefs", .magic = PIPEFS_MAGIC };
static const struct fs_type socket_type = { .name = "sockfs", .magic = SOCKFS_MAGIC };

static int mount_empty(struct vfs *vfs, enum internal_fs which, const struct fs_type *type)
{
	AUTO(filesystem) fs = filesystem_alloc(vfs, type, NULL);
	AUTO(inode) root = fs ? inode_new(fs, &no_ops, S_IFDIR | 0700) : NULL;
	if (!root)
		return -ENOMEM;
	fs->in_memory = which == INTERNAL_TMP;
	fs->bytes.limit = vfs->storage.memory_limit;
	return filesystem_set_root(fs, root) ?: mount_internal(fs, &vfs->internal[which]);
}

struct vfs *vfs_new(uint64_t disk_bytes, uint64_t memory_bytes, size_t host_fd_limit)
{
	struct vfs *vfs = kalloc(sizeof *vfs);
	if (!vfs)
		return NULL;
	vfs->settings.lease_break_seconds = 45;
	vfs->settings.pipe_bytes_max = 1 << 20;
	vfs->storage = (struct storage){ disk_bytes, memory_bytes };
	vfs->listing_bytes.limit = LISTING_CACHE_BYTES;
	/* Files leave enough descriptors for a few more processes and connections. */
	vfs->descriptors.open.limit =
		host_fd_limit - MIN(MAX(host_fd_limit / 32, SPARE_FDS_MIN), host_fd_limit / 2);
	vfs_register_type(vfs, &tmp_fs_type);
	vfs_register_type(vfs, &union_fs_type);
	if (!mount_empty(vfs, INTERNAL_ANON, &anon_type) && !mount_empty(vfs, INTERNAL_PIPE, &pipe_type) &&
	    !mount_empty(vfs, INTERNAL_SOCKET, &socket_type) && !mount_empty(vfs, INTERNAL_TMP, &tmp_fs_type))
		return vfs;
	for (int i = 0; i < INTERNAL_COUNT; i++)
		path_put(&vfs->internal[i]);
	kfree(vfs);
	return NULL;
}

void vfs_use_disk(struct vfs *vfs)
{
	vfs->storage.has_disk = true;
}

void vfs_set_guest_running(struct vfs *vfs, bool running)
{
	vfs->guest_looks_up = running;
}

void vfs_lift_limits(struct vfs *vfs)
{
	enum { WALKING_FDS = 16 };
	heap_quota.limit = UINT64_MAX;
	vfs->descriptors.open.limit += WALKING_FDS;
}

void vfs_leave_descriptors(struct vfs *vfs, size_t tasks)
{
	/* A process has a socket and two listeners. The rest are the roots of grants, and the sentry's own.
	 */
	enum { FDS_PER_TASK = 3, OTHER_FDS = 64 };
	descriptor_cache_leave(&vfs->descriptors, tasks * FDS_PER_TASK + OTHER_FDS);
}

struct vfs_settings *vfs_settings(struct vfs *vfs)
{
	return &vfs->settings;
}

uint64_t vfs_bytes_in_memory(const struct vfs *vfs)
{
	return vfs->storage.in_memory;
}

int vfs_register_type(struct vfs *vfs, const struct fs_type *type)
{
	if (vfs->type_count == FS_TYPES_MAX)
		return -ENOSPC;
	vfs->types[vfs->type_count++] = type;
	return 0;
}

const struct fs_type *vfs_find_type(const struct vfs *vfs, const char *name)
{
	for (size_t i = 0; i < vfs->type_count; i++)
		if (!strcmp(vfs->types[i]->name, name))
			return vfs->types[i];
	return NULL;
}

const char *vfs_type_name(const struct vfs *vfs, size_t index)
{
	return index < vfs->type_count ? vfs->types[index]->name : NULL;
}

void vfs_print_types(const struct vfs *vfs, struct buffer *out)
{
	for (size_t i = 0; i < vfs->type_count; i++)
		buffer_printf(out, "nodev\t%s\n", vfs->types[i]->name);
}

int vfs_register_devices(struct vfs *vfs, mode_t type, dev_t first, dev_t last, file_opener *open)
{
	if (vfs->device_count == DEVICE_RANGES_MAX)
		return -ENOSPC;
	vfs->devices[vfs->device_count++] = (struct device_range){ type, first, last, open };
	return 0;
}

struct inode *inode_new_anon(struct caller *c, mode_t mode)
{
	enum internal_fs which = S_ISFIFO(mode)	  ? INTERNAL_PIPE
				 : S_ISSOCK(mode) ? INTERNAL_SOCKET
						  : INTERNAL_ANON;
	struct inode *inode = inode_new(c->vfs->internal[which].mount->fs, &no_ops, mode);
	if (inode) {
		inode->uid = c->cred->uid.fs;
		inode->gid = c->cred->gid.fs;
	}
	return inode;
}
