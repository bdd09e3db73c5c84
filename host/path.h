/* Absolute paths as text, and the launcher's few looks at the host's files. */
#pragma once

#include <sys/stat.h>

#include "common/types.h"

#define UTF8_MARK "\xef\xbb\xbf" /* with which some editors begin a file */

/* `path`, taken from `base` if it is relative, with no ".", ".." or spare slash. It follows no symlink. */
char *path_join(const char *base, const char *path);

/* The same, but it leaves ".." for the host to resolve. */
char *path_from(const char *base, const char *path);
/* As path_join, from the current directory, or from / if that is gone. */
char *path_absolute(const char *path);

/* If `path` is `top` or lies under it, the rest of it: "" or "/...". Otherwise NULL. */
const char *path_below(const char *path, const char *top);

/* What lies under `top` as `rest`, which is a result of path_below. */
char *path_extend(const char *top, const char *rest);

/* Where `path`, which is `from` or lies under it, would be if `from` were `to`. */
char *path_rebase(const char *path, const char *from, const char *to);

char *path_parent(const char *path);
/* From `top`, if it lies under that; and otherwise as it is. */
const char *path_relative(const char *path, const char *top);

/* The mode of a host file, or 0 if it cannot be reached. `flags` is 0 or AT_SYMLINK_NOFOLLOW. */
mode_t path_mode(const char *path, int flags);

/* Whether a host directory has an entry that leads somewhere; and whether it has any of that name. */
bool path_has(const char *directory, const char *name);
bool path_has_entry(const char *directory, const char *name);

char *path_link_target(const char *path); /* NULL unless it is a symlink */

/* Up to `limit` bytes of a file, followed by a NUL. If it cannot be read, returns NULL with errno set and a
 * size of 0. */
char *path_read(const char *path, size_t limit, size_t *size);
