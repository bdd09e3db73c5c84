/* Changes to the directories of a union. They are made in the upper layer, where a whiteout hides a lower
 * entry and an opaque directory hides a lower one of its name. */
#include "fs/entry.h"

#include <stdio.h>

#include "fs/dir.h"
#include "fs/union/inode.h"
#include "fs/xattr.h"

const struct pathname *layer_name_init(struct layer_name *n, const struct path *dir, const char *name)
{
	n->context = (struct fs_context){ .root = *dir, .cwd = *dir };
	n->pathname = (struct pathname){ &n->context, NULL, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW };
	return &n->pathname;
}

static const struct path *upper_dir(const struct dentry *entry)
{
	return &union_of(entry->parent->inode)->upper;
}

static const struct pathname *upper_name_init(struct layer_name *n, const struct dentry *entry)
{
	return layer_name_init(n, upper_dir(entry), entry->name);
}

#define UPPER_NAME(entry) upper_name_init(&(struct layer_name){ 0 }, entry)

static int add_whiteout(struct caller *c, const struct path *dir, const char *name)
{
	AUTO(dentry) made = NULL;
	return entry_create(c, dir, name, (struct inode_spec){ S_IFCHR }, 0, &made);
}

/* Hides what the lower layers have under the name of an entry that the upper one lacks. */
static int cover_lower(struct caller *c, const struct dentry *entry)
{
	int covers = union_lower_has(c, entry->parent->inode, entry->name);
	return covers > 0 ? add_whiteout(c, upper_dir(entry), entry->name) : covers;
}

/* For a name that the union does not show. If the change that follows fails, call cover_lower. */
static int remove_whiteout(struct caller *c, const struct path *dir, const char *name)
{
	AUTO_PATH found = { 0 };
	int err = union_layer_lookup(c, dir, name, &found);
	if (err)
		return err == -ENOENT ? 0 : err;
	return union_is_whiteout(path_inode(&found)) ? vfs_unlink(c, NAME_IN(dir, name)) : -EEXIST;
}

static int make_opaque(struct caller *c, const struct filesystem *fs, struct dentry *real)
{
	const struct reader yes = reader_over("y", 1);
	return xattr_write(c, real, union_opaque_xattr(fs), &yes);
}

/* Keeps a directory that is to have the name of `entry` from merging with a lower one. */
static int keep_apart(struct caller *c, const struct dentry *entry, struct dentry *real)
{
	int covers = S_ISDIR(real->inode->mode) ? union_lower_has(c, entry->parent->inode, entry->name) : 0;
	return covers > 0 ? make_opaque(c, entry->fs, real) : covers;
}

static int create_unnamed(struct caller *c, struct dentry *entry, mode_t mode, struct inode **out)
{
	AUTO(file) f = NULL;
	int err = vfs_open(c, NAME_IN(upper_dir(entry), ""), O_TMPFILE | O_RDWR, mode, &f)
			  ?: union_inode_for(entry->fs, &f->path, NULL, 0, out);
	if (!err)
		union_of(*out)->unnamed = steal(f);
	return err;
}

static int create_named(struct caller *c, struct dentry *entry, const struct inode_spec *spec,
			struct inode **out)
{
	const struct path *dir = upper_dir(entry);
	AUTO(dentry) made = NULL;
	int err = remove_whiteout(c, dir, entry->name);
	if (err)
		return err;
	err = entry_create(c, dir, entry->name, *spec, 0, &made) ?: keep_apart(c, entry, made);
	err = err ?: union_inode_for(entry->fs, &(struct path){ dir->mount, made }, NULL, 0, out);
	if (err && made)
		(S_ISDIR(spec->mode) ? vfs_rmdir : vfs_unlink)(c, UPPER_NAME(entry));
	if (err)
		cover_lower(c, entry);
	return err;
}

int union_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out)
{
	if (S_ISCHR(spec->mode) && !spec->rdev)
		return -EPERM;
	int err = union_copy_up(c, entry->parent, 0);
	if (err)
		return err;
	/* The file is the caller's, but it is made with the mounter's capabilities. */
	AUTO(cred) maker = cred_copy(union_fs_of(entry->fs)->mounter);
	if (!maker)
		return -ENOMEM;
	maker->uid.fs = spec->uid;
	maker->gid.fs = spec->gid;
	WITH_CRED(c, maker);
	return spec->unnamed ? create_unnamed(c, entry, spec->mode, out) : create_named(c, entry, spec, out);
}

