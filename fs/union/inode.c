/* The inodes of a union: finding and listing them across the layers, and their attributes. */
#include "fs/union/inode.h"

#include <stdlib.h>

#include "fs/attr.h"
#include "fs/dir.h"
#include "fs/xattr.h"

static const struct inode_ops union_inode_ops;

bool union_holds(const struct inode *inode)
{
	return inode && inode->ops == &union_inode_ops;
}

/* Layers on different file systems may use the same numbers. These bits stay clear of fs/host/grant.c's. */
static uint64_t ino_in(const struct filesystem *fs, const struct path *layer, uint64_t ino)
{
	enum { LAYER_INO_SHIFT = 53 };
	return ino ^ (uint64_t)(layer->mount->fs->dev ^ union_real(fs->root->inode)->mount->fs->dev)
			     << LAYER_INO_SHIFT;
}

void union_show(struct inode *inode)
{
	const struct union_inode *u = union_of(inode);
	const struct inode *real = path_inode(union_real(inode));
	bool is_merged = S_ISDIR(real->mode) && u->lower_count + !!u->upper.dentry > 1;
	inode->mode = real->mode;
	inode->uid = real->uid;
	inode->gid = real->gid;
	inode->nlink = is_merged ? MIN(real->nlink, 1) : real->nlink;
	if (u->removed && !u->upper.dentry)
		inode->nlink = 0;
	inode->rdev = real->rdev;
	inode->size = real->size;
	inode->blocks = real->blocks;
	inode->atime = real->atime;
	inode->mtime = real->mtime;
	inode->ctime = real->ctime;
	inode->btime = real->btime;
}

void union_set_upper(struct inode *inode, const struct path *upper)
{
	struct union_inode *u = union_of(inode);
	path_set(&u->upper, *upper);
	if (!tree_linked(&u->upper_node))
		tree_insert(&union_fs_of(inode->fs)->by_upper, &u->upper_node, (uintptr_t)path_inode(upper));
	union_show(inode);
}

int union_inode_for(struct filesystem *fs, const struct path *upper, const struct path *lower,
		    size_t lower_count, struct inode **out)
{
	struct tree_node *known =
		upper->dentry ? tree_find(&union_fs_of(fs)->by_upper, (uintptr_t)path_inode(upper)) : NULL;
	if (known) {
		*out = inode_get(tree_entry(known, struct union_inode, upper_node)->inode);
		union_set_upper(*out, upper);
		return 0;
	}
	const struct path *real = upper->dentry ? upper : lower;
	AUTO_FREE struct union_inode *u = kalloc(sizeof *u + lower_count * sizeof *lower);
	struct inode *inode = u ? inode_new(fs, &union_inode_ops, path_inode(real)->mode) : NULL;
	if (!inode)
		return -ENOMEM;
	for (; u->lower_count < lower_count; u->lower_count++)
		u->lower[u->lower_count] = path_get(&lower[u->lower_count]);
	u->inode = inode;
	inode->data = steal(u);
	inode->ino = fs->root ? ino_in(fs, real, path_inode(real)->ino) : path_inode(real)->ino;
	if (upper->dentry)
		union_set_upper(inode, upper);
	union_show(inode);
	*out = inode;
	return 0;
}

static void union_release(struct inode *inode)
{
	struct union_inode *u = union_of(inode);
	if (tree_linked(&u->upper_node))
		tree_remove(&union_fs_of(inode->fs)->by_upper, &u->upper_node);
	file_put(u->unnamed); /* it has no locks, leases or mappings, so this keeps the kernel lock */
	path_put(&u->upper);
	for (size_t i = 0; i < u->lower_count; i++)
		path_put(&u->lower[i]);
	kfree(u);
}

bool union_is_whiteout(const struct inode *real)
{
	return S_ISCHR(real->mode) && !real->rdev;
}

static bool is_opaque(const struct filesystem *fs, struct inode *dir)
{
	AUTO_BUFFER value = { 0 };
	return !xattr_read(dir, union_opaque_xattr(fs), true, &value) && value.size == 1 &&
	       *value.data == 'y';
}

int union_layer_lookup(struct caller *c, const struct path *dir, const char *name, struct path *out)
{
	AUTO(dentry) found = NULL;
	int err =
		inode_permission(c, path_inode(dir), MAY_EXEC) ?: dentry_lookup(c, dir->dentry, name, &found);
	if (!err)
		*out = path_get(&(struct path){ dir->mount, found });
	return err;
}

