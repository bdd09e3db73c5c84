/* Keeping an overlay's names in step with the host. A claimed dentry is pinned, so no lookup replaces it; but
 * what the guest has not written still comes from whatever the host now has at that path. This is also where
 * the guest is recorded to have seen a host file. */
#include "fs/host/watch.h"
#include "fs/overlay/inode.h"
#include "fs/xattr.h"

/* A walk confirms each directory on its way, so only one that starts this deep misses any. */
enum { ANCESTORS_MAX = 64 };

static struct overlay_inode *root_of(const struct filesystem *fs)
{
	return overlay_of(fs->root->inode);
}

/* Whether it has the name under which the guest found it. */
static bool is_in_place(const struct dentry *d)
{
	return d->linked && overlay_lower(d->parent->inode) &&
	       overlay_of(d->inode)->place == place_below(overlay_of(d->parent->inode)->place, d->name);
}

/* Lays a claimed directory over the one that the host has made in place of the last. */
static int adopt_directory(struct dentry *d, struct host_node *parent)
{
	struct overlay_inode *o = overlay_of(d->inode);
	AUTO(host_node) node = NULL;
	struct statx st;
	int err = host_node_lookup(parent, d->name, &node, &st);
	if (!err && S_ISDIR(node->type) && node->inode && node != o->lower) { /* a node has one inode */
		host_node_removed(node);
		host_node_put(steal(node));
		err = host_node_lookup(parent, d->name, &node, &st);
	}
	if (err)
		return err;
	if (!S_ISDIR(node->type))
		return -ENOENT;
	if (node != o->lower) {
		host_watch_end(d->inode);
		o->lower->inode = NULL;
		host_node_put(o->lower);
		o->lower = steal(node);
		o->lower->inode = d->inode;
		dentry_drop_whiteouts(d); /* they were for the files of the old one */
	}
	overlay_show(d->inode, &st);
	return 0;
}

static void follow_directory(struct dentry *d, int ancestors)
{
	struct overlay_inode *o = overlay_of(d->inode);
	if (!is_in_place(d))
		return;
	struct overlay_inode *parent = overlay_of(d->parent->inode);
	if (ancestors && !cache_is_valid(parent->validity))
		follow_directory(d->parent, ancestors - 1);
	struct statx st;
	int err = -ENOENT;
	if (!parent->orphaned && !o->orphaned)
		err = host_node_confirm(o->lower, parent->lower, d->name, &st);
	if (!err)
		overlay_show(d->inode, &st);
	else if (err == -ENOENT && !parent->orphaned)
		err = adopt_directory(d, parent->lower);
	if (!err || err == -ENOENT)
		o->orphaned = err;
	o->validity = cache_validity_begin();
}

/* Whether a directory is more than the host's, which the host is free to remove. */
static bool holds_changes(const struct dentry *dir)
{
	list_for_each(child, &dir->children, struct dentry, sibling)
		if (child->pinned && child->inode)
			return true;
	return !list_empty(&dir->mounts);
}

static void inherit_changes(struct inode *to, struct inode *from)
{
	struct overlay_inode *heir = overlay_of(to), *old = overlay_of(from);
	heir->claimed = true;
	heir->place = old->place;
	heir->relinked = old->relinked;
	heir->own_mode = old->own_mode;
	if (old->own_mode) {
		to->mode = from->mode;
		to->uid = from->uid;
		to->gid = from->gid;
		heir->lower->foreign = false;
	}
	xattrs_move(&to->xattrs, &from->xattrs);
}

/* Gives the name a new dentry and inode, so that whoever has the old file open keeps it. */
static int adopt_file(struct dentry *d, struct host_node *dir, const char *name)
{
	AUTO(host_node) node = NULL;
	AUTO(inode) inode = NULL;
	struct statx st;
	int err = host_node_lookup(dir, name, &node, &st);
	if (err)
		return err;
	if (node == overlay_lower(d->inode))
		return 0;
	if (node->type != (d->inode->mode & S_IFMT))
		return -ENOENT;
	err = overlay_inode_for(node, &st, &inode);
	if (err)
		return err;
	AUTO(dentry) successor = dentry_new(d->fs, d->parent, d->name, inode);
	if (!successor)
		return -ENOMEM;
	if (!overlay_of(inode)->claimed)
		inherit_changes(inode, d->inode);
	dentry_link(successor);
	overlay_pin(successor);
	return 0;
}

static int follow_file(struct dentry *d)
{
	struct overlay_inode *o = overlay_of(d->inode);
	bool in_place = is_in_place(d);
	if (!list_empty(&d->mounts) || !o->lower->parent || (o->held && !in_place))
		return 0;
	if (in_place && overlay_of(d->parent->inode)->orphaned)
		return -ENOENT;
	struct host_node *dir = in_place ? overlay_of(d->parent->inode)->lower : o->lower->parent;
	const char *name = in_place ? d->name : o->lower->name;
	struct statx st;
	int err = host_node_confirm(o->lower, dir, name, &st);
	if (err == -ENOENT)
		return adopt_file(d, dir, name);
	if (!err)
		overlay_show(d->inode, &st);
	return 0;
}

static int remember(struct filesystem *fs, uint64_t place, uint64_t stamp)
{
	struct overlay_inode *root = root_of(fs);
	return root->remembers ? seen_add(&root->seen, (struct sighting){ place, stamp }) : 0;
}

int overlay_confirm(struct caller *c, struct dentry *d, bool passing)
{
	struct overlay_inode *o = overlay_of(d->inode);
	if (!d->pinned) {
		if (passing)
			return 0;
		uint64_t place = place_below(overlay_of(d->parent->inode)->place, d->name);
		if (!o->claimed)
			o->place = place;
		return remember(d->fs, place, o->stamp);
	}
	if (o->copied || (passing && cache_is_valid(o->validity)))
		return 0;
	if (!S_ISDIR(d->inode->mode))
		return follow_file(d) ?: remember(d->fs, o->place, o->stamp);
	follow_directory(d, ANCESTORS_MAX);
	if (o->orphaned)
		return holds_changes(d) || !is_in_place(d) ? 0 : -ENOENT;
	return remember(d->fs, o->place, o->stamp);
}

int overlay_remember_files(struct filesystem *fs, bool on)
{
	if (fs->type != &overlay_fs_type)
		return 0;
	struct overlay_inode *root = root_of(fs);
	root->remembers = on;
	return remember(fs, root->place, root->stamp);
}

uint64_t overlay_root_place(const struct filesystem *fs)
{
	return fs->type == &overlay_fs_type ? root_of(fs)->place : 0;
}

uint64_t overlay_first_stamp(const struct filesystem *fs, uint64_t place)
{
	return fs->type == &overlay_fs_type ? seen_stamp(&root_of(fs)->seen, place) : 0;
}
