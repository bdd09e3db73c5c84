/* Host files, as the host and overlay file systems reach them: by one name at a time, in a directory
 * that is already open. No symlink and no ".." is ever left to the host, and what is opened is checked
 * to be what was looked up. Nothing here drops the kernel lock unless it says so. */
#pragma once

#include "fs/cache_validity.h"
#include "fs/dir.h"
#include "fs/host/descriptor.h"
#include "fs/host/grant.h"
#include "fs/host/xattrs.h"

/* For a file of git's settings, which the guest reads without its tokens. */
struct host_filter {
	bool on;
	struct statx_timestamp inspected; /* the file's change time when that was decided */
	uint64_t size;
};

struct host_node {
	int refs;
	struct grant *grant;
	struct tree_node tree_node;
	struct inode *inode; /* the one that shows it, if any; borrowed */

	struct host_id id;
	mode_t type;
	struct statx_timestamp guest_modified; /* the time of the guest's own last write */
	struct guard guard;		       /* of a directory: see host_node_guard */
	uint64_t guard_generation;
	struct host_node *guard_below; /* the way back down, while the guards of its descendants are found */
	struct host_filter filter;
	struct list unsettled_link; /* see fs/host/untrusted.h */
	bool untrusted; /* it is the guest's version of another file, and its name has UNTRUSTED_SUFFIX */
	bool covered;	/* the view has mounted something on it; set only for a layer */
	bool foreign;	/* its owner is not the caller of the sandbox */
	bool read_only; /* it lies in a read-only grant within a writable one */

	/* Where it was last seen. A grant's root has no parent, but `root_dir`. */
	struct host_node *parent;
	char *name;
	int root_dir;
	struct host_node *below; /* the way back down, while its descendants are being reopened */

	struct descriptor reader, writer; /* a directory's reader is O_PATH */

	struct listing *listing; /* cached only if the grant is immutable */
	struct host_xattrs xattrs;
	char *target;
	struct cache_validity target_validity;
};

typedef int host_inode_maker(struct host_node *node, const struct statx *st, struct inode **out);

/* Makes the file system of a grant, with the root that `inode_for` makes of the granted file. */
int host_node_mount(struct caller *c, const struct fs_type *type, host_inode_maker *inode_for,
		    const struct view *view, const struct view_entry *entry, struct filesystem **out);

/* For a file that is to take the place of a granted file. NULL for ENOMEM. */
struct host_node *host_node_new_root(struct grant *grant, const struct statx *st);

/* Gives a new reference, and the file's attributes. */
int host_node_lookup(struct host_node *dir, const char *name, struct host_node **out, struct statx *st);
/* The same for a file that the guest has just made, whose attributes are known. */
int host_node_for(struct host_node *dir, const char *name, const struct statx *st, struct host_node **out);
/* Borrows the node that a grant has with this file's number; or NULL. */
struct host_node *host_node_find(struct grant *grant, struct host_id id);
void host_node_put(struct host_node *node);
DEFINE_AUTO(host_node);

/* Writes the path of the entry `name` of `dir`, taking `top` for that of the grant's root. Returns its
 * length, or -ENAMETOOLONG. */
int host_entry_path(const char *top, const struct host_node *dir, const char *name, char *out, size_t room);

/* By its name on the host. What --hide names is -ENOENT. */
int host_node_stat_entry(struct host_node *dir, const char *name, struct statx *st);
/* Returns 0 if `name` in `dir` is still this file, -ENOENT if it is not, or why the host cannot say. */
int host_node_confirm(struct host_node *node, struct host_node *dir, const char *name, struct statx *st);
int host_node_stat(struct host_node *node, struct statx *st);
/* The guest has moved it; has removed its last name. */
void host_node_moved(struct host_node *node, struct host_node *dir, const char *name);
void host_node_removed(struct host_node *node);

/* Each gives a descriptor that is not held, or a negative errno: of a directory; of the one in which
 * `node` was last seen; of that one, once `node->name` there has been found still to be this file. */
int host_node_dir_fd(struct host_node *dir);
int host_node_last_dir_fd(struct host_node *node);
int host_node_parent_fd(struct host_node *node);

/* Keeps a directory's descriptor, which is open, so to the end of the scope. */
#define HOLD_HOST_DIR(dir)                                                                   \
	__attribute__((cleanup(host_node_release_dir), unused)) struct host_node *held_dir = \
		host_node_hold_dir(dir)
struct host_node *host_node_hold_dir(struct host_node *dir);
void host_node_release_dir(struct host_node **dir);

/* Opens a directory for reading. The caller closes the descriptor. */
int host_node_open_dir(struct host_node *dir);

/* Opens a regular file, and holds the descriptor until host_node_close. */
int host_node_open(struct host_node *node, bool writing, struct descriptor **out);
/* The same for a file or directory, into a descriptor that shares nothing with the others: with write
 * access if it can be had. */
int host_node_open_apart(struct host_node *node, struct descriptor *d);
void host_node_close(struct host_node *node, struct descriptor *d);

/* Whether an idle stub may keep the file for a later run. That would keep the blocks of a removed file, so
 * outside the system's directories it is only for small files that are not being written. */
bool host_node_may_stay_mapped(const struct host_node *node);

struct descriptor_cache *host_node_cache(const struct host_node *node);
