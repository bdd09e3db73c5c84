/* Changes to directories. Each checks in the order of its counterpart in Linux's fs/namei.c. */
#include "fs/entry.h"

#include <stdio.h>

#include "fs/acl.h"
#include "fs/host/file_save.h"
#include "fs/host/file_scratch.h"
#include "fs/landlock.h"
#include "fs/notify.h"
#include "fs/path.h"
#include "fs/provisional.h"
#include "fs/walk.h"
#include "fs/xattr.h"

static int may_change(struct caller *c, struct inode *dir)
{
	return inode_permission(c, dir, MAY_WRITE | MAY_EXEC);
}

static int may_create(struct caller *c, struct inode *dir)
{
	return dir->nlink ? may_change(c, dir) : -ENOENT;
}

static int may_delete(struct caller *c, const struct dentry *victim, bool as_dir)
{
	struct inode *dir = victim->parent->inode, *inode = victim->inode;
	uid_t uid = c->cred->uid.fs;
	int err = may_change(c, dir);
	if (err)
		return err;
	if ((dir->flags | inode->flags) & INODE_GUARDED)
		return -EPERM;
	if (dir->mode & S_ISVTX && uid != dir->uid && uid != inode->uid &&
	    !capable_over(c->cred, CAP_FOWNER, inode->uid, inode->gid))
		return -EPERM;
	if (as_dir != S_ISDIR(inode->mode))
		return as_dir ? -ENOTDIR : -EISDIR;
	return 0;
}

static bool is_mount_point(const struct dentry *d, const struct mount_ns *ns)
{
	list_for_each(m, &d->mounts, struct mount, point_link)
		if (m->ns == ns && !m->gives_way)
			return true;
	return false;
}

static void inherit(const struct cred *cred, const struct inode *dir, struct inode_spec *spec)
{
	spec->uid = cred->uid.fs;
	spec->gid = dir->mode & S_ISGID ? dir->gid : cred->gid.fs;
	if (dir->mode & S_ISGID) {
		if (S_ISDIR(spec->mode))
			spec->mode |= S_ISGID;
		else if (spec->mode & S_IXGRP && !inode_keeps_setgid(dir, cred, dir->gid))
			spec->mode &= ~S_ISGID;
	}
}

int entry_create(struct caller *c, const struct path *dir, const char *name, struct inode_spec spec,
		 mode_t umask, struct dentry **out)
{
	struct inode *parent = path_inode(dir);
	int err = path_check_writable(dir) ?: may_create(c, parent);
	if (!err && !spec.unnamed)
		err = landlock_check_make(c, dir, spec.mode);
	if (err)
		return err;
	bool device = S_ISBLK(spec.mode) || (S_ISCHR(spec.mode) && spec.rdev); /* 0:0 is a whiteout */
	if (device && !capable(c->cred, CAP_MKNOD))
		return -EPERM;
	if (!parent->ops->create)
		return spec.unnamed ? -EOPNOTSUPP : S_ISREG(spec.mode) ? -EACCES : -EPERM;
	inherit(c->cred, parent, &spec);
	__attribute__((cleanup(xattrs_free))) struct list acls = { 0 };
	err = acl_inherit(parent, &spec.mode, umask, &acls);
	if (err)
		return err;
	AUTO(dentry) entry = dentry_new(parent->fs, dir->dentry, name, NULL);
	err = entry ? parent->ops->create(c, entry, &spec, &entry->inode) : -ENOMEM;
	if (err)
		return err;
	xattrs_move(&entry->inode->xattrs, &acls);
	if (!spec.unnamed) {
		dentry_link(entry);
		notify_entry(entry, IN_CREATE, 0);
	}
	*out = steal(entry);
	return 0;
}

/* Walks to the directory in which `name` is to appear. */
static int walk_to_new(struct walk *w, struct caller *c, const struct pathname *name, bool as_dir)
{
	int err = walk_to_parent(w, c, name);
	if (err || w->last_kind != LAST_NAME)
		return err ?: -EEXIST;
	AUTO(dentry) existing = NULL;
	err = dentry_lookup(c, w->at.dentry, w->last, &existing);
	if (err != -ENOENT)
		return err ?: -EEXIST;
	return w->trailing_slash && !as_dir ? -ENOENT : 0;
}

