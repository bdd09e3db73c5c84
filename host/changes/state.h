/* Comparing the host's files with a layer's. No symlink is followed. */
#pragma once

#include "common/buffer.h"
#include "host/changes/store.h"
#include "host/file.h"

/* Opens a regular file for reading. Returns -1 with an error recorded on failure. */
int open_host_file(const char *path);

/* Each returns 0 or a negative errno. */
int status_of_host(const char *path, struct statx *out);
int set_host_mode(const char *path, mode_t mode);

static inline bool has_content(uint64_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

/* Returns 0, with a zeroed state if there is no such file; or a negative errno, also if its directory is
 * missing. `status`, which may be NULL, is taken after the content has been read. */
int state_of_host(const char *path, struct layer_state *out, struct statx *status);

/* Records an error if the layer cannot be read. */
struct layer_state state_of_change(int layer_fd, const struct layer_entry *entry);

struct layer_state state_of_bytes(mode_t mode, const char *bytes, size_t size);

/* The first compares types and bytes. The second compares modes too, but for set-id bits, which are never
 * written. */
bool contents_equal(const struct layer_state *a, const struct layer_state *b);
bool states_equal(const struct layer_state *a, const struct layer_state *b);

/* The bytes of a file or the text of a symlink, followed by a NUL. The caller frees them. On failure each
 * records an error, and the bytes that it could not read are zeroes. */
char *content_of_host(const char *path, const struct layer_state *state);
char *content_of_change(int layer_fd, const struct layer_entry *entry);

#define APPLIED_MODE_BITS (ACCESSPERMS | S_ISVTX)
