/* A grant: one host directory or file, and the rules for what it shows. */
#pragma once

#include "base/tree.h"
#include "fs/inode.h"
#include "fs/view.h"

enum { GRANT_DEVICES_MAX = 16 };

/* By the numbers alone. */
static inline bool host_id_equal(struct host_id a, struct host_id b)
{
	return a.dev == b.dev && a.ino == b.ino;
}

struct grant {
	struct filesystem *fs;
	const struct view_entry *entry; /* under an engine it may be gone, and only tells it from others */
	struct view_owner owner;
	bool immutable, writable, hide_dotenv;
	struct hidden_index hidden;
	struct buffer read_only, unmovable; /* of struct host_id */
	struct tree nodes;		    /* by the guest's inode number */
	struct host_node *root;		    /* borrowed from the root inode */
	struct list owning_link;	    /* once the guest has made a directory of its own in it */
	uint64_t devices[GRANT_DEVICES_MAX];
	size_t device_count;
};

/* Makes `fs` show an entry of a view, and sets its `data`. The type's `release` is grant_release. */
int grant_init(struct filesystem *fs, const struct view *view, const struct view_entry *entry);
void grant_release(struct filesystem *fs);

/* Makes the host file of `entry`, and all below it, read-only under any name. */
int grant_protect(struct grant *grant, const struct view_entry *entry);
bool grant_protects(const struct grant *grant, struct host_id id);
bool grant_pins(const struct grant *grant, struct host_id id); /* a directory that must stay where it is */

/* Whether the entry `name` of `dir`, which is the file `id` of this type, is kept from the guest. */
bool grant_hides(const struct grant *grant, struct host_id dir, const char *name, struct host_id id,
		 mode_t mode);

/* The guest's number for a host file, unique even if the grant spans several of the host's mounts. */
uint64_t grant_ino(struct grant *grant, struct host_id id);
