/* Loading a layer into a container's file systems before its guest runs, and saving them afterwards. */
#pragma once

#include "common/protocol/layer.h"
#include "fs/mount.h"

struct layer {
	struct caller *caller; /* with every capability */
	const struct view *view;
	struct mount *top;  /* the root of the guest's mounts */
	struct path *roots; /* for each entry of the view that has a layer_root; nothing is mounted on them */
	int save_fd;
	enum view_kind only;	   /* VIEW_COW or VIEW_IMAGE, if nothing else is to be saved; or 0 */
	bool incomplete;	   /* some files were left out */
	char path[LAYER_PATH_MAX]; /* of the entry at hand, and so of the one at fault */
};

/* The owners that LAYER_OWN_ID stands for in the file system of one of the view's entries. */
struct layer_owner {
	uid_t uid;
	gid_t gid;
	bool fixed; /* they are accounts of a root tree, and are saved by number */
};

static inline struct layer_owner layer_owner_of(const struct view *view, const struct view_entry *entry)
{
	if (entry->keeps_owners && view->owner.host_uid)
		return (struct layer_owner){ entry->uid, entry->gid };
	bool fixed = entry->keeps_owners || (entry->kind == VIEW_TMP && view->entries[0].keeps_owners);
	return (struct layer_owner){ view->owner.guest_uid, view->owner.guest_gid, fixed };
}

/* Each returns 0 or a negative errno, and is for the event loop's thread. */

/* Finds the roots in a namespace that `view` has just made. The caller and the view must outlive it. */
int layer_open(struct layer *layer, struct caller *c, struct mount_ns *ns, const struct view *view);

/* Files go on reading from `fd`, which must stay open; -1 is an empty layer. From then on, the host files
 * that the guest sees are recorded. */
int layer_load(struct layer *layer, int fd);

/* For the last time, call it after vfs_lift_limits. Keeps the kernel lock until it has seen every file. */
int layer_save(struct layer *layer);
