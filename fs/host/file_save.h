/* Saving a file that is granted alone, the way editors and installers do: by renaming a new file over it, or
 * by renaming it away or removing it, and making it anew. The other name is in another file system, so the
 * bytes are copied. The host sees a rename as one atomic replacement, where its directory allows that. */
#pragma once

#include "fs/walk.h"

/* For a view that is about to put `m` on `point`. A directory that the view has made for a file that can be
 * saved becomes the user's, so that the new version can be written beside the old. */
void file_save_allow_siblings(const struct mount *m, const struct path *point);

/* Whether the last name of either walk is a granted file that can be saved. If so, the second does the
 * rename, and may sleep. */
bool file_save_takes_rename(const struct walk *from, const struct walk *to);
int file_save_rename(struct caller *c, struct walk *from, struct walk *to, const struct pathname *from_name,
		     uint32_t flags);

/* The same for unlink. */
bool file_save_takes_unlink(const struct walk *w);
int file_save_unlink(struct caller *c, const struct walk *w);

/* For O_CREAT, once the walk has given -ENOENT. Gives the same, unless the last name is a granted file's.
 * May sleep. */
int file_save_create(struct caller *c, struct walk *w, uint32_t flags, mode_t mode, struct file **out);

/* A file that could write to the inode has been closed. May sleep. */
void file_save_note_closed(struct inode *inode);
