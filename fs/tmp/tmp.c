/* The inodes and directories of a file system in memory. */
#include <stdio.h>

#include "common/heap.h"
#include "fs/dir.h"
#include "fs/notify.h"
#include "fs/tmp/metadata.h"
#include "fs/tmp/node.h"

static int tmp_open(struct caller *c, struct file *f)
{
	f->ops = &tmp_file_ops;
	return 0;
}

static int tmp_readlink(struct caller *c, struct inode *inode, struct buffer *out)
{
	buffer_append(out, inode->data, inode->size);
	return 0;
}

static void tmp_release(struct inode *inode)
{
	if (S_ISREG(inode->mode) && inode->data)
		tmp_bytes_free(inode->data);
	kfree(inode->data);
	quota_refund(&inode->fs->inodes, 1);
}

static const struct inode_ops tmp_inode_ops = {
	.readlink = tmp_readlink,
	.open = tmp_open,
	.refresh = tmp_refresh,
	.setattr = tmp_setattr,
	.allocate = tmp_allocate,
	.create = tmp_create,
	.link = tmp_link,
	.remove = tmp_unlink,
	.rename = tmp_rename,
	.release = tmp_release,
};

int tmp_inode_new(struct filesystem *fs, const struct inode_spec *spec, struct inode **out)
{
	if (!heap_can_keep(0) || !quota_try_charge(&fs->inodes, 1))
		return -ENOSPC;
	AUTO(inode) inode = inode_new(fs, &tmp_inode_ops, spec->mode);
	if (!inode) {
		quota_refund(&fs->inodes, 1);
		return -ENOMEM;
	}
	inode->uid = spec->uid;
	inode->gid = spec->gid;
	inode->rdev = spec->rdev;
	inode->seals = F_SEAL_SEAL;
	if (spec->unnamed)
		inode->nlink = 0;
	if (S_ISREG(spec->mode)) {
		struct tmp_bytes empty = tmp_bytes_empty(fs);
		inode->data = metadata_copy(fs, &empty, sizeof empty);
	} else if (S_ISLNK(spec->mode)) {
		inode->size = strlen(spec->target);
		inode->data = metadata_copy(fs, spec->target, inode->size + 1);
	} else if (S_ISDIR(spec->mode)) {
		inode->size = PAGE_BYTES;
	}
	if ((S_ISREG(spec->mode) || S_ISLNK(spec->mode)) && !inode->data)
		return -ENOMEM;
	*out = steal(inode);
	return 0;
}

/* `dir` has gained (+1) or lost (-1) an entry. A lower layer that counts no subdirectories says 1. */
static void note_change(struct dentry *dir, const struct inode *entry, int delta)
{
	dentry_claim(dir);
	inode_mark_modified(dir->inode);
	if (S_ISDIR(entry->mode) && dir->inode->nlink >= (delta > 0 ? 2 : 3))
		dir->inode->nlink += delta;
}

static void note_relinked(struct dentry *d, int delta)
{
	d->inode->nlink = S_ISDIR(d->inode->mode) && delta ? 0 : d->inode->nlink + delta;
	dentry_claim(d);
	d->inode->ctime = inode_now();
}

int tmp_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out)
{
	int err = tmp_inode_new(entry->fs, spec, out);
	if (!err && !spec->unnamed) {
		note_change(entry->parent, *out, +1);
		dentry_pin(entry);
	}
	return err;
}

int tmp_link(struct caller *c, struct dentry *existing, struct dentry *entry)
{
	if (!heap_can_keep(0))
		return -ENOSPC;
	note_relinked(existing, +1);
	note_change(entry->parent, entry->inode, +1);
	dentry_pin(entry);
	return 0;
}

static void drop_link(struct dentry *entry)
{
	note_relinked(entry, -1);
	note_change(entry->parent, entry->inode, -1);
}

int tmp_unlink(struct caller *c, struct dentry *entry)
{
	int err = S_ISDIR(entry->inode->mode) ? dir_check_empty(c, entry) : 0;
	if (!err)
		drop_link(entry);
	return err;
}

static void note_move(struct dentry *entry, struct dentry *new_dir)
{
	note_relinked(entry, 0);
	note_change(entry->parent, entry->inode, -1);
	note_change(new_dir, entry->inode, +1);
}

int tmp_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags)
{
	if (!to->inode && strlen(to->name) > strlen(from->name) && !heap_can_keep(0))
		return -ENOSPC;
	int err = 0;
	if (flags & RENAME_EXCHANGE)
		note_move(to, from->parent);
	else if (to->inode)
		err = tmp_unlink(c, to);
	if (!err)
		note_move(from, to->parent);
	return err;
}

struct filesystem *tmp_fs_new(struct caller *c, const struct fs_type *type, const struct inode_spec *root)
{
	struct inode_spec spec = *root;
	spec.mode |= S_IFDIR;
	AUTO(filesystem) fs = filesystem_new(c, type);
	AUTO(inode) inode = NULL;
	if (!fs || tmp_inode_new(fs, &spec, &inode) || filesystem_set_root(fs, inode))
		return NULL;
	fs->in_memory = true;
	return steal(fs);
}

int tmp_add(struct caller *c, struct dentry *dir, const char *name, const struct inode_spec *spec,
	    struct dentry **out)
{
	AUTO(dentry) entry = dentry_new(dir->fs, dir, name, NULL);
	int err = entry ? tmp_inode_new(dir->fs, spec, &entry->inode) : -ENOMEM;
	if (err)
		return err;
	dir->inode->nlink += S_ISDIR(spec->mode);
	dentry_link_pinned(entry);
	notify_entry(entry, IN_CREATE, 0);
	if (out)
		*out = entry;
	return 0;
}

void tmp_remove(struct dentry *dir, const char *name)
{
	struct dentry *entry = dentry_find(dir, name);
	if (!entry || !entry->inode)
		return;
	drop_link(entry);
	notify_entry(entry, IN_DELETE, 0);
	dentry_unlink(entry);
}
