/* What the stubs may cache of the VFS, and when that ends: see sentry/cache/cache.h. Nothing here drops the
 * kernel lock. */
#pragma once

#include "base/changes.h"
#include "fs/dentry.h"

/* What a call's lookup went through. The caller's `trace` points to one while its answer may be cached. */
struct lookup_trace {
	bool speculative; /* the guest has not made the call, so it must have no effect */
	bool marks;	  /* its failure is about to go in the negative lookup cache */

	bool ended;	  /* the lookup has come to its file, or to the directory that lacks it */
	bool uncacheable; /* it met something that can change with no count of changes rising */
	bool unstable;	  /* it met a name that the negative lookup cache cannot watch */
	bool follows_host, system_file;
	bool fresh; /* it has just read the file's attributes */
	uint16_t index;
	uint32_t count; /* at `index`, when it ended */
};

/* From a walk. `child` is the dentry cache's record of the name, or NULL. */
void lookup_trace_step(struct lookup_trace *trace, struct dentry *dir, struct dentry *child);
void lookup_trace_end(struct lookup_trace *trace, struct inode *inode, bool fresh);

/* Whether every change that the guest makes to it is counted, and nobody is waiting to hear of its use. */
bool inode_is_cacheable(const struct inode *inode);

/* Whether the host can change it at any time; whether it lies in one of the host's system directories. */
bool inode_follows_host(const struct inode *inode);
bool inode_is_system_file(const struct inode *inode);

/* Whether it is a regular file whose bytes are in a struct tmp_bytes; whether the same holds of an open file,
 * and a change to it needs no more than to change those and its inode. */
bool inode_has_own_bytes(const struct inode *inode);
bool file_is_in_memory(const struct file *f);

/* Whether a file that the guest may never ask for can be kept open. */
bool inode_may_stay_open(const struct inode *inode);

/* The index of the count that rises with its next change. */
uint16_t inode_change_index(struct inode *inode);

/* Ends the cached answers that depend on it. */
static inline void inode_end_answers(struct inode *inode)
{
	if (inode->change_index)
		changes_note(inode->change_index);
	inode->change_index = 0;
}

/* The guest has changed it. A change on the host, such as making a lock file, may be how the guest agrees
 * with another sandbox about some other file. */
static inline void inode_note_change(struct inode *inode)
{
	inode_end_answers(inode);
	if (inode->fs->host_changes && !inode->fs->in_memory)
		changes_note(CHANGES_HOST);
}

/* For mm: a shared mapping has come (+1) or gone (-1). */
void inode_count_mapping(struct inode *inode, bool may_write, int delta);
