/* Files in system directories. Names and attributes there are cached, but a package upgrade may replace or
 * rewrite a file during a run, and one file's size must never be applied to another's bytes. So what is
 * cached of a file or a symlink holds only as long as fs/cache_validity.h says, and a new descriptor is
 * always checked. Nothing here drops the kernel lock. */
#pragma once

#include "fs/host/node.h"

/* Whether it is time to ask the host about `inode`, which is NULL for a miss. If so, the caller must ask. */
bool system_file_is_due(struct inode *inode);

/* Whether a read at `pos` can be answered with the end of the file, without asking the host. */
bool system_file_ends_at(const struct inode *inode, off_t pos);

/* Makes the node stand for whatever regular file `d` has just opened. On failure it closes `d`. */
int system_file_opened(struct host_node *node, struct descriptor *d);
