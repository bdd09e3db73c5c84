/* Keeps closed files in memory from using up the sentry's host descriptors. A file that is large or sparse,
 * or has been mapped, has a memfd of its own. When descriptors run short, those that have been closed longest
 * move into one shared memfd, the spill file. They are read there, and move back when they are changed or
 * mapped. */
#pragma once

#include "fs/tmp/bytes.h"

/* Takes any inode, after a use of it has ended. Keeps the kernel lock. */
void spill_note_closed(struct inode *inode);

/* Moves a few files, if descriptors are short. May drop the kernel lock. */
void spill_if_short(struct vfs *vfs);

/* Gives a spilled file that is not busy a memfd again, with its bytes up to `limit`. Drops the kernel lock.
 */
int spill_restore(struct tmp_bytes *b, off_t limit);

/* Frees a file's place in the spill file. Keeps the kernel lock. */
void spill_discard(struct tmp_bytes *b);
