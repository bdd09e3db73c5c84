/* What the parts of the VFS share. Nothing outside fs/ looks inside. */
#pragma once

#include "fs/dentry.h"
#include "fs/git_user.h"
#include "fs/host/descriptor.h"
#include "fs/host/watch.h"
#include "fs/negative_cache.h"
#include "fs/provisional.h"
#include "fs/storage.h"
#include "fs/trust.h"
#include "fs/vfs.h"

enum { FS_TYPES_MAX = 16, DEVICE_RANGES_MAX = 16 };

/* The file systems that no namespace shows. */
enum internal_fs { INTERNAL_ANON, INTERNAL_PIPE, INTERNAL_SOCKET, INTERNAL_TMP, INTERNAL_COUNT };

struct device_range {
	mode_t type;
	dev_t first, last;
	file_opener *open;
};

struct vfs {
	struct vfs_settings settings;
	struct dentry_cache dentries;
	struct negative_cache negative_cache;
	struct descriptor_cache descriptors;
	struct host_watches host_watches;
	struct tree host_primaries; /* by the host's inode number */
	struct storage storage;
	struct quota listing_bytes; /* of cached host directories */
	struct path internal[INTERNAL_COUNT];
	struct list contexts, namespaces;
	struct list writable_grants, cow_grants;
	struct list unsettled;	   /* of struct host_node: see fs/host/untrusted.h */
	uint64_t guard_generation; /* see host_guards_changed */
	size_t added_marks;
	long shared_host_maps; /* writable ones, of files under --rw */
	bool guest_looks_up;   /* see vfs_set_guest_running */
	struct git_user git_user;
	struct trust_covers trust;
	struct provisional provisional;
	struct list unfinished_saves; /* see fs/host/file_save.c */

	const struct fs_type *types[FS_TYPES_MAX];
	size_t type_count;
	struct device_range devices[DEVICE_RANGES_MAX];
	size_t device_count;

	uint32_t last_minor;
	int last_mount_id;
	uint64_t last_peer_group;
	struct tree peers, slaves; /* of struct mount, by peer_group and by master_group */
};

/* filesystem_new, for where there is no caller. `owner` may be NULL. */
struct filesystem *filesystem_alloc(struct vfs *vfs, const struct fs_type *type, struct user_ns *owner);
