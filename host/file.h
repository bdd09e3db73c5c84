/* The few ways in which sentry-oci touches the host's files. */
#pragma once

#include "common/types.h"

/* A file in memory that holds these bytes. */
int memory_file(const void *data, size_t size);

/* Each returns false, with errno set, if it cannot. The second replaces the file in one step. */
bool host_file_write(const char *path, const char *text);
bool host_file_replace(const char *path, const char *text, mode_t mode);

/* An O_PATH descriptor for a path as seen from `root`, which no symlink leads out of; or a negative errno. */
int host_path_within(int root, const char *path);

/* Removes a tree, following no symlink and entering no mount. It is no error if there is none. */
bool host_tree_remove(const char *path);
