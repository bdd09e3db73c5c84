/* Protected files and credentials in a review. A saved change reaches the host if it would have under --rw,
 * and what was withheld from the guest is not shown. */
#pragma once

#include "host/changes/review.h"
#include "host/protection/scan.h"

struct protection {
	const struct review *review;
	struct scan scan;
	/* For the new path of each host directory that the guest has renamed, an index into `moves`. */
	json_t *moved;
	struct directory_move *moves;
	size_t move_count;
};

struct protection protection_begin(const struct review *review, const struct changes *changes);

struct guard protected_guard(const struct protection *p, const struct step *step);

/* Revises the verdict on a step that would change the host's file. `named` says that the user has named that
 * very file. It and the next record an error if they cannot judge. */
void protected_judge(const struct protection *p, struct step *step, bool named);

/* Judges a guarded file against the host as it is now, which it leaves alone. Sets the verdict, and `passed`.
 */
void protected_settle(const struct review *review, struct step *step);

/* Keeps the old name of each guarded file that cannot be given its new one, and all of a repository that it
 * is directly in. It does so either for the indexes, whose verdict is known only once the other files are in
 * place, or for the rest. */
void protected_keep_origins(struct review *review, bool indexes);

/* Sets `host_as_shown`, and makes `host` describe that. */
void protected_conceal(struct step *step);
