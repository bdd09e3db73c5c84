/* A file that is granted alone. The grant is of its name: when the host saves the file by renaming another
 * over it, lookups find the new one, and open files keep the old. The jail holds only the first file, so
 * later ones come from the launcher. An engine's file mounts stay with their file, as bind mounts do. Nothing
 * here drops the kernel lock. */
#pragma once

#include "common/protocol/message.h"
#include "fs/host/node.h"
#include "fs/mount.h"

struct file_grant {
	struct grant *grant;
	uint32_t entry; /* its place in the view */
	host_inode_maker *inode_for;
	/* While the file has this change time, it has not been moved or removed. */
	struct statx_timestamp settled_ctime;
	/* Since the launcher was last asked: the file's directory may have been moved. */
	struct cache_validity validity;
	bool missing;	 /* the host had no such file then */
	bool replaced;	 /* the jail's file is no longer the one */
	bool moved_away; /* by the guest, and only in its view */
	struct mutex saving;
};

/* Sets grant->file, if the grant is of this kind. Returns 0 or -ENOMEM. */
int file_grant_init(struct grant *grant, const struct view *view, host_inode_maker *inode_for);

/* Borrows the one that a mount shows, or NULL. */
struct file_grant *file_grant_of(const struct mount *m);

/* Takes any root of a mount. If that is a granted file, moves `root` to the file that has its name now.
 * Returns 0, -ENOENT if none has, or -ESTALE if the file is gone and its directory may not be followed. */
int file_grant_follow(struct path *root);

/* Whether a listing is to leave out a mount point, because the granted file on it does not exist now. */
bool file_grant_is_absent(const struct dentry *point);

/* Whether an open file is the guest's own version of a companion that the host has made since. */
bool file_grant_is_superseded(const struct path *path);

/* Gives a copy-on-write grant a new root inode, so that those who have the old one open keep it. */
int file_grant_renew(struct file_grant *file);

static inline bool file_grant_can_be_saved(const struct mount *m)
{
	return file_grant_of(m) && !m->fs->read_only;
}

static inline bool file_grant_was_replaced(const struct grant *grant)
{
	return grant->file && grant->file->replaced;
}

/* As descriptor_open, for the file that has the name now. */
int file_grant_open(struct grant *grant, struct descriptor *d, int flags);

/* Returns the launcher's descriptor, 0 for an action that gives none, or a negative errno. `ask` is one of
 * base/launcher.h.
 */
int file_grant_ask(const struct file_grant *file, enum file_action action, long (*ask)(struct message *m));
