/* Copies a file of a lower layer to the upper one. A regular file is filled while it has no name, so that
 * nobody sees half of it. */
#include "fs/attr.h"
#include "fs/entry.h"
#include "fs/union/inode.h"
#include "fs/xattr.h"

enum { CHUNK_BYTES = 128 << 10 };

static const struct path *upper_of(const struct dentry *d)
{
	return &union_of(d->inode)->upper;
}

/* What the mounter may not read or set is left behind, as is what the upper layer cannot hold. */
static int copy_xattrs(struct caller *c, const struct filesystem *fs, const struct path *from,
		       const struct path *to)
{
	AUTO_BUFFER names = { 0 };
	if (!S_ISLNK(path_inode(to)->mode)) { /* it has inherited these from its new directory */
		path_remove_xattr(c, to, XATTR_ACL_ACCESS);
		path_remove_xattr(c, to, XATTR_ACL_DEFAULT);
	}
	int err = path_list_xattrs(c, from, &names);
	for (size_t at = 0; !err && at < names.size; at += strlen(names.data + at) + 1) {
		const char *name = names.data + at;
		AUTO_BUFFER value = { 0 };
		if (union_xattr_is_private(fs, name))
			continue;
		err = path_get_xattr(c, from, name, &value)
			      ?: path_set_xattr(c, to, name, reader_over(value.data, value.size), 0);
		if (err != -ENOMEM && err != -ENOSPC && !xattr_is_acl(name))
			err = 0;
	}
	return err;
}

static int copy_attributes(struct caller *c, const struct filesystem *fs, const struct path *from,
			   const struct path *to)
{
	const struct inode *old = path_inode(from), *new = path_inode(to);
	const struct timespec times[] = { old->atime, old->mtime };
	int err = old->uid != new->uid || old->gid != new->gid ? path_chown(c, to, old->uid, old->gid) : 0;
	err = err ?: copy_xattrs(c, fs, from, to);
	if (!err && !S_ISLNK(old->mode))
		err = path_chmod(c, to, old->mode & ALLPERMS);
	return err ?: path_set_times(c, to, times);
}

/* A copy-up is no change to its directory. Its inode number lasts for as long as the union's inode does. */
static void finish(struct caller *c, struct dentry *d, const struct path *copy)
{
	const struct inode *shown = d->parent->inode;
	if (d->linked)
		path_set_times(c, upper_of(d->parent),
			       (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, shown->mtime });
	union_set_upper(d->inode, copy);
	inode_keep(d->inode);
}

/* For all but a regular file. Its directory has been copied up. */
static int copy_node(struct caller *c, struct dentry *d)
{
	AS_MOUNTER(c, d->fs);
	const struct path *lower = union_of(d->inode)->lower, *dir = upper_of(d->parent);
	const struct inode *real = path_inode(lower);
	if (!d->linked)
		return -ENOENT;
	AUTO_BUFFER target = { 0 };
	AUTO(dentry) made = NULL;
	int err = S_ISLNK(real->mode) ? path_readlink(c, lower, &target) : 0;
	mode_t mode = (real->mode & S_IFMT) | (S_ISLNK(real->mode) ? ACCESSPERMS : S_IRWXU);
	err = err
		      ?: entry_create(c, dir, d->name,
				      (struct inode_spec){ mode, .rdev = real->rdev, target.data }, 0, &made);
	if (err)
		return err;
	const struct path copy = { dir->mount, made };
	err = copy_attributes(c, d->fs, lower, &copy);
	if (err)
		(S_ISDIR(mode) ? vfs_rmdir : vfs_unlink)(c, NAME_IN(dir, d->name));
	else
		finish(c, d, &copy);
	return err;
}

static int copy_range(struct caller *c, struct file *from, struct file *to, off_t pos, off_t end)
{
	AUTO_FREE char *chunk = kalloc_raw(CHUNK_BYTES);
	if (!chunk)
		return -ENOMEM;
	while (pos < end) {
		ssize_t got =
			c->killed ? -EINTR : file_read(c, from, chunk, MIN(end - pos, CHUNK_BYTES), pos);
		ssize_t put = got <= 0 ? got : file_write(c, to, chunk, got, pos);
		if (put <= 0)
			return (int)put;
		pos += put;
		kernel_unlock(); /* files in memory would keep it throughout */
		kernel_lock();
	}
	return 0;
}

