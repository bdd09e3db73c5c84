/* Choosing among a layer's entries, and judging each against the host. */
#include "cmd/changes/review.h"

#include <dirent.h>

#include "cmd/account.h"
#include "cmd/host_path.h"
#include "cmd/protection/survey.h"
#include "cmd/say.h"
#include "hostfilter/host.h"

struct paths {
	const char **list;
	size_t count;
};

struct judge {
	struct review *review;
	struct survey survey;
	struct paths only, except;
	/* Sets of paths: the directories that earlier steps make, and what they remove. */
	json_t *made, *gone;
};

/* The directory that holds it has its symlinks resolved, like a root's source. */
static struct paths resolve_all(const char *cwd, const char **typed, size_t count)
{
	struct paths paths = { 0 };
	for (size_t i = 0; i < count; i++) {
		const char *path = path_join(cwd, typed[i]), *parent = realpath(path_parent(path), NULL);
		*APPEND(paths.list, paths.count) = parent ? path_join(parent, basename(path)) : path;
	}
	return paths;
}

static bool is_chosen(const struct judge *j, const char *path, bool directory)
{
	for (size_t i = 0; i < j->except.count; i++)
		if (path_below(path, j->except.list[i]))
			return false;
	for (size_t i = 0; i < j->only.count; i++)
		if (path_below(path, j->only.list[i]) || (directory && path_below(j->only.list[i], path)))
			return true;
	return !j->only.count;
}

static bool is_protected(const struct judge *j, const struct step *step)
{
	for (size_t i = 0; i < j->only.count; i++)
		if (!strcmp(step->path, j->only.list[i]))
			return false;
	const char *source = j->review->store.roots[step->change.entry.root].source;
	if (!*step->change.path)
		return false;
	struct guard guard = guard_walk(guard_of_grant(j->survey.marks, source), step->change.path);
	if (guard.check > CHECK_SETTINGS && guard.check != CHECK_GIT_FILE && guard.check != CHECK_COMMONDIR)
		return false;
	return (step->wanted.mode && guard_checks(guard, step->wanted.mode)) ||
	       (step->host.mode && guard_checks(guard, step->host.mode));
}

static bool has(const json_t *set, const char *path)
{
	return json_object_get(set, path);
}

static bool will_be_empty(const struct judge *j, const char *path)
{
	int parent = open_parent(path);
	DIR *dir = fdopendir(host_openat(parent, basename(path), O_RDONLY | O_DIRECTORY, 0));
	close(parent);
	bool empty = dir;
	for (struct dirent *entry; empty && (entry = readdir(dir));)
		empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
			has(j->gone, path_join(path, entry->d_name));
	if (dir)
		closedir(dir);
	return empty;
}

static bool is_as_guest_found_it(const struct step *step)
{
	const struct layer_state *base = &step->change.entry.base;
	if (S_ISDIR(step->host.mode))
		return S_ISDIR(base->mode) || S_ISDIR(step->wanted.mode);
	/* An apply may have been interrupted between removing one kind of file and making another. */
	bool half_done = !step->host.mode && S_ISDIR(base->mode) != S_ISDIR(step->wanted.mode);
	return half_done || states_equal(&step->host, base);
}

/* Returns false for a step that is to be left out. */
static bool judge_step(struct judge *j, struct step *step)
{
	int err = state_of_host(step->path, &step->host, NULL);
	bool no_parent = err == -ENOENT || err == -ENOTDIR;
	if (no_parent && (!step->wanted.mode || has(j->made, path_parent(step->path))))
		err = 0;
	if (err && !no_parent)
		give_up("cannot read \"%s\": %s; leave it out with --except", step->path, strerror(-err));
	bool stays = S_ISDIR(step->host.mode) && !S_ISDIR(step->wanted.mode) && !will_be_empty(j, step->path);
	if (!err && states_equal(&step->host, &step->wanted))
		step->verdict = STEP_DONE;
	else if (is_protected(j, step))
		step->verdict = STEP_PROTECTED;
	else if (err || !is_as_guest_found_it(step) || (stays && step->wanted.mode))
		step->verdict = STEP_CONFLICT;
	else if (stays) /* it holds what the guest did not see, or what is not to be applied */
		return false;
	else if (!step->wanted.mode || S_ISDIR(step->wanted.mode))
		json_object_set_new_nocheck(step->wanted.mode ? j->made : j->gone, step->path, json_true());
	return true;
}

/* A pointer may lie beside any change, or above it. A new HEAD may make a repository of its directory. */
static void survey_changes(struct survey *survey, const struct store *store, const struct changes *changes)
{
	for (const struct root *root = store->roots; root < store->roots + store->root_count; root++)
		if (root->source)
			survey_grant(survey, root->source);
	for (const struct change *change = changes->list; change < changes->list + changes->count; change++) {
		const char *path = change_host_path(store, change);
		if (!path || strlen(path) >= PATH_MAX)
			continue;
		survey_directory(survey, path_parent(path));
		if (change->entry.mode && !strcmp(basename(path), "HEAD"))
			survey_head(survey, path);
	}
}

struct review review_make(const char *path, enum store_use use, const struct changes_options *options)
{
	struct review review = { store_open(path, use), .cwd = getcwd(NULL, 0) ?: "/" };
	const struct store *store = &review.store;
	struct judge j = { &review,
			   survey_begin(account_of_caller().home),
			   resolve_all(review.cwd, options->only, options->only_count),
			   resolve_all(review.cwd, options->except, options->except_count),
			   json_object(),
			   json_object() };
	const char *own_path = must_have(realpath(path, NULL));
	struct changes changes = store_changes(store);
	survey_changes(&j.survey, store, &changes);
	for (const struct change *change = changes.list; change < changes.list + changes.count; change++) {
		struct step step = { *change, change_host_path(store, change) };
		if (!step.path || path_below(step.path, own_path) ||
		    !is_chosen(&j, step.path, S_ISDIR(change->entry.mode)))
			continue;
		step.wanted = state_of_change(store->layers[store->current], &change->entry);
		/* A file that was only touched is no change, whatever the host has done to it since. */
		if (step.wanted.mode && states_equal(&step.wanted, &change->entry.base))
			step.verdict = STEP_DONE;
		if (step.verdict == STEP_DONE || judge_step(&j, &step))
			*APPEND(review.steps, review.count) = step;
	}
	return review;
}

const char *review_short_path(const struct review *review, const struct step *step)
{
	const char *rest = path_below(step->path, review->cwd);
	return rest && *rest ? rest + 1 : step->path;
}
