/* Stores file capabilities across user namespaces, as Linux's security/commoncap.c does. */
#include "fs/file_caps.h"

#include "fs/xattr.h"

static bool parse(struct reader value, struct vfs_ns_cap_data *out)
{
	size_t size = value.left;
	*out = (struct vfs_ns_cap_data){ 0 };
	if ((size != XATTR_CAPS_SZ_2 && size != XATTR_CAPS_SZ_3) || !reader_copy(&value, out, size))
		return false;
	uint32_t revision = out->magic_etc & ~VFS_CAP_FLAGS_EFFECTIVE;
	return revision == (size == XATTR_CAPS_SZ_2 ? VFS_CAP_REVISION_2 : VFS_CAP_REVISION_3);
}

/* Returns the size of the value. */
static size_t set_root(struct vfs_ns_cap_data *caps, uid_t root)
{
	caps->rootid = root;
	caps->magic_etc &= VFS_CAP_FLAGS_EFFECTIVE;
	caps->magic_etc |= root ? VFS_CAP_REVISION_3 : VFS_CAP_REVISION_2;
	return root ? XATTR_CAPS_SZ_3 : XATTR_CAPS_SZ_2;
}

int file_caps_from_guest(const struct cred *cred, struct reader *value, struct vfs_ns_cap_data *room)
{
	if (!parse(*value, room))
		return -EINVAL;
	uid_t root = uid_from_guest(cred, room->rootid);
	if (root == ID_NONE)
		return -EINVAL;
	*value = reader_over(room, set_root(room, root));
	return 0;
}

static bool is_root_above(const struct user_ns *ns, uid_t uid)
{
	while (ns && id_map_to_stored(&ns->uids, 0) != uid)
		ns = ns->parent;
	return ns;
}

int file_caps_to_guest(const struct cred *cred, struct buffer *value)
{
	struct vfs_ns_cap_data caps;
	if (!parse(reader_over(value->data, value->size), &caps))
		return -EINVAL;
	uid_t root = id_map_to_inside(&cred->ns->uids, caps.rootid);
	if (root == ID_NONE && !is_root_above(cred->ns, caps.rootid))
		return -EOVERFLOW;
	value->size = 0;
	buffer_append(value, &caps, set_root(&caps, root == ID_NONE ? 0 : root));
	return value->failed ? -ENOMEM : 0;
}

/* This takes no memory, so it cannot fail. */
void file_caps_drop_for_write(struct inode *inode)
{
	struct xattr *own = xattr_find_own(inode, XATTR_CAPABILITIES);
	if (own)
		own->removed = true;
}

void file_caps_drop(struct caller *c, struct dentry *d)
{
	AUTO_BUFFER value = { 0 };
	file_caps_drop_for_write(d->inode);
	if (!xattr_read(d->inode, XATTR_CAPABILITIES, true, &value))
		xattr_write(c, d, XATTR_CAPABILITIES, NULL);
}
