/* What a name in a granted directory stands for: the host's file, a copy of it without its tokens, the
 * guest's own version from NAME.untrusted, or nothing, because it is withheld. For the host and overlay file
 * systems alike. Nothing here drops the kernel lock. */
#pragma once

#include <limits.h>

#include "fs/host/node.h"

/* Where a name of the guest's is on the host. */
struct host_name {
	const char *text; /* the guest's name, or `stored` */
	bool untrusted;
	struct guard guard; /* of the guest's name */
	char stored[NAME_MAX + 1];
};

/* The guard of a directory, and that of one of its entries. */
struct guard host_node_guard(struct host_node *dir);
struct guard host_entry_guard(struct host_node *dir, const char *name);
/* Call it when any directory's guard may have changed. */
void host_guards_changed(struct vfs *vfs);

/* Makes *out the name of the guest's version of `name`. Returns 0 or -ENAMETOOLONG. */
int host_name_untrusted(const char *name, struct host_name *out);
/* If a name on the host is that of the guest's version of a file, writes the file's name and returns true. */
bool host_name_stem(struct host_node *dir, const char *name, char stem[NAME_MAX + 1]);

/* Whether a name with UNTRUSTED_SUFFIX is that of a file which git tracks, and so of no guest's version. Once
 * such a file has had to make way for a version, it has a second suffix, like any other of that name. */
bool host_name_is_tracked(struct host_node *dir, const char *name);

/* Finds what the guest sees as `name`. With `by_name`, the user hears of a file that is withheld. */
int host_name_resolve(struct host_node *dir, const char *name, bool by_name, struct host_name *out,
		      struct statx *st);

/* Decides whether a node that has just been found shows a filtered copy, and amends its attributes if so. */
int host_node_filter(struct host_node *node, const struct host_name *found, struct statx *st);
/* Opens that copy as the node's `reader`. */
int host_node_open_filtered(struct host_node *node);
