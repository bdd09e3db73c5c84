/* The negative lookup cache: lookups that have failed, and would again. A compiler makes thousands. They go
 * in a table that all stubs can read, and a stub then refuses the same call by itself.
 *
 * A failure is cached only if its path is absolute and every name on the way is one that only the guest can
 * change. Those dentries are marked, and the table is emptied when one goes.
 *
 * Each entry belongs to a view: a random number that stands for what a task sees and may do. A child has its
 * parent's view until either changes its credentials, root or mount namespace.
 *
 * Nothing here drops the kernel lock. */
#pragma once

#include "base/caller.h"

struct dentry;

struct negative_cache {
	uint64_t *table; /* NULL if the platform has none */
	bool used;
	uint64_t flushes;
};

void negative_cache_open(struct vfs *vfs, uint64_t *table);
void negative_cache_add(struct vfs *vfs, uint64_t hash, long result);

/* Empties it, and ends the stubs' own answers to lookups too. */
void negative_cache_flush(struct vfs *vfs);

/* The same if any entry rests on this directory, whose permissions have changed. */
void negative_cache_note_access(const struct dentry *dir);

/* Is 0 only if the host gives no random numbers. */
uint64_t caller_view(struct caller *c);

static inline void caller_leave_view(struct caller *c)
{
	c->view = 0;
}
