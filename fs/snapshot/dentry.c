/* Names in a snapshot. One that only the dentry cache records is saved with its inode. Any other is looked up
 * again. */
#include "fs/dentry.h"

#include <stdio.h>
#include <sys/stat.h>

#include "fs/host/host.h"
#include "fs/overlay/overlay.h"
#include "fs/path.h"
#include "fs/pseudo.h"
#include "fs/snapshot/snapshot.h"
#include "fs/state.h"
#include "fs/tmp/tmp.h"
#include "fs/tty/devpts.h"
#include "fs/union/union.h"

const char *snapshot_entry_name(struct snapshot *s, const char *name)
{
	name = snapshot_text(s, "name", name);
	bool plain = *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
	snap_check(s, plain && strlen(name) <= NAME_MAX, "name");
	return name;
}

bool dentry_is_covered(const struct dentry *d)
{
	list_for_each(m, &d->mounts, struct mount, point_link)
		if (m->from_view && m->locked)
			return true;
	return false;
}

void snapshot_fail_at(struct snapshot *s, struct dentry *dir, const char *name, const char *problem)
{
	AUTO_BUFFER path = { 0 };
	struct mount *m = list_first(&dir->fs->mounts, struct mount, fs_link);
	if (m)
		path_print_names((struct path){ m, dir }, NULL, &path);
	bool at_root = path.size == 1;
	snapshot_fail(s, "\"%s%s%s\" %s", path.data ?: "", name && !at_root ? "/" : "", name ?: "", problem);
}

static void check_uncovered(struct snapshot *s, struct dentry *d)
{
	if (dentry_is_covered(d))
		snapshot_fail_at(s, d, NULL,
				 "was in use, and this sandbox has a mount there; remove that grant");
}

/* Whether it is the only record of its entry, or of the entry's absence. */
static bool is_change(const struct dentry *d)
{
	if (d->parent && !d->pinned)
		return false;
	return !d->inode || inode_has_own_state(d->inode);
}

/* Terminals save their own names. */
static struct dentry *next_change(const struct filesystem *fs, struct dentry *after)
{
	struct dentry *d = after ? dentry_next(after, fs->root) : fs->root;
	while (d && !is_change(d))
		d = dentry_next(d, fs->root);
	return fs->type == &pts_fs_type ? NULL : d;
}

bool filesystem_has_changes(const struct filesystem *fs)
{
	return next_change(fs, NULL) || !list_empty(&fs->kept);
}

void filesystem_snapshot_changes(struct snapshot *s, struct filesystem *fs)
{
	SNAP_EACH(s, "entry", struct dentry, d, next_change(fs, NULL), next_change(fs, d))
		snap_need(s, "dentry", dentry, d);
	SNAP_LIST(s, "kept", inode, &fs->kept, struct inode, kept_link)
		snap_need(s, "inode", inode, inode);
}

static bool has_mounts(struct dentry *top)
{
	for (const struct dentry *d = top; d; d = dentry_next(d, top))
		if (!list_empty(&d->mounts))
			return true;
	return false;
}

/* A directory of the view keeps its dentry, and so its entries and mounts, and takes the saved inode. */
static bool adopt(struct dentry *d, struct inode *inode)
{
	if (!d->inode || !inode || d->inode == inode)
		return d->inode == inode;
	if (!inode_is_tmp(d->inode) || !inode_is_tmp(inode) || !S_ISDIR(d->inode->mode) ||
	    !S_ISDIR(inode->mode))
		return false;
	AUTO(inode) old = d->inode;
	inode->ops = old->ops;
	d->inode = inode_get(inode);
	return true;
}

/* A directory has one name, or a mount on what lies below it could be avoided. */
static void check_new_name(struct snapshot *s, const struct dentry *dir, const struct inode *inode)
{
	snap_check(s, !inode || (inode->fs == dir->fs && (!S_ISDIR(inode->mode) || inode->refs == 1)),
		   "inode");
}

static struct dentry *make_entry(struct snapshot *s, struct dentry *dir, const char *name,
				 struct inode *inode)
{
	struct dentry *d = NULL;
	if (!inode && overlay_lower(dir->inode) && !dentry_lookup(s->caller, dir, name, &d))
		dentry_put(d); /* saved changes now know what has been removed */
	d = dentry_find(dir, name);
	if (d && adopt(d, inode)) {
		dentry_pin(d);
		return dentry_get(d);
	}
	if (d && has_mounts(d))
		snapshot_fail_at(s, dir, name,
				 "was changed, and this sandbox has a mount there; remove that grant");
	check_new_name(s, dir, inode);
	d = snapshot_made(s, dentry_new(dir->fs, dir, name, inode));
	dentry_link_pinned(d);
	return d;
}

static struct dentry *look_up(struct snapshot *s, struct dentry *dir, const char *name, mode_t view_mode)
{
	struct dentry *d = NULL;
	int err = host_node_behind(dir->inode) ? inode_permission(s->caller, dir->inode, MAY_EXEC) : 0;
	err = err ?: dentry_lookup(s->caller, dir, name, &d);
	if (err == -ENOENT && S_ISDIR(view_mode) &&
	    !tmp_add(s->caller, dir, name, &(struct inode_spec){ view_mode }, &d))
		return dentry_get(d);
	if (err)
		snapshot_fail_at(s, dir, name, "is gone from the host, or may no longer be seen");
	return d;
}

static void *create_root(struct snapshot *s, struct dentry *d)
{
	if (!s->loading && d != d->fs->root)
		snapshot_fail(s, "a snapshot cannot hold a path to \"%s\"",
			      *d->name ? d->name : "a replaced grant");
	struct filesystem *fs = snap_need(s, "fs", filesystem, d->fs);
	struct inode *inode = snap_ref(s, "inode", inode, is_change(d) ? d->inode : NULL);
	snap_check(s, !inode || (inode->fs == fs && adopt(fs->root, inode)), "inode");
	return s->loading ? dentry_get(fs->root) : d;
}

