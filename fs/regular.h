/* What the regular files of every file system have in common. */
#pragma once

#include "fs/vfs.h"

enum { ABI_F_SEAL_EXEC = 0x20 };

/* Whether RLIMIT_FSIZE lets it reach `size`. If not, raises SIGXFSZ and returns -EFBIG. */
int regular_check_growth(struct caller *c, const struct inode *inode, off_t size);

bool regular_seals_forbid_size(const struct inode *inode, off_t size);

/* Before a write: places an append, cuts the write to the limits, and drops set-id bits. */
int regular_prepare_write(struct caller *c, struct file *f, struct io *io);

/* Where a seek leads. `host_fd` knows where the file's holes are; -1 if it has none. May drop
 * the kernel lock. */
off_t regular_seek(struct caller *c, struct file *f, off_t offset, int whence, int host_fd);
