/* The two files that give the guest's git its caller's name and address, and global ignore patterns. */
#pragma once

#include "fs/inode.h"

struct git_user {
	struct inode_ops ops; /* each file's, until it is filled in */
	const struct inode_ops *ordinary_ops;
	int helper;
	const struct inode *patterns; /* the one at GIT_IGNORE_PATH; only compared */
};

/* Has an empty file in memory filled in by the guard helper when the guest first looks at it, so that a run
 * without git never starts git on the host. Returns 0. */
int git_user_attach(struct inode *inode, const char *path, int helper);
