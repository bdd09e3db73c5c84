/* Advisory locks. POSIX and open-file-description locks cover ranges, and conflict with each other;
 * flock's are a world of their own. */
#pragma once

#include "fs/file.h"

enum lock_kind { LOCK_KIND_POSIX, LOCK_KIND_OFD, LOCK_KIND_FLOCK };

struct lock {
	enum lock_kind kind;
	int type;	   /* F_RDLCK, F_WRLCK or F_UNLCK */
	off_t first, last; /* its bytes: for flock, all of them */
	struct lock_owner *owner;
	struct pid *pid; /* who took it */
};

/* Takes, changes or ends a lock. May sleep. Returns 0, -EAGAIN, -EDEADLK, -ERESTARTSYS or -ENOLCK. */
int lock_set(struct caller *c, struct file *f, const struct lock *want, bool wait);

/* Replaces *lock with one that is in its way, or sets its type to F_UNLCK. The pid is borrowed. May drop
 * the kernel lock. Returns 0 or -ENOLCK. */
int lock_test(struct file *f, struct lock *lock);

/* Ends all of an owner's locks on an inode. May drop the kernel lock. */
void locks_release(struct inode *inode, struct lock_owner *owner);

/* Call it when a file of the inode has been closed, and no longer counts as open. */
void locks_note_closed(struct inode *inode);

/* The locks on an inode, one by one: the first if `after` is NULL, and NULL past the last. Borrowed. */
const struct lock *lock_next(const struct inode *inode, const struct lock *after);
