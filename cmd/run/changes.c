/* What --show-changes and --apply-changes print. The work is done in host/changes. */
#include "cmd/run/changes.h"

#include <stdio.h>

#include "cmd/fatal.h"
#include "host/changes/patch.h"
#include "host/escape.h"
#include "host/json.h"
#include "host/path.h"

enum { JSON_VERSION = 1 };

static const char *type_name(uint64_t mode)
{
	if (S_ISREG(mode))
		return "file";
	if (S_ISDIR(mode))
		return "directory";
	return S_ISLNK(mode) ? "symlink" : "special";
}

/* Git gives a symlink no permissions. */
static const char *mode_text(uint64_t mode)
{
	return mode ? text_of("%06lo", mode & (S_ISLNK(mode) ? S_IFMT : S_IFMT | APPLIED_MODE_BITS)) : NULL;
}

static json_t *describe_side(const struct layer_state *state)
{
	if (!state->mode)
		return json_null();
	return json_pack("{ss ss sI}", "type", type_name(state->mode), "mode", mode_text(state->mode), "size",
			 (json_int_t)state->size);
}

static const char *change_name(const struct step *step)
{
	if (!step->wanted.mode)
		return "deleted";
	return step->host.mode ? "modified" : "added";
}

static json_t *describe_step(const struct review *review, const struct step *step)
{
	char *raw = patch_hunks(review, step, &step->host, &step->wanted);
	exit_on_error();
	char *hunks = raw ? printable(reader_over(raw, strlen(raw)), "\t\n") : NULL;
	free(raw);
	json_t *described =
		json_pack("{so ss so so sb sb sb ss?}", "path", json_of_text(step->path), "change",
			  change_name(step), "old", describe_side(&step->host), "new",
			  describe_side(&step->wanted), "protected", step->verdict == STEP_PROTECTED,
			  "conflict", step->verdict == STEP_CONFLICT, "binary", !hunks, "diff", hunks);
	free(hunks);
	return described;
}

static void print_json(const struct review *review)
{
	json_t *list = json_array();
	for (size_t i = 0; i < review->count; i++)
		if (review->by_path[i]->verdict != STEP_DONE)
			json_array_append_new(list, describe_step(review, review->by_path[i]));
	fputs(json_ascii(json_pack("{si so}", "version", JSON_VERSION, "changes", list)), stdout);
}

void changes_show(const struct changes_options *options)
{
	struct review review;
	review_make(&review, options->show, STORE_SHOW, options);
	exit_on_error();
	if (options->json)
		print_json(&review);
	else
		patch_print(&review);
	exit_on_error();
}

static void stop_at_conflicts(const struct review *review)
{
	size_t conflicts = 0;
	for (const struct step *step = review->steps; step < review->steps + review->count; step++) {
		if (step->verdict == STEP_CONFLICT) {
			say("conflict: %s has changed on the host since the guest saw it",
			    path_relative(step->path, review->cwd));
			conflicts++;
		}
	}
	if (conflicts)
		fatal("nothing was applied; leave out each conflict with --except");
}

void changes_apply(struct review *review, const struct changes_options *options, bool quiet)
{
	review_make(review, options->apply, STORE_APPLY, options);
	exit_on_error();
	stop_at_conflicts(review);
	review_apply(review);
	exit_on_error();
	size_t written = 0;
	json_t *skipped = json_array();
	for (const struct step *step = review->steps; step < review->steps + review->count; step++) {
		const char *shown = path_relative(step->path, review->cwd);
		if (step->verdict == STEP_PROTECTED && options->json)
			json_array_append_new(skipped, json_of_text(step->path));
		else if (step->verdict == STEP_PROTECTED)
			say("skipped %s, which the host may run unasked; read it, then apply it with "
			    "--only %s",
			    shown, shown);
		written += step->verdict == STEP_WRITE;
	}
	if (options->json)
		fputs(json_ascii(json_pack("{sI so}", "applied", (json_int_t)written, "skipped", skipped)),
		      stdout);
	else if (!quiet)
		printf("applied %zu change%s\n", written, written == 1 ? "" : "s");
}
