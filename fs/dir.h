/* Listing directories. An open directory reads from a snapshot, which a rewind takes anew. */
#pragma once

#include "fs/dentry.h"

/* Zeroed, it is empty. */
struct listing {
	struct buffer entries, names;
	const struct dentry *shadow; /* names that are pinned in this directory are left out */
};

struct dir_entry {
	const char *name; /* good until the kernel lock is dropped */
	uint64_t ino;
	mode_t mode; /* only its type */
};

size_t listing_count(const struct listing *listing);
struct dir_entry listing_at(const struct listing *listing, size_t index);
size_t listing_bytes(const struct listing *listing);
bool listing_failed(const struct listing *listing);
void listing_free(struct listing *listing);
#define AUTO_LISTING __attribute__((cleanup(listing_free))) struct listing

/* Fills an empty listing with all but "." and "..". It checks no permission. */
int dir_list(struct caller *c, struct dentry *dir, struct listing *out);

/* 0 or -ENOTEMPTY, unless it cannot be listed. */
int dir_check_empty(struct caller *c, struct dentry *dir);

file_opener dir_open;

/* Makes a file ready for dir_entry_at. */
int dir_begin_read(struct caller *c, struct file *f);
/* Whether it is a directory that dir_begin_read has made ready. */
bool dir_has_listing(const struct file *f);
/* Returns false past the end. The entry after one at `pos` is at `pos` + 1. */
bool dir_entry_at(const struct file *f, off_t pos, struct dir_entry *out);