int union_lower_has(struct caller *c, struct inode *dir, const char *name)
{
	const struct union_inode *u = union_of(dir);
	for (size_t i = 0; i < u->lower_count; i++) {
		AUTO_PATH found = { 0 };
		int err = union_layer_lookup(c, &u->lower[i], name, &found);
		if (err != -ENOENT)
			return err ?: !union_is_whiteout(path_inode(&found));
	}
	return 0;
}

/* The layers of a directory, from the top; NULL past the last. */
static const struct path *layer_at(const struct union_inode *u, size_t index)
{
	if (u->upper.dentry && !index--)
		return &u->upper;
	return index < u->lower_count ? &u->lower[index] : NULL;
}

/* Finds the files that an entry is made of, from the top. Returns how many, or a negative errno. */
static int find_layers(struct caller *c, struct inode *dir, const char *name, struct path *found)
{
	int count = 0;
	const struct path *layer;
	for (size_t i = 0; (layer = layer_at(union_of(dir), i)); i++) {
		AUTO_PATH next = { 0 };
		int err = union_layer_lookup(c, layer, name, &next);
		if (err == -ENOENT)
			continue;
		if (err)
			return err;
		struct inode *real = path_inode(&next);
		if (union_is_whiteout(real) || (count && !S_ISDIR(real->mode)))
			break;
		found[count++] = path_get(&next);
		if (!S_ISDIR(real->mode) || (layer_at(union_of(dir), i + 1) && is_opaque(dir->fs, real)))
			break;
	}
	return count ?: -ENOENT;
}

static int union_lookup(struct caller *c, struct inode *dir, const char *name, struct inode **out)
{
	AS_MOUNTER(c, dir->fs);
	size_t most = union_of(dir)->lower_count + 1;
	AUTO_FREE struct path *found = kalloc_array(most, sizeof *found);
	if (!found)
		return -ENOMEM;
	int result = find_layers(c, dir, name, found);
	if (result > 0 && found->mount == union_fs_of(dir->fs)->upper)
		result = union_inode_for(dir->fs, found, found + 1, result - 1, out);
	else if (result > 0)
		result = union_inode_for(dir->fs, &(struct path){ 0 }, found, result, out);
	for (size_t i = 0; i < most; i++)
		path_put(&found[i]);
	return result;
}

/* As in Linux, changes that go around the union need not show. But a host file is reached by the name under
 * which it was last looked up, and that may have been another of its links. */
static int union_revalidate(struct caller *c, struct inode *dir, const char *name, struct inode *found)
{
	const struct path *upper = &union_of(found)->upper;
	if (!upper->dentry || !upper->mount->fs->host_changes || S_ISDIR(found->mode))
		return 0;
	if (!union_of(dir)->upper.dentry)
		return -ENOENT;
	AS_MOUNTER(c, dir->fs);
	AUTO_PATH now = { 0 };
	int err = union_layer_lookup(c, &union_of(dir)->upper, name, &now);
	if (err || path_inode(&now) != path_inode(upper))
		return err ?: -ENOENT;
	union_set_upper(found, &now);
	return 0;
}

/* By name, and then from the top layer down. */
static int compare_entries(const void *a, const void *b, void *listing)
{
	size_t left = *(const size_t *)a, right = *(const size_t *)b;
	return strcmp(listing_at(listing, left).name, listing_at(listing, right).name)
		       ?: (left > right) - (left < right);
}

/* A whiteout is added with no type. */
static int list_layer(struct caller *c, const struct filesystem *fs, const struct path *dir,
		      struct listing *all)
{
	AUTO_LISTING own = { 0 };
	int err = inode_permission(c, path_inode(dir), MAY_READ) ?: dir_list(c, dir->dentry, &own);
	for (size_t i = 0; !err && i < listing_count(&own); i++) {
		struct dir_entry entry = listing_at(&own, i);
		AUTO_PATH found = { 0 };
		if ((S_ISCHR(entry.mode) || !entry.mode) && !union_layer_lookup(c, dir, entry.name, &found))
			entry.mode = union_is_whiteout(path_inode(&found)) ? 0 : path_inode(&found)->mode;
		listing_add(all, entry.name, ino_in(fs, dir, entry.ino), entry.mode);
	}
	return err ?: listing_failed(all) ? -ENOMEM : 0;
}

