/* Judging the guest's version of a protected file, and passing on to the host what is harmless. */
#pragma once

#include "common/protocol/message.h"
#include "host/config/layout.h"
#include "host/protection/version.h"

struct protected_file {
	const struct layout *layout;
	int dir;
	const char *path; /* on the host */
	enum guard_check check;
	enum guard_secret secret;
	bool unprotected;	 /* only its tokens are at stake */
	const char *copies_path; /* the path of `dir`, if that holds only copies of the file's versions */

	/* Set by settle, in scratch memory, or left zeroed. */
	const char *objection; /* what is not harmless about it */
	bool withheld;	       /* the host has a withheld file of that name */
	const char *worktree;  /* a directory to which git's settings now point */
};

/* The guest's version is beside the file, with UNTRUSTED_SUFFIX. If all of it is harmless, it is then gone.
 */
enum settlement settle(struct protected_file *file);

/* The guest is about to remove the file. If it makes the same one again, that is harmless; if it makes
 * another, the host gets this one back. */
void settle_remember(const struct protected_file *file);

/* Whether the directory `from` may be renamed to `to`. `in_git` says that it is a repository, or holds one's.
 */
bool may_move_directory(const char *from, const char *to, bool in_git);

/* For the files of this folder. */

/* Whether a host path lies in a writable grant. */
bool is_writable(const struct layout *layout, const char *path);

/* Merges the harmless ones of the guest's settings into the host's file. `former` is an earlier version of
 * that, or is zeroed. Returns whether none is left over. */
bool settings_merge(struct protected_file *file, const struct version *host, const struct version *former,
		    const struct version *guest);
