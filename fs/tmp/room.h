/* What the files of a tmpfs or an overlay count against the limits. Nothing here drops the kernel lock. */
#pragma once

#include "fs/tmp/bytes.h"

/* Only shared memory and memfds have none. They do not count against the disk. */
bool tmp_fs_has_names(const struct filesystem *fs);

/* How many more bytes of files the sandbox's memory has room for. */
uint64_t tmp_memory_room(const struct vfs *vfs);

/* How many more bytes, in whole pages, the limits allow: to a file system, and to a file where it is now. */
uint64_t tmp_fs_room(const struct filesystem *fs);
uint64_t tmp_bytes_room(const struct tmp_bytes *b);

/* Returns -ENOSPC, and tells the user if the limit is one of theirs. */
int tmp_bytes_refuse(const struct tmp_bytes *b);

/* Records a fact, so it may pass the limits. Set it to 0 while the place changes. */
void tmp_bytes_set_charge(struct tmp_bytes *b, uint64_t bytes);

/* Brings `charged` up to date, also with what has been stored through mappings. */
void tmp_bytes_recount(struct tmp_bytes *b);
