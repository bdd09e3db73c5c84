/* The overlay: a grant whose changes stay in memory. */
#pragma once

#include "fs/inode.h"
#include "fs/view.h"

extern const struct fs_type overlay_fs_type;

/* For a VIEW_COW entry. */
int overlay_new(struct caller *c, const struct view *view, const struct view_entry *entry,
		struct filesystem **out);
