/* "devpts": the names of pseudoterminals. Each mount is an instance with numbers of its own. */
#pragma once

#include "fs/inode.h"
#include "fs/tty/tty.h"

enum { PTS_MAJOR = 136, PTS_COUNT_MAX = 4096 };

extern const struct fs_type pts_fs_type;

/* A terminal's entry in an instance. Zeroed, it is in none. */
struct pts_name {
	struct tree_node node; /* keyed by its number */
	struct tty *tty;
	struct path path;
	bool locked; /* it cannot be opened yet */
};

/* The directory in which a ptmx makes its terminals: the devpts that it is in, or else the "pts" beside it.
 * Returns 0 or -ENODEV. Keeps the kernel lock. */
int pts_find(struct caller *c, const struct path *ptmx, struct path *out);

/* Names `tty` in the instance that `mount` shows. Returns 0, -ENODEV if that is no devpts, -ENOSPC or
 * -ENOMEM. Both keep the kernel lock. */
int pts_name_add(struct caller *c, struct mount *mount, struct pts_name *name, struct tty *tty);
void pts_name_remove(struct pts_name *name);

/* Opens the terminal whatever its entry's permissions. `flags` are open(2)'s. */
int pts_name_open(struct caller *c, const struct pts_name *name, uint32_t flags, struct file **out);

/* A file_opener. */
int pts_open(struct caller *c, struct file *f);

struct snapshot;
void pts_name_snapshot(struct snapshot *s, struct pts_name *name, struct tty *tty);
