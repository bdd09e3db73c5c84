/* What the sandbox makes of a path in a grant: whether the host runs the file unasked, so that it is
 * protected, and whether it may be a credential, so that it is withheld. The kernel, the launcher and the
 * guard helper all find that out here, one name at a time: from the rules in guard.def, and from marks on
 * single paths. */
#pragma once

#include <sys/stat.h>

#include "common/types.h"

/* Beside a protected or withheld file, the guest's own version has this suffix on the host. */
#define UNTRUSTED_SUFFIX ".untrusted"

/* In a repository, the list of the withheld files that a guest has had its index track. */
#define GUEST_ENTRIES_NAME "sentry-withheld"

/* Which rules hold for the entries of a directory. */
enum guard_zone {
	ZONE_OFF,   /* none, here or below */
	ZONE_LOOSE, /* only those of version control, which enters any directory that its index names */
	ZONE_PROJECT,
	ZONE_HOOKS,	/* every file is protected */
	ZONE_GIT,	/* a repository */
	ZONE_GIT_NEST,	/* its modules or worktrees directory */
	ZONE_GIT_INNER, /* a submodule's or a worktree's repository, or a directory on the way to one */
};

/* What a file must be for a change to it to reach the host. Directories are never checked. */
enum guard_check {
	CHECK_NONE,
	CHECK_SYMLINK, /* anything but a new symlink, which would lead the host to unprotected files */
	CHECK_SAME,    /* as it was */
	CHECK_SETTINGS,
	CHECK_GIT_FILE,
	CHECK_COMMONDIR,
	CHECK_WORKTREE_LINK,
	CHECK_TODO,
	CHECK_INDEX,
	CHECK_COUNT
};

/* What is kept from the guest, unless git tracks it. Of two that hold, the later one counts. */
enum guard_secret {
	SECRET_NONE,
	SECRET_IF_REPOSITORY, /* as the next, if the file reads like a repository's settings */
	SECRET_SETTINGS,      /* the tokens in a file of git's settings */
	SECRET_IF_TOKEN,      /* the file, if it has a token in it */
	SECRET_FILE,	      /* the file, unless it is a directory */
	SECRET_TREE,	      /* the file or directory, and all below it */
	SECRET_COUNT
};

/* A name in a tree of the host's paths, which starts at /. A name on the way to others has CHECK_SYMLINK. */
struct guard_mark {
	const char *name;
	enum guard_check check;
	enum guard_secret secret;
	const char *directory; /* the name under which rules know it, if a symlink of that name leads to it */
	bool holds_hooks;
	bool lifted;   /* the user has named it, so it is neither protected nor withheld */
	bool checkout; /* the marks below it come from settings that move along with it */
	struct guard_mark *parent, *children, *next;
};

/* Zeroed, it protects and withholds nothing. */
struct guard {
	enum guard_zone zone;
	enum guard_check check;
	enum guard_secret secret;
	bool untrusted;	  /* the name is that of the guest's version of another file */
	bool repository;  /* git's rules hold in it too: see guard_finds_repository */
	bool unprotected; /* here and below, credentials are withheld but nothing is protected */
	bool exempt; /* the user has turned its protection off, but an earlier guest may have a version */
	const char *directory;	 /* its name, if rules depend on that */
	struct guard_mark *mark; /* or NULL */
};

/* That of the entry `name` of a directory, and that after each name of a path. */
struct guard guard_step(struct guard dir, const char *name);
struct guard guard_walk(struct guard from, const char *path);

/* That of a grant of this absolute path. Naming a path lifts what the rules say of the path itself. */
struct guard guard_of_grant(struct guard_mark *marks, const char *source);

/* Git takes a directory of any name for a repository if it has the right entries. The first says whether
 * `name` is among those, and the second whether it means anything else to a repository. */
bool guard_name_makes_repository(const char *name);
bool guard_name_has_git_rule(const char *name);
/* Whether an open directory has those entries, if `name` is taken to be there or not, as `present` says. */
bool guard_finds_repository(int dir, const char *name, bool present);

/* The mark of the entry `name` of a marked directory, or NULL. */
struct guard_mark *guard_mark_find(const struct guard_mark *dir, const char *name);

/* If a name ends in UNTRUSTED_SUFFIX, the length of what comes before that. Otherwise 0. */
size_t guard_stem_length(const char *name);

static inline bool guard_in_git(struct guard guard)
{
	return guard.zone >= ZONE_GIT;
}

/* Whether a file of this type must pass a check before it takes this name on the host. */
static inline bool guard_checks(struct guard guard, mode_t type)
{
	if (guard.check == CHECK_SYMLINK)
		return S_ISLNK(type);
	return guard.check != CHECK_NONE && !S_ISDIR(type);
}

/* Whether a file of this type may be withheld, or may have tokens filtered out of it. */
static inline bool guard_may_withhold(struct guard guard, mode_t type)
{
	return S_ISDIR(type) ? guard.secret == SECRET_TREE : guard.secret >= SECRET_IF_TOKEN;
}

static inline bool guard_may_filter(struct guard guard, mode_t type)
{
	return S_ISREG(type) && (guard.secret == SECRET_IF_REPOSITORY || guard.secret == SECRET_SETTINGS);
}

/* Whether the guest may have a version of its own under this name. */
static inline bool guard_is_special(struct guard guard)
{
	return guard.check || guard.secret || guard.untrusted || guard.exempt;
}
