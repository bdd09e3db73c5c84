/* Finding the project that a host directory belongs to, for the default view and for --repo. Every path
 * here is absolute and free of symlinks. */
#pragma once

#include <stdbool.h>

bool is_git_directory(const char *path);

/* The top of the nearest git checkout at or above a directory, or NULL. Unlike checkout_around, it passes
 * over a .git directory without a HEAD, as git does. */
const char *checkout_top(const char *directory);

struct git_directory {
	const char *path; /* of the one that holds the repository; NULL if the pointers to it lead nowhere */
	const char *own;  /* of the checkout's own, which differs for a linked worktree */
};

/* Follows the checkout's .git to its repository: for a linked worktree, to the common directory. */
struct git_directory checkout_git_directory(const char *top);

/* Whether a repository that was found lies in the checkout, or points back at it. Whoever wrote the checkout
 * could not forge that. It may run git. */
bool git_directory_is_confirmed(const char *top, struct git_directory git);

/* The same, without running git: it knows only the spelling that git itself writes, so it is for hints. */
bool git_directory_looks_confirmed(const char *top, struct git_directory git);

/* If a directory is in a project that lies under /usr, such as /usr/src/app, its top. Otherwise NULL. */
const char *project_in_system(const char *directory);
