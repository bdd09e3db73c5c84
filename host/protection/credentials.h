/* Which files with the name of a credential the guest may see: those that git tracks, and those that a guest
 * has made or seen, until the host changes them. For the guard helper and for apply. Paths are the host's. */
#pragma once

#include "common/policy/guard.h"
#include "common/protocol/message.h"
#include "host/protection/index.h"

/* Judges the file at `path`, whose directory is open as `dir`. With FILE_FILTERED, *filtered is the text to
 * show. */
enum visibility credential_inspect(int dir, const char *path, enum guard_secret secret,
				   const char **filtered);

/* The file is shown for the rest of the run, whatever becomes of its name and of the index. Later runs show
 * it while it has the bytes that it has now. */
void credential_disclose(int dir, const char *name);

/* Does that for each file that the checkout at `top` tracks now. `top` may be NULL. */
void credentials_disclose_tracked(const char *top);

/* Forgets which files this process has disclosed, so that they can be recorded again. */
void credentials_forget_disclosed(void);

/* A guest's index is about to become the repository's. Sees to it that the files which are withheld now stay
 * so, and that those which are tracked now stay shown. Returns false if it cannot. */
bool credentials_admit_index(const char *top, const char *repository, const struct version *index);

/* Whether a file that is withheld now would be shown if the checkout at `top` had this repository and this
 * index, or with NULL the repository's own. If git cannot read it, as while a repository is being copied, any
 * such file might. */
bool index_would_uncover(const char *top, const char *repository, const struct version *index);

/* Whether one would be shown if the directory `from` were renamed to `to`. */
bool move_would_uncover(const char *from, const char *to);
