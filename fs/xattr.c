/* Extended attributes, and who may use each namespace of them. */
#include "fs/xattr.h"

#include <sys/xattr.h>

#include "common/heap.h"
#include "fs/notify.h"
#include "fs/path.h"

enum { XATTRS_MAX = 1024 }; /* on one inode */

struct xattr {
	struct list link;
	size_t size;
	char *name; /* after the value */
	char value[];
};

static bool in_namespace(const char *name, const char *prefix)
{
	return !strncmp(name, prefix, strlen(prefix));
}

static int check_permission(struct caller *c, struct inode *inode, const char *name, int may)
{
	int refusal = may == MAY_WRITE ? -EPERM : -ENODATA;
	if (may == MAY_WRITE && inode->flags & INODE_GUARDED)
		return refusal;
	if (in_namespace(name, "security.")) {
		int cap = strcmp(name, "security.capability") ? CAP_SYS_ADMIN : CAP_SETFCAP;
		return may == MAY_READ || capable(c->cred, cap) ? 0 : refusal;
	}
	if (in_namespace(name, "system."))
		return 0;
	if (in_namespace(name, "trusted."))
		return capable(c->cred, CAP_SYS_ADMIN) ? 0 : refusal;
	if (in_namespace(name, "user.")) {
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
	if (!inode->fs->in_memory || !(in_namespace(name, "user.") || in_namespace(name, "trusted.") ||
				       in_namespace(name, "security.")))
		return -EOPNOTSUPP;
	return strchr(name, '.')[1] ? 0 : -EINVAL;
}

static struct xattr *find(const struct inode *inode, const char *name)
{
	list_for_each(x, &inode->xattrs, struct xattr, link)
		if (!strcmp(x->name, name))
			return x;
	return NULL;
}

static void xattr_free(struct xattr *x)
{
	list_remove(&x->link);
	kfree(x);
}

void xattrs_free(struct inode *inode)
{
	list_for_each_safe(x, &inode->xattrs, struct xattr, link)
		xattr_free(x);
}

int path_get_xattr(struct caller *c, const struct path *path, const char *name, struct buffer *out)
{
	int err = check_name(c, path_inode(path), name, MAY_READ);
	const struct xattr *x = find(path_inode(path), name);
	if (err || !x)
		return err ?: -ENODATA;
	buffer_append(out, x->value, x->size);
	return out->failed ? -ENOMEM : 0;
}

int path_list_xattrs(struct caller *c, const struct path *path, struct buffer *out)
{
	list_for_each(x, &path_inode(path)->xattrs, struct xattr, link)
		if (!in_namespace(x->name, "trusted.") || capable(c->cred, CAP_SYS_ADMIN))
			buffer_append(out, x->name, strlen(x->name) + 1);
	return out->failed ? -ENOMEM : 0;
}

static void note_change(struct dentry *d)
{
	dentry_claim(d);
	d->inode->ctime = inode_now();
	notify_dentry(d, IN_ATTRIB);
}

static bool has_room(const struct inode *inode)
{
	size_t count = 0;
	list_for_each(x, &inode->xattrs, struct xattr, link)
		count++;
	return count < XATTRS_MAX;
}

static int append(struct inode *inode, const char *name, struct reader value)
{
	size_t name_size = strlen(name) + 1;
	struct xattr *x = kalloc_lasting(sizeof *x + value.left + name_size);
	if (!x)
		return -ENOSPC;
	x->size = value.left;
	x->name = memcpy(x->value + x->size, name, name_size);
	reader_copy(&value, x->value, x->size);
	list_append(&inode->xattrs, &x->link);
	return 0;
}

int xattr_add(struct inode *inode, const char *name, struct reader value)
{
	return has_room(inode) ? append(inode, name, value) : -ENOSPC;
}

int path_set_xattr(struct caller *c, const struct path *path, const char *name, struct reader value,
		   int flags)
{
	struct inode *inode = path_inode(path);
	int err = path_check_writable(path) ?: check_name(c, inode, name, MAY_WRITE);
	if (err)
		return err;
	struct xattr *old = find(inode, name);
	if (flags & (old ? XATTR_CREATE : XATTR_REPLACE))
		return old ? -EEXIST : -ENODATA;
	err = old ? append(inode, name, value) : xattr_add(inode, name, value);
	if (err)
		return err;
	if (old)
		xattr_free(old);
	note_change(path->dentry);
	return 0;
}

int path_remove_xattr(struct caller *c, const struct path *path, const char *name)
{
	int err = path_check_writable(path) ?: check_name(c, path_inode(path), name, MAY_WRITE);
	struct xattr *x = find(path_inode(path), name);
	if (err || !x)
		return err ?: -ENODATA;
	xattr_free(x);
	note_change(path->dentry);
	return 0;
}
