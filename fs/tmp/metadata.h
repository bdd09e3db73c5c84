/* Memory for the inodes and names of a file system. It comes from the heap while that has room. After that, a
 * file system that uses the host's disk takes it from a mapped file there, which the host can page out. So
 * the number of files is limited by the disk and not by memory.
 *
 * kfree frees a block from either. Nothing here drops the kernel lock. */
#pragma once

#include "fs/inode.h"

/* Each gives NULL for ENOMEM. */
void *metadata_alloc(struct filesystem *fs, size_t size); /* zeroed */
void *metadata_copy(struct filesystem *fs, const void *from, size_t size);