static int create_at(struct caller *c, const struct pathname *name, struct inode_spec spec,
		     struct inode **out)
{
	AUTO_WALK w = { 0 };
	AUTO(dentry) entry = NULL;
	mode_t umask = S_ISLNK(spec.mode) ? 0 : name->fs->umask;
	if (S_ISSOCK(spec.mode)) /* as in Linux's bind, even where a default access list sets the umask aside
				  */
		spec.mode &= ~umask;
	int err = walk_to_new(&w, c, name, S_ISDIR(spec.mode))
			  ?: entry_create(c, &w.at, w.last, spec, umask, &entry);
	if (!err && out)
		*out = inode_get(entry->inode);
	return err;
}

int vfs_mknod(struct caller *c, const struct pathname *name, mode_t mode, dev_t rdev, struct inode **out)
{
	return create_at(c, name,
			 (struct inode_spec){ mode, .rdev = S_ISCHR(mode) || S_ISBLK(mode) ? rdev : 0 }, out);
}

int vfs_mkdir(struct caller *c, const struct pathname *name, mode_t mode)
{
	return create_at(c, name, (struct inode_spec){ S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)) }, NULL);
}

int vfs_symlink(struct caller *c, const struct pathname *name, const char *target)
{
	return create_at(c, name, (struct inode_spec){ S_IFLNK | ACCESSPERMS, .target = target }, NULL);
}

/* Linux with fs.protected_hardlinks: nobody gets to keep another's file that they could not write. */
static bool may_link(struct caller *c, struct inode *inode)
{
	const mode_t runs_setgid = S_ISGID | S_IXGRP;
	return inode_owned_by(inode, c->cred) || (S_ISREG(inode->mode) && !(inode->mode & S_ISUID) &&
						  (inode->mode & runs_setgid) != runs_setgid &&
						  !inode_permission(c, inode, MAY_READ | MAY_WRITE));
}

static int try_link(struct caller *c, const struct pathname *existing, const struct pathname *name)
{
	AUTO_PATH old = { 0 };
	AUTO_WALK w = { 0 };
	int err = vfs_lookup(c, existing, &old);
	if (!err && dentry_is_provisional(old.dentry) && !path_check_writable(&old)) {
		AUTO(dentry) real = NULL;
		err = provisional_commit(c, &real);
		if (!err)
			path_set(&old, (struct path){ old.mount, real });
	}
	err = err ?: walk_to_new(&w, c, name, false) ?: path_check_writable(&w.at);
	if (err || old.mount != w.at.mount)
		return err ?: -EXDEV;
	struct inode *inode = path_inode(&old), *dir = path_inode(&w.at);
	err = may_link(c, inode) ? may_create(c, dir) : -EPERM;
	const struct path old_dir = { old.mount, old.dentry->parent ?: old.dentry };
	err = err ?: landlock_check_move(c, &(struct landlock_move){ &old_dir, &w.at, inode });
	if (err || !dir->ops->link || S_ISDIR(inode->mode) || inode->flags & INODE_GUARDED)
		return err ?: -EPERM;
	if (!inode->nlink && !inode->linkable)
		return -ENOENT;
	AUTO(dentry) entry = dentry_new(dir->fs, w.at.dentry, w.last, inode);
	err = entry ? dir->ops->link(c, old.dentry, entry) : -ENOMEM;
	if (err)
		return err;
	inode->linkable = false;
	dentry_link(entry);
	notify_inode(inode, IN_ATTRIB);
	notify_entry(entry, IN_CREATE, 0);
	return 0;
}

int vfs_link(struct caller *c, const struct pathname *existing, const struct pathname *name)
{
	int result;
	do
		result = try_link(c, existing, name);
	while (result == ENTRY_START_OVER);
	return result;
}

/* If a lower layer would show through once `entry` has gone, gives the dentry that is to prevent it. */
static int prepare_whiteout(struct caller *c, const struct dentry *entry, struct dentry **out)
{
	struct inode *dir = entry->parent->inode;
	AUTO(inode) lower = NULL;
	if (!dir->ops->claim || dir->ops->lookup(c, dir, entry->name, &lower) == -ENOENT)
		return 0;
	*out = dentry_new(entry->fs, entry->parent, entry->name, NULL);
	return *out ? 0 : -ENOMEM;
}

