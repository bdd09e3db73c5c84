/* A file that is granted alone. The grant is of its name: when the host saves the file by renaming another
 * over it, lookups find the new one, and open files keep the old. The jail holds only the first file, so
 * later ones come from the launcher. An engine's file mounts stay with their file, as bind mounts do. Nothing
 * here drops the kernel lock. */
#pragma once

#include "common/protocol/message.h"
#include "fs/host/node.h"

typedef int host_inode_maker(struct host_node *node, const struct statx *st, struct inode **out);

struct file_grant {
	struct grant *grant;
	uint32_t entry; /* its place in the view */
	host_inode_maker *inode_for;
	struct statx_timestamp
		settled_ctime; /* while the file has this one, it has not been moved or removed */
	bool replaced;	       /* the jail's file is no longer the one */
	bool moved_away;       /* by the guest, and only in its view */
	struct mutex saving;
};

/* Sets grant->file, if the grant is of this kind. Returns 0 or -ENOMEM. */
int file_grant_init(struct grant *grant, const struct view *view, host_inode_maker *inode_for);

/* Borrows the one that a mount shows, or NULL. */
struct file_grant *file_grant_of(const struct mount *m);

/* Takes any root of a mount. If that is a granted file, moves `root` to the file that has its name now, and
 * returns false if none has. */
bool file_grant_follow(struct path *root);

static inline bool file_grant_was_replaced(const struct grant *grant)
{
	return grant->file && grant->file->replaced;
}

/* As descriptor_open, for the file that has the name now. */
int file_grant_open(struct grant *grant, struct descriptor *d, int flags);

/* Returns the launcher's descriptor, 0 for FILE_COMMIT, or a negative errno. `ask` is one of base/launcher.h.
 */
int file_grant_ask(const struct file_grant *file, enum file_action action, long (*ask)(struct message *m));
