/* A grant: one host directory or file, and the rules for what it shows. */
#pragma once

#include "common/tree.h"
#include "fs/inode.h"
#include "fs/view.h"

enum { GRANT_DEVICES_MAX = 16 };

/* The place of a mount point in a writable grant: see fs/host/path_rules.h. */
struct covered_file {
	struct list link;
	struct host_id id; /* of what the host had there at the start; or zeroed */
	const char *name;  /* the last in `path` */
	char path[];	   /* from the grant's root: "/a/b" */
};

struct grant {
	struct filesystem *fs;
	const struct view_entry *entry; /* under an engine it may be gone, and only tells it from others */
	struct view_owner owner;
	bool immutable, writable;

	/* Unless its root's guard is zeroed: */
	const char *source;	  /* the root's path on the host */
	int helper;		  /* the socket to the guard helper */
	struct guard_mark *marks; /* from the host's / */

	struct hidden_index hidden;
	struct buffer removed;		    /* of struct host_id: see grant_hide_removed */
	struct buffer pins[PIN_KIND_COUNT]; /* of struct host_id */
	struct list covered_files;
	struct tree nodes;	     /* by the guest's inode number */
	struct host_node *root;	     /* borrowed from the root inode */
	struct list link;	     /* in the VFS's writable_grants or cow_grants */
	struct nested_grant *nested; /* see fs/host/nested_grant.h; or NULL */
	struct file_grant *file;     /* see fs/host/file_grant.h; or NULL */
	struct list disk_charges;    /* see fs/host/disk_charge.h */
	uint64_t devices[GRANT_DEVICES_MAX];
	size_t device_count;
};

/* Makes `fs` show an entry of a view, and sets its `data`. The type's `release` is grant_release. */
int grant_init(struct filesystem *fs, const struct view *view, const struct view_entry *entry);
void grant_release(struct filesystem *fs);
struct grant *grant_of(const struct filesystem *fs); /* NULL for a file system of another kind */

/* Makes the host file of `entry`, and all below it, read-only under any name. */
int grant_protect(struct grant *grant, const struct view_entry *entry);
bool grant_has_pin(const struct grant *grant, enum pin_kind kind, struct host_id id);

/* Whether the entry `name` of `dir`, which is the file `id`, is hidden. */
bool grant_hides(const struct grant *grant, struct host_id dir, const char *name, struct host_id id);

/* Hides a directory that the guest has removed but that stays on the host, and shows it again. The first
 * returns 0 or -ENOMEM, and the second whether it was such a directory. */
int grant_hide_removed(struct grant *grant, struct host_id id);
bool grant_show_removed(struct grant *grant, struct host_id id);

/* The guest's number for a host file, unique even if the grant spans several of the host's mounts. */
uint64_t grant_ino(struct grant *grant, struct host_id id);
