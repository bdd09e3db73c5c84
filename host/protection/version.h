/* Whole files, as the guard helper reads and replaces them. No symlink is followed, and no FIFO is waited
 * for. */
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include "common/types.h"
#include "host/file.h"

struct version {
	mode_t mode; /* 0 if there is no such file */
	char *bytes; /* in scratch memory, with a NUL after them; a symlink's target; or NULL if they cannot
			be had */
	size_t size;
	struct timespec modified;
};

struct version version_read(int dir, const char *name, size_t size_max);

/* Whether both are whole, of one type, and have the same bytes. */
bool version_same(const struct version *a, const struct version *b);

/* Writes a version under a new name that nothing runs. Returns that name, in scratch memory, or NULL. */
const char *version_draft(int dir, const struct version *version);
/* Puts a draft in the place of `name`, with that file's owner. If it cannot, it removes the draft. */
bool version_commit(int dir, const char *draft, const char *name);

/* Both steps at once. */
bool version_replace(int dir, const char *name, const struct version *version);

/* Texts in scratch memory. The first tells a file from others, also after a rename or a reboot. The second
 * changes with a file's bytes; for a file that is large or cannot be read, with its size and time. */
const char *file_identity(const struct statx *st);
const char *file_hash(int dir, const char *name);
