/* Choosing among a layer's entries, and judging each against the host. */
#include "host/changes/review.h"

#include <dirent.h>

#include "common/protocol/stamp.h"
#include "host/config/account.h"
#include "host/path.h"
#include "host/protection/credentials.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "host/protection/settle.h"
#include "host/protection/survey.h"
#include "host/say.h"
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

/* Git writes these files in its everyday work, so they are judged as they are in a writable grant. */
static bool has_harmless_content(const struct judge *j, const struct step *step, enum guard_check check)
{
	const struct layer_entry *entry = &step->change.entry;
	if (!S_ISREG(entry->mode) || !entry_has_bytes(entry) || step->wanted.size > INDEX_BYTES_MAX)
		return S_ISDIR(entry->mode) || step->keeps_file;
	struct version content = { entry->mode, scratch(content_of_change(review_layer(j->review), entry)),
				   step->wanted.size };
	if (check == CHECK_TODO)
		return todo_is_harmless(&content);
	const char *repository = scratch_parent(step->path);
	return !index_would_uncover(checkout_of_repository(repository), repository, &content);
}

static bool is_protected(const struct judge *j, const struct step *step)
{
	for (size_t i = 0; i < j->only.count; i++)
		if (!strcmp(step->path, j->only.list[i]))
			return false;
	const char *source = j->review->store.roots[step->change.entry.root].source;
	if (!*step->change.path)
		return false;
	struct guard guard = survey_guard(&j->survey, source, step->change.path);
	if (guard.check == CHECK_INDEX || guard.check == CHECK_TODO)
		return step->wanted.mode && !has_harmless_content(j, step, guard.check);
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
	if (base->size == UINT64_MAX)
		return false;
	/* An apply may have been interrupted between removing one kind of file and making another. */
	bool half_done = !step->host.mode && S_ISDIR(base->mode) != S_ISDIR(step->wanted.mode);
	return half_done || states_equal(&step->host, base);
}

/* The guest has left the content alone, so the host is free to edit or remove the file. */
static void judge_attributes(const struct judge *j, struct step *step)
{
	const struct layer_entry *entry = &step->change.entry;
	const struct layer_state saved = step->wanted;
	struct statx st;
	step->keeps_file = true;
	step->verdict = STEP_DONE;
	step->wanted = (struct layer_state){ 0 };
	if (status_of_host(step->path, &st) || (st.stx_mode ^ entry->mode) & S_IFMT)
		return;
	if (!(entry->flags & LAYER_LINKED) || state_of_host(step->path, &step->host, NULL))
		step->host = (struct layer_state){ st.stx_mode, has_content(st.stx_mode) ? st.stx_size : 0 };
	else
		step->has_guests_bytes = contents_equal(&step->host, &saved);
	step->host_inode = st.stx_ino;
	step->host_stamp = stamp_of_content(&st);
	step->sets_time = entry->flags & LAYER_UNCHANGED && step->host_stamp == entry->base.hash;
	step->wanted = step->host;
	if ((entry->mode ^ entry->base.mode) & APPLIED_MODE_BITS)
		step->wanted.mode = entry->mode;
	if (states_equal(&step->host, &step->wanted))
		return;
	if (is_protected(j, step))
		step->verdict = STEP_PROTECTED;
	else if ((step->host.mode ^ entry->base.mode) & APPLIED_MODE_BITS)
		step->verdict = STEP_CONFLICT;
	else
		step->verdict = STEP_WRITE;
}

/* Returns false for a step that is to be left out. */
static bool judge_content(struct judge *j, struct step *step)
{
	struct statx st;
	int err = state_of_host(step->path, &step->host, &st);
	bool no_parent = err == -ENOENT || err == -ENOTDIR;
	if (no_parent && (!step->wanted.mode || has(j->made, path_parent(step->path))))
		err = 0;
	if (err && !no_parent)
		fatal("cannot read \"%s\": %s; leave it out with --except", step->path, strerror(-err));
	step->host_inode = st.stx_ino;
	step->host_stamp = stamp_of_content(&st);
	step->keeps_file = S_ISDIR(step->host.mode) && S_ISDIR(step->wanted.mode);
	step->sets_time = true;
	bool stays = S_ISDIR(step->host.mode) && !S_ISDIR(step->wanted.mode) && !will_be_empty(j, step->path);
	if (!err && states_equal(&step->host, &step->wanted)) {
		step->verdict = STEP_DONE;
		step->keeps_file = step->has_guests_bytes = true;
		step->sets_time =
			S_ISDIR(step->host.mode); /* an apply may have been interrupted before that */
	} else if (is_protected(j, step)) {
		step->verdict = STEP_PROTECTED;
	} else if (err || !is_as_guest_found_it(step) || (stays && step->wanted.mode)) {
		step->verdict = STEP_CONFLICT;
	} else if (stays) { /* it holds what the guest did not see, or what is not to be applied */
		return false;
	} else if (!step->wanted.mode) {
		json_object_set_new_nocheck(j->gone, step->path, json_true());
	} else if (S_ISDIR(step->wanted.mode) && !step->keeps_file) {
		json_object_set_new_nocheck(j->made, step->path, json_true());
	}
	return true;
}