static void drop_entry(struct dentry *victim)
{
	dentry_unlink(victim);
	if (!victim->inode->nlink)
		inode_forget(victim->inode);
}

static int remove_last(struct walk *w, bool as_dir)
{
	struct caller *c = w->caller;
	struct inode *dir = path_inode(&w->at);
	AUTO(dentry) whiteout = NULL;
	AUTO(dentry) victim = NULL;
	int err = as_dir ? 0 : provisional_commit_entry(c, &w->at, w->last);
	err = err ?: path_check_writable(&w->at) ?: dentry_lookup(c, w->at.dentry, w->last, &victim);
	if (err)
		return err;
	if (w->trailing_slash && !as_dir)
		return S_ISDIR(victim->inode->mode) ? -EISDIR : -ENOTDIR;
	err = landlock_check(c, &w->at, as_dir ? RIGHT_REMOVE_DIR : RIGHT_REMOVE_FILE)
		      ?: may_delete(c, victim, as_dir);
	if (err || !dir->ops->remove)
		return err ?: -EPERM;
	if (is_mount_point(victim, w->at.mount->ns))
		return -EBUSY;
	err = prepare_whiteout(c, victim, &whiteout) ?: dir->ops->remove(c, victim);
	if (err)
		return err;
	drop_entry(victim);
	dentry_link_pinned(whiteout);
	if (!as_dir)
		notify_inode(victim->inode, IN_ATTRIB);
	if (!victim->inode->nlink && victim->refs == 1)
		notify_deleted(victim->inode);
	notify_entry(victim, IN_DELETE, 0);
	return 0;
}

int vfs_unlink(struct caller *c, const struct pathname *name)
{
	AUTO_WALK w = { 0 };
	int err = walk_to_parent(&w, c, name);
	if (err)
		return err;
	if (w.last_kind != LAST_NAME)
		return -EISDIR;
	if (landlock_check(c, &w.at, RIGHT_REMOVE_FILE)) /* which fails, with the error that comes first */
		return remove_last(&w, false);
	if (file_save_takes_unlink(&w))
		return file_save_unlink(c, &w);
	return file_scratch_unlink(&w) ? 0 : remove_last(&w, false);
}

int vfs_rmdir(struct caller *c, const struct pathname *name)
{
	static const int errors[] = {
		[LAST_DOT] = -EINVAL, [LAST_DOTDOT] = -ENOTEMPTY, [LAST_ROOT] = -EBUSY
	};
	AUTO_WALK w = { 0 };
	return walk_to_parent(&w, c, name) ?: errors[w.last_kind] ?: remove_last(&w, true);
}

/* Whether the two names make sense together. `to` has no inode if it is new. */
static int check_rename_names(const struct walk *old, const struct dentry *from, const struct walk *new,
			      const struct dentry *to, uint32_t flags)
{
	bool exchange = flags & RENAME_EXCHANGE;
	if (to->inode ? flags & RENAME_NOREPLACE : exchange)
		return to->inode ? -EEXIST : -ENOENT;
	if (new->trailing_slash && !S_ISDIR((exchange ? to : from)->inode->mode))
		return -ENOTDIR;
	if (old->trailing_slash && !S_ISDIR(from->inode->mode))
		return -ENOTDIR;
	if (S_ISDIR(from->inode->mode) && dentry_within(to->parent, from))
		return -EINVAL;
	if (to->inode && S_ISDIR(to->inode->mode) && dentry_within(from->parent, to))
		return exchange ? -EINVAL : -ENOTEMPTY;
	return 0;
}

/* A directory that changes parent has its ".." rewritten. */
static int may_reparent(struct caller *c, struct inode *inode)
{
	return S_ISDIR(inode->mode) ? inode_permission(c, inode, MAY_WRITE) : 0;
}

static int may_rename(struct caller *c, const struct dentry *from, const struct dentry *to, bool exchange)
{
	struct inode *old_dir = from->parent->inode, *new_dir = to->parent->inode;
	int err = may_delete(c, from, S_ISDIR(from->inode->mode));
	if (!err)
		err = to->inode ? may_delete(c, to, S_ISDIR((exchange ? to : from)->inode->mode))
				: may_create(c, new_dir);
	if (err || !old_dir->ops->rename)
		return err ?: -EPERM;
	if (old_dir->ops->rename != new_dir->ops->rename)
		return -EXDEV;
	if (old_dir == new_dir)
		return 0;
	return may_reparent(c, from->inode) ?: exchange ? may_reparent(c, to->inode) : 0;
}

