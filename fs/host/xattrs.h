/* The extended attributes of host files. The sentry lists their names itself. Few files have any, so it
 * leaves the values to the launcher, which also knows the users that the jail does not. Only regular files
 * and directories show theirs, since only those are safe to open. Nothing here drops the kernel lock. */
#pragma once

#include <sys/stat.h>

#include "common/buffer.h"

struct host_node;

/* What a node remembers. Zeroed, it is nothing. */
struct host_xattrs {
	struct buffer cached; /* as in a layer, but with no value for a user attribute */
	uint64_t ctime_ns;    /* of the file, when it was last looked at */
	uint64_t expiry_ns;   /* 0 if nothing is cached */
	bool settled;	      /* any change to the file since would have changed `ctime_ns` */
};

/* Call it with each new status of the file. */
void host_xattrs_note(struct host_node *node, const struct statx *st);

/* As `lower_xattr` and `store_xattr` of inode_ops. The second is for a writable grant. */
int host_xattr_get(struct host_node *node, const char *name, bool exact, struct buffer *out);
int host_xattr_store(struct host_node *node, const char *name, const struct reader *value);

/* The guest has changed the file in a way that may change its attributes. */
void host_xattrs_forget(struct host_node *node);
