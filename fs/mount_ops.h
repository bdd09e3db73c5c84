/* Changes to a mount namespace, with Linux's checks. Nothing here drops the kernel lock.
 * Each acts in the namespace `ns`, of which the caller has been found to be the administrator. */
#pragma once

#include "fs/mount_tree.h"

bool mount_ns_may_change(const struct mount_ns *ns, const struct cred *cred);

/* Each gives a new reference to what is not attached yet. */
int filesystem_make(struct caller *c, const char *type_name, const char *options, struct filesystem **out);
int mount_clone(struct mount_ns *ns, const struct path *top, bool recursive, struct mount **out);

/* Puts a tree that is not attached on top of `at`; moves there one that is. */
int mount_add(struct mount_ns *ns, struct mount *tree, const struct path *at);
int mount_move(struct mount_ns *ns, const struct path *from, const struct path *to, bool beneath);
int mount_remove(struct caller *c, struct mount_ns *ns, const struct fs_context *fs, struct path *at,
		 uint32_t flags);

/* Changes the MS_ flags of the mount whose root is `at`; of all below it too, or of none. */
int mount_change_flags(struct mount_ns *ns, const struct path *at, uint32_t clear, uint32_t set,
		       bool recursive);
int mount_change_propagation(struct mount_ns *ns, const struct path *at, uint32_t type, bool recursive);
/* Gives a private mount the peers and the master of `model`. */
int mount_join_group(struct mount_ns *ns, const struct path *model, const struct path *at);
int filesystem_reconfigure(struct caller *c, struct filesystem *fs, const char *options, bool read_only);

int mount_ns_pivot(struct mount_ns *ns, struct fs_context *fs, const struct path *new_root,
		   const struct path *put_old);
