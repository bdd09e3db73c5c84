/* The sandbox's locks on the files of writable grants, as the host sees them. */
#pragma once

#include "fs/host/descriptor.h"
#include "fs/lock.h"

/* `d` is an open file of the host's that exists only to own the locks: each call opens it if need be. For
 * an inode of any other file system, and on a host file system with no locks, each does nothing. Each
 * drops the kernel lock. */

/* Ignores the owner. Returns 0, -EAGAIN or -ENOLCK. */
int host_lock_set(struct inode *inode, struct descriptor *d, const struct lock *lock);

/* Whether a process outside the sandbox has a lock in the way; if so, *lock describes it. */
bool host_lock_test(struct inode *inode, struct descriptor *d, struct lock *lock);

/* Ends every lock that `d` owns. Keeps the kernel lock. */
void host_lock_close(struct inode *inode, struct descriptor *d);
