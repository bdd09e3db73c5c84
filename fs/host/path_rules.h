/* The rules of a grant that go by path, for lookups and changes in it. The others go by the identity of host
 * files, and a mount goes with its directory, so they would end when the host removes a directory and makes
 * it again. What the host then puts at a hidden path stays hidden, and what it puts at the path of a mount
 * point in a writable grant is read-only. Nothing here drops the kernel lock. */
#pragma once

#include "fs/host/node.h"
#include "fs/mount.h"

/* Records the place of `m` in `outer`, a mount of a writable grant above it. Returns 0 or -ENOMEM. */
int path_rules_add_mount(struct mount *outer, const struct mount *m);

/* Each is about the entry `name` of `dir`. The second applies the rules of identity too; `id` may be zeroed.
 */
bool host_entry_is_read_only(const struct host_node *dir, const char *name);
bool host_entry_is_hidden(const struct host_node *dir, const char *name, struct host_id id);

/* Whether a directory must not be renamed, because only its path keeps a file in it read-only or hidden. */
bool path_rules_forbid_move(struct host_node *dir);

/* If `path` lies strictly below `top`, the rest of it, with its first slash. Otherwise NULL. */
const char *path_rest_below(const char *path, const char *top);