static bool judge_step(struct judge *j, struct step *step)
{
	const struct layer_entry *entry = &step->change.entry;
	char *site = path_parent(step->path);
	while (site[1] && has(j->made, site)) {
		char *slash = strrchr(site, '/');
		slash[slash == site] = '\0';
	}
	step->site = site;
	if (entry_has_bytes(entry))
		step->wanted = state_of_change(review_layer(j->review), entry);
	/* Version 1 has no flag for it. */
	bool same = has_content(entry->mode) && contents_equal(&step->wanted, &entry->base);
	if (!same && !(entry->flags & LAYER_UNCHANGED))
		return judge_content(j, step);
	judge_attributes(j, step);
	return true;
}

/* What is known of one of the guest's files, which may have several names. */
struct linked_file {
	struct step *source; /* the step whose file the others are linked to */
	size_t names_left;   /* of those that are not applied */
};

/* A name that the host has already is the source, so that the host's own links to it last. */
static void plan_links(const struct judge *j, const struct changes *changes)
{
	struct linked_file *files = must_have(calloc(changes->count + 1, sizeof *files));
	struct step *steps = j->review->steps, *end = steps + j->review->count;
	for (size_t i = 0; i < changes->count; i++)
		files[changes->list[i].first_name].names_left++;
	for (struct step *step = steps; step < end; step++) {
		struct linked_file *file = &files[step->change.first_name];
		if (step->verdict != STEP_WRITE && step->verdict != STEP_DONE)
			continue;
		file->names_left--;
		if (step->keeps_file && !step->has_guests_bytes)
			continue;
		if (!file->source || (step->keeps_file && !file->source->keeps_file))
			file->source = step;
	}
	for (struct step *step = steps; step < end; step++) {
		const struct linked_file *file = &files[step->change.first_name];
		step->awaits_link = file->names_left;
		if (!file->source || file->source == step || step->verdict == STEP_PROTECTED ||
		    step->verdict == STEP_CONFLICT)
			continue;
		if (step->keeps_file &&
		    (!step->has_guests_bytes || step->host_inode == file->source->host_inode ||
		     is_protected(j, step)))
			continue;
		step->link_to = file->source;
		step->keeps_file = false;
		step->verdict = STEP_WRITE;
	}
	free(files);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp((*(const struct step *const *)a)->path, (*(const struct step *const *)b)->path);
}

static void sort_by_path(struct review *review)
{
	review->by_path = must_have(calloc(review->count + 1, sizeof(void *)));
	for (size_t i = 0; i < review->count; i++)
		review->by_path[i] = &review->steps[i];
	qsort(review->by_path, review->count, sizeof(void *), compare_paths);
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
	struct changes changes = store_changes(store);
	const struct change *end = changes.list + changes.count;
	changes_find_links(&changes);
	survey_changes(&j.survey, store, &changes);
	for (const struct change *change = changes.list; change < end; change++) {
		struct step step = { *change, change_host_path(store, change) };
		if (!step.path || change->entry.flags & LAYER_XATTRS ||
		    path_below(step.path, store->location) ||
		    !is_chosen(&j, step.path, S_ISDIR(change->entry.mode)))
			continue;
		if (change + 1 < end && change[1].entry.flags & LAYER_XATTRS)
			step.xattrs = change[1].entry;
		/* A directory that is only on the way to what was chosen is made if need be, and no more. */
		if (change->entry.flags & LAYER_UNCHANGED && !is_chosen(&j, step.path, false))
			continue;
		if (judge_step(&j, &step))
			*APPEND(review.steps, review.count) = step;
	}
	plan_links(&j, &changes);
	sort_by_path(&review);
	return review;
}

const char *review_short_path(const struct review *review, const struct step *step)
{
	const char *rest = path_below(step->path, review->cwd);
	return rest && *rest ? rest + 1 : step->path;
}
