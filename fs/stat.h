/* What statx(2) tells of a file. */
#pragma once

#include "fs/inode.h"

/* `st` is the file's inode_stat. With `unique`, its mount has the id that is never given again. */
struct statx statx_from_stat(const struct stat *st, const struct path *path, bool unique);

enum { ABI_STATX_MNT_ID_UNIQUE = 0x4000 };
