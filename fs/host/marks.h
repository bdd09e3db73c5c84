/* The marks that the kernel adds to the launcher's while a guest runs: see common/policy/guard.h. */
#pragma once

#include "fs/host/node.h"

/* Keeps a symlink from taking the place of this absolute path on the host, or of a directory on the way to
 * it. */
void marks_add_way(struct grant *grant, const char *path);

/* A directory is about to be renamed to the entry `name` of `dir`. The paths that its checkouts' settings
 * point to are protected there too. Returns 0, or -EXDEV if there is no room for more marks. */
int marks_follow_move(struct host_node *moved, const struct host_node *dir, const char *name);
