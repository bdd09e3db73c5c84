/* Keeps closed files from using up memory and host descriptors. When either runs short, the files that have
 * been closed longest move into one shared host file, the spill file. They are read there, and move back when
 * they are changed or mapped.
 *
 * The spill file is on the host's disk. File systems that may not use the disk have a second one, a memfd,
 * which saves only descriptors. */
#pragma once

#include "fs/tmp/bytes.h"

/* Takes any inode, after a use of it has ended. Keeps the kernel lock. */
void spill_note_closed(struct inode *inode);

/* Moves a few files, if memory or descriptors are short. May drop the kernel lock. */
void spill_if_short(struct vfs *vfs);

/* Frees a file's place in the spill file. Keeps the kernel lock. */
void spill_discard(const struct tmp_bytes *b);
