/* The launcher's side of a run with --changes. The sentry's is in boot/grants.c. */
#pragma once

#include "host/changes/store.h"
#include "host/launcher/launcher.h"

struct session {
	struct store store;
	struct changes before;
	const char *applied; /* the record of what is applied while the sandbox runs, or NULL: see live.h */
};

/* Opens the store. Call it before the layout is planned, which must hide the directory. Returns NULL with
 * an error recorded on failure. */
struct session *session_open(const char *path);

/* Chooses the parts of the sandbox that last. Returns 0, or -1 with an error recorded. */
int session_begin(struct session *session, struct sandbox *sandbox);

/* Makes what the sentry has saved the current layer. Says what went wrong, if it returns false. */
bool session_end(struct session *session, const struct outcome *outcome);
