/* Prepares a run that saves or restores a snapshot, and ends one that was to save. */
#include "cmd/run/snapshots.h"

#include <stdlib.h>

#include "cmd/fatal.h"
#include "host/alloc.h"
#include "host/config/duration.h"
#include "host/error.h"
#include "host/say.h"
#include "host/snapshot/file.h"

static void hide(struct options *o, const char *directory)
{
	exit_on_error();
	const char *path = snapshot_file_to_hide(directory);
	if (path)
		*APPEND(o->grants, o->grant_count) = (struct grant_option){ VIEW_HIDE, path };
}

void snapshots_open(struct options *o, struct sandbox *sandbox)
{
	struct snapshot_request request = { .at_input = !o->snapshot_after, .ends_sandbox = true };
	if (o->snapshot_after && !o->snapshot)
		fatal("--snapshot-after goes with --snapshot DIR");
	if (o->snapshot_after && (!duration_parse(o->snapshot_after, &request.delay_ns) || !request.delay_ns))
		fatal("--snapshot-after \"%s\" is not a duration above zero; write it like 500ms or 10s",
		      o->snapshot_after);
	if (o->restore_fd) {
		sandbox->restore = must_have(calloc(1, sizeof *sandbox->restore));
		sandbox->restore->fd = o->restore_fd;
		sandbox->restore->request.replaces_changes = true;
	} else if (o->restore) {
		sandbox->restore = snapshot_file_open(o->restore);
	}
	if (o->restore)
		hide(o, o->restore);
	if (o->snapshot) {
		sandbox->snapshot = snapshot_file_draft(o->snapshot);
		hide(o, o->snapshot);
		sandbox->snapshot->request = request;
	}
}

int snapshots_finish(const struct sandbox *sandbox, const struct outcome *outcome, int status)
{
	const struct snapshot_file *draft = sandbox->snapshot;
	if (!draft || outcome->kind == OUTCOME_FAILED)
		return status;
	if (outcome->saved && !snapshot_file_commit(draft))
		return status;
	if (outcome->saved)
		say("%s", error_take());
	else if (!outcome->save_failed)
		say("no snapshot was saved: the command ended with status %d %s", status,
		    draft->request.at_input ? "and never read its standard input; use --snapshot-after"
					    : "before it was time");
	return status ?: EXIT_OWN_ERROR;
}
