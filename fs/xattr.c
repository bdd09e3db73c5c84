/* Extended attributes, and who may use each namespace of them. */
#include "fs/xattr.h"

#include <sys/xattr.h>

#include "common/heap.h"
#include "common/protocol/layer.h"
#include "fs/acl.h"
#include "fs/file_caps.h"
#include "fs/notify.h"
#include "fs/path.h"
#include "fs/snapshot/snapshot.h"

enum { XATTRS_MAX = 1024 }; /* on one inode */

struct xattr *xattr_find_own(const struct inode *inode, const char *name)
{
	list_for_each(x, &inode->xattrs, struct xattr, link)
		if (!strcmp(x->name, name))
			return x;
	return NULL;
}

struct xattr *xattr_new(const char *name, struct reader value)
{
	size_t name_size = strlen(name) + 1;
	struct xattr *x = kalloc_lasting(sizeof *x + value.left + name_size);
	if (!x)
		return NULL;
	x->size = value.left;
	x->name = memcpy(x->value + x->size, name, name_size);
	reader_copy(&value, x->value, x->size);
	return x;
}

static void xattr_free(struct xattr *x)
{
	if (!x)
		return;
	list_remove(&x->link);
	kfree(x);
}

void xattrs_move(struct list *to, struct list *from)
{
	list_for_each_safe(x, from, struct xattr, link) {
		list_remove(&x->link);
		list_append(to, &x->link);
	}
}

void xattrs_free(struct list *xattrs)
{
	list_for_each_safe(x, xattrs, struct xattr, link)
		xattr_free(x);
}

static bool has_room(const struct inode *inode)
{
	size_t count = 0;
	list_for_each(x, &inode->xattrs, struct xattr, link)
		count++;
	return count < XATTRS_MAX;
}

int xattr_add(struct inode *inode, const char *name, struct reader value)
{
	struct xattr *x = has_room(inode) ? xattr_new(name, value) : NULL;
	if (!x)
		return -ENOSPC;
	x->covers = true;
	list_append(&inode->xattrs, &x->link);
	return 0;
}

static int read_lower(struct inode *inode, const char *name, bool exact, struct buffer *out)
{
	if (!inode->ops->lower_xattr)
		return name ? -ENODATA : 0;
	return inode->ops->lower_xattr(inode, name, exact, out) ?: out->failed ? -ENOMEM : 0;
}

int xattr_read(struct inode *inode, const char *name, bool exact, struct buffer *out)
{
	const struct xattr *x = xattr_find_own(inode, name);
	if (!x)
		return read_lower(inode, name, exact, out);
	if (x->removed)
		return -ENODATA;
	buffer_append(out, x->value, x->size);
	return out->failed ? -ENOMEM : 0;
}

int xattrs_copy_up(struct inode *inode)
{
	AUTO_BUFFER names = { 0 };
	int err = read_lower(inode, NULL, true, &names);
	for (size_t at = 0; !err && at < names.size; at += strlen(names.data + at) + 1) {
		const char *name = names.data + at;
		AUTO_BUFFER value = { 0 };
		if (!xattr_find_own(inode, name) && !read_lower(inode, name, false, &value))
			err = xattr_add(inode, name, reader_over(value.data, value.size));
	}
	return err;
}

/* With a NULL value, the entry records a removal. */
static int put_own(struct inode *inode, const char *name, const struct reader *value, bool covers)
{
	struct xattr *old = xattr_find_own(inode, name);
	struct xattr *x =
		old || has_room(inode) ? xattr_new(name, value ? *value : (struct reader){ 0 }) : NULL;
	if (!x)
		return -ENOSPC;
	x->covers = covers;
	x->removed = !value;
	list_append(&inode->xattrs, &x->link);
	xattr_free(old);
	return 0;
}

int xattr_hide(struct dentry *d, const char *name)
{
	dentry_claim(d);
	return put_own(d->inode, name, NULL, true);
}

/* A removal is recorded even once the file is copied, since saved changes must remove the host's attribute.
 */
static int write_own(struct inode *inode, const char *name, const struct reader *value)
{
	struct xattr *old = xattr_find_own(inode, name);
	AUTO_BUFFER lower = { 0 };
	bool covers = old ? old->covers : !read_lower(inode, name, true, &lower);
	if (value || covers)
		return put_own(inode, name, value, covers);
	xattr_free(old);
	return 0;
}

int xattr_write(struct caller *c, struct dentry *d, const char *name, const struct reader *value)
{
	struct inode *inode = d->inode;
	int result = inode->ops->store_xattr ? inode->ops->store_xattr(c, d, name, value) : XATTR_NOT_STORED;
	if (result == XATTR_NOT_STORED)
		result = write_own(inode, name, value);
	if (result)
		return result;
	dentry_claim(d);
	inode->ctime = inode_now();
	return 0;
}

