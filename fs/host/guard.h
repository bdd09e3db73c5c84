/* The files that a host runs unasked: a checkout's hooks and settings, .envrc, editors' tasks. They are known
 * by their paths, one name at a time. docs/changes.md lists the same. */
#pragma once

#include "base/types.h"

enum guard {
	GUARD_OFF, /* nothing is protected here, or below */
	GUARD_PLAIN,
	GUARD_GIT_INNER, /* the directory of a submodule or a worktree, or one on the way to it */
	GUARD_PROTECTED,

	/* Directories that hold protected files, and that nothing else may stand in for. */
	GUARD_GIT,
	GUARD_GIT_NEST,
	GUARD_HOOKS,
	GUARD_EDITOR,
};

/* That of the entry `name` in a directory. */
enum guard guard_step(enum guard dir, const char *name);

/* After each name of a path. */
enum guard guard_walk(enum guard from, const char *path);

/* That of a grant of this absolute path. Naming a protected path lifts its protection. */
enum guard guard_of_grant(const char *source);

static inline bool guard_holds_protected(enum guard guard)
{
	return guard > GUARD_PROTECTED;
}

/* Whether a file of this type may be neither made, changed nor removed. */
static inline bool guard_forbids(enum guard guard, bool directory)
{
	return guard == GUARD_PROTECTED || (guard_holds_protected(guard) && !directory);
}
