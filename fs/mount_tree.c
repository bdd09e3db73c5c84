/* Trees of mounts, and the namespaces that hold them. */
#include "fs/mount_tree.h"

#include "common/heap.h"
#include "fs/state.h"

struct mount *mount_new(struct dentry *root, const char *source, uint32_t flags)
{
	AUTO_FREE char *copy = kstrdup(source);
	struct mount *m = copy ? kalloc_lasting(sizeof *m) : NULL;
	if (!m)
		return NULL;
	m->refs = 1;
	m->id = ++root->fs->vfs->last_mount_id;
	m->fs = filesystem_get(root->fs);
	m->root = dentry_get(root);
	m->flags = flags;
	m->source = steal(copy);
	list_append(&m->fs->mounts, &m->fs_link);
	return m;
}

struct mount *mount_get(struct mount *m)
{
	m->refs++;
	return m;
}

static void unhook(struct mount *m)
{
	list_remove(&m->sibling);
	list_remove(&m->point_link);
	tree_remove(&m->parent->by_point, &m->point_node);
	dentry_put(steal(m->point));
	m->parent = NULL;
	m->from_view = false;
}

void mount_put(struct mount *m)
{
	if (!m || --m->refs)
		return;
	struct list dead = { 0 };
	list_append(&dead, &m->sibling);
	while ((m = list_first(&dead, struct mount, sibling))) {
		list_remove(&m->sibling);
		list_for_each_safe(child, &m->children, struct mount, sibling) {
			unhook(child);
			if (!--child->refs)
				list_append(&dead, &child->sibling);
		}
		mount_leave_peers(m, false);
		list_remove(&m->fs_link);
		dentry_put(m->root);
		filesystem_put(m->fs);
		kfree(m->source);
		kfree(m);
	}
}

int mount_internal(struct filesystem *fs, struct path *out)
{
	struct mount *m = mount_new(fs->root, fs->type->name, 0);
	if (!m)
		return -ENOMEM;
	*out = (struct path){ m, dentry_get(m->root) };
	return 0;
}

struct mount *mount_covering(const struct path *path)
{
	if (list_empty(&path->dentry->mounts))
		return NULL;
	struct tree_node *last = tree_at_most(&path->mount->by_point, (uintptr_t)path->dentry);
	return last && last->key == (uintptr_t)path->dentry ? tree_entry(last, struct mount, point_node)
							    : NULL;
}

static struct mount *next_outside(const struct mount *m, const struct mount *top)
{
	for (; m != top; m = m->parent) {
		const struct mount *sibling = list_next(&m->parent->children, m, sibling);
		if (sibling)
			return (struct mount *)sibling;
	}
	return NULL;
}

struct mount *mount_next(const struct mount *m, const struct mount *top)
{
	return list_first(&m->children, struct mount, sibling) ?: next_outside(m, top);
}

static void refile(struct tree *tree, struct tree_node *node, uint64_t group)
{
	if (tree_linked(node))
		tree_remove(tree, node);
	if (group)
		tree_insert(tree, node, group);
}

void mount_set_groups(struct mount *m, uint64_t peer_group, uint64_t master_group)
{
	refile(&m->fs->vfs->peers, &m->peer_node, m->peer_group = peer_group);
	refile(&m->fs->vfs->slaves, &m->slave_node, m->master_group = master_group);
}

void mount_leave_peers(struct mount *m, bool as_slave)
{
	const struct vfs *vfs = m->fs->vfs;
	uint64_t group = m->peer_group;
	mount_set_groups(m, 0, m->master_group);
	/* The last of a group hands its slaves to its own master. */
	uint64_t heir = tree_find(&vfs->peers, group) ? group : m->master_group;
	for (struct mount *slave;
	     heir != group && (slave = tree_entry(tree_find(&vfs->slaves, group), struct mount, slave_node));)
		mount_set_groups(slave, slave->peer_group, heir);
	mount_set_groups(m, 0, as_slave ? heir : 0);
}

void mount_ns_changed(struct mount_ns *ns)
{
	if (!ns)
		return;
	ns->changes++;
	wait_wake(&ns->watchers, POLLPRI | POLLERR);
}

static void set_namespace(struct mount *top, struct mount_ns *ns)
{
	mount_for_each(m, top) {
		if (m->ns)
			m->ns->mount_count--;
		list_remove(&m->ns_link);
		m->ns = ns;
		if (ns) {
			ns->mount_count++;
			list_append(&ns->mounts, &m->ns_link);
		}
	}
}

void mount_attach(struct mount *m, const struct path *at)
{
	mount_get(m)->parent = at->mount;
	m->point = dentry_get(at->dentry);
	list_append(&m->parent->children, &m->sibling);
	list_prepend(&m->point->mounts, &m->point_link);
	tree_insert(&m->parent->by_point, &m->point_node, (uintptr_t)m->point);
	mount_ns_changed(m->parent->ns);
	if (m->ns != m->parent->ns)
		set_namespace(m, m->parent->ns);
}

void mount_disconnect(struct mount *m)
{
	unhook(m);
	mount_put(m);
}

void mount_reattach(struct mount *m, const struct path *at)
{
	AUTO(mount) held = mount_get(m);
	if (m->parent)
		mount_disconnect(m);
	mount_attach(m, at);
}

/* The first in an order that puts children before their parent. */
static struct mount *deepest_first(struct mount *m)
{
	while (!list_empty(&m->children))
		m = list_first(&m->children, struct mount, sibling);
	return m;
}

