/* Dentries: the names of inodes, and the cache of them. Nothing here drops the kernel lock. */
#pragma once

#include "fs/cache_validity.h"
#include "fs/inode.h"

struct dentry {
	int refs; /* each child holds one. At 0, a linked dentry waits in the cache. */
	struct filesystem *fs;
	struct inode *inode;   /* NULL if it records that there is no such entry */
	struct dentry *parent; /* NULL for a root */
	char *name;
	bool linked;		/* a lookup finds it */
	bool pinned;		/* it is the only record of its entry, and holds a reference to itself */
	bool in_negative_cache; /* see fs/negative_cache.h */
	bool on_cached_path;	/* a stub may have an answer about a path that leads through it */
	bool from_view;		/* it was made for the sandbox, as a mount point or on the way to one */
	bool scratch;		/* a writable file in a read-only directory: see fs/host/file_scratch.h */
	uint32_t hash;
	struct cache_validity validity; /* since dentry_pass last asked the host */
	struct dentry *next_in_bucket;
	struct list children, sibling; /* the linked ones */
	struct list idle_link;
	struct list mounts; /* those that cover it, in any namespace */
};

struct dentry *dentry_get(struct dentry *d);
void dentry_put(struct dentry *d);
DEFINE_AUTO(dentry);

struct dentry_cache {
	struct dentry **buckets;
	size_t bucket_count, linked_count;
	struct list idle; /* oldest first */
	size_t idle_count;
	bool stays_small; /* as if the heap were low */
};

/* An entry of `parent` that is not yet linked, or with no parent a root. It takes its own references to
 * both, and may evict any dentry that nobody holds. NULL for ENOMEM. */
struct dentry *dentry_new(struct filesystem *fs, struct dentry *parent, const char *name,
			  struct inode *inode);

/* What the cache has, unchecked and borrowed; or NULL. */
struct dentry *dentry_find(const struct dentry *dir, const char *name);
/* Asks the file system if need be. Gives a new reference to a dentry that has an inode, or -ENOENT. */
int dentry_lookup(struct caller *c, struct dentry *dir, const char *name, struct dentry **out);
/* The same for a name in the middle of a path, about which the host is not always asked again. */
int dentry_pass(struct caller *c, struct dentry *dir, const char *name, struct dentry **out);

void dentry_link(struct dentry *d); /* in place of any other of that name */
void dentry_pin(struct dentry *d);
void dentry_link_pinned(struct dentry *d); /* does both; accepts NULL */
/* Makes it and all below it unreachable: unpins them, and detaches what is mounted on them. */
void dentry_unlink(struct dentry *d);
void dentry_drop_whiteouts(struct dentry *dir); /* unlinks the children that have no inode */
/* Gives each the other's name and parent. */
void dentry_swap(struct dentry *a, struct dentry *b);

/* Whether `d` is `top` or lies below it. */
bool dentry_within(const struct dentry *d, const struct dentry *top);

/* Borrows the next cached name below `top`, parents first; or NULL after the last. */
struct dentry *dentry_next(const struct dentry *d, const struct dentry *top);
/* A new reference to a cached name, at or below `top`, of the inode with this number; or NULL. */
struct dentry *dentry_search(struct dentry *top, uint64_t ino);

static inline bool dentry_deleted(const struct dentry *d)
{
	return d->parent && !d->linked;
}

/* Call it before a directory is searched or listed. */
static inline void dentry_confirm_directory(struct caller *c, struct dentry *dir)
{
	if (dir->inode->ops->confirm)
		dir->inode->ops->confirm(c, dir, true);
}

static inline void dentry_claim(struct dentry *d)
{
	if (d->inode->ops->claim)
		d->inode->ops->claim(d);
}
