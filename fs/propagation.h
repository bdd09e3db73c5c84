/* Shared subtrees: mounting and unmounting in every place that follows the one that was named. */
#pragma once

#include "fs/mount_tree.h"

/* `type` is MS_SHARED, MS_SLAVE, MS_PRIVATE or MS_UNBINDABLE. */
void mount_set_propagation(struct mount *top, uint32_t type, bool recursive);

/* Attaches a tree at `at`, taking it from its parent if it has one, and copies of it wherever that
 * propagates. What is mounted there already stays on top. It does all of that or, with -ENOSPC or -ENOMEM,
 * none. */
int mount_graft(struct mount *tree, const struct path *at);

/* Detaches a tree, and its counterparts that have nothing else on them. Unless `lazily`, none may be in
 * use but for the caller's one reference to the tree: -EBUSY. */
int mount_prune(struct mount *tree, bool lazily);
