/* Checks, applies and inherits POSIX access control lists, as Linux's fs/posix_acl.c does. */
#include "fs/acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "fs/attr.h"
#include "fs/negative_cache.h"
#include "fs/notify.h"
#include "fs/xattr.h"

enum { HEADER_BYTES = sizeof(struct posix_acl_xattr_header), ALL_RIGHTS = MAY_READ | MAY_WRITE | MAY_EXEC };
enum { OWNER_SHIFT = 6, GROUP_SHIFT = 3 };

typedef struct posix_acl_xattr_entry acl_entry;

static size_t entry_count(const struct buffer *acl)
{
	return acl->size < HEADER_BYTES ? 0 : (acl->size - HEADER_BYTES) / sizeof(acl_entry);
}

static acl_entry *entry_at(const struct buffer *acl, size_t index)
{
	return index < entry_count(acl) ? (acl_entry *)(acl->data + HEADER_BYTES) + index : NULL;
}

#define acl_for_each(e, acl) \
	for (acl_entry *e = entry_at(acl, 0); e; e = entry_at(acl, e + 1 - entry_at(acl, 0)))

static acl_entry *find(const struct buffer *acl, int tag)
{
	acl_for_each(e, acl)
		if (e->e_tag == tag)
			return e;
	return NULL;
}

/* The tags come in the order of their values, and only those with an id more than once. An image may hold any
 * bytes, so a list is checked whenever it is read. */
static bool is_valid(const struct buffer *acl)
{
	const int required = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER, named = ACL_USER | ACL_GROUP;
	int last = 0, seen = 0;
	acl_for_each(e, acl) {
		bool known = __builtin_popcount(e->e_tag) == 1 && e->e_tag <= ACL_OTHER;
		bool in_order = e->e_tag > last || (e->e_tag == last && last & named);
		if (!known || !in_order || e->e_perm & ~ALL_RIGHTS)
			return false;
		seen |= last = e->e_tag;
	}
	return (seen & required) == required && (seen & ACL_MASK || !(seen & named));
}

static int load(struct inode *inode, const char *name, bool exact, struct buffer *acl)
{
	return xattr_read(inode, name, exact, acl) ?: is_valid(acl) ? 0 : -ENODATA;
}

/* The entry that the group's bits of the mode stand for. */
static acl_entry *group_class(const struct buffer *acl)
{
	return find(acl, ACL_MASK) ?: find(acl, ACL_GROUP_OBJ);
}

static mode_t mode_of(const struct buffer *acl)
{
	return find(acl, ACL_USER_OBJ)->e_perm << OWNER_SHIFT | group_class(acl)->e_perm << GROUP_SHIFT |
	       find(acl, ACL_OTHER)->e_perm;
}

static void set_mode(struct buffer *acl, mode_t mode)
{
	find(acl, ACL_USER_OBJ)->e_perm = mode >> OWNER_SHIFT & ALL_RIGHTS;
	group_class(acl)->e_perm = mode >> GROUP_SHIFT & ALL_RIGHTS;
	find(acl, ACL_OTHER)->e_perm = mode & ALL_RIGHTS;
}

static bool says_more_than_a_mode(const struct buffer *acl)
{
	return find(acl, ACL_MASK);
}

static int verdict(int granted, int may)
{
	return may & ~granted ? -EACCES : 0;
}

int acl_permission(const struct cred *cred, struct inode *inode, int may)
{
	AUTO_BUFFER acl = { 0 };
	int err = load(inode, XATTR_ACL_ACCESS, false, &acl);
	if (err)
		return err == -ENOMEM ? -EACCES : -ENODATA;
	int mask = group_class(&acl)->e_perm;
	bool in_a_group = false;
	acl_for_each(e, &acl) {
		if (e->e_tag == ACL_USER && e->e_id == cred->uid.fs)
			return verdict(e->e_perm & mask, may);
		if (e->e_tag != ACL_GROUP && e->e_tag != ACL_GROUP_OBJ)
			continue;
		if (!cred_in_group(cred, e->e_tag == ACL_GROUP ? e->e_id : inode->gid))
			continue;
		if (!verdict(e->e_perm, may))
			return verdict(mask, may);
		in_a_group = true;
	}
	return in_a_group ? -EACCES : verdict(find(&acl, ACL_OTHER)->e_perm, may);
}

static int write_list(struct caller *c, struct dentry *d, const char *name, const struct buffer *acl)
{
	const struct reader value = reader_over(acl->data, acl->size);
	return xattr_write(c, d, name, &value);
}

