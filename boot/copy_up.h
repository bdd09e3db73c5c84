/* The mount option tmpcopyup: a tmpfs starts with a copy of what it covers. */
#pragma once

#include "fs/mount.h"

/* Copies directories, regular files, symlinks and FIFOs, with their owners and modes. What the tmpfs has
 * already, the points of later mounts, stays. May drop the kernel lock. */
int copy_up(struct caller *c, const struct mount *tmpfs);