static int check_permission(struct caller *c, struct inode *inode, const char *name, int may)
{
	int refusal = may == MAY_WRITE ? -EPERM : -ENODATA;
	if (may == MAY_WRITE && inode->flags & INODE_GUARDED)
		return refusal;
	if (!strcmp(name, XATTR_CAPABILITIES))
		return may == MAY_READ || capable_over(c->cred, CAP_SETFCAP, inode->uid, inode->gid)
			       ? 0
			       : refusal;
	if (xattr_has_prefix(name, "security."))
		return may == MAY_READ || capable(c->cred, CAP_SYS_ADMIN) ? 0 : refusal;
	if (xattr_has_prefix(name, "system."))
		return 0;
	if (xattr_has_prefix(name, "trusted."))
		return capable(c->cred, CAP_SYS_ADMIN) ? 0 : refusal;
	if (xattr_has_prefix(name, "user.")) {
		if (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode))
			return refusal;
		if (may == MAY_WRITE && S_ISDIR(inode->mode) && inode->mode & S_ISVTX &&
		    !inode_owned_by(inode, c->cred))
			return refusal;
	}
	return inode_permission(c, inode, may);
}

static int check_name(struct caller *c, struct inode *inode, const char *name, int may)
{
	int err = check_permission(c, inode, name, may);
	if (err)
		return err;
	if (!inode->fs->in_memory && !inode->ops->lower_xattr)
		return -EOPNOTSUPP;
	if (xattr_is_acl(name))
		return S_ISLNK(inode->mode) ? -EOPNOTSUPP : 0;
	if (!xattr_has_prefix(name, "user.") && !xattr_has_prefix(name, "trusted.") &&
	    !xattr_has_prefix(name, "security."))
		return -EOPNOTSUPP;
	return strchr(name, '.')[1] ? 0 : -EINVAL;
}

int path_get_xattr(struct caller *c, const struct path *path, const char *name, struct buffer *out)
{
	struct inode *inode = path_inode(path);
	int err = check_name(c, inode, name, MAY_READ) ?: xattr_read(inode, name, true, out);
	if (!err && xattr_is_acl(name))
		acl_to_guest(c->cred, out);
	if (!err && !strcmp(name, XATTR_CAPABILITIES))
		err = file_caps_to_guest(c->cred, out);
	return err;
}

int xattr_read_names(struct inode *inode, struct buffer *out)
{
	AUTO_BUFFER lower = { 0 };
	int err = read_lower(inode, NULL, true, &lower);
	for (size_t at = 0; !err && at < lower.size; at += strlen(lower.data + at) + 1)
		if (!xattr_find_own(inode, lower.data + at))
			buffer_append(out, lower.data + at, strlen(lower.data + at) + 1);
	list_for_each(x, &inode->xattrs, struct xattr, link)
		if (!x->removed && strcmp(x->name, LAYER_ORIGIN_XATTR) != 0)
			buffer_append(out, x->name, strlen(x->name) + 1);
	return err ?: out->failed ? -ENOMEM : 0;
}

int path_list_xattrs(struct caller *c, const struct path *path, struct buffer *out)
{
	AUTO_BUFFER all = { 0 };
	int err = xattr_read_names(path_inode(path), &all);
	for (size_t at = 0; !err && at < all.size; at += strlen(all.data + at) + 1)
		if (!xattr_has_prefix(all.data + at, "trusted.") || capable(c->cred, CAP_SYS_ADMIN))
			buffer_append(out, all.data + at, strlen(all.data + at) + 1);
	return err ?: out->failed ? -ENOMEM : 0;
}

static int check_presence(struct inode *inode, const char *name, int flags)
{
	if (!flags)
		return 0;
	AUTO_BUFFER old = { 0 };
	int err = xattr_read(inode, name, true, &old);
	if (!err)
		return flags & XATTR_CREATE ? -EEXIST : 0;
	return err != -ENODATA || flags & XATTR_REPLACE ? err : 0;
}

static int change(struct caller *c, struct dentry *d, const char *name, const struct reader *value, int flags)
{
	int err = check_presence(d->inode, name, flags) ?: xattr_write(c, d, name, value);
	if (!err)
		notify_dentry(d, IN_ATTRIB);
	return err;
}

int path_set_xattr(struct caller *c, const struct path *path, const char *name, struct reader value,
		   int flags)
{
	int err = path_check_writable(path) ?: check_name(c, path_inode(path), name, MAY_WRITE);
	if (err)
		return err;
	if (xattr_is_acl(name))
		return acl_set(c, path, name, value);
	struct vfs_ns_cap_data caps;
	if (!strcmp(name, XATTR_CAPABILITIES) && value.left)
		err = file_caps_from_guest(c->cred, &value, &caps);
	return err ?: change(c, path->dentry, name, &value, flags);
}

int path_remove_xattr(struct caller *c, const struct path *path, const char *name)
{
	int err = path_check_writable(path) ?: check_name(c, path_inode(path), name, MAY_WRITE);
	if (err)
		return err;
	if (xattr_is_acl(name))
		return acl_set(c, path, name, (struct reader){ 0 });
	return change(c, path->dentry, name, NULL, XATTR_REPLACE);
}

void xattrs_snapshot(struct snapshot *s, struct inode *inode)
{
	if (s->loading)
		xattrs_free(&inode->xattrs);
	SNAP_LIST(s, "xattr", saved, &inode->xattrs, struct xattr, link) {
		const char *name = snap_text(s, "name", saved->name);
		struct reader value = snap_bytes(s, "value", &saved->value[0], saved->size);
		snap_check(s, strlen(name) <= XATTR_NAME_MAX && value.left <= XATTR_SIZE_MAX, "xattr");
		struct xattr *x = saved ?: snapshot_made(s, xattr_new(name, value));
		SNAP(s, "covers", x->covers);
		SNAP(s, "removed", x->removed);
		if (s->loading)
			list_append(&inode->xattrs, &x->link);
	}
}
