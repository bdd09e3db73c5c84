/* Changes to the directories and attributes of a writable grant. The VFS has just looked up every name. */
#include <stdio.h>

#include "base/launcher.h"
#include "fs/host/disk_charge.h"
#include "fs/host/fd_eviction.h"
#include "fs/host/helper.h"
#include "fs/host/host.h"
#include "fs/host/path_rules.h"
#include "fs/host/transition.h"
#include "fs/host/untrusted.h"
#include "fs/reclaim.h"
#include "fs/state.h"

enum { SETID_BITS = S_ISUID | S_ISGID, HOST_MODE_BITS = ACCESSPERMS | S_ISVTX };

/* Another grant may show the same directory or symlink, and trust it to be where it was. */
static void note_changed(const struct inode *inode)
{
	core.host_generation += !S_ISREG(inode->mode);
}

/* A descriptor of the file that is not O_PATH, if it is open already; or -1. */
static int open_fd(const struct host_node *node)
{
	if (!S_ISREG(node->type) || node->filter.on)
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

static int change_attributes(struct inode *inode, const struct attr_change *change)
{
	struct host_node *node = host_node_of(inode);
	uint32_t mask = change->mask;
	note_changed(inode);
	host_xattrs_forget(node);
	if (mask & ATTR_MODE)
		fd_eviction_forbid(inode);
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

int host_fs_setattr(struct caller *c, struct dentry *dentry, const struct attr_change *change)
{
	struct inode *inode = dentry->inode;
	if (host_node_of(inode)->read_only)
		return -EROFS;
	if (!(change->mask & (ATTR_SIZE | ATTR_MODE)))
		return change_attributes(inode, change);
	int err = untrusted_copy_up(inode);
	if (err)
		return err;
	untrusted_begin(host_node_of(inode));
	err = change_attributes(inode, change);
	untrusted_end(host_node_of(inode));
	return err;
}

static struct host_node *dir_of(const struct dentry *entry)
{
	return host_node_of(entry->parent->inode);
}

/* The name on the host of an entry that exists. */
static const char *stored_name(const struct dentry *entry)
{
	const struct host_node *node = host_node_of(entry->inode);
	return node->untrusted ? node->name : entry->name;
}

/* Finds where a file of this type goes that is to be `entry`, and makes way for it. A hidden name is not
 * free. Returns the descriptor of the directory. */
static int prepare_place(struct transition *t, const struct dentry *entry, bool replaces, mode_t type,
			 struct host_name *place)
{
	struct host_node *dir = dir_of(entry);
	if (host_entry_is_hidden(dir, entry->name, (struct host_id){ 0 }))
		return -EACCES;
	if (host_entry_is_read_only(dir, entry->name))
		return -EROFS;
	int err =
		transition_entry(t, dir, entry->name, true) ?: untrusted_place(dir, entry->name, type, place);
	if (!err && place->untrusted && !replaces)
		untrusted_discard(dir, entry->name); /* one that the host's change has outdated */
	return err ?: host_node_dir_fd(dir);
}

/* Shows again a directory that the guest had removed, and that stayed on the host. */
static bool revive_directory(struct host_node *parent, int dir, const char *name)
{
	struct statx st;
	return !host_statx(dir, name, &st) && grant_show_removed(parent->grant, host_id_of(&st));
}

static int make_special(int dir, const char *name, const struct inode_spec *spec)
{
	mode_t mode = spec->mode & HOST_MODE_BITS;
	if (S_ISDIR(spec->mode))
		return host_mkdirat(dir, name, mode);
	if (S_ISLNK(spec->mode))
		return host_symlinkat(spec->target, dir, name);
	if (S_ISFIFO(spec->mode) || S_ISSOCK(spec->mode) || (S_ISCHR(spec->mode) && !spec->rdev))
		return host_mknodat(dir, name, (spec->mode & S_IFMT) | mode);
	return -EPERM;
}

/* The descriptor that makes a file serves the open that follows, which its mode may not allow. With a NULL
 * name, it is the only way to the file. */
static int make_regular(struct host_node *parent, int dir, const char *name, mode_t mode, struct inode **out)
{
	int how = name ? O_CREAT | O_EXCL : O_TMPFILE;
	struct descriptor_cache *cache = host_node_cache(parent);
	struct descriptor made = { 0 };
	int err = descriptor_open(cache, &made, dir, name ?: ".", how | O_RDWR, mode & HOST_MODE_BITS);
	if (err)
		return err;
	AUTO(host_node) node = NULL;
	struct statx st;
	err = host_statx(made.fd, "", &st) ?: host_node_for(parent, name ?: "", &st, &node);
	if (!err && !node->writer.open)
		descriptor_move(&node->writer, &made);
	descriptor_close(cache, &made);
	return err ?: host_fs_inode_for(node, &st, out);
}

static int make_file(struct caller *c, struct dentry *entry, int dir, const struct host_name *place,
		     const struct inode_spec *spec, struct inode **out)
{
	struct host_node *parent = dir_of(entry);
	int err = S_ISREG(spec->mode) ? make_regular(parent, dir, place->text, spec->mode, out)
				      : make_special(dir, place->text, spec);
	if (err == -EEXIST && S_ISDIR(spec->mode) && revive_directory(parent, dir, place->text))
		err = 0;
	if (err)
		return err;
	untrusted_arrived(parent, entry->name, place);
	return S_ISREG(spec->mode) ? 0 : host_fs_lookup(c, entry->parent->inode, entry->name, out);
}

static void give_to_maker(struct inode *inode, const struct inode_spec *spec)
{
	remember(inode, (inode->mode & HOST_MODE_BITS) | (spec->mode & SETID_BITS), spec->uid, spec->gid);
}

static int create_unnamed(struct host_node *parent, const struct inode_spec *spec, struct inode **out)
{
	int dir = host_node_dir_fd(parent);
	int err = dir < 0 ? dir : make_regular(parent, dir, NULL, spec->mode, out);
	if (err)
		return err;
	((struct host_inode *)(*out)->data)->removed = true;
	fd_eviction_forbid(*out);
	give_to_maker(*out, spec);
	return 0;
}

int host_fs_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out)
{
	if (spec->unnamed)
		return create_unnamed(dir_of(entry), spec, out);
	AUTO_TRANSITION transition = { 0 };
	struct host_name place;
	int dir = disk_usage_check_entry(&c->vfs->storage)
			  ?: prepare_place(&transition, entry, false, spec->mode, &place);
	if (dir < 0)
		return dir;
	int err = make_file(c, entry, dir, &place, spec, out);
	if (err)
		return err;
	disk_usage_count_entry(&c->vfs->storage, +1);
	disk_charge_note_made(host_node_of(*out));
	give_to_maker(*out, spec);
	struct host_node *node = host_node_of(*out);
	node->untrusted = place.untrusted;
	untrusted_begin(node);
	if (!S_ISREG(spec->mode)) /* a regular file is settled when it is closed */
		untrusted_end(node);
	return 0;
}

/* A view may have put entries of its own into the grant. */
static int may_relink(const struct inode *inode)
{
	const struct host_node *node = inode->ops == &host_inode_ops ? host_node_of(inode) : NULL;
	if (!node || grant_has_pin(node->grant, PIN_UNMOVABLE, node->id))
		return -EBUSY;
	return node->read_only ? -EROFS : 0;
}

static int link_node(struct host_node *node, struct dentry *entry)
{
	AUTO_TRANSITION transition = { 0 };
	struct host_name place;
	int dir = prepare_place(&transition, entry, false, node->type, &place);
	if (dir < 0)
		return dir;
	HOLD_HOST_DIR(dir_of(entry));
	int old_dir = node->parent ? host_node_parent_fd(node) : -EXDEV;
	if (old_dir < 0)
		return old_dir == -ESTALE ? -ENOENT : old_dir;
	int err = host_linkat(old_dir, node->name, dir, place.text);
	if (err)
		return err;
	untrusted_arrived(dir_of(entry), entry->name, &place);
	if (place.untrusted)
		untrusted_settle(dir_of(entry), entry->name);
	return 0;
}

static void finish_move(struct inode *inode, const struct dentry *to, const struct host_name *place)
{
	struct host_node *node = host_node_of(inode);
	note_changed(inode);
	host_node_moved(node, dir_of(to), place->text);
	node->untrusted = place->untrusted;
	untrusted_arrived(dir_of(to), to->name, place);
	untrusted_begin(node);
	untrusted_end(node);
}

/* The sentry has no /proc, through which such a file is linked. */
static int ask_for_link(int file, int dir, const char *name)
{
	struct message first = { MESSAGE_LINK, .has_fd = true, .fd = file };
	struct message second = { MESSAGE_LINK, .has_fd = true, .fd = dir };
	snprintf(second.link_name, sizeof second.link_name, "%s", name);
	return (int)(launcher_ask_locked(&first) ?: launcher_ask_locked(&second));
}

static int link_unnamed(struct caller *c, struct inode *inode, struct dentry *entry)
{
	struct host_inode *host = inode->data;
	if (!host->node->writer.holders)
		return -ENOENT;
	AUTO_TRANSITION transition = { 0 };
	struct host_name place;
	int dir = disk_usage_check_entry(&c->vfs->storage)
			  ?: prepare_place(&transition, entry, false, S_IFREG, &place);
	int err = dir < 0 ? dir : ask_for_link(host->node->writer.fd, dir, place.text);
	if (err)
		return err;
	host->removed = false;
	inode->nlink = 1;
	if (host->setid || host->guest_owned || !list_empty(&inode->xattrs))
		inode_keep(inode);
	finish_move(inode, entry, &place);
	disk_usage_count_entry(&c->vfs->storage, +1);
	return 0;
}

/* A protected file of the host's never gets a second name, by which it could be changed. Its copy does. */
int host_fs_link(struct caller *c, struct dentry *existing, struct dentry *entry)
{
	struct inode *inode = existing->inode;
	if (inode->linkable)
		return link_unnamed(c, inode, entry);
	int err = may_relink(inode) ?: disk_usage_check_entry(&c->vfs->storage) ?: untrusted_copy_up(inode);
	if (err)
		return err;
	untrusted_begin(host_node_of(inode));
	err = link_node(host_node_of(inode), entry);
	untrusted_end(host_node_of(inode));
	disk_usage_count_entry(&c->vfs->storage, !err);
	if (!err)
		disk_charge_note_linked(host_node_of(inode));
	return err;
}

static void note_unlinked(struct inode *inode)
{
	inode->nlink = S_ISDIR(inode->mode) || !inode->nlink ? 0 : inode->nlink - 1;
	disk_usage_count_entry(&inode->fs->vfs->storage, -1);
	disk_charge_note_unlinked(host_node_of(inode), inode->nlink);
	if (inode->nlink)
		return;
	struct host_inode *host = inode->data;
	host->removed = true;
	if (!host->usage.writers)
		host->usage.counted = inode->blocks * S_BLKSIZE;
	host_node_removed(host->node);
}

/* What the guest cannot see, it cannot remove. A directory that holds nothing else is hidden instead. */
static int remove_directory(struct caller *c, struct dentry *entry, int dir)
{
	struct host_node *node = host_node_of(entry->inode);
	int err = host_unlinkat(dir, stored_name(entry), AT_REMOVEDIR);
	if (err != -ENOTEMPTY || host_node_guard(node).zone == ZONE_OFF || dir_check_empty(c, entry))
		return err;
	helper_tell(dir_of(entry), stored_name(entry), MESSAGE_LEFT, (struct guard){ 0 });
	if (!host_unlinkat(host_node_dir_fd(dir_of(entry)), stored_name(entry), AT_REMOVEDIR))
		return 0; /* the helper has removed a file of its own */
	return grant_hide_removed(node->grant, node->id);
}

int host_fs_remove(struct caller *c, struct dentry *entry)
{
	struct host_node *parent = dir_of(entry);
	bool is_dir = S_ISDIR(entry->inode->mode);
	fd_eviction_forbid(entry->inode);
	AUTO_TRANSITION transition = { 0 };
	int err = may_relink(entry->inode) ?: transition_entry(&transition, parent, entry->name, false);
	if (err)
		return err;
	if (!is_dir)
		untrusted_leaving(parent, entry->name);
	int dir = host_node_dir_fd(parent);
	if (dir < 0)
		return dir;
	/* The host's inotify does not count a directory as gone while it is open. */
	descriptor_close(&entry->fs->vfs->descriptors, &host_node_of(entry->inode)->reader);
	reclaim_before_unlink(dir, stored_name(entry), entry->inode);
	err = is_dir ? remove_directory(c, entry, dir) : host_unlinkat(dir, stored_name(entry), 0);
	note_changed(entry->inode);
	if (err)
		return err;
	untrusted_left(parent, entry->name);
	note_unlinked(entry->inode);
	return 0;
}

/* Prepares the move of the file at `from` to the name of `to`, and finds where that is on the host. */
static int prepare_move(struct transition *t, const struct dentry *from, const struct dentry *to,
			struct host_name *place)
{
	struct inode *inode = from->inode;
	int err = may_relink(inode);
	if (!err && S_ISDIR(inode->mode) && path_rules_forbid_move(host_node_of(inode)))
		return -EBUSY;
	if (!err && host_node_of(inode)->filter.on) /* its tokens stay behind */
		err = untrusted_copy_up(inode);
	if (err)
		return err;
	struct host_node *node = host_node_of(inode);
	int dir = prepare_place(t, to, to->inode && host_node_of(to->inode)->untrusted, node->type, place);
	if (dir < 0)
		return dir;
	if (S_ISDIR(node->type))
		return transition_move(t, node, dir_of(to), place->text);
	untrusted_leaving(dir_of(from), from->name);
	if (node->untrusted)
		untrusted_untie(node);
	return 0;
}

static int rename_entry(const struct dentry *from, const struct dentry *to, const char *name, uint32_t flags)
{
	int old_dir = host_node_dir_fd(dir_of(from));
	if (old_dir < 0)
		return old_dir;
	HOLD_HOST_DIR(dir_of(from));
	int dir = host_node_dir_fd(dir_of(to));
	if (dir < 0)
		return dir;
	/* What the guest does not see, it does not replace: another name of a hidden file, for one. A
	 * directory that it has removed comes back if mv copies instead. */
	struct statx st;
	if (!to->inode && !host_statx(dir, name, &st) &&
	    grant_hides(dir_of(to)->grant, (struct host_id){ 0 }, name, host_id_of(&st)))
		return S_ISDIR(st.stx_mode) ? -EXDEV : -EACCES;
	reclaim_before_unlink(dir, name, to->inode);
	return host_renameat2(old_dir, stored_name(from), dir, name, flags);
}

/* Each file must land exactly where the other is, so protected ones are exchanged as the guest's versions. */
static int exchange_entries(struct dentry *a, struct dentry *b)
{
	AUTO_TRANSITION transition = { 0 };
	struct host_name at_a, at_b;
	int err = may_relink(a->inode) ?: may_relink(b->inode);
	err = err ?: untrusted_copy_up(a->inode) ?: untrusted_copy_up(b->inode);
	err = err ?: prepare_move(&transition, a, b, &at_b) ?: prepare_move(&transition, b, a, &at_a);
	if (!err && (strcmp(at_a.text, stored_name(a)) != 0 || strcmp(at_b.text, stored_name(b)) != 0))
		err = -EINVAL;
	err = err ?: rename_entry(a, b, at_b.text, RENAME_EXCHANGE);
	if (err)
		return err;
	finish_move(a->inode, b, &at_b);
	finish_move(b->inode, a, &at_a);
	disk_charge_note_renamed(a, b);
	disk_charge_note_renamed(b, a);
	return 0;
}

int host_fs_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags)
{
	if (to->inode)
		fd_eviction_forbid(to->inode);
	if (flags & RENAME_EXCHANGE)
		return exchange_entries(from, to);
	AUTO_TRANSITION transition = { 0 };
	struct host_name place;
	int err = to->inode ? may_relink(to->inode) : 0;
	err = err ?: may_relink(from->inode) ?: transition_entry(&transition, dir_of(from), from->name, false);
	err = err ?: prepare_move(&transition, from, to, &place) ?: rename_entry(from, to, place.text, flags);
	if (err)
		return err;
	untrusted_left(dir_of(from), from->name);
	if (to->inode) {
		note_changed(to->inode);
		note_unlinked(to->inode);
	}
	finish_move(from->inode, to, &place);
	disk_charge_note_renamed(from, to);
	return 0;
}
