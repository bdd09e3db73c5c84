/* Finding the paths that protected files point to, which no rule can know by name: the targets of symlinks,
 * and what git's settings name. They are marked, whether or not they exist, with every name on the way. */
#pragma once

#include <jansson.h>

#include "common/policy/guard.h"

struct git_pointer {
	const char *path; /* from the top of a checkout */
	bool to_hooks;	  /* or else to a program */
};

struct scan {
	struct guard_mark *marks;
	const char **linked; /* protected files that have other names too */
	const char **lifted;
	size_t linked_count, lifted_count;

	const char *home;
	bool knows_user; /* the user's own files have been scanned */
	json_t *seen;
	size_t round;		      /* of reading settings; each reads an included file once */
	struct git_pointer *pointers; /* those of the user's settings, which hold for every checkout */
	size_t pointer_count;
};

struct scan scan_begin(const char *home);

/* Each takes a host path that is free of symlinks. The first goes through the protected names in a directory,
 * in those above it and in the user's home, and through their checkouts' submodules and worktrees. The second
 * also does so for the checkouts just below. */
void scan_directory(struct scan *s, const char *path);
void scan_grant(struct scan *s, const char *path);

/* For a directory that cannot be written: finds only the files that the settings of its checkout include,
 * since they may have tokens. */
void scan_includes(struct scan *s, const char *path);

/* The guard of a path below the granted directory `source`, by what the host now has there. */
struct guard scan_guard(const struct scan *s, const char *source, const char *path);

/* This file, named HEAD, is about to be written. If it is new and in no .git, it is marked. */
void scan_head(struct scan *s, const char *path);

/* Protects a file that no rule names, such as one that --config does. */
void scan_protect(struct scan *s, const char *path);

/* The user has named this file, so it is neither protected nor withheld. */
void scan_lift(struct scan *s, const char *path);
