/* Makes a guest trust the sandbox's certificate authority, by mounting files over its own lists. Nothing
 * under them changes, so no authority reaches a grant or a saved layer. */
#pragma once

#include "base/wait.h"
#include "common/protocol/trust.h"
#include "fs/inode.h"

enum { COVERS_MAX = 24 };

struct trust_covers {
	struct lazy_cover {
		struct inode_ops ops; /* its file's, until that is filled in */
		const struct inode_ops *ordinary_ops;
		struct inode *inode; /* held until then */
		struct file *base;   /* the list that it extends; or NULL */
		enum cover_kind kind;
		struct mutex filling;
	} list[COVERS_MAX];
	size_t count;
};

struct mount_ns;

/* Each file is filled in when the guest first looks at it, so a start does not wait for the authority to be
 * made. May sleep. */
int trust_cover_all(struct caller *c, struct mount_ns *ns, const struct trust_cover *covers, size_t count);

/* Fills in those that the guest has not looked at. May sleep. */
void trust_fill_all(struct caller *c);