void mount_detach(struct mount *top)
{
	AUTO(mount) held = mount_get(top);
	mount_ns_changed(top->ns);
	set_namespace(top, NULL);
	if (top->parent)
		mount_disconnect(top);
	for (struct mount *m = deepest_first(top), *next; m; m = next) {
		mount_leave_peers(m, false);
		if (m == top)
			break;
		next = list_next(&m->parent->children, m, sibling);
		next = next ? deepest_first(next) : m->parent;
		if (!m->locked) /* or a process that is still inside would see what it covers */
			mount_disconnect(m);
	}
}

void mounts_detach_from(struct dentry *point)
{
	while (!list_empty(&point->mounts))
		mount_detach(list_first(&point->mounts, struct mount, point_link));
}

static struct mount *copy_one(const struct mount *from, struct dentry *root)
{
	struct mount *m = mount_new(root, from->source, from->flags);
	if (m) {
		m->locked_flags = from->locked_flags;
		m->locked = from->locked;
		m->gives_way = from->gives_way;
		mount_set_groups(m, from->peer_group, from->master_group);
	}
	return m;
}

/* A bind mount leaves out what is unbindable. The copy of a whole namespace leaves out nothing. */
static struct mount *copy_tree(const struct path *top, bool whole)
{
	AUTO(mount) copy_top = copy_one(top->mount, top->dentry);
	if (!copy_top)
		return NULL;
	struct mount *copied = top->mount, *copy = copy_top; /* the latest, and its copy */
	for (struct mount *m = mount_next(copied, top->mount); m;) {
		if (!whole &&
		    (m->unbindable || (m->parent == top->mount && !dentry_within(m->point, top->dentry)))) {
			m = next_outside(m, top->mount);
			continue;
		}
		for (; copied != m->parent; copied = copied->parent)
			copy = copy->parent;
		AUTO(mount) child = copy_one(m, m->root);
		if (!child)
			return NULL;
		mount_attach(child, &(struct path){ copy, m->point });
		copied = m;
		copy = child;
		m = mount_next(m, top->mount);
	}
	return steal(copy_top);
}

struct mount *mount_copy_tree(const struct path *top, bool recursive)
{
	struct mount *m = recursive ? copy_tree(top, false) : copy_one(top->mount, top->dentry);
	if (m)
		m->locked = false;
	return m;
}

struct mount_ns *mount_ns_new(struct mount *root, struct user_ns *owner)
{
	struct mount_ns *ns = kalloc(sizeof *ns);
	if (!ns)
		return NULL;
	*ns = (struct mount_ns){
		.refs = 1, .id = unique_id(), .owner = user_ns_get(owner), .root = mount_get(root)
	};
	list_append(&root->fs->vfs->namespaces, &ns->link);
	set_namespace(root, ns);
	return ns;
}

struct mount_ns *mount_ns_find(const struct vfs *vfs, uint64_t id)
{
	list_for_each(ns, &vfs->namespaces, struct mount_ns, link)
		if (ns->id == id)
			return ns;
	return NULL;
}

void mount_lock(struct mount *m)
{
	m->locked = m->parent;
	m->locked_flags |= m->flags & ~MS_ATIME_FLAGS;
}

/* A less privileged namespace may neither undo its parent's restrictions nor send it mounts. */
static void lock_down(struct mount *m)
{
	mount_lock(m);
	mount_leave_peers(m, true);
}

static void retarget(struct path *path, const struct mount *from, struct mount *to)
{
	if (path->mount == from)
		path_set(path, (struct path){ to, path->dentry });
}

struct mount_ns *mount_ns_copy(struct mount_ns *from, struct user_ns *owner, struct fs_context *fs)
{
	struct path top = mount_root(from->root);
	AUTO(mount) root = copy_tree(&top, true);
	struct mount_ns *ns = root ? mount_ns_new(root, owner) : NULL;
	if (!ns)
		return NULL;
	struct mount *original = from->root;
	mount_for_each(copy, root) {
		if (owner != from->owner)
			lock_down(copy);
		retarget(&fs->root, original, copy);
		retarget(&fs->cwd, original, copy);
		original = mount_next(original, from->root);
	}
	return ns;
}

struct mount_ns *mount_ns_get(struct mount_ns *ns)
{
	ns->refs++;
	return ns;
}

void mount_ns_put(struct mount_ns *ns)
{
	if (!ns || --ns->refs)
		return;
	list_remove(&ns->link);
	mount_detach(ns->root);
	mount_put(ns->root);
	user_ns_put(ns->owner);
	kfree(ns);
}

struct path mount_ns_root(const struct mount_ns *ns)
{
	struct path root = mount_root(ns->root);
	for (struct mount *m; (m = mount_covering(&root));)
		root = mount_root(m);
	return root;
}

static struct mount *first_after(const struct mount_ns *ns, int id)
{
	struct mount *first = NULL;
	list_for_each(m, &ns->mounts, struct mount, ns_link)
		if (m->fs->type->sync && m->id > id && (!first || m->id < first->id))
			first = m;
	return first;
}

/* The list may change during each flush, so go by the ids. */
void mount_ns_sync(struct mount_ns *ns)
{
	int done = 0;
	for (struct mount *m; (m = first_after(ns, done));) {
		AUTO(filesystem) fs = filesystem_get(m->fs);
		done = m->id;
		filesystem_sync(fs);
	}
}
