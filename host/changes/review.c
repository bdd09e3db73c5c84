/* Chooses among a layer's entries and judges each against the host, for --show-changes and --apply-changes.
 */
#include "host/changes/review.h"

#include "common/protocol/stamp.h"
#include "host/changes/git_index.h"
#include "host/changes/protected.h"
#include "host/error.h"
#include "host/image/protection.h"
#include "host/path.h"
#include "hostfilter/host.h"

struct judge {
	struct review *review;
	struct protection protection;
	struct words only, except;
	struct store_places image_stores;
	/* Sets of paths: the directories that earlier steps make and add to, and what they remove. */
	json_t *made, *filled, *gone;
};

/* The directory that holds it has its symlinks resolved, like a root's source. */
static struct words resolve_all(const char *cwd, struct words typed)
{
	struct words paths = { 0 };
	for (size_t i = 0; i < typed.count; i++) {
		const char *path = path_join(cwd, typed.list[i]), *parent = realpath(path_parent(path), NULL);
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

static bool is_named(const struct judge *j, const struct step *step)
{
	for (size_t i = 0; i < j->only.count; i++)
		if (!strcmp(step->path, j->only.list[i]))
			return true;
	return false;
}

static bool is_protected(const struct judge *j, const struct step *step)
{
	return !is_named(j, step) && guard_checks(protected_guard(&j->protection, step), step->host.mode);
}

static bool touches_image_store(const struct judge *j, const struct step *step)
{
	return !is_named(j, step) && image_store_is_affected(&j->image_stores, step->path, step->wanted.mode);
}

static bool has(const json_t *set, const char *path)
{
	return json_object_get(set, path);
}

static bool will_be_empty(const struct judge *j, const char *path)
{
	AUTO_DIR dir = fdopendir(open_exactly(path, O_DIRECTORY));
	for (const struct dirent *entry; (entry = directory_next(dir));)
		if (!has(j->gone, path_join(path, entry->d_name)))
			return false;
	return dir && !has(j->filled, path);
}

static bool is_as_guest_found_it(const struct step *step)
{
	const struct layer_state *base = &step->change.entry.base;
	if (S_ISDIR(step->host.mode))
		return S_ISDIR(base->mode) || S_ISDIR(step->wanted.mode);
	if (base->size == UINT64_MAX)
		return false;
	if (step->change.entry.flags & LAYER_INDEX && step->host.mode) {
		struct layer_state listed = git_index_of_host(step->path);
		return contents_equal(&listed, base);
	}
	/* An apply may have been interrupted between removing one kind of file and making another. */
	bool half_done = !step->host.mode && S_ISDIR(base->mode) != S_ISDIR(step->wanted.mode);
	return half_done || states_equal(&step->host, base);
}

/* Whether root is to give a file in a root tree other owners than those of `host`. */
static bool changes_owner(const struct judge *j, const struct layer_entry *entry, const struct statx *host)
{
	if (!j->review->store.roots[entry->root].keeps_owners || !entry->mode || geteuid())
		return false;
	if (entry->uid == LAYER_OWN_ID || entry->gid == LAYER_OWN_ID)
		return false;
	return !host->stx_mode || host->stx_uid != entry->uid || host->stx_gid != entry->gid;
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
	step->sets_owner = changes_owner(j, entry, &st);
	bool sets_mode = !states_equal(&step->host, &step->wanted);
	if (!sets_mode && !step->sets_owner)
		return;
	bool newly_runs = step->wanted.mode & 0111 && !(step->host.mode & 0111);
	if ((newly_runs || step->sets_owner) && is_protected(j, step))
		step->verdict = STEP_PROTECTED;
	else if (sets_mode && (step->host.mode ^ entry->base.mode) & APPLIED_MODE_BITS)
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
	if (err && !no_parent) {
		error_set("cannot read \"%s\": %s; leave it out with --except", step->path, strerror(-err));
		return false;
	}
	step->sets_owner = changes_owner(j, &step->change.entry, &st);
	step->host_inode = st.stx_ino;
	step->host_stamp = stamp_of_content(&st);
	step->keeps_file = S_ISDIR(step->host.mode) && S_ISDIR(step->wanted.mode);
	step->sets_time = true;
	bool stays = S_ISDIR(step->host.mode) && !S_ISDIR(step->wanted.mode) && !will_be_empty(j, step->path);
	if (!err && states_equal(&step->host, &step->wanted)) {
		step->verdict = step->sets_owner ? STEP_WRITE : STEP_DONE;
		step->keeps_file = step->has_guests_bytes = true;
		/* An apply may have been interrupted before it set a directory's time. */
		step->sets_time = S_ISDIR(step->host.mode);
		return true;
	}
	if (err || !is_as_guest_found_it(step) || (stays && step->wanted.mode))
		step->verdict = STEP_CONFLICT;
	else if (stays) /* it holds what the guest did not see, or what is not to be applied */
		return false;
	protected_judge(&j->protection, step, is_named(j, step));
	if (touches_image_store(j, step))
		step->verdict = STEP_PROTECTED;
	if (step->verdict != STEP_WRITE)
		return true;
	if (!step->wanted.mode)
		json_object_set_new_nocheck(j->gone, step->path, json_true());
	else
		json_object_set_new_nocheck(j->filled, step->site, json_true());
	if (S_ISDIR(step->wanted.mode) && !step->keeps_file)
		json_object_set_new_nocheck(j->made, step->path, json_true());
	return true;
}

/* A file of the store keeps its attributes, and gets no other name, through which a guest could write it. */
static void spare_image_store(struct step *step)
{
	if (step->verdict != STEP_DONE)
		step->verdict = STEP_PROTECTED;
	step->has_guests_bytes = step->sets_time = false;
	step->xattrs = (struct layer_entry){ 0 };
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
	if (same || entry->flags & LAYER_UNCHANGED)
		judge_attributes(j, step);
	else if (!judge_content(j, step))
		return false;
	if (touches_image_store(j, step))
		spare_image_store(step);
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
		if (step->guarded || (step->keeps_file && !step->has_guests_bytes))
			continue;
		if (!file->source || (step->keeps_file && !file->source->keeps_file))
			file->source = step;
	}
	for (struct step *step = steps; step < end; step++) {
		const struct linked_file *file = &files[step->change.first_name];
		step->stays_saved |= file->names_left > 0;
		if (!file->source || file->source == step || step->guarded ||
		    step->verdict == STEP_PROTECTED || step->verdict == STEP_CONFLICT)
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

/* Two grants that show one host file in different places of one run may each have changed it. */
static void refuse_rival_steps(struct review *review)
{
	struct step *last = NULL;
	for (size_t i = 0; i < review->count; i++) {
		struct step *step = review->by_path[i];
		if (step->verdict != STEP_WRITE || step->keeps_file)
			continue;
		if (!last || strcmp(last->path, step->path) != 0)
			last = step;
		else if (!states_equal(&last->wanted, &step->wanted))
			step->verdict = STEP_CONFLICT;
		else
			*step = (struct step){ step->change, step->path, step->site, .keeps_file = true,
					       .verdict = STEP_DONE };
	}
}

static void judge_chosen(struct judge *j, const struct changes *changes)
{
	struct review *review = j->review;
	const struct change *end = changes->list + changes->count;
	for (const struct change *change = changes->list; change < end && !error_status(); change++) {
		struct step step = { *change, change_host_path(&review->store, change) };
		if (!step.path || change->entry.flags & LAYER_XATTRS ||
		    path_below(step.path, review->store.location) ||
		    !is_chosen(j, step.path, S_ISDIR(change->entry.mode)))
			continue;
		if (change + 1 < end && change[1].entry.flags & LAYER_XATTRS)
			step.xattrs = change[1].entry;
		/* A directory that is only on the way to what was chosen is made if need be, and no more. */
		if (change->entry.flags & LAYER_UNCHANGED && !is_chosen(j, step.path, false))
			continue;
		if (judge_step(j, &step))
			*APPEND(review->steps, review->count) = step;
	}
}

int review_make(struct review *review, const char *path, enum store_use use,
		const struct changes_options *options)
{
	*review = (struct review){ .cwd = getcwd(NULL, 0) ?: "/" };
	if (store_open(&review->store, path, use))
		return -1;
	struct changes changes = store_changes(&review->store);
	git_indexes_compare(&review->store, &changes, use);
	changes_find_links(&changes);
	struct judge j = { review,
			   protection_begin(review, &changes),
			   resolve_all(review->cwd, options->only),
			   resolve_all(review->cwd, options->except),
			   image_store_places(),
			   json_object(),
			   json_object(),
			   json_object() };
	judge_chosen(&j, &changes);
	sort_by_path(review);
	refuse_rival_steps(review);
	databases_find_conflicts(review);
	protected_keep_origins(review, false);
	plan_links(&j, &changes);
	for (size_t i = 0; use == STORE_SHOW && i < review->count; i++)
		protected_conceal(&review->steps[i]);
	return error_status();
}

const struct step *review_find(const struct review *review, const char *path)
{
	const struct step *key = &(struct step){ .path = path };
	struct step **found = bsearch(&key, review->by_path, review->count, sizeof(void *), compare_paths);
	return found ? *found : NULL;
}
