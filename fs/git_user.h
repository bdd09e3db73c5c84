/* The file of git's settings that gives the guest its caller's name and address. */
#pragma once

#include "fs/inode.h"

struct git_user {
	struct inode_ops ops; /* the file's, until it is filled in */
	const struct inode_ops *ordinary_ops;
	int helper;
};

/* Has an empty file in memory filled in by the guard helper when the guest first looks at it, so that a run
 * without git never starts git on the host. Returns 0. */
int git_user_attach(struct inode *inode, int helper);
