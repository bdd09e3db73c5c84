/* Finds a granted directory again, through the grant around it, after the host has replaced it. */
#include "fs/host/nested_grant.h"

#include <stdio.h>

#include "common/heap.h"
#include "fs/host/host.h"
#include "fs/host/names.h"
#include "fs/host/path_rules.h"
#include "fs/state.h"

struct nested_grant {
	struct inode *outer_root; /* keeps the outer grant alive */
	const char *path;	  /* from there, on the host: "/a/b" */
	int fd;			  /* of the present directory; or -1 while that is the first */
	struct cache_validity validity;
};

int nested_grant_init(struct grant *grant, struct grant *outer)
{
	if (grant->writable || grant->immutable || !grant->source || !outer->source)
		return 0;
	const char *path = path_rest_below(grant->source, outer->source);
	if (!path)
		return 0;
	grant->nested = kalloc(sizeof *grant->nested);
	if (!grant->nested)
		return -ENOMEM;
	*grant->nested = (struct nested_grant){ inode_get(outer->root->inode), path, -1 };
	return 0;
}

void nested_grant_free(struct nested_grant *nested)
{
	if (!nested)
		return;
	if (nested->fd >= 0)
		host_close(nested->fd);
	inode_put(nested->outer_root);
	kfree(nested);
}

/* Whether the guest could have put another directory at the grant's path. */
static bool guest_can_replace(const struct grant *grant)
{
	list_for_each(other, &grant->fs->vfs->writable_grants, struct grant, link)
		if (other->source && path_rest_below(grant->source, other->source))
			return true;
	return false;
}

/* Opens a path one name at a time, past no symlink and nothing hidden. Returns a descriptor, or -1. */
static int open_below(const struct grant *outer, const char *path, struct statx *st)
{
	const int top = outer->root->root_dir;
	struct host_id parent = outer->root->id;
	int dir = top;
	while (*path) {
		char name[NAME_MAX + 1];
		int length = (int)strcspn(++path, "/");
		snprintf(name, sizeof name, "%.*s", length, path);
		path += length;
		int next = host_openat(dir, name, O_PATH | O_DIRECTORY, 0);
		if (dir != top)
			host_close(dir);
		if (next < 0)
			return -1;
		if (host_statx(next, "", st) || grant_hides(outer, parent, name, host_id_of(st))) {
			host_close(next);
			return -1;
		}
		parent = host_id_of(st);
		dir = next;
	}
	return dir;
}

/* Takes `fd`. The names below the root are checked against the new directory at their next lookup. */
static void move_root(struct grant *grant, int fd, struct host_id id)
{
	struct host_node *root = grant->root, *same = host_node_find(grant, id);
	if (same)
		host_node_removed(same);
	host_watch_end(root->inode);
	host_node_removed(root);
	if (grant->nested->fd >= 0)
		host_close(grant->nested->fd);
	root->root_dir = grant->nested->fd = fd;
	root->id = id;
	tree_insert(&grant->nodes, &root->tree_node, grant_ino(grant, id));
	dentry_drop_whiteouts(grant->fs->root); /* they were for the files of the old one */
	host_guards_changed(grant->fs->vfs);
	core.host_generation++;
	inode_refresh(NULL, root->inode);
}

void nested_grant_follow(struct grant *grant)
{
	struct nested_grant *nested = grant ? grant->nested : NULL;
	if (!nested || cache_is_valid(nested->validity) || !grant->fs->root || guest_can_replace(grant))
		return;
	struct grant *outer = nested->outer_root->fs->data;
	nested_grant_follow(outer);
	struct statx st;
	int fd = open_below(outer, nested->path, &st);
	if (fd >= 0) {
		struct host_id id = host_id_of(&st), old = grant->root->id;
		/* What the host mounts there, which might be its /proc, was never granted. */
		if (id.dev == old.dev && id.ino != old.ino && !grant->root->reader.holders)
			move_root(grant, fd, id);
		else
			host_close(fd);
	}
	nested->validity = cache_validity_begin();
}
