/* What applying a layer would do to the host as it is now. Showing and applying both go by it. */
#pragma once

#include "host/changes/state.h"

/* As they were typed. */
struct changes_options {
	const char *run, *show, *apply;
	const char **only, **except;
	size_t only_count, except_count;
	bool json;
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
	bool sets_time;
	bool awaits_link; /* another of its names is left out, so it stays in the layer to be linked to */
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
	const struct step **by_path;
	size_t count;
	const char *cwd;
};

/* Opens and locks the store, and judges the chosen entries. Gives up on failure. */
struct review review_make(const char *path, enum store_use use, const struct changes_options *options);

static inline int review_layer(const struct review *review)
{
	return review->store.layers[MAX(review->store.current, 0)];
}

/* From the current directory, if it lies there. */
const char *review_short_path(const struct review *review, const struct step *step);

/* Each gives up on failure. */
void changes_show(const struct changes_options *options);
void changes_apply(const struct changes_options *options, bool quiet);
