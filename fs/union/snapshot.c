/* Unions in a snapshot. Each inode that is in use is saved with the layers' files that it is made of. */
#include "fs/snapshot/snapshot.h"

#include "fs/union/inode.h"

/* The paths are borrowed. */
struct parts {
	struct path upper, lower[UNION_LOWER_MAX];
	size_t lower_count;
};

static void part_fields(struct snapshot *s, const struct inode *inode, struct parts *parts)
{
	const struct union_inode *u = SAVED(s, union_of(inode));
	SNAP_IF(s, "upper", u->upper.dentry)
		parts->upper = snapshot_path(s, "path", SAVED(s, &u->upper));
	SNAP_COUNT(s, "lower", index, u->lower_count) {
		snap_check(s, index < UNION_LOWER_MAX, "lower");
		parts->lower[parts->lower_count++] = snapshot_path(s, "path", SAVED(s, &u->lower[index]));
	}
	if (!s->loading)
		return;
	snap_check(s, parts->upper.dentry || parts->lower_count, "lower");
	mode_t type = path_inode(parts->upper.dentry ? &parts->upper : parts->lower)->mode & S_IFMT;
	snap_check(s, S_ISDIR(type) || parts->lower_count <= 1, "lower");
	for (size_t i = 0; i < parts->lower_count; i++)
		snap_check(s, (path_inode(&parts->lower[i])->mode & S_IFMT) == type, "lower");
}

void *union_fs_snapshot(struct snapshot *s, void *object)
{
	struct filesystem *fs = object;
	struct cred *mounter = snap_need(s, "mounter", cred, union_fs_of(fs)->mounter);
	bool user_xattrs = snap_flag(s, "userxattr", union_fs_of(fs)->user_xattrs);
	AUTO_FREE struct parts *parts = snapshot_made(s, kalloc(sizeof *parts));
	if (!parts)
		return fs;
	part_fields(s, SAVED(s, fs->root->inode), parts);
	if (!s->loading)
		return fs;
	snap_check(s, parts->lower_count && S_ISDIR(path_inode(parts->lower)->mode), "lower");
	WITH_CRED(s->caller, mounter);
	snapshot_try(
		s, union_fs_new(s->caller, &parts->upper, parts->lower, parts->lower_count, user_xattrs, &fs),
		"mount an overlay");
	return fs;
}

static bool is_in_lower_layer(const struct filesystem *fs, const struct path *path)
{
	const struct union_inode *root = union_of(fs->root->inode);
	for (size_t i = 0; i < root->lower_count; i++)
		if (path->mount == root->lower[i].mount)
			return true;
	return false;
}

static void *create_union_inode(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	struct filesystem *fs = snap_need(s, "fs", filesystem, inode->fs);
	snap_check(s, fs->type == &union_fs_type, "fs");
	if (snap_flag(s, "root", inode == fs->root->inode))
		return s->loading ? inode_get(fs->root->inode) : inode;
	AUTO_FREE struct parts *parts = snapshot_made(s, kalloc(sizeof *parts));
	if (!parts)
		return inode;
	part_fields(s, inode, parts);
	snap_check(s, !parts->upper.mount || parts->upper.mount == union_fs_of(fs)->upper, "upper");
	for (size_t i = 0; i < parts->lower_count; i++)
		snap_check(s, is_in_lower_layer(fs, &parts->lower[i]), "lower");
	if (s->loading)
		snapshot_try(s, union_inode_for(fs, &parts->upper, parts->lower, parts->lower_count, &inode),
			     "make a file");
	SNAP(s, "ino", inode->ino);
	SNAP(s, "removed", union_of(inode)->removed);
	SNAP(s, "linkable", inode->linkable);
	union_show(inode);
	return inode;
}

static void link_union_inode(struct snapshot *s, void *object)
{
	SNAP_HOLD(s, "unnamed", file, union_of(object)->unnamed);
	snap_check(s, !union_of(object)->unnamed || !union_holds(union_of(object)->unnamed->inode),
		   "unnamed");
}

static void finish_union_inode(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	if (snap_flag(s, "kept", list_linked(&inode->kept_link)))
		inode_keep(inode);
}

SNAPSHOT_TYPE(inode, union, &union_fs_type, create_union_inode, link_union_inode, finish_union_inode);
