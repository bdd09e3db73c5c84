/* Finds, before a layer is saved, the host files that the guest has changed without naming them. The walk
 * keeps to pinned directories unless it has reason not to. */
#include "fs/layer/reach.h"

#include "fs/host/read.h"
#include "fs/overlay/overlay.h"

struct search {
	struct caller *caller;
	uint64_t missing_links; /* names of changed host files that have no pinned dentry yet */
};

/* Whether a host file has changed in a way that shows under its other names. Those may be all that it has
 * left. */
static bool has_changed_links(const struct inode *inode)
{
	struct overlay_status status = overlay_status_of(inode);
	if (!status.lower || S_ISDIR(inode->mode))
		return false;
	if (inode->nlink > 1)
		return status.copied || status.relinked;
	return status.host_linked && status.relinked && (status.copied || status.own_mode);
}

static bool has_moved(const struct dentry *d)
{
	const struct host_node *own = overlay_lower(d->inode);
	return own && (own->parent != overlay_lower(d->parent->inode) || strcmp(own->name, d->name) != 0);
}

/* Whether an entry of a host directory may be a directory, or a file that has changed. */
static bool is_worth_a_lookup(struct host_node *dir, struct dir_entry entry)
{
	const struct host_node *node =
		tree_entry(tree_find(&dir->grant->nodes, entry.ino), struct host_node, tree_node);
	return S_ISDIR(entry.mode) || !entry.mode || (node && node->inode && has_changed_links(node->inode));
}

static void visit(struct search *s, struct dentry *dir, bool moved, int depth)
{
	struct host_node *own = overlay_status_of(dir->inode).lower;
	AUTO_LISTING names = { 0 };
	list_for_each(child, &dir->children, struct dentry, sibling) {
		if (child->pinned && child->inode && S_ISDIR(child->inode->mode))
			listing_add(&names, child->name, 0, S_IFDIR);
	}
	names.shadow = dir;
	if (own && (moved || s->missing_links))
		host_node_list(own, &names);
	for (size_t i = 0; !listing_failed(&names) && i < listing_count(&names); i++) {
		struct dir_entry entry = listing_at(&names, i);
		AUTO(dentry) child = NULL;
		if (!moved && own && !is_worth_a_lookup(own, entry))
			continue;
		if (dentry_lookup(s->caller, dir, entry.name, &child))
			continue;
		if (S_ISDIR(child->inode->mode) && depth < LAYER_DEPTH_MAX) {
			visit(s, child, moved || has_moved(child), depth + 1);
		} else if (!child->pinned && has_changed_links(child->inode)) {
			dentry_claim(child);
			s->missing_links -= s->missing_links > 0;
		}
	}
}

static uint64_t count_pinned_links(const struct dentry *dir, int depth)
{
	uint64_t count = 0;
	list_for_each(child, &dir->children, struct dentry, sibling) {
		if (!child->pinned || !child->inode)
			continue;
		count += has_changed_links(child->inode);
		if (depth < LAYER_DEPTH_MAX)
			count += count_pinned_links(child, depth + 1);
	}
	return count;
}

void layer_reach_changes(struct caller *c, struct dentry *root)
{
	if (!overlay_lower(root->inode))
		return;
	uint64_t links = 0;
	list_for_each(inode, &root->fs->kept, struct inode, kept_link)
		if (has_changed_links(inode))
			links += inode->nlink;
	uint64_t pinned = links ? count_pinned_links(root, 0) : 0;
	visit(&(struct search){ c, links - MIN(links, pinned) }, root, false, 0);
}
