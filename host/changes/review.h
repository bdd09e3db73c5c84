/* What applying a layer would do to the host as it is now. Showing and applying both go by it. */
#pragma once

#include "common/policy/guard.h"
#include "host/changes/state.h"
#include "host/cli.h"
#include "host/protection/version.h"

/* As they were typed. */
struct changes_options {
	const char *run, *show, *apply;
	struct words only, except;
	bool json;
};

/* A protected file, or one with tokens. The host gets of it only what protected_settle lets pass. */
struct guarded_file {
	enum guard_check check;
	bool unprotected;   /* only its tokens are at stake */
	bool may_write;	    /* the host's file is as the guest saw it */
	bool left_checkout; /* it is an index whose repository has been renamed from .git */
	const char *origin; /* the host file that it was before its directory was renamed, to be kept if it is
			       skipped */
	struct version host, trusted; /* the second is what the guest's version is judged against */
	struct version passed;	      /* what is to replace the host's file; zeroed if nothing is */
};

struct step {
	struct change change;
	const char *path; /* on the host */
	const char *site; /* the nearest directory above it that apply does not have to make */
	struct layer_state host, wanted;
	uint64_t host_inode, host_stamp; /* as they were judged; the second is a stamp_of_content */
	struct layer_entry xattrs;	 /* zeroed if it has none */
	const struct step *link_to;	 /* the step whose file it is to be another name of, or NULL */
	bool keeps_file;		 /* the host's file stays, and only its attributes may change */
	bool has_guests_bytes;		 /* the host's file does, so it can be linked to */
	bool sets_time, sets_owner;
	bool stays_saved; /* a step that is left out needs it, so it is not struck from the layer */
	enum guard_secret secret;
	struct guarded_file *guarded; /* or NULL */
	const char *host_as_shown; /* in place of the host's bytes, if those are not to be printed; or NULL */
	enum {
		STEP_WRITE,
		STEP_DONE,	/* the host has it already */
		STEP_PROTECTED, /* see common/policy/guard.h */
		STEP_CONFLICT,
	} verdict;
};

struct review {
	struct store store;
	struct step *steps; /* in the order in which they can be taken */
	struct step **by_path;
	size_t count;
	const char *cwd;
};

/* Opens and locks the store, and judges the chosen entries. Returns 0, or -1 with an error recorded. */
int review_make(struct review *review, const char *path, enum store_use use,
		const struct changes_options *options);

static inline int review_layer(const struct review *review)
{
	return review->store.layers[MAX(review->store.current, 0)];
}

const struct step *review_find(const struct review *review, const char *path); /* or NULL */

/* Makes a conflict of each change to an SQLite database whose log has changed on the host, and the reverse.
 */
void databases_find_conflicts(struct review *review);

/* Takes the steps of a review that has no conflict, and strikes them from the layer. Protected files are
 * judged again on the way, so their verdicts may change. Returns 0, or -1 with an error recorded. */
int review_apply(struct review *review);
