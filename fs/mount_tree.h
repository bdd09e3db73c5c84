/* Building and taking apart trees of mounts. Nothing here checks a permission. */
#pragma once

#include "fs/path.h"

enum { MOUNTS_MAX = 10000 }; /* in one namespace */
#define MS_ATIME_FLAGS (MS_NOATIME | MS_NODIRATIME | MS_RELATIME)
#define MS_SUPER_FLAGS (MS_SYNCHRONOUS | MS_DIRSYNC | MS_LAZYTIME)
#define MS_MOUNT_FLAGS (MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_NOSYMFOLLOW | MS_ATIME_FLAGS)

/* Not yet attached. It takes its own references. NULL for ENOMEM. */
struct mount *mount_new(struct dentry *root, const char *source, uint32_t flags);
struct mount *mount_get(struct mount *m);
void mount_put(struct mount *m);
DEFINE_AUTO(mount);

/* Both are borrowed. */
static inline struct path mount_root(struct mount *m)
{
	return (struct path){ m, m->root };
}

static inline struct path mount_point(const struct mount *m)
{
	return (struct path){ m->parent, m->point };
}

/* The mount directly on `path`, or NULL. */
struct mount *mount_covering(const struct path *path);

/* Visits `top` and all below it, parents first. */
struct mount *mount_next(const struct mount *m, const struct mount *top);
#define mount_for_each(m, top) for (struct mount *m = top; m; m = mount_next(m, top))

/* Copies the part of a mount from `top` down, with the mounts on it if `recursive`. Each copy takes part
 * in the same propagation as its original. NULL for ENOMEM. */
struct mount *mount_copy_tree(const struct path *top, bool recursive);

/* Puts a tree that has no parent at `at`, and so in that place's namespace. It takes its own reference. */
void mount_attach(struct mount *m, const struct path *at);
/* The same for one that may have a parent. The caller holds a reference to `at`. */
void mount_reattach(struct mount *m, const struct path *at);
/* Parts a tree from its parent, and drops the parent's reference. The tree stays in its namespace. */
void mount_disconnect(struct mount *m);
/* Takes a tree out of its namespace and to pieces. */
void mount_detach(struct mount *m);
void mounts_detach_from(struct dentry *point);

/* Tells those who poll its table of mounts. Accepts NULL. */
void mount_ns_changed(struct mount_ns *ns);

/* Keeps a less privileged namespace from parting it from its parent, or clearing its flags. */
void mount_lock(struct mount *m);

/* It takes its own reference to the tree. NULL for ENOMEM. */
struct mount_ns *mount_ns_new(struct mount *root, struct user_ns *owner);

/* The one way to change a mount's groups, as the VFS keeps an index of each. */
void mount_set_groups(struct mount *m, uint64_t peer_group, uint64_t master_group);
/* Makes it private or, `as_slave`, a slave of its peers if it had any, and else of its master. */
void mount_leave_peers(struct mount *m, bool as_slave);
