/* Keeps the guest's device nodes in a writable grant as pinned dentries, which the host does not have. */
#include "fs/host/device.h"

#include <stdio.h>

#include "fs/host/host.h"
#include "fs/tmp/node.h"

/* `inode` may be NULL. */
static bool is_own_device(const struct inode *inode)
{
	return inode && inode->ops != &host_inode_ops && (S_ISCHR(inode->mode) || S_ISBLK(inode->mode));
}

static bool holds_own_device(const struct dentry *dir)
{
	list_for_each(child, &dir->children, struct dentry, sibling)
		if (is_own_device(child->inode))
			return true;
	return false;
}

static void count_links(struct inode *inode, int delta)
{
	inode->nlink += delta;
	inode->ctime = inode_now();
}

int host_dir_create(struct caller *c, struct dentry *entry, const struct inode_spec *spec, struct inode **out)
{
	if (!S_ISBLK(spec->mode) && !(S_ISCHR(spec->mode) && spec->rdev))
		return host_fs_create(c, entry, spec, out);
	int err = tmp_inode_new(entry->fs, spec, out);
	if (!err)
		dentry_pin(entry);
	return err;
}

int host_dir_link(struct caller *c, struct dentry *existing, struct dentry *entry)
{
	if (!is_own_device(existing->inode))
		return host_fs_link(c, existing, entry);
	if (!heap_can_keep(0))
		return -ENOSPC;
	count_links(existing->inode, +1);
	dentry_pin(entry);
	return 0;
}

int host_dir_remove(struct caller *c, struct dentry *entry)
{
	if (!is_own_device(entry->inode))
		return holds_own_device(entry) ? -ENOTEMPTY : host_fs_remove(c, entry);
	count_links(entry->inode, -1);
	return 0;
}

int host_dir_rename(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags)
{
	bool moves_device = is_own_device(from->inode), replaces_device = is_own_device(to->inode);
	if (flags & RENAME_EXCHANGE && moves_device != replaces_device)
		return -EINVAL;
	if (flags & RENAME_EXCHANGE)
		return moves_device ? 0 : host_fs_rename(c, from, to, flags);
	if (moves_device)
		return to->inode ? host_dir_remove(c, to) : 0;
	if (!replaces_device)
		return holds_own_device(to) ? -ENOTEMPTY : host_fs_rename(c, from, to, flags);
	struct dentry vacant = { .fs = to->fs, .parent = to->parent, .name = to->name };
	return host_fs_rename(c, from, &vacant, flags) ?: host_dir_remove(c, to);
}