/* Returns 0 if it is in the upper layer already. */
static int copy_up_first(struct caller *c, struct dentry *d)
{
	return union_of(d->inode)->upper.dentry ? 0 : union_copy_up(c, d, INT64_MAX) ?: ENTRY_START_OVER;
}

int union_link(struct caller *c, struct dentry *existing, struct dentry *entry)
{
	struct union_inode *u = union_of(existing->inode);
	int err = copy_up_first(c, existing) ?: union_copy_up(c, entry->parent, 0);
	if (err)
		return err;
	AS_MOUNTER(c, entry->fs);
	err = remove_whiteout(c, upper_dir(entry), entry->name);
	if (err)
		return err;
	AUTO_PATH linked = { 0 };
	err = vfs_link(c, NAME_IN(&u->upper, ""), UPPER_NAME(entry));
	if (err)
		cover_lower(c, entry);
	else if (!union_layer_lookup(c, upper_dir(entry), entry->name, &linked))
		union_set_upper(existing->inode, &linked);
	if (!err)
		file_put(steal(u->unnamed));
	return err;
}

/* Of a directory that the union shows as empty. Made opaque first, it stays so if this fails halfway. */
static int clear_whiteouts(struct caller *c, const struct dentry *d)
{
	const struct path *dir = &union_of(d->inode)->upper;
	AUTO_LISTING names = { 0 };
	int err = dir->dentry && S_ISDIR(d->inode->mode) ? dir_list(c, dir->dentry, &names) : 0;
	if (err || !listing_count(&names))
		return err;
	err = make_opaque(c, d->fs, dir->dentry);
	for (struct union_inode *u = union_of(d->inode); !err && u->lower_count;)
		path_put(&u->lower[--u->lower_count]);
	for (size_t i = 0; !err && i < listing_count(&names); i++)
		err = remove_whiteout(c, dir, listing_at(&names, i).name);
	return err;
}

static void note_removed(struct inode *inode)
{
	union_of(inode)->removed = true;
	union_show(inode);
}

int union_remove(struct caller *c, struct dentry *entry)
{
	bool is_dir = S_ISDIR(entry->inode->mode);
	int err = (is_dir ? dir_check_empty(c, entry) : 0) ?: union_copy_up(c, entry->parent, 0);
	if (err)
		return err;
	AS_MOUNTER(c, entry->fs);
	if (union_of(entry->inode)->upper.dentry)
		err = clear_whiteouts(c, entry) ?: (is_dir ? vfs_rmdir : vfs_unlink)(c, UPPER_NAME(entry));
	if (err)
		return err;
	err = cover_lower(c, entry);
	if (err && !union_of(entry->inode)->upper.dentry)
		return err;
	note_removed(entry->inode);
	return 0;
}

/* As in Linux without redirect_dir, a directory with a lower part cannot move. mv then copies it. */
static bool can_move(const struct inode *inode)
{
	return !S_ISDIR(inode->mode) || !union_of(inode)->lower_count;
}

static int exchange(struct caller *c, struct dentry *a, struct dentry *b)
{
	int err = can_move(b->inode) ? copy_up_first(c, a) ?: copy_up_first(c, b) : -EXDEV;
	if (err)
		return err;
	AS_MOUNTER(c, a->fs);
	err = keep_apart(c, b, union_real(a->inode)->dentry)
		      ?: keep_apart(c, a, union_real(b->inode)->dentry);
	return err ?: vfs_rename(c, UPPER_NAME(a), UPPER_NAME(b), RENAME_EXCHANGE);
}

int union_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags)
{
	if (!can_move(from->inode))
		return -EXDEV;
	if (flags & RENAME_EXCHANGE)
		return exchange(c, from, to);
	int err = to->inode && S_ISDIR(to->inode->mode) ? dir_check_empty(c, to) : 0;
	err = err ?: copy_up_first(c, from) ?: union_copy_up(c, to->parent, 0);
	if (err)
		return err;
	AS_MOUNTER(c, from->fs);
	err = keep_apart(c, to, union_real(from->inode)->dentry);
	err = err ?: to->inode ? clear_whiteouts(c, to) : remove_whiteout(c, upper_dir(to), to->name);
	if (err)
		return err;
	err = vfs_rename(c, UPPER_NAME(from), UPPER_NAME(to), 0);
	if (err && !to->inode)
		cover_lower(c, to);
	if (err)
		return err;
	cover_lower(c, from); /* with no room for the whiteout, the lower file shows again */
	if (to->inode)
		note_removed(to->inode);
	return 0;
}
