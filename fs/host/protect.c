/* The checks on new names and on moves. */
#include "fs/host/protect.h"

#include "fs/host/read.h"

enum { SEARCH_DEPTH_MAX = 32 };

int protect_check_new(const struct host_node *dir, const char *name, mode_t type)
{
	return guard_forbids(guard_step(dir->guard, name), S_ISDIR(type)) ? -EROFS : 0;
}

/* Whether a directory would hold a protected file if it had this guard. One that cannot be listed may. */
static bool would_hold_protected(struct host_node *dir, enum guard guard, int depth)
{
	if (guard == GUARD_OFF || depth == SEARCH_DEPTH_MAX)
		return false;
	struct listing listing = { 0 };
	bool found = host_node_list(dir, &listing);
	for (size_t i = 0; !found && i < listing_count(&listing); i++) {
		struct dir_entry entry = listing_at(&listing, i);
		enum guard inner = guard_step(guard, entry.name);
		bool maybe_directory = !entry.mode || S_ISDIR(entry.mode);
		AUTO(host_node) child = NULL;
		found = guard_forbids(inner, maybe_directory) ||
			(maybe_directory &&
			 !host_node_lookup(dir, entry.name, &child, &(struct statx){ 0 }) &&
			 S_ISDIR(child->type) && !child->guests_own &&
			 would_hold_protected(child, inner, depth + 1));
	}
	listing_free(&listing);
	return found;
}

/* Moved away, a checkout could be replaced by a copy with other hooks. */
int protect_check_move(struct host_node *node, const struct host_node *dir, const char *name)
{
	enum guard there = guard_step(dir->guard, name);
	if (there == GUARD_PROTECTED || guard_holds_protected(there) || guard_holds_protected(node->guard))
		return -EROFS;
	if (!S_ISDIR(node->type) || node->guests_own)
		return 0;
	bool holds = would_hold_protected(node, node->guard, 0) ||
		     (there != node->guard && would_hold_protected(node, there, 0));
	return holds ? -EROFS : 0;
}

void protect_note_made(struct inode *inode, struct host_node *node)
{
	bool may_be_own =
		node->guard == GUARD_PLAIN || node->guard == GUARD_GIT || node->guard == GUARD_GIT_INNER;
	if (!S_ISDIR(node->type) || !may_be_own)
		return;
	node->guests_own = true;
	node->guard = GUARD_OFF;
	inode_keep(inode);
}