/* The root of a mount that shows a namespace. It is in no directory. */
static struct dentry *create_bound(struct snapshot *s, struct dentry *d)
{
	struct inode *inode = snap_need(s, "inode", inode, d->inode);
	const char *name = snapshot_entry_name(s, SAVED(s, d->name));
	snap_check(s, inode->bindable, "inode");
	return d ?: snapshot_made(s, dentry_new(inode->fs, NULL, name, inode));
}

static struct dentry *create_of_gone_task(struct snapshot *s, struct dentry *dir, struct dentry *d)
{
	const char *name = snapshot_entry_name(s, SAVED(s, d->name));
	snap_check(s, dir->inode, "parent");
	struct inode *inode = pseudo_snapshot_gone(s, dir->inode, name, SAVED(s, d->inode));
	if (!s->loading)
		return d;
	d = snapshot_made(s, dentry_new(dir->fs, dir, name, inode));
	inode_put(inode);
	return d;
}

enum origin { BY_LOOKUP, BY_RECORD, DELETED, OF_GONE_TASK };

static enum origin origin_of(struct snapshot *s, struct dentry *d)
{
	if (d->inode && pseudo_task_is_gone(d->inode))
		return OF_GONE_TASK;
	if (dentry_deleted(d) || (!d->pinned && inode_is_lost(d->inode)))
		return DELETED;
	if (is_change(d) || inode_is_lost(d->inode) || union_holds(d->inode))
		return BY_RECORD;
	const struct inode_ops *ops = d->parent->inode->ops;
	if (!d->pinned && ops->revalidate && !host_node_behind(d->inode) &&
	    ops->revalidate(s->caller, d->parent->inode, d->name, d->inode))
		snapshot_fail_at(s, d, NULL, "is in use, but is gone");
	return BY_LOOKUP;
}

static void *create_dentry(struct snapshot *s, void *object)
{
	struct dentry *d = object;
	struct dentry *dir = snap_ref(s, "parent", dentry, d->parent);
	if (!dir)
		return snap_flag(s, "bound", d->inode->bindable) ? create_bound(s, d) : create_root(s, d);
	enum origin origin = snap_up_to(s, "origin", origin_of(s, d), OF_GONE_TASK);
	if (origin == OF_GONE_TASK)
		return create_of_gone_task(s, dir, d);
	const char *name =
		origin == DELETED ? snap_text(s, "name", d->name) : snapshot_entry_name(s, SAVED(s, d->name));
	bool keeps_inode = SAVED(s, d->inode && (origin != BY_LOOKUP || inode_has_own_state(d->inode)));
	struct inode *inode = snap_ref(s, "inode", inode, keeps_inode ? d->inode : NULL);
	mode_t view_mode = snap_up_to(s, "view_mode", d->inode && d->inode->from_view ? d->inode->mode : 0,
				      S_IFDIR | S_IFMT | ALLPERMS);
	bool scratch = snap_flag(s, "scratch", d->scratch);
	if (!s->loading)
		return d;
	snap_check(s, dir->inode && S_ISDIR(dir->inode->mode) && (origin != DELETED || inode), "parent");
	check_uncovered(s, dir);
	snap_check(s, !union_holds(dir->inode) || (origin != BY_LOOKUP && inode), "origin");
	if (origin == BY_LOOKUP)
		return look_up(s, dir, name, view_mode);
	if (origin == DELETED)
		check_new_name(s, dir, inode);
	d = origin == DELETED ? snapshot_made(s, dentry_new(dir->fs, dir, name, inode))
			      : make_entry(s, dir, name, inode);
	d->scratch = scratch && inode && inode_is_tmp(inode);
	return d;
}

static bool is_of_view(const struct dentry *d)
{
	return d->inode && inode_is_as_in_view(d->inode);
}

/* A directory that the guest has changed lists the view's entries that it still has. A restore removes the
 * others, unless a mount needs them. */
static void finish_dentry(struct snapshot *s, void *object)
{
	struct dentry *dir = object;
	SNAP_IF(s, "view_entries",
		dir->inode && S_ISDIR(dir->inode->mode) && inode_is_tmp(dir->inode) && is_change(dir)) {
		AUTO_BUFFER names = { 0 };
		buffer_printf(&names, "/");
		list_for_each(child, &dir->children, struct dentry, sibling)
			if (!s->loading && is_of_view(child))
				buffer_printf(&names, "%s/", child->name);
		snapshot_made(s, names.failed ? NULL : dir);
		const char *kept = snap_text(s, "names", names.data);
		list_for_each_safe(child, &dir->children, struct dentry, sibling) {
			char name[NAME_MAX + sizeof "//"];
			snprintf(name, sizeof name, "/%s/", child->name);
			if (s->loading && is_of_view(child) && !strstr(kept, name) && !has_mounts(child))
				dentry_unlink(child);
		}
	}
}

SNAPSHOT_KIND(dentry, .create = create_dentry, .finish = finish_dentry);

struct path snapshot_path(struct snapshot *s, const char *name, const struct path *path)
{
	struct path found = { 0 };
	SNAP_IF(s, name, true) {
		found.mount = snap_need(s, "mount", mount, path->mount);
		found.dentry = snap_need(s, "dentry", dentry, path->dentry);
	}
	snap_check(s, found.mount && found.dentry->inode && found.dentry->fs == found.mount->fs, name);
	if (s->loading)
		check_uncovered(s, found.dentry);
	return found;
}
