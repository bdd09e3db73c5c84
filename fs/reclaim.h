/* Freeing large files without the kernel lock. The host frees a file's pages and blocks in the call that
 * drops its last reference, which can take seconds. The VFS must keep the lock where that happens, so the
 * last reference is made a descriptor, which the same thread closes once it has dropped the lock. */
#pragma once

#include "fs/inode.h"

enum { RECLAIM_SLOW_BYTES = 1 << 20 }; /* less is freed in well under a millisecond */

/* `inode` may be NULL. */
static inline bool reclaim_is_slow(const struct inode *inode)
{
	return inode && S_ISREG(inode->mode) && inode->blocks >= RECLAIM_SLOW_BYTES / S_BLKSIZE;
}

/* Each takes the descriptor. The second also empties the file, which a stub may still hold open. */
void reclaim_close(int fd);
void reclaim_unnamed(int fd);

/* Punches a hole in a file that is never closed. */
void reclaim_range(int fd, off_t at, off_t size);

/* Call it before the entry `name` of the host's `dir`, which shows as `inode`, is removed or replaced.
 * `inode` may be NULL, and `dir` an error. */
void reclaim_before_unlink(int dir, const char *name, const struct inode *inode);
