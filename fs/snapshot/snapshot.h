/* Files and mounts in a snapshot: see base/snapshot/snapshot.h.
 *
 * A restore starts from the view that its own options have built, and applies what the guest had changed. A
 * host file is found again by its grant and its names, with the checks of any lookup. So a snapshot can reach
 * nothing that a guest of the new sandbox could not. */
#pragma once

#include "base/snapshot/snapshot.h"
#include "fs/inode.h"
#include "fs/mount.h"

extern const struct snapshot_kind file_snapshot, fd_table_snapshot, file_owner_snapshot, fs_context_snapshot,
	inode_snapshot, dentry_snapshot, filesystem_snapshot, mount_snapshot, mount_ns_snapshot, pty_snapshot;

/* Call it once a container's mounts are set up. What it has then is the sandbox's doing, and is saved only if
 * the guest changes it. */
void snapshot_mark_view(struct mount_ns *ns);

/* The first step of a restore: finds each mount of the view that the snapshot needs, or lists the options
 * that would give it. It also has the VFS's own settings. */
void snapshot_view_fields(struct snapshot *s);

/* Gives a borrowed path. */
struct path snapshot_path(struct snapshot *s, const char *name, const struct path *path);

/* For the `create` of a type of file. The first opens the file again by its name. The second makes it as
 * file_new does, with no operations yet. */
void *file_snapshot_reopen(struct snapshot *s, void *object);
struct file *file_snapshot_unopened(struct snapshot *s, struct file *f);

/* For a file that is mapped: a restore stops if it is a host file that has changed. */
void file_snapshot_pin(struct snapshot *s, struct file *f);

/* The file for a stream that the restoring client has not passed: it is like /dev/null. */
struct file *file_snapshot_null(struct snapshot *s);

/* Between the files of fs/. */
void inode_snapshot_attributes(struct snapshot *s, struct inode *inode);
void inode_snapshot_content(struct snapshot *s, struct inode *inode);
void *inode_snapshot_tmp(struct snapshot *s, void *object);
bool inode_is_tmp(const struct inode *inode);
bool inode_is_as_in_view(const struct inode *inode);
bool inode_has_own_state(const struct inode *inode); /* which no lookup would bring back */
bool inode_is_lost(const struct inode *inode);	     /* it shows a host file that has lost its name */
const char *snapshot_entry_name(struct snapshot *s, const char *name);
bool dentry_is_covered(const struct dentry *d); /* by a mount that the guest may not look under */
void snapshot_fail_at(struct snapshot *s, struct dentry *dir, const char *name, const char *problem);
bool filesystem_has_changes(const struct filesystem *fs);
void filesystem_snapshot_changes(struct snapshot *s, struct filesystem *fs);
void overlay_snapshot_sightings(struct snapshot *s, struct filesystem *fs);
void xattrs_snapshot(struct snapshot *s, struct inode *inode);
void lease_snapshot(struct snapshot *s, struct file *f);
