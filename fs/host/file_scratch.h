/* Lets an editor save a writable granted file that lies in a read-only directory. It first writes a temporary
 * file or a backup beside it. Those are kept in memory, and any other new file there still gives EROFS. */
#pragma once

#include "fs/walk.h"

/* For O_CREAT of a last name that is missing: whether it is such a file. If so, the second makes and opens
 * it, and may sleep. */
bool file_scratch_takes_create(const struct walk *w, uint32_t flags);
int file_scratch_create(struct caller *c, const struct walk *w, uint32_t flags, mode_t mode,
			struct file **out);

/* Removes the last name if it is such a file, and returns whether it was. */
bool file_scratch_unlink(const struct walk *w);
