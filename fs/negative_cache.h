/* The negative lookup cache: lookups that have failed, and would again. A compiler makes thousands. They go
 * in a table that the stubs can read, and a stub then refuses the same call by itself.
 *
 * A failure is cached only if its path is absolute and every name on the way is one that only the guest can
 * change. Those dentries are marked, and the table is emptied when one goes. It serves all tasks alike, so it
 * is closed for good once they might differ in what they see or may do.
 *
 * Nothing here drops the kernel lock. */
#pragma once

#include "base/caller.h"

struct dentry;

struct negative_cache {
	uint64_t *table; /* NULL while closed */
	bool used;
	uint64_t generation;
};

/* `table` is the platform's, or NULL. */
void negative_cache_open(struct vfs *vfs, uint64_t *table);
void negative_cache_close(struct vfs *vfs);
void negative_cache_flush(struct vfs *vfs);

/* Around a call. Ending takes what beginning returned. */
uint64_t negative_cache_begin(struct caller *c, uint64_t number, const uint64_t args[6]);
void negative_cache_end(struct caller *c, uint64_t generation, uint64_t number, long result);

/* From a walk: its text and, while the caller has a hash, the cache's dentry for each name, or NULL. */
void negative_cache_note_path(struct caller *c, const char *text);
void negative_cache_note_name(struct caller *c, struct dentry *d);
