/* The sandbox's locks on granted files, as the host sees them.
 *
 * A write lock on a range of a copy-on-write file waits for the host's readers and writers, like any. On the
 * host it is then a read lock: that keeps writers out while the guest reads or copies the file, and the
 * guest's writes never reach the host's readers. */
#pragma once

#include "fs/host/node.h"
#include "fs/lock.h"

/* Borrows the host file whose locks an inode shares, or NULL. */
struct host_node *host_lock_node(struct inode *inode);

/* `d` is an open file of the host's that exists only to own the locks: each call opens it if need be. With no
 * node, and on a host file system with no locks, each does nothing. Each drops the kernel lock. */

/* Ignores the owner. Returns 0, -EAGAIN or -ENOLCK. */
int host_lock_set(struct host_node *node, struct descriptor *d, const struct lock *lock);

/* Whether a process outside the sandbox has a lock in the way; if so, *lock describes it. */
bool host_lock_test(struct host_node *node, struct descriptor *d, struct lock *lock);

/* Ends every lock that `d` owns. Keeps the kernel lock. */
void host_lock_close(struct host_node *node, struct descriptor *d);