static int copy_data(struct caller *c, struct file *from, struct file *to, off_t size)
{
	for (off_t pos = 0, end; pos < size; pos = end) {
		off_t data = file_seek(c, from, pos, SEEK_DATA);
		if (data == -ENXIO)
			break;
		pos = MAX(pos, data);
		end = file_seek(c, from, pos, SEEK_HOLE);
		end = end > pos ? MIN(end, size) : size;
		int err = copy_range(c, from, to, pos, end);
		if (err)
			return err;
	}
	return file_truncate(c, to, size);
}

static int open_draft(struct caller *c, const struct dentry *d, struct file **out)
{
	AS_MOUNTER(c, d->fs);
	const struct path *dir = d->linked ? upper_of(d->parent) : upper_of(d->fs->root);
	return vfs_open(c, NAME_IN(dir, ""), O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR, out);
}

static int publish(struct caller *c, struct dentry *d, struct file *draft)
{
	AS_MOUNTER(c, d->fs);
	struct union_inode *u = union_of(d->inode);
	int err = copy_attributes(c, d->fs, u->lower, &draft->path);
	if (err)
		return err;
	if (!d->linked) {
		u->unnamed = file_get(draft);
		finish(c, d, &draft->path);
		return 0;
	}
	const struct path *dir = upper_of(d->parent);
	AUTO_PATH copy = { 0 };
	err = vfs_link(c, NAME_IN(&draft->path, ""), NAME_IN(dir, d->name))
		      ?: union_layer_lookup(c, dir, d->name, &copy);
	if (!err)
		finish(c, d, &copy);
	return err;
}

static int copy_regular(struct caller *c, struct dentry *d, off_t limit)
{
	struct inode *inode = d->inode;
	AUTO(file) from = NULL;
	AUTO(file) draft = NULL;
	int err = union_open_real(c, d->fs, union_of(inode)->lower, O_RDONLY, &from)
			  ?: open_draft(c, d, &draft);
	err = err ?: copy_data(c, from, draft, MIN(inode->size, limit));
	if (err || upper_of(d)->dentry) /* another task may have been quicker */
		return err;
	err = publish(c, d, draft);
	if (!err && inode->shared_maps)
		c->ops->remap_inode(c, inode);
	return err;
}

/* The copy has the same owners, so the mounter's user namespace must know them. */
static int prepare(struct caller *c, struct dentry *d)
{
	const struct user_ns *ns = union_fs_of(d->fs)->mounter->ns;
	inode_refresh(c, d->inode);
	inode_refresh(c, d->parent->inode);
	bool known = id_map_to_inside(&ns->uids, d->inode->uid) != ID_NONE &&
		     id_map_to_inside(&ns->gids, d->inode->gid) != ID_NONE;
	return known ? 0 : -EOVERFLOW;
}

/* From the top down, since a directory can be deeper than the stack. */
static int copy_ancestors(struct caller *c, struct dentry *d)
{
	AUTO_BUFFER missing = { 0 };
	for (struct dentry *above = d->parent; d->linked && !upper_of(above)->dentry; above = above->parent)
		buffer_append(&missing, &above, sizeof(void *));
	int err = missing.failed ? -ENOMEM : 0;
	struct dentry **dirs = (struct dentry **)missing.data;
	for (size_t i = missing.size / sizeof(void *); !err && i--;)
		err = prepare(c, dirs[i]) ?: copy_node(c, dirs[i]);
	return err;
}

int union_copy_up(struct caller *c, struct dentry *d, off_t limit)
{
	if (upper_of(d)->dentry)
		return 0;
	if (!union_fs_of(d->fs)->upper)
		return -EROFS;
	int err = copy_ancestors(c, d) ?: prepare(c, d);
	if (err)
		return err;
	return S_ISREG(d->inode->mode) ? copy_regular(c, d, limit) : copy_node(c, d);
}
