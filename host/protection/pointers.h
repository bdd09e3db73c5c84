/* The files by which a checkout and its repository find each other. Paths are the host's, absolute and in
 * scratch memory. */
#pragma once

#include "host/protection/version.h"

#define GIT_FILE_PREFIX "gitdir: "

/* Where a file of one line, such as .git or commondir, leads from its directory; or NULL. It is resolved as
 * text. */
const char *pointer_target(const char *directory, const struct version *file, const char *prefix);

/* The same for the entry `name` of the directory, but with its symlinks and ".." still to be resolved. */
const char *pointer_read(const char *directory, const char *name, const char *prefix);

/* Whether a repository is a submodule's or a linked worktree's, by its path. */
bool is_inner_repository(const char *path);

/* Whether it is neither that nor a .git, like one that `git init --separate-git-dir` makes. */
bool is_kept_apart(const char *repository);

/* The checkout that a repository takes for its own, or NULL. */
const char *checkout_of_repository(const char *repository);

/* The repository of the checkout at `top`; NULL if there is none, or if it belongs to another checkout. */
const char *repository_of_checkout(const char *top);

/* The nearest directory at or above this one that has a .git of any kind, or NULL. */
const char *checkout_around(const char *directory);
