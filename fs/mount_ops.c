/* Mounts, binds, moves, remounts and unmounts, for mount(2) and its kin. */
#include "fs/mount_ops.h"

#include "fs/landlock.h"
#include "fs/propagation.h"
#include "fs/state.h"

bool mount_ns_may_change(const struct mount_ns *ns, const struct cred *cred)
{
	return capable_in(cred, ns->owner, CAP_SYS_ADMIN) && !landlock_restricts_paths(cred);
}

int filesystem_make(struct caller *c, const char *type_name, const char *options, struct filesystem **out)
{
	const struct fs_type *type = vfs_find_type(c->vfs, type_name);
	if (!type)
		return -ENODEV;
	return type->user_mountable || capable(c->cred, CAP_SYS_ADMIN) ? type->mount(c, options, out)
								       : -EPERM;
}

static bool covers_something_locked(const struct path *top)
{
	list_for_each(child, &top->mount->children, struct mount, sibling)
		if (child->locked && dentry_within(child->point, top->dentry))
			return true;
	return false;
}

/* A copy would leave it out, and so show what it covers. */
static bool holds_locked_unbindable(const struct path *top)
{
	mount_for_each(m, top->mount)
		if (m->locked && m->unbindable && path_within(&(struct path){ m, m->root }, top))
			return true;
	return false;
}

int mount_clone(struct mount_ns *ns, const struct path *top, bool recursive, struct mount **out)
{
	bool reachable = top->mount->ns == ns || path_inode(top)->bindable;
	if (top->mount->unbindable || !reachable || (!recursive && covers_something_locked(top)))
		return -EINVAL;
	if (recursive && holds_locked_unbindable(top))
		return -EPERM;
	*out = mount_copy_tree(top, recursive);
	return *out ? 0 : -ENOMEM;
}

static bool is_dir(const struct dentry *d)
{
	return S_ISDIR(d->inode->mode);
}

/* The tree of a descriptor from fsmount or open_tree is in no namespace, yet can be changed and moved. */
static bool is_loose(const struct mount *m)
{
	while (m->parent)
		m = m->parent;
	return m->loose;
}

static int find_top(struct mount_ns *ns, const struct path *at, struct path *out)
{
	*out = path_get(at);
	path_enter_mounts(out);
	if (dentry_deleted(out->dentry) || path_inode(out)->ops->follow) /* a magic link is too fleeting */
		return -ENOENT;
	return out->mount->ns == ns ? 0 : -EINVAL;
}

int mount_add(struct mount_ns *ns, struct mount *tree, const struct path *at)
{
	AUTO_PATH top = { 0 };
	int err = find_top(ns, at, &top);
	return err ?: is_dir(tree->root) != is_dir(top.dentry) ? -ENOTDIR : mount_graft(tree, &top);
}

static bool holds_unbindable(struct mount *tree)
{
	mount_for_each(m, tree)
		if (m->unbindable)
			return true;
	return false;
}

/* Moves `top`, the root of a mount, to the place that it covers. */
static int step_beneath(struct path *top, const struct mount *moved)
{
	struct mount *upper = top->mount;
	if (!path_is_mount_root(top) || !upper->parent || upper->locked)
		return -EINVAL;
	for (; moved; moved = moved->parent)
		if (moved == upper)
			return -EINVAL;
	path_set(top, mount_point(upper));
	return 0;
}

int mount_move(struct mount_ns *ns, const struct path *from, const struct path *to, bool beneath)
{
	struct mount *m = from->mount;
	AUTO_PATH top = { 0 };
	int err = find_top(ns, to, &top) ?: beneath ? step_beneath(&top, m) : 0;
	if (err)
		return err;
	bool movable = m->loose || (m->ns == ns && m->parent && !m->locked && !m->parent->peer_group);
	if (!movable || !path_is_mount_root(from) || is_dir(m->root) != is_dir(top.dentry) ||
	    (top.mount->peer_group && holds_unbindable(m)))
		return -EINVAL;
	err = path_within(&top, from) ? -ELOOP : mount_graft(m, &top);
	if (!err)
		m->loose = false;
	return err;
}

int mount_remove(struct caller *c, struct mount_ns *ns, const struct fs_context *fs, struct path *at,
		 uint32_t flags)
{
	path_enter_mounts(at);
	struct mount *m = at->mount;
	if (!path_is_mount_root(at) || m->ns != ns || m->locked)
		return -EINVAL;
	if (flags & MNT_FORCE && !capable(c->cred, CAP_SYS_ADMIN))
		return -EPERM;
	if (flags & MNT_EXPIRE) {
		if (m == fs->root.mount || flags & (MNT_FORCE | MNT_DETACH))
			return -EINVAL;
		if (!m->expiring) {
			m->expiring = m->refs == 2; /* its parent's, and the caller's */
			return m->expiring ? -EAGAIN : -EBUSY;
		}
	}
	if (m == fs->root.mount && !(flags & MNT_DETACH)) /* Linux's way to "unmount" the root */
		return filesystem_reconfigure(c, m->fs, "", true);
	return m->parent ? mount_prune(m, flags & MNT_DETACH) : -EINVAL;
}

