/* Keeping the guest from making or replacing the files of fs/host/guard.h in a writable grant. Those that
 * exist are read-only. A directory that the guest has made is its own, so it can clone and unpack. */
#pragma once

#include "fs/host/node.h"

/* Each returns 0 or -EROFS. */
int protect_check_new(const struct host_node *dir, const char *name, mode_t type);
int protect_check_move(struct host_node *node, const struct host_node *dir, const char *name);

/* The guest has just made it. */
void protect_note_made(struct inode *inode, struct host_node *node);
