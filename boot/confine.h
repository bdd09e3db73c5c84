/* Turning a fork of the launcher into a process that holds only what a sentry needs. */
#pragma once

#include "common/protocol/sandbox.h"
#include "fs/view.h"

/* The descriptors that stay open, beside standard error. */
struct inheritance {
	int requests, events;
	int guard_helper, client, trace, packets; /* each may be -1 */
	size_t fd_limit;
};

/* Sheds the launcher's session, signals, variables and other descriptors, and renumbers those kept. Returns 0
 * or -EMFILE. */
int confine_process(struct inheritance *kept);

/* Enters the jail, and describes the layout as it is found there: the view has an entry for each
 * part. Returns 0 or a negative errno; if jail->failed_path is set, *culprit is that part's index. */
int confine_files(const struct sandbox *sandbox, struct jail *jail, struct view *view, size_t *culprit);
