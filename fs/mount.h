/* Mounts, their namespaces, and each task's place among them. */
#pragma once

#include <sys/mount.h>

#include "common/tree.h"
#include "fs/inode.h"
#include "fs/view.h"

struct mount {
	int refs;
	int id;
	struct filesystem *fs;
	struct dentry *root;
	uint32_t flags;	       /* MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_NOSYMFOLLOW, and atime's */
	uint32_t locked_flags; /* those that a remount may not clear */
	bool locked;	       /* it may not be parted from its parent */
	bool gives_way;	       /* its mount point may be removed or replaced, which detaches it */
	bool loose;	       /* from fsmount or open_tree, and yet to be attached */
	bool expiring;	       /* unused since an umount with MNT_EXPIRE */
	bool from_view;	       /* the sandbox has put it where it is: see snapshot_mark_view */
	bool remounted;	       /* its flags may differ from the view's */
	uint64_t mark;	       /* of the last search that came by */
	uint64_t unmount_mark; /* see mount_prune */
	int writers;
	char *source;
	/* It shares mount events with the one, and receives them from the other. 0 stands for none. */
	uint64_t peer_group, master_group;
	struct tree_node peer_node, slave_node; /* see mount_set_groups */
	bool unbindable;

	/* Its parent holds a reference to it; for the root, its namespace does. */
	struct mount_ns *ns;
	struct mount *parent; /* NULL for the namespace's root */
	struct dentry *point;
	struct list ns_link, fs_link, point_link, sibling, children;
	struct tree by_point; /* its children again, by the address of their mount points */
	struct tree_node point_node;
};

struct mount_ns {
	int refs;
	uint64_t id;
	struct user_ns *owner;
	struct mount *root;
	struct list link, mounts;
	size_t mount_count, view_mount_count;
	size_t arriving;  /* mounts that a propagation is about to add; otherwise 0 */
	uint64_t changes; /* see mount_ns_changed */
	struct wait_queue watchers;
};

struct fs_context {
	int refs;
	struct path root, cwd;
	mode_t umask;
	struct list link;
	uint64_t rank; /* see syscalls/kcmp.c */
};

/* Neither drops the kernel lock. Both accept a zeroed path, which path_put leaves behind. */
struct path path_get(const struct path *path);
void path_put(struct path *path);
struct inode *path_inode(const struct path *path);

/* `AUTO_PATH found = { 0 };` */
#define AUTO_PATH __attribute__((cleanup(path_put))) struct path

/* Builds a container's tree. `c` mounts the named file systems, so it must be in the container's other
 * namespaces already. On failure, *culprit is the entry at fault, or NULL. */
int mount_ns_from_view(struct caller *c, const struct view *view, struct mount_ns **out,
		       const struct view_entry **culprit);
/* Moves the root and the working directory of `fs`, which is not shared, into the copy. */
struct mount_ns *mount_ns_copy(struct mount_ns *from, struct user_ns *owner, struct fs_context *fs);
struct mount_ns *mount_ns_get(struct mount_ns *ns);
void mount_ns_put(struct mount_ns *ns);
DEFINE_AUTO(mount_ns);

/* Each result is borrowed. The first is NULL if no namespace has that id. */
struct mount_ns *mount_ns_find(const struct vfs *vfs, uint64_t id);
struct path mount_ns_root(const struct mount_ns *ns);

/* The id that statx and statmount give, which is told from the old kind by its size. */
static inline uint64_t mount_unique_id(const struct mount *m)
{
	return (1ULL << 32) + m->id;
}

/* Flushes each of its file systems. May sleep. */
void mount_ns_sync(struct mount_ns *ns);

/* Mounts a file system in no namespace, for the kernel's own use. *out is its root. */
int mount_internal(struct filesystem *fs, struct path *out);

/* Append the text of /proc/PID/mounts, /proc/PID/mountinfo and /proc/filesystems. */
void mount_ns_print_mounts(const struct mount_ns *ns, const struct path *root, struct buffer *out);
void mount_ns_print_info(const struct mount_ns *ns, const struct path *root, struct buffer *out);
void vfs_print_types(const struct vfs *vfs, struct buffer *out);

/* Appends the options of a file system, but for "ro" or "rw", each after a comma. */
void filesystem_print_options(const struct filesystem *fs, struct buffer *out);

/* Completes an open of one of the first two, as a file_opener does. */
int mount_table_open(struct mount_ns *ns, const struct path *root, bool is_info, struct file *f);

/* `root` is also its working directory. */
struct fs_context *fs_context_new(struct path root, mode_t umask);
struct fs_context *fs_context_copy(const struct fs_context *from);
struct fs_context *fs_context_get(struct fs_context *fs);
void fs_context_put(struct fs_context *fs);
DEFINE_AUTO(fs_context);

/* For setns. */
void fs_context_enter(struct fs_context *fs, const struct mount_ns *ns);

static inline bool fs_context_shared(const struct fs_context *fs)
{
	return fs->refs > 1;
}
