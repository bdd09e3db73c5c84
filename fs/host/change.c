/* Changes to the directories and attributes of a writable grant. The VFS has just looked up every name. */
#include <stdio.h>

#include "fs/host/host.h"
#include "fs/host/protect.h"
#include "fs/state.h"

enum { SETID_BITS = S_ISUID | S_ISGID, HOST_MODE_BITS = ACCESSPERMS | S_ISVTX };

/* Another grant may show the same directory or symlink, and trust it to be where it was. */
static void note_changed(const struct inode *inode)
{
	core.news += !S_ISREG(inode->mode);
}

/* A descriptor of the file that is not O_PATH, if it is open already; or -1. */
static int open_fd(const struct host_node *node)
{
	if (!S_ISREG(node->type))
		return -1;
	return node->writer.open ? node->writer.fd : node->reader.open ? node->reader.fd : -1;
}

/* Before Linux 6.6, only a descriptor keeps chmod from following a symlink. */
static int chmod_by_opening(struct host_node *node, mode_t mode)
{
	if (S_ISDIR(node->type)) {
		int fd = host_node_open_dir(node);
		int err = fd < 0 ? fd : host_fchmod(fd, mode);
		if (fd >= 0)
			host_close(fd);
		return err;
	}
	struct descriptor *d;
	if (!S_ISREG(node->type) || (host_node_open(node, false, &d) && host_node_open(node, true, &d)))
		return -EPERM;
	int err = host_fchmod(d->fd, mode);
	host_node_close(node, d);
	return err;
}

int host_fs_set_mode(struct host_node *node, mode_t mode)
{
	if (open_fd(node) >= 0)
		return host_fchmod(open_fd(node), mode);
	int dir = host_node_parent_fd(node);
	int err = dir < 0 ? dir : host_fchmodat2(dir, node->name, mode);
	return err == -ENOSYS || err == -EPERM ? chmod_by_opening(node, mode) : err;
}

static int set_times(struct host_node *node, const struct timespec times[2])
{
	if (open_fd(node) >= 0)
		return host_utimensat(open_fd(node), NULL, times);
	int dir = host_node_parent_fd(node);
	return dir < 0 ? dir : host_utimensat(dir, node->name, times);
}

static int set_owner(struct host_node *node, uid_t uid, gid_t gid)
{
	if (open_fd(node) >= 0)
		return host_fchownat(open_fd(node), "", uid, gid);
	int dir = host_node_parent_fd(node);
	return dir < 0 ? dir : host_fchownat(dir, node->name, uid, gid);
}

/* In an engine's tree, the host is told all. The set-id bits come last, since chown clears them. */
static int record(struct inode *inode, mode_t mode, uid_t uid, gid_t gid)
{
	struct host_node *node = host_node_of(inode);
	int err = uid != inode->uid || gid != inode->gid ? set_owner(node, uid, gid) : 0;
	if (!err && mode & SETID_BITS)
		err = host_fs_set_mode(node, mode & ALLPERMS);
	host_fs_refresh(NULL, inode);
	return err;
}

static int remember(struct inode *inode, mode_t mode, uid_t uid, gid_t gid)
{
	struct host_inode *host = inode->data;
	if (host->node->grant->owner.engine)
		return record(inode, mode, uid, gid);
	if (host->node->grant->entry->sets_owners) {
		int err = record(inode, mode & ~SETID_BITS, uid, gid);
		if (err)
			return err;
	}
	host->setid = mode & SETID_BITS;
	host->guest_owned |= uid != inode->uid || gid != inode->gid;
	inode->mode = (inode->mode & S_IFMT) | (mode & ALLPERMS);
	inode->uid = uid;
	inode->gid = gid;
	if (host->setid || host->guest_owned)
		inode_keep(inode);
	return 0;
}

int host_fs_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change)
{
	struct inode *inode = dentry->inode;
	struct host_node *node = host_node_of(inode);
	uint32_t mask = change->mask;
	if (node->read_only)
		return -EROFS;
	note_changed(inode);
	int err = mask & ATTR_SIZE ? host_fs_resize(node, change->size) : 0;
	if (!err && mask & ATTR_MODE)
		err = host_fs_set_mode(node, change->mode & HOST_MODE_BITS);
	if (!err && mask & ATTR_TIMES)
		err = set_times(node, change->times);
	if (!err && mask & (ATTR_MODE | ATTR_UID | ATTR_GID))
		err = remember(inode, mask & ATTR_MODE ? change->mode : inode->mode,
			       mask & ATTR_UID ? change->uid : inode->uid,
			       mask & ATTR_GID ? change->gid : inode->gid);
	return err;
}

/* The descriptor of the directory in which the guest wants to put `entry`. A hidden name is not free. */
static int dir_for_new(const struct dentry *entry, mode_t type)
{
	struct host_node *dir = host_node_of(entry->parent->inode);
	return grant_hides(dir->grant, dir->id, entry->name, (struct host_id){ 0 }, type)
		       ? -EACCES
		       : protect_check_new(dir, entry->name, type) ?: host_node_dir_fd(dir);
}

static int make_special(int dir, const char *name, const struct inode_spec *spec)
{
	mode_t mode = spec->mode & HOST_MODE_BITS;
	if (S_ISDIR(spec->mode))
		return host_mkdirat(dir, name, mode);
	if (S_ISLNK(spec->mode))
		return host_symlinkat(spec->target, dir, name);
	if (S_ISFIFO(spec->mode) || S_ISSOCK(spec->mode))
		return host_mknodat(dir, name, (spec->mode & S_IFMT) | mode);
	return -EPERM;
}