static int union_list(struct caller *c, struct dentry *dir, struct listing *out)
{
	AS_MOUNTER(c, dir->fs);
	AUTO_LISTING all = { 0 };
	const struct path *layer;
	for (size_t i = 0; (layer = layer_at(union_of(dir->inode), i)); i++) {
		int err = list_layer(c, dir->fs, layer, &all);
		if (err)
			return err;
	}
	size_t count = listing_count(&all);
	AUTO_FREE size_t *order = kalloc_array(count, sizeof *order);
	if (!order)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof *order, compare_entries, &all);
	for (size_t i = 0; i < count; i++) {
		struct dir_entry entry = listing_at(&all, order[i]);
		bool covered = i && !strcmp(entry.name, listing_at(&all, order[i - 1]).name);
		if (entry.mode && !covered)
			listing_add(out, entry.name, entry.ino, entry.mode);
	}
	return 0;
}

static int union_readlink(struct caller *c, struct inode *inode, struct buffer *out)
{
	AS_MOUNTER(c, inode->fs);
	return path_readlink(c, union_real(inode), out);
}

static void union_refresh(struct caller *c, struct inode *inode)
{
	inode_refresh(c, path_inode(union_real(inode)));
	union_show(inode);
}

/* To write a lower file is only to read it, for the copy. */
static int union_permission(struct caller *c, struct inode *inode, int may)
{
	union_show(inode);
	int err = inode_check_mode(c->cred, inode, may);
	if (err)
		return err;
	bool is_copied = S_ISREG(inode->mode) || S_ISDIR(inode->mode);
	if (may & MAY_WRITE && is_copied && !union_of(inode)->upper.dentry)
		may = (may & ~MAY_WRITE) | MAY_READ;
	AS_MOUNTER(c, inode->fs);
	return inode_permission(c, path_inode(union_real(inode)), may);
}

static int change_upper(struct caller *c, struct inode *inode, const struct attr_change *change)
{
	AS_MOUNTER(c, inode->fs);
	const struct path *upper = &union_of(inode)->upper;
	uint32_t mask = change->mask;
	int err = 0;
	if (mask & (ATTR_UID | ATTR_GID))
		err = path_chown(c, upper, mask & ATTR_UID ? change->uid : ID_NONE,
				 mask & ATTR_GID ? change->gid : ID_NONE);
	if (!err && mask & ATTR_MODE)
		err = path_chmod(c, upper, change->mode);
	if (!err && mask & ATTR_TIMES)
		err = path_set_times(c, upper, change->times);
	return err;
}

static int union_setattr(struct caller *c, struct dentry *d, const struct attr_change *change)
{
	bool resizes = change->mask & ATTR_SIZE;
	AUTO(file) real = NULL;
	int err = union_copy_up(c, d, resizes ? change->size : INT64_MAX);
	if (!err && resizes)
		err = union_open_real(c, d->fs, union_real(d->inode), O_WRONLY, &real)
			      ?: file_truncate(c, real, change->size);
	err = err ?: change_upper(c, d->inode, change);
	union_refresh(c, d->inode);
	return err;
}

static int union_lower_xattr(struct inode *inode, const char *name, bool exact, struct buffer *out)
{
	struct inode *real = path_inode(union_real(inode));
	if (name)
		return union_xattr_is_private(inode->fs, name) ? -ENODATA
							       : xattr_read(real, name, exact, out);
	AUTO_BUFFER names = { 0 };
	int err = xattr_read_names(real, &names);
	for (size_t at = 0; !err && at < names.size; at += strlen(names.data + at) + 1)
		if (!union_xattr_is_private(inode->fs, names.data + at))
			buffer_append(out, names.data + at, strlen(names.data + at) + 1);
	return err;
}

static int union_store_xattr(struct caller *c, struct dentry *d, const char *name, const struct reader *value)
{
	if (union_xattr_is_private(d->fs, name))
		return -EPERM;
	const struct path *upper = &union_of(d->inode)->upper;
	return union_copy_up(c, d, INT64_MAX) ?: path_check_writable(upper) ?: xattr_write(c, upper->dentry, name, value);
}

static const struct inode_ops union_inode_ops = {
	.lookup = union_lookup,
	.revalidate = union_revalidate,
	.list = union_list,
	.readlink = union_readlink,
	.open = union_open,
	.refresh = union_refresh,
	.permission = union_permission,
	.setattr = union_setattr,
	.lower_xattr = union_lower_xattr,
	.store_xattr = union_store_xattr,
	.allocate = union_allocate,
	.create = union_create,
	.link = union_link,
	.remove = union_remove,
	.rename = union_rename,
	.release = union_release,
};
