/* --show-changes: a diff in git's manner, or the same as JSON. */
#include "cmd/changes/diff.h"
#include "cmd/changes/review.h"
#include "cmd/report/text.h"
#include "cmd/say.h"

enum { TEXT_BYTES_MAX = 16 << 20, JSON_VERSION = 1 };

static const char *type_name(uint64_t mode)
{
	return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "symlink" : "special";
}

/* Git gives a symlink no permissions. */
static const char *mode_text(uint64_t mode)
{
	return mode ? text_of("%06lo", mode & (S_ISLNK(mode) ? S_IFMT : S_IFMT | APPLIED_MODE_BITS)) : NULL;
}

/* The hunks, which the caller frees; or NULL if either side is not text. */
static char *hunks_of(const struct review *review, const struct step *step)
{
	if (step->host.size > TEXT_BYTES_MAX || step->wanted.size > TEXT_BYTES_MAX)
		return NULL;
	char *before = content_of_host(step->path, &step->host);
	char *after = content_of_change(review->store.layers[review->store.current], &step->change.entry),
	     *hunks = NULL;
	if (strlen(before) == step->host.size && strlen(after) == step->wanted.size) {
		size_t size;
		FILE *out = must_have(open_memstream(&hunks, &size));
		diff_print(out, before, after);
		fclose(out);
	}
	free(before);
	free(after);
	return hunks;
}

static void print_step(const struct review *review, const struct step *step)
{
	const char *path = printable_text(review_short_path(review, step)), *slash = *path == '/' ? "" : "/";
	if (step->verdict == STEP_PROTECTED)
		printf("# skipped by apply, since the host may run it unasked: %s\n", path);
	if (step->verdict == STEP_CONFLICT)
		printf("# conflict, since it has changed on the host: %s\n", path);
	const char *old_mode = mode_text(step->host.mode), *new_mode = mode_text(step->wanted.mode);
	const char *a = text_of("a%s%s", slash, path), *b = text_of("b%s%s", slash, path);
	printf("diff --git %s %s\n", a, b);
	if (!old_mode || !new_mode)
		printf("%s file mode %s\n", old_mode ? "deleted" : "new", old_mode ?: new_mode);
	else if (strcmp(old_mode, new_mode) != 0)
		printf("old mode %s\nnew mode %s\n", old_mode, new_mode);
	if (step->host.size == step->wanted.size && step->host.hash == step->wanted.hash)
		return;
	char *hunks = hunks_of(review, step);
	a = old_mode ? a : "/dev/null";
	b = new_mode ? b : "/dev/null";
	if (hunks)
		printf("--- %s\n+++ %s\n%s", a, b, hunks);
	else
		printf("Binary files %s and %s differ (%lu bytes, then %lu)\n", a, b, step->host.size,
		       step->wanted.size);
	free(hunks);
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
	char *hunks = hunks_of(review, step);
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

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct step *)a)->path, ((const struct step *)b)->path);
}

void changes_show(const struct changes_options *options)
{
	struct review review = review_make(options->show, STORE_SHOW, options);
	json_t *list = json_array();
	if (review.count)
		qsort(review.steps, review.count, sizeof *review.steps, compare_paths);
	for (const struct step *step = review.steps; step < review.steps + review.count; step++) {
		if (step->verdict != STEP_DONE && options->json)
			json_array_append_new(list, describe_step(&review, step));
		else if (step->verdict != STEP_DONE)
			print_step(&review, step);
	}
	if (options->json)
		fputs(json_ascii(json_pack("{si so}", "version", JSON_VERSION, "changes", list)), stdout);
}