static int exchange_entries(struct caller *c, struct dentry *from, struct dentry *to)
{
	int err = from->parent->inode->ops->rename(c, from, to, RENAME_EXCHANGE);
	if (err)
		return err;
	notify_moving(from, to);
	notify_moving(to, from);
	dentry_swap(from, to);
	return 0;
}

static int move_entry(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags)
{
	/* What is replaced keeps its name, for those who have it open; `from` takes this copy of it. */
	AUTO(dentry) place = dentry_new(to->fs, to->parent, to->name, NULL);
	AUTO(dentry) whiteout = NULL;
	int err = place ? prepare_whiteout(c, from, &whiteout) : -ENOMEM;
	err = err ?: from->parent->inode->ops->rename(c, from, to, flags & RENAME_NOREPLACE);
	if (err)
		return err;
	notify_moving(from, to);
	if (to->inode) {
		notify_inode(to->inode, IN_ATTRIB);
		drop_entry(to);
	}
	struct dentry *miss = dentry_find(to->parent, to->name);
	if (miss)
		dentry_unlink(miss);
	dentry_swap(from, place);
	dentry_link_pinned(whiteout);
	return 0;
}

/* Landlock's verdict on a rename to or from a file that is granted alone. */
static int may_move_granted_file(struct caller *c, const struct path *old_dir, const struct path *new_dir)
{
	const struct inode file = { .mode = S_IFREG };
	return landlock_check_move(
		c, &(struct landlock_move){ old_dir, new_dir, &file, &file, .removes = true });
}

static int try_rename(struct caller *c, const struct pathname *from_name, const struct pathname *to_name,
		      uint32_t flags)
{
	AUTO_WALK old = { 0 };
	AUTO_WALK new = { 0 };
	int err = walk_to_parent(&old, c, from_name) ?: walk_to_parent(&new, c, to_name);
	if (!err && file_save_takes_rename(&old, &new))
		return may_move_granted_file(c, &old.at, &new.at)
			       ?: file_save_rename(c, &old, &new, from_name, flags);
	if (err || old.at.mount != new.at.mount)
		return err ?: -EXDEV;
	if (old.last_kind != LAST_NAME)
		return -EBUSY;
	if (new.last_kind != LAST_NAME)
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;

	AUTO(dentry) from = NULL;
	AUTO(dentry) to = NULL;
	err = provisional_commit_entry(c, &old.at, old.last)
		      ?: provisional_commit_entry(c, &new.at, new.last);
	err = err ?: path_check_writable(&old.at) ?: dentry_lookup(c, old.at.dentry, old.last, &from);
	if (err)
		return err;
	err = dentry_lookup(c, new.at.dentry, new.last, &to);
	if (err == -ENOENT)
		err = (to = dentry_new(from->fs, new.at.dentry, new.last, NULL)) ? 0 : -ENOMEM;
	err = err ?: check_rename_names(&old, from, &new, to, flags);
	err = err
		      ?: landlock_check_move(c, &(struct landlock_move){ &old.at, &new.at, from->inode,
									 to->inode, true,
									 flags &RENAME_EXCHANGE });
	if (err || from->inode == to->inode)
		return err;
	if (flags & RENAME_WHITEOUT && !from->fs->in_memory)
		return -EINVAL;
	err = may_rename(c, from, to, flags & RENAME_EXCHANGE);
	if (!err && (is_mount_point(from, old.at.mount->ns) || is_mount_point(to, old.at.mount->ns)))
		return -EBUSY;
	err = err ?: flags & RENAME_EXCHANGE ? exchange_entries(c, from, to) : move_entry(c, from, to, flags);
	if (err || !(flags & RENAME_WHITEOUT))
		return err;
	AUTO(dentry) marker = NULL;
	return entry_create(c, &old.at, old.last, (struct inode_spec){ S_IFCHR }, 0, &marker);
}

int vfs_rename(struct caller *c, const struct pathname *from, const struct pathname *to, uint32_t flags)
{
	int result;
	do
		result = try_rename(c, from, to, flags);
	while (result == ENTRY_START_OVER);
	return result;
}
