/* A file of the view that stands in for a root tree's own until the guest changes it, as /etc/hosts does in a
 * tree that lacks localhost. The first change writes its text to the tree, and then applies to the real file.
 * So a guest that only reads leaves the tree alone, and no write is lost. */
#pragma once

#include "fs/dentry.h"

/* A kernel has at most one. */
struct provisional {
	struct dentry *dentry; /* held; or NULL */
	const char *text;
	off_t covered_size; /* of the real file, or -1 if there was none */
	struct timespec covered_mtime;
};

/* Notes what `name` is in `dir`, and gives `spec` its owners and mode. The view then makes the file. */
void provisional_prepare(struct caller *c, struct dentry *dir, const char *name, const char *text,
			 struct inode_spec *spec);

bool dentry_is_provisional(const struct dentry *d);

/* Replaces the provisional file by the real one, to which *out is a new reference. May sleep. */
int provisional_commit(struct caller *c, struct dentry **out);

/* The same, if `name` in `dir` is that file and the caller may change `dir`. Otherwise it does nothing. */
int provisional_commit_entry(struct caller *c, const struct path *dir, const char *name);
