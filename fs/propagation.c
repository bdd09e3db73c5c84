/* Repeats a mount or an unmount in the peers and slaves of a shared mount, as Linux's fs/pnode.c does. */
#include "fs/propagation.h"

#include <stdlib.h>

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

/* Returns the mark that they all have. */
static uint64_t find_receivers(struct mount *origin, struct buffer *list)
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
	return mark;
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

/* Each receiver gets a copy for a moment, so their total is bounded too. */
static int check_room(struct mount *tree, const struct buffer *receivers, const struct dentry *point)
{
	size_t size = 0;
	mount_for_each(m, tree)
		size++;
	bool fits = size * (receivers->size / sizeof(struct receiver)) <= MOUNTS_MAX;
	struct receiver *r;
	for (size_t i = 0; (r = receiver_at(receivers, i)); i++) {
		struct mount_ns *ns = r->mount->ns;
		bool only_moves = !i && tree->ns == ns;
		ns->arriving += shows(r->mount, point) && !only_moves ? size : 0;
		fits &= ns->mount_count + ns->arriving <= MOUNTS_MAX;
	}
	for (size_t i = 0; (r = receiver_at(receivers, i)); i++)
		r->mount->ns->arriving = 0;
	return fits ? 0 : -ENOSPC;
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
		if (!err && r->mount->ns->owner != at->mount->ns->owner)
			mount_for_each(m, r->copy)
				mount_lock(m);
		if (!err && shows(r->mount, at->dentry))
			tuck(r->copy, (struct path){ r->mount, at->dentry });
		mount_put(r->copy);
	}
	return err;
}

/* A counterpart of a mount is to one of its parent's receivers what the mount is to its parent. */
struct counterparts {
	struct buffer list; /* of references */
	uint64_t mark;	    /* the `unmount_mark` of each */
};

/* Accepts NULL. */
static void add_counterpart(struct counterparts *found, struct mount *twin)
{
	if (!twin || twin->unmount_mark == found->mark)
		return;
	twin->unmount_mark = found->mark;
	buffer_append(&found->list, &twin, sizeof(void *));
	if (!found->list.failed)
		mount_get(twin);
}

/* They can be found from the mount point or from the receivers. It takes as long as the shorter way. */
static void find_on_point(struct counterparts *found, struct mount *m, const struct buffer *receivers,
			  uint64_t mark)
{
	size_t steps = 0;
	list_for_each(twin, &m->point->mounts, struct mount, point_link) {
		if (twin != m && twin->parent->mark == mark)
			add_counterpart(found, twin);
		if (!receiver_at(receivers, steps++))
			break;
	}
	if (steps <= receivers->size / sizeof(struct receiver))
		return;
	struct receiver *r;
	for (size_t i = 0; (r = receiver_at(receivers, i)); i++)
		if (r->mount != m->parent)
			add_counterpart(found, mount_covering(&(struct path){ r->mount, m->point }));
}

static int compare_parents(const void *a, const void *b)
{
	uint64_t left = (*(struct mount *const *)a)->parent->peer_group;
	uint64_t right = (*(struct mount *const *)b)->parent->peer_group;
	return (left > right) - (left < right);
}

/* The receivers are found once for each peer group. A counterpart's own counterparts are among those of the
 * mount that led to it, so it needs no search of its own. */
static void find_counterparts(struct mount *tree, struct counterparts *found)
{
	AUTO_BUFFER senders = { 0 };
	mount_for_each(m, tree)
		if (m->parent->peer_group)
			buffer_append(&senders, &m, sizeof(void *));
	found->list.failed = senders.failed;
	if (senders.failed || !senders.size)
		return;
	struct mount **all = (struct mount **)senders.data;
	size_t count = senders.size / sizeof(void *);
	qsort(all, count, sizeof(void *), compare_parents);
	AUTO_BUFFER receivers = { 0 };
	uint64_t group = 0, mark = 0;
	for (size_t i = 0; i < count && !found->list.failed; i++) {
		if (all[i]->unmount_mark == found->mark)
			continue;
		if (all[i]->parent->peer_group != group) {
			group = all[i]->parent->peer_group;
			receivers.size = 0;
			mark = find_receivers(all[i]->parent, &receivers);
		}
		found->list.failed = receivers.failed;
		find_on_point(found, all[i], &receivers, mark);
	}
}

/* Detaches a counterpart unless something that stays is mounted inside it. What covers it whole takes its
 * place. A locked one goes only with its parent, and is given `freed` as its mark. Returns whether it is out
 * of the way. */
static bool prune_counterpart(struct mount *twin, uint64_t freed)
{
	struct mount *upper = mount_covering(&(struct path){ twin, twin->root });
	if (upper && upper->unmount_mark == freed)
		upper = NULL;
	list_for_each(child, &twin->children, struct mount, sibling)
		if (child != upper && child->unmount_mark != freed)
			return false;
	if (twin->locked && upper)
		return false;
	twin->unmount_mark = freed;
	if (twin->locked) { /* last among its siblings, it is not passed over again and again */
		list_remove(&twin->sibling);
		list_append(&twin->parent->children, &twin->sibling);
		return true;
	}
	if (upper)
		mount_reattach(upper, &(struct path){ twin->parent, twin->point });
	mount_detach(twin);
	return true;
}

/* A namespace of another owner has locked its copy of the mount against its own users, and not against this.
 */
static void unlock_counterparts(struct mount *tree, uint64_t mark)
{
	list_for_each(twin, &tree->point->mounts, struct mount, point_link)
		if (twin->unmount_mark == mark && twin->ns->owner != tree->ns->owner)
			twin->locked = false;
}

int mount_prune(struct mount *tree, bool lazily)
{
	const int idle_refs = 2; /* its parent's, and one from here */
	if (!lazily && (tree->refs > idle_refs || !list_empty(&tree->children)))
		return -EBUSY;
	struct counterparts found = { .mark = unique_id() };
	find_counterparts(tree, &found);
	struct mount **twins = (struct mount **)found.list.data;
	size_t count = found.list.size / sizeof(void *);
	int err = found.list.failed ? -ENOMEM : 0;
	for (size_t i = 0; i < count && !lazily; i++)
		if (twins[i]->refs > idle_refs && list_empty(&twins[i]->children))
			err = -EBUSY;
	if (!err) {
		unlock_counterparts(tree, found.mark);
		mount_detach(tree);
	}
	uint64_t freed = unique_id();
	for (size_t i = 0; i < count && !err; i++) /* each may have been the last in its parent's way */
		for (struct mount *m = twins[i], *parent; m->ns && m->unmount_mark == found.mark;
		     m = parent) {
			parent = m->parent;
			if (!prune_counterpart(m, freed))
				break;
		}
	for (size_t i = 0; i < count; i++)
		mount_put(twins[i]);
	buffer_free(&found.list);
	return err;
}
