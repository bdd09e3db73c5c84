/* The jail: what the sentry and its stubs can reach of the host, even if the sentry is taken over. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

enum jail_tier {
	JAIL_NAMESPACES, /* six namespaces and a root that holds only the grants; Landlock too, if it exists
			  */
	JAIL_LANDLOCK,	 /* for hosts that refuse user namespaces */
	JAIL_NONE,
};

/* As --jail spells it. */
const char *jail_tier_name(enum jail_tier tier);

/* The entry `name` ("." for itself) of the O_PATH descriptor `dir`. */
struct jail_place {
	int dir;
	char name[NAME_MAX + 1];
};

struct jail_path {
	const char *source; /* absolute, and free of symlinks */
	enum { JAIL_READ, JAIL_WRITE, JAIL_HIDE, JAIL_RUN } access;
	bool directory;
	const struct jail_path *inside; /* the writable grant in which this one must stay read-only */

	struct jail_place place; /* where jail_enter has put it; nowhere, if it is hidden */
};

struct jail {
	enum jail_tier tier;
	struct jail_path *paths;
	size_t count;
	/* Root's grants lie among another user's files: map every id, and keep the capabilities that pass
	 * over permissions. */
	bool for_any_owner;
	bool sets_owners;   /* and those that give files away */
	bool keeps_setid;   /* and the one by which a file keeps its set-id bits when it is written */
	bool keeps_network; /* it is for a download, so Landlock leaves TCP alone */
	uid_t uid;	    /* the caller's ids: jail_fork sets them, and jail_enter makes them the jail's */
	gid_t gid;
	uid_t caller_uid; /* the same, as they stay outside the jail */
	gid_t caller_gid;

	/* Set when jail_enter fails. */
	const char *failed_step;
	const struct jail_path *failed_path; /* NULL unless the fault lies with one */
};

/* Like fork, into the tier's namespaces. The caller has one thread. Returns a negative errno on failure. */
pid_t jail_fork(struct jail *jail);

/* Confines the child, while it has one thread, and drops its capabilities. Returns 0 or a negative errno. */
int jail_enter(struct jail *jail);
