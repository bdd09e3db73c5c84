/* Protected files are copy-on-write in a writable grant. The guest only ever writes its own version of one,
 * which is NAME.untrusted on the host. When it has finished, that version is settled: the guard helper passes
 * on what is harmless, and keeps the rest where it is. The same name takes what the guest makes in place of a
 * withheld file. Nothing here drops the kernel lock. */
#pragma once

#include "fs/host/names.h"

/* Finds where on the host a file of this type goes when the guest gives it this name. */
int untrusted_place(struct host_node *dir, const char *name, mode_t type, struct host_name *out);
/* The file has arrived there. If its name is that of a credential, it is no secret from the guest. */
void untrusted_arrived(struct host_node *dir, const char *name, const struct host_name *place);

/* Whether it is a protected file, or the guest's version of one. */
bool untrusted_is_protected(struct host_node *node);

/* Call it before changing a file's bytes or mode, or linking it. If it is protected, the inode goes over to a
 * copy. */
int untrusted_copy_up(struct inode *inode);
/* Makes the guest's version of a file from what the guest sees of the host's. Gives a new reference. */
int untrusted_copy(struct host_node *node, struct host_node **out, struct statx *st);

/* Around the removal of the guest's entry `name`, or its move to another name: afterwards neither version is
 * left. */
void untrusted_leaving(struct host_node *dir, const char *name);
void untrusted_left(struct host_node *dir, const char *name);
/* A version is about to be renamed, and loses the sticky bit that ties it to the host's file. */
void untrusted_untie(struct host_node *node);
/* Removes the guest's version of `name`, if there is one. */
void untrusted_discard(struct host_node *dir, const char *name);

/* The guest is about to change a node, and has done so. The second settles it, unless it is open for writing.
 */
void untrusted_begin(struct host_node *node);
void untrusted_end(struct host_node *node);
/* Settles the guest's version of `name`. Returns whether it has been passed on, and so is gone. */
bool untrusted_settle(struct host_node *dir, const char *name);
/* Settles what the guest still had open when it was halted. */
void untrusted_settle_all(struct vfs *vfs);
