/* Changes that put the files in a directory under other rules: its rename, and the entry that makes a
 * repository of it or unmakes one. A file that comes under protection becomes NAME.untrusted before the
 * change, and is settled after it. Nothing here drops the kernel lock. */
#pragma once

#include "fs/host/node.h"

/* Zeroed, it affects no file. */
struct transition {
	struct buffer files;
	struct vfs *changed_guards; /* if a directory becomes a repository, or stops being one */
};

/* Each prepares a change, and may be called several times for one. The first is for the rename of the
 * directory `moved` to the entry `name` of `dir`. It gives -EXDEV, on which mv copies, if that would uncover
 * a withheld file or the tree is too large to search. The second is for the entry `name` of `dir` coming or
 * going. */
int transition_move(struct transition *t, struct host_node *moved, struct host_node *dir, const char *name);
int transition_entry(struct transition *t, struct host_node *dir, const char *name, bool present);

/* Puts each file where it now belongs, whether or not the change was made. */
void transition_end(struct transition *t);
#define AUTO_TRANSITION __attribute__((cleanup(transition_end))) struct transition
