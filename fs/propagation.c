/* Repeats a mount or an unmount in the peers and slaves of a shared mount, as Linux's fs/pnode.c does. */
#include "fs/propagation.h"

#include "fs/state.h"

/* A mount that hears of events in the first of its list. */
struct receiver {
	struct mount *mount;
	size_t from; /* the earlier one that it is a peer or a slave of */
	bool slave;
	struct mount *copy; /* of the tree that is being grafted; a reference */
};

static struct receiver *receiver_at(const struct buffer *list, size_t index)
{
	return index < list->size / sizeof(struct receiver) ? (struct receiver *)list->data + index : NULL;
}

static void add_receiver(struct buffer *list, struct receiver r, uint64_t mark)
{
	r.mount->mark = mark;
	buffer_append(list, &r, sizeof r);
}

static void add_with_peers(struct buffer *list, struct receiver first, uint64_t mark)
{
	size_t index = list->size / sizeof first;
	add_receiver(list, first, mark);
	tree_for_each_at(m, &first.mount->fs->vfs->peers, first.mount->peer_group, struct mount, peer_node)
		if (m->ns && m->mark != mark)
			add_receiver(list, (struct receiver){ m, index }, mark);
}

static void find_receivers(struct mount *origin, struct buffer *list)
{
	uint64_t mark = unique_id();
	add_with_peers(list, (struct receiver){ origin }, mark);
	for (size_t i = 0; receiver_at(list, i); i++) {
		uint64_t group = receiver_at(list, i)->mount->peer_group;
		if (i && !receiver_at(list, i)->slave) /* the first of its peers has been asked */
			continue;
		tree_for_each_at(m, &origin->fs->vfs->slaves, group, struct mount, slave_node)
			if (m->ns && m->mark != mark)
				add_with_peers(list, (struct receiver){ m, i, true }, mark);
	}
}

void mount_set_propagation(struct mount *top, uint32_t type, bool recursive)
{
	for (struct mount *m = top; m; m = recursive ? mount_next(m, top) : NULL) {
		m->unbindable = type == MS_UNBINDABLE || (type == MS_SLAVE && m->unbindable);
		if (type != MS_SHARED)
			mount_leave_peers(m, type == MS_SLAVE);
		else if (!m->peer_group)
			mount_set_groups(m, ++m->fs->vfs->last_peer_group, m->master_group);
	}
}

static bool shows(const struct mount *m, const struct dentry *point)
{
	return dentry_within(point, m->root);
}

static int check_room(struct mount *tree, const struct buffer *receivers, const struct dentry *point)
{
	size_t size = 0, total = 0;
	mount_for_each(m, tree)
		size++;
	struct receiver *r;
	for (size_t i = 0; (r = receiver_at(receivers, i)); i++) {
		total += size;
		if (total > MOUNTS_MAX ||
		    (shows(r->mount, point) && r->mount->ns->mount_count + size > MOUNTS_MAX))
			return -ENOSPC;
	}
	return 0;
}

static int make_copies(struct mount *tree, const struct buffer *receivers)
{
	receiver_at(receivers, 0)->copy = mount_get(tree);
	struct receiver *r;
	for (size_t i = 1; (r = receiver_at(receivers, i)); i++) {
		struct path model = mount_root(receiver_at(receivers, r->from)->copy);
		r->copy = mount_copy_tree(&model, true);
		if (!r->copy)
			return -ENOMEM;
		if (r->slave)
			mount_set_propagation(r->copy, MS_SLAVE, true);
		if (r->slave && r->mount->peer_group)
			mount_set_propagation(r->copy, MS_SHARED, true);
	}
	return 0;
}

static void tuck(struct mount *tree, struct path at)
{
	struct mount *upper = mount_covering(&at);
	mount_reattach(tree, &at);
	if (!upper)
		return;
	AUTO_PATH top = path_get(&(struct path){ tree, tree->root });
	path_enter_mounts(&top);
	mount_reattach(upper, &top);
}

int mount_graft(struct mount *tree, const struct path *at)
{
	AUTO_BUFFER receivers = { 0 };
	find_receivers(at->mount, &receivers);
	int err = receivers.failed ? -ENOMEM : check_room(tree, &receivers, at->dentry);
	if (err)
		return err;
	if (at->mount->peer_group)
		mount_set_propagation(tree, MS_SHARED, true);
	err = make_copies(tree, &receivers);
	struct receiver *r;
	for (size_t i = 0; (r = receiver_at(&receivers, i)); i++) {
		if (!err && shows(r->mount, at->dentry))
			tuck(r->copy, (struct path){ r->mount, at->dentry });
		mount_put(r->copy);
	}
	return err;
}

/* Appends a reference to each mount that is to `m`'s parent's receivers what `m` is to its parent. */
static void find_counterparts(struct mount *m, struct buffer *out)
{
	AUTO_BUFFER receivers = { 0 };
	find_receivers(m->parent, &receivers);
	out->failed |= receivers.failed;
	struct receiver *r;
	for (size_t i = 1; (r = receiver_at(&receivers, i)); i++) {
		struct mount *twin = mount_covering(&(struct path){ r->mount, m->point });
		if (twin)
			buffer_append(out, &twin, sizeof(void *));
		if (twin && !out->failed)
			mount_get(twin);
	}
}

/* Detaches it unless something is mounted inside it. What covers it whole takes its place. */
static void prune_counterpart(struct mount *twin)
{
	struct mount *upper = mount_covering(&(struct path){ twin, twin->root });
	list_for_each(child, &twin->children, struct mount, sibling)
		if (child != upper)
			return;
	if (upper)
		mount_reattach(upper, &(struct path){ twin->parent, twin->point });
	mount_detach(twin);
}

int mount_prune(struct mount *tree, bool lazily)
{
	const int idle_refs = 2; /* its parent's, and one from here */
	if (!lazily && (tree->refs > idle_refs || !list_empty(&tree->children)))
		return -EBUSY;
	AUTO_BUFFER found = { 0 };
	mount_for_each(m, tree)
		if (m->parent->peer_group)
			find_counterparts(m, &found);
	struct mount **twins = (struct mount **)found.data;
	size_t count = found.size / sizeof(void *);
	int err = found.failed ? -ENOMEM : 0;
	for (size_t i = 0; i < count && !lazily; i++)
		if (twins[i]->refs > idle_refs && list_empty(&twins[i]->children))
			err = -EBUSY;
	if (!err)
		mount_detach(tree);
	while (count--) { /* children before their parents */
		struct mount *twin = twins[count];
		if (!err && twin->parent && !twin->locked)
			prune_counterpart(twin);
		mount_put(twin);
	}
	return err;
}
