/* Tells the end of a run whether a copy-on-write grant still differs from the host, so that the user hears of
 * discarded changes only if there are some. A temporary file that has been removed again is none. */
#include "fs/host/node.h"
#include "fs/overlay/overlay.h"
#include "fs/state.h"

static bool hides_host_file(const struct dentry *whiteout)
{
	struct host_node *dir = overlay_status_of(whiteout->parent->inode).lower;
	struct statx st;
	return dir && !host_node_stat_entry(dir, whiteout->name, &st);
}

/* Its times do not count, since a temporary file changes them too. */
static bool directory_differs(const struct dentry *d, struct host_node *lower)
{
	if (d->parent && strcmp(lower->name, d->name) != 0)
		return true;
	struct statx st;
	if (!host_node_stat(lower, &st) && st.stx_mode != d->inode->mode)
		return true;
	return !list_empty(&d->inode->xattrs);
}

/* Judges the entry itself, and not what lies below it. */
static bool entry_differs(const struct dentry *d)
{
	if (d->parent && !d->pinned)
		return false;
	if (!d->inode)
		return hides_host_file(d);
	if (!overlay_lower(d->inode))
		return !d->from_view;
	struct overlay_status status = overlay_status_of(d->inode);
	if (!status.claimed || !status.lower)
		return false;
	return !S_ISDIR(d->inode->mode) || directory_differs(d, status.lower);
}

bool vfs_view_written(const struct vfs *vfs, const struct view_entry *entry)
{
	list_for_each(grant, &vfs->cow_grants, struct grant, link) {
		if (grant->entry != entry)
			continue;
		for (const struct dentry *d = grant->fs->root; d; d = dentry_next(d, grant->fs->root))
			if (entry_differs(d))
				return true;
	}
	return false;
}