int acl_chmod(struct caller *c, struct dentry *d)
{
	AUTO_BUFFER acl = { 0 };
	if (d->inode->ops->store_xattr) /* the host, or the upper layer, has done it */
		return 0;
	int err = load(d->inode, XATTR_ACL_ACCESS, true, &acl);
	if (err || mode_of(&acl) == (d->inode->mode & ACCESSPERMS))
		return err == -ENODATA ? 0 : err;
	set_mode(&acl, d->inode->mode);
	return write_list(c, d, XATTR_ACL_ACCESS, &acl);
}

static int add_list(struct list *xattrs, const char *name, const struct buffer *acl)
{
	struct xattr *x = xattr_new(name, reader_over(acl->data, acl->size));
	if (!x)
		return -ENOSPC;
	list_append(xattrs, &x->link);
	return 0;
}

int acl_inherit(struct inode *dir, mode_t *mode, mode_t umask, struct list *xattrs)
{
	AUTO_BUFFER acl = { 0 };
	int err = S_ISLNK(*mode) ? -ENODATA : load(dir, XATTR_ACL_DEFAULT, false, &acl);
	if (err) {
		*mode &= ~umask;
		return err == -ENOMEM ? err : 0;
	}
	*mode &= mode_of(&acl) | ~ACCESSPERMS;
	if (dir->ops->store_xattr) /* the host, or the upper layer, does the rest */
		return 0;
	err = S_ISDIR(*mode) ? add_list(xattrs, XATTR_ACL_DEFAULT, &acl) : 0;
	if (err || !says_more_than_a_mode(&acl))
		return err;
	set_mode(&acl, *mode);
	return add_list(xattrs, XATTR_ACL_ACCESS, &acl);
}

/* Leaves `acl` with no entries if the list is to be removed. */
static int parse(const struct cred *cred, struct reader value, struct buffer *acl)
{
	if (!value.left)
		return 0;
	buffer_append(acl, value.next, value.left);
	struct posix_acl_xattr_header header;
	if (acl->failed)
		return -ENOMEM;
	if (!reader_copy(&value, &header, sizeof header))
		return -EINVAL;
	if (header.a_version != POSIX_ACL_XATTR_VERSION)
		return -EOPNOTSUPP;
	if (value.left % sizeof(acl_entry))
		return -EINVAL;
	acl_for_each(e, acl) {
		if (e->e_tag != ACL_USER && e->e_tag != ACL_GROUP) {
			e->e_id = ID_NONE;
			continue;
		}
		e->e_id =
			e->e_tag == ACL_USER ? uid_from_guest(cred, e->e_id) : gid_from_guest(cred, e->e_id);
		if (e->e_id == ID_NONE)
			return -EINVAL;
	}
	return 0;
}

static int remove_list(struct caller *c, struct dentry *d, const char *name)
{
	AUTO_BUFFER old = { 0 };
	int err = xattr_read(d->inode, name, true, &old) ?: xattr_write(c, d, name, NULL);
	return err == -ENODATA ? 0 : err;
}

int acl_set(struct caller *c, const struct path *path, const char *name, struct reader value)
{
	struct dentry *d = path->dentry;
	bool is_default = !strcmp(name, XATTR_ACL_DEFAULT);
	AUTO_BUFFER acl = { 0 };
	int err = parse(c->cred, value, &acl);
	if (err)
		return err;
	bool removes = !entry_count(&acl);
	if (is_default && !S_ISDIR(d->inode->mode))
		return removes ? 0 : -EACCES;
	if (!inode_owned_by(d->inode, c->cred))
		return -EPERM;
	if (!removes && !is_valid(&acl))
		return -EINVAL;
	bool stored = !removes && (is_default || says_more_than_a_mode(&acl));
	err = stored ? write_list(c, d, name, &acl) : remove_list(c, d, name);
	if (err)
		return err;
	if (!removes && !is_default)
		return path_chmod(c, path, (d->inode->mode & ~ACCESSPERMS) | mode_of(&acl));
	if (S_ISDIR(d->inode->mode))
		negative_cache_note_access(d);
	notify_dentry(d, IN_ATTRIB);
	return 0;
}

void acl_to_guest(const struct cred *cred, struct buffer *value)
{
	acl_for_each(e, value) {
		if (e->e_tag == ACL_USER)
			e->e_id = id_map_to_inside(&cred->ns->uids, e->e_id);
		if (e->e_tag == ACL_GROUP)
			e->e_id = id_map_to_inside(&cred->ns->gids, e->e_id);
	}
}

static uint32_t swapped(uint32_t id, const uint32_t pair[2])
{
	if (id == pair[0])
		return pair[1];
	return id == pair[1] ? pair[0] : id;
}

void acl_swap_ids(struct buffer *value, const uid_t uids[2], const gid_t gids[2])
{
	acl_for_each(e, value) {
		if (e->e_tag == ACL_USER)
			e->e_id = swapped(e->e_id, uids);
		if (e->e_tag == ACL_GROUP)
			e->e_id = swapped(e->e_id, gids);
	}
}
