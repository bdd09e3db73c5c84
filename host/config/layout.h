/* The launcher's plan of the guest's files: the view, with where each part comes from on the host. */
#pragma once

#include "common/protocol/sandbox.h"

/* Adds a part, in place of any with the same path. */
void layout_add(struct layout *layout, struct layout_part part);

/* Removes the parts at and under a guest path. */
void layout_clear(struct layout *layout, const char *path);

/* Hides a host path, or records an error. After the last, layout_drop_hidden removes the parts that come from
 * such paths. */
void layout_hide(struct layout *layout, const char *source);
void layout_drop_hidden(struct layout *layout);
bool layout_hides(const struct layout *layout, const char *source);

/* The deepest part at or above a guest path, or NULL. */
const struct layout_part *layout_owner(const struct layout *layout, const char *path);
/* The writable grant above a part, if that would show the same host file in its place; or NULL. */
const struct layout_part *layout_writable_around(const struct layout *layout, const struct layout_part *part);

struct layout_lookup {
	enum { LOOKUP_MISSING, LOOKUP_HIDDEN, LOOKUP_FOUND } state;
	char *path;	 /* in the guest, after following every symlink that the guest can see */
	char *source;	 /* on the host, if it would come from there */
	char **symlinks; /* the paths of those that were followed */
	size_t symlink_count;
	struct image_node in_image; /* zeroed unless it would come from an image */
};

/* What the guest would find at an absolute path. With no layout, what the host finds. */
struct layout_lookup layout_look_up(const struct layout *layout, const char *path);

/* As path_read, for the regular file of the host or an image that the guest would find at `path`. NULL if
 * there is none. */
char *layout_read(const struct layout *layout, const char *path, size_t limit, size_t *size);
