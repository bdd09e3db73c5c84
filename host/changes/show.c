/* --show-changes: a patch in git's format, or the same as JSON. */
#include <stdio.h>

#include "host/changes/patch.h"
#include "host/escape.h"
#include "host/json.h"
#include "host/say.h"

enum { JSON_VERSION = 1 };

static const char *type_name(uint64_t mode)
{
	return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "symlink" : "special";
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

static json_t *describe_step(const struct review *review, const struct step *step)
{
	char *raw = patch_hunks(review, step, &step->host, &step->wanted);
	char *hunks = raw ? printable(reader_over(raw, strlen(raw)), "\t\n") : NULL;
	free(raw);
	json_t *described =
		json_pack("{so ss so so sb sb sb ss?}", "path", json_of_text(step->path), "change",
			  !step->wanted.mode ? "deleted"
			  : step->host.mode  ? "modified"
					     : "added",
			  "old", describe_side(&step->host), "new", describe_side(&step->wanted), "protected",
			  step->verdict == STEP_PROTECTED, "conflict", step->verdict == STEP_CONFLICT,
			  "binary", !hunks, "diff", hunks);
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
	struct review review = review_make(options->show, STORE_SHOW, options);
	if (options->json)
		print_json(&review);
	else
		patch_print(&review);
}