/* The descriptor that makes a file serves the open that follows, which its mode may not allow. */
static int make_regular(int dir, struct dentry *entry, mode_t mode, struct inode **out)
{
	struct host_node *parent = host_node_of(entry->parent->inode);
	struct descriptor_cache *cache = host_node_cache(parent);
	struct descriptor made = { 0 };
	int err = descriptor_open(cache, &made, dir, entry->name, O_CREAT | O_EXCL | O_RDWR,
				  mode & HOST_MODE_BITS);
	if (err)
		return err;
	AUTO(host_node) node = NULL;
	struct statx st;
	err = host_statx(made.fd, "", &st) ?: host_node_for(parent, entry->name, &st, &node);
	if (!err && !node->writer.open)
		descriptor_move(&node->writer, &made);
	descriptor_close(cache, &made);
	return err ?: host_fs_inode_for(node, &st, out);
}

int host_fs_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out)
{
	if (spec->unnamed) /* linking it later would take /proc or a capability */
		return -EOPNOTSUPP;
	int dir = growth_check_entry(&c->vfs->storage) ?: dir_for_new(entry, spec->mode);
	if (dir < 0)
		return dir;
	int err = S_ISREG(spec->mode) ? make_regular(dir, entry, spec->mode, out)
				      : make_special(dir, entry->name, spec)
						?: host_fs_lookup(c, entry->parent->inode, entry->name, out);
	if (err)
		return err;
	growth_count_entry(&c->vfs->storage, +1);
	protect_note_made(host_node_of(*out));
	remember(*out, ((*out)->mode & HOST_MODE_BITS) | (spec->mode & SETID_BITS), spec->uid, spec->gid);
	return 0;
}

/* A view may have put entries of its own into the grant. */
static int may_relink(const struct inode *inode)
{
	const struct host_node *node = inode->ops == &host_inode_ops ? host_node_of(inode) : NULL;
	return !node || grant_pins(node->grant, node->id) ? -EBUSY : node->read_only ? -EROFS : 0;
}

int host_fs_link(struct caller *c, struct dentry *existing, struct dentry *entry)
{
	int err = may_relink(existing->inode) ?: growth_check_entry(&c->vfs->storage);
	if (err)
		return err;
	struct host_node *node = host_node_of(existing->inode);
	int old_dir = node->parent ? host_node_parent_fd(node) : -EXDEV;
	if (old_dir < 0)
		return old_dir == -ESTALE ? -ENOENT : old_dir;
	HOLD_HOST_DIR(node->parent);
	int dir = dir_for_new(entry, node->type);
	err = dir < 0 ? dir : host_linkat(old_dir, node->name, dir, entry->name);
	growth_count_entry(&c->vfs->storage, !err);
	return err;
}

static void note_unlinked(struct inode *inode)
{
	inode->nlink = S_ISDIR(inode->mode) || !inode->nlink ? 0 : inode->nlink - 1;
	growth_count_entry(&inode->fs->vfs->storage, -1);
	if (inode->nlink)
		return;
	struct host_inode *host = inode->data;
	host->removed = true;
	if (!host->growth.writers)
		host->growth.counted = inode->blocks * S_BLKSIZE;
	host_node_removed(host->node);
	protect_note_removed(host->node);
}

int host_fs_remove(struct caller *c, struct dentry *entry)
{
	int dir = may_relink(entry->inode) ?: host_node_dir_fd(host_node_of(entry->parent->inode));
	if (dir >= 0) /* the host's inotify does not count a directory as gone while it is open */
		descriptor_close(&entry->fs->vfs->descriptors, &host_node_of(entry->inode)->reader);
	int err = dir < 0 ? dir
			  : host_unlinkat(dir, entry->name, S_ISDIR(entry->inode->mode) ? AT_REMOVEDIR : 0);
	note_changed(entry->inode);
	if (!err)
		note_unlinked(entry->inode);
	return err;
}

static int may_move(const struct dentry *from, const struct dentry *to)
{
	return may_relink(from->inode)
		       ?: protect_check_move(host_node_of(from->inode), host_node_of(to->parent->inode),
					     to->name);
}

int host_fs_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags)
{
	struct host_node *old_parent = host_node_of(from->parent->inode);
	int err = may_move(from, to);
	if (!err && to->inode)
		err = flags & RENAME_EXCHANGE ? may_move(to, from) : may_relink(to->inode);
	int old_dir = err
			      ?: flags & RENAME_EXCHANGE ? dir_for_new(from, to->inode->mode)
							 : host_node_dir_fd(old_parent);
	if (old_dir < 0)
		return old_dir;
	HOLD_HOST_DIR(old_parent);
	int dir = dir_for_new(to, from->inode->mode);
	if (dir < 0)
		return dir;
	/* What the guest does not see, it does not replace: another name of a hidden file, for one. */
	struct statx st;
	if (!to->inode && !host_statx(dir, to->name, &st) &&
	    grant_hides(old_parent->grant, (struct host_id){ 0 }, to->name, host_id_of(&st), st.stx_mode))
		return -EACCES;
	err = host_renameat2(old_dir, from->name, dir, to->name, flags);
	if (err)
		return err;
	note_changed(from->inode);
	if (to->inode)
		note_changed(to->inode);
	protect_note_moved(host_node_of(from->inode), host_node_of(to->parent->inode), to->name);
	if (flags & RENAME_EXCHANGE)
		protect_note_moved(host_node_of(to->inode), old_parent, from->name);
	else if (to->inode)
		note_unlinked(to->inode);
	return 0;
}