static int check_mount_root(const struct mount_ns *ns, const struct path *at)
{
	return path_is_mount_root(at) && (at->mount->ns == ns || is_loose(at->mount)) ? 0 : -EINVAL;
}

int mount_change_flags(struct mount_ns *ns, const struct path *at, uint32_t clear, uint32_t set,
		       bool recursive)
{
	struct mount *top = at->mount;
	if (check_mount_root(ns, at))
		return -EINVAL;
	for (struct mount *m = top; m; m = recursive ? mount_next(m, top) : NULL) {
		if (m->locked_flags & clear & ~set)
			return -EPERM;
		if (set & MS_RDONLY && m->writers)
			return -EBUSY;
	}
	for (struct mount *m = top; m; m = recursive ? mount_next(m, top) : NULL) {
		m->flags = (m->flags & ~clear) | set;
		m->remounted = true;
	}
	mount_ns_changed(top->ns);
	return 0;
}

int mount_change_propagation(struct mount_ns *ns, const struct path *at, uint32_t type, bool recursive)
{
	if (check_mount_root(ns, at) ||
	    (type != MS_SHARED && type != MS_SLAVE && type != MS_PRIVATE && type != MS_UNBINDABLE))
		return -EINVAL;
	mount_set_propagation(at->mount, type, recursive);
	return 0;
}

int mount_join_group(struct mount_ns *ns, const struct path *model, const struct path *at)
{
	const struct mount *from = model->mount;
	struct mount *m = at->mount;
	if (check_mount_root(ns, model) || check_mount_root(ns, at) || !dentry_within(m->root, from->root) ||
	    covers_something_locked(&(struct path){ model->mount, m->root }))
		return -EINVAL;
	if (m->peer_group || m->master_group || !(from->peer_group || from->master_group))
		return -EINVAL;
	mount_set_groups(m, from->peer_group, from->master_group);
	m->unbindable = false;
	return 0;
}

int filesystem_reconfigure(struct caller *c, struct filesystem *fs, const char *options, bool read_only)
{
	if (!fs->owner || !capable_in(c->cred, fs->owner, CAP_SYS_ADMIN))
		return -EPERM;
	list_for_each(m, &fs->mounts, struct mount, fs_link)
		if (read_only && m->writers)
			return -EBUSY;
	int err = fs->type->remount ? fs->type->remount(c, fs, options) : 0;
	if (err)
		return err;
	fs->read_only = read_only;
	list_for_each(m, &fs->mounts, struct mount, fs_link) {
		m->remounted = true;
		mount_ns_changed(m->ns);
	}
	return 0;
}

static bool parent_is_shared(const struct mount *m)
{
	return m->parent && m->parent->peer_group;
}

static int check_pivot(const struct mount_ns *ns, const struct path *root, const struct path *new_root,
		       const struct path *put_old)
{
	if (put_old->mount->peer_group || parent_is_shared(new_root->mount) ||
	    parent_is_shared(root->mount) || root->mount->ns != ns || new_root->mount->ns != ns ||
	    new_root->mount->locked)
		return -EINVAL;
	if (dentry_deleted(new_root->dentry))
		return -ENOENT;
	if (new_root->mount == root->mount || put_old->mount == root->mount)
		return -EBUSY;
	return path_is_mount_root(root) && path_is_mount_root(new_root) && path_within(put_old, new_root) &&
			       path_within(new_root, root)
		       ? 0
		       : -EINVAL;
}

int mount_ns_pivot(struct mount_ns *ns, struct fs_context *fs, const struct path *new_root,
		   const struct path *put_old)
{
	AUTO_PATH root = path_get(&fs->root);
	AUTO_PATH top = { 0 };
	int err = find_top(ns, put_old, &top) ?: check_pivot(ns, &root, new_root, &top);
	if (err)
		return err;
	struct mount *old = root.mount, *new = new_root->mount;
	new->locked = old->locked;
	old->locked = false;
	if (old->parent) {
		AUTO_PATH place = path_get(&(struct path){ old->parent, old->point });
		mount_reattach(new, &place);
	} else {
		mount_disconnect(new);
		ns->root = mount_get(new);
		mount_put(old);
	}
	mount_reattach(old, &top);
	list_for_each(context, &old->fs->vfs->contexts, struct fs_context, link) {
		if (path_equal(&context->root, &root))
			path_set(&context->root, *new_root);
		if (path_equal(&context->cwd, &root))
			path_set(&context->cwd, *new_root);
	}
	return 0;
}
