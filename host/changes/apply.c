/* Writes a review's steps to the host, in an order that loses nothing if it is cut short, even by a power
 * failure: draft every new file, flush, move the drafts into place, delete, flush, and only then strike the
 * entries from the layer. An apply that was interrupted can be run again. */

#include <signal.h>
#include <stdio.h>

#include "common/protocol/stamp.h"
#include "host/changes/draft.h"
#include "host/changes/protected.h"
#include "host/changes/review.h"
#include "host/changes/staging.h"
#include "host/error.h"
#include "host/path.h"
#include "host/protection/credentials.h"
#include "host/protection/facts.h"
#include "host/protection/pointers.h"
#include "hostfilter/host.h"

/* Whether a guarded file is harmless depends on the files around it, so it is judged when those are in place,
 * and an index when all the others are. A renamed file loses its old name only once it has the new one. */
enum phase { PHASE_PLAIN, PHASE_GUARDED, PHASE_INDEX, PHASE_DELETIONS, PHASE_COUNT };

/* A file system that is to be flushed. */
struct disk {
	uint64_t device;
	int fd;
};

struct applier {
	struct review *review;
	const char *staging; /* the name of the directories that hold the drafts */
	struct disk *disks;
	size_t disk_count;
	sigset_t deferred; /* signals that wait until the drafts have been removed */
};

/* Whether it adds, replaces or removes a name. */
static bool changes_name(const struct step *step)
{
	if (step->guarded)
		return step->guarded->may_write;
	return step->verdict == STEP_WRITE && !step->keeps_file;
}

static bool needs_draft(const struct step *step)
{
	return changes_name(step) && step->wanted.mode;
}

static bool is_taken(const struct step *step)
{
	return step->verdict == STEP_WRITE || step->verdict == STEP_DONE;
}

static char *draft_path(const struct applier *a, const struct step *step)
{
	return text_of("%s/%s/%td", step->site[1] ? step->site : "", a->staging, step - a->review->steps);
}

static void defer_signals(struct applier *a)
{
	static const int ending[] = { SIGHUP, SIGINT, SIGTERM };
	sigset_t blocked;
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	sigemptyset(&a->deferred);
	for (size_t i = 0; i < ARRAY_SIZE(ending); i++) {
		struct sigaction action;
		if (!sigaction(ending[i], NULL, &action) && action.sa_handler == SIG_DFL &&
		    !sigismember(&blocked, ending[i]))
			sigaddset(&a->deferred, ending[i]);
	}
	sigprocmask(SIG_BLOCK, &a->deferred, NULL);
}

/* Returns -1 with an error recorded if a step has failed or a signal has come. */
static int check(const struct applier *a, const struct step *step, int err)
{
	sigset_t pending;
	sigpending(&pending);
	sigandset(&pending, &pending, &a->deferred);
	if (!err && sigisemptyset(&pending))
		return error_status();
	if (err == -ESTALE)
		return error_set(
			"conflict: %s has just changed on the host; leave it out with --except, and apply "
			"again for the rest",
			path_relative(step->path, a->review->cwd));
	return error_set("cannot write \"%s\": %s; mend that or use --except, and apply again for the rest",
			 step->path, strerror(err ? -err : EINTR));
}

/* A directory that cannot be read has no descriptor, and then every file system is flushed. */
static void note_disk(struct applier *a, const char *site)
{
	AUTO_FD dir = open_parent(text_of("%s/.", site[1] ? site : ""));
	struct statx st;
	if (dir < 0)
		return;
	bool known = host_statx(dir, "", &st);
	uint64_t device = (uint64_t)st.stx_dev_major << 32 | st.stx_dev_minor;
	for (size_t i = 0; i < a->disk_count; i++)
		known |= a->disks[i].device == device;
	if (!known)
		*APPEND(a->disks, a->disk_count) =
			(struct disk){ device, host_openat(dir, ".", O_RDONLY | O_DIRECTORY, 0) };
}

static int flush(struct applier *a)
{
	for (const struct disk *disk = a->disks; disk < a->disks + a->disk_count; disk++) {
		int err = disk->fd < 0 ? 0 : host_syncfs(disk->fd);
		if (disk->fd < 0)
			sync();
		if (err)
			return error_set(
				"cannot flush the changes to the disk: %s; \"%s\" still has them all",
				strerror(-err), a->review->store.path);
	}
	return 0;
}

static int prepare_sites(struct applier *a)
{
	struct staging_site *sites = NULL;
	size_t count = 0;
	json_t *flushed = json_object(), *index_of = json_object();
	for (const struct step *step = a->review->steps; step < a->review->steps + a->review->count; step++) {
		if ((is_taken(step) || changes_name(step)) && !json_object_get(flushed, step->site)) {
			json_object_set_new_nocheck(flushed, step->site, json_true());
			note_disk(a, step->site);
		}
		if (!changes_name(step))
			continue;
		if (!json_object_get(index_of, step->site)) {
			json_object_set_new_nocheck(index_of, step->site, json_integer((json_int_t)count));
			APPEND(sites, count)->path = step->site;
		}
		if (sites)
			sites[json_integer_value(json_object_get(index_of, step->site))].has_drafts |=
				needs_draft(step);
	}
	a->staging = staging_begin(&a->review->store, sites, count);
	return a->staging ? 0 : -1;
}

/* Where a link cannot be made, as across file systems, it is a copy. */
static int make_draft(const struct applier *a, const struct step *step)
{
	const struct step *twin = step->link_to;
	char *path = draft_path(a, step);
	int err = 0;
	if (!twin || draft_link(needs_draft(twin) ? draft_path(a, twin) : twin->path, path))
		err = draft_make(a->review, step, path);
	free(path);
	return err;
}

/* The review may have been a while ago. */
static int check_host_file(const struct step *step, int dir, const char *name)
{
	struct statx st;
	if (!step->host.mode || S_ISDIR(step->host.mode))
		return 0;
	bool same = !host_statx(dir, name, &st) && st.stx_ino == step->host_inode &&
		    st.stx_mode == step->host.mode && stamp_of_content(&st) == step->host_stamp;
	return same ? 0 : -ESTALE;
}

static int move_draft(const char *draft, int dir, const char *name, bool replaces)
{
	AUTO_FD from = open_parent(draft);
	if (from < 0)
		return from;
	int err = host_renameat2(from, basename(draft), dir, name, replaces ? 0 : RENAME_NOREPLACE);
	if (err == -EINVAL &&
	    host_statx(dir, name, &(struct statx){ 0 }) == -ENOENT) /* NFS has no such flag */
		err = host_renameat2(from, basename(draft), dir, name, 0);
	return err == -EEXIST ? -ESTALE : err;
}

static int change_name(const struct applier *a, const struct step *step)
{
	const char *name = basename(step->path);
	AUTO_FD dir = open_parent(step->path);
	if (dir < 0)
		return dir;
	mode_t old = step->host.mode, new = step->wanted.mode;
	bool replaces = old && new && !S_ISDIR(old) && !S_ISDIR(new);
	int err = check_host_file(step, dir, name);
	if (!err && old && !replaces)
		err = host_unlinkat(dir, name, S_ISDIR(old) ? AT_REMOVEDIR : 0);
	if (!err && new) {
		char *draft = draft_path(a, step);
		err = move_draft(draft, dir, name, replaces);
		free(draft);
	}
	if (!err && new && step->secret && !step->guarded) /* the guest wrote it, so later runs show it */
		credential_disclose(dir, name);
	return err;
}

static int change_guarded_name(const struct applier *a, struct step *step)
{
	protected_settle(a->review, step);
	if (error_status() || !step->guarded->passed.mode)
		return 0;
	if (step->guarded->left_checkout) {	/* the guest still knows the files that it tracked */
		credentials_forget_disclosed(); /* the review could not record them */
		credentials_disclose_tracked(checkout_of_repository(path_parent(step->guarded->origin)));
	}
	return make_draft(a, step) ?: change_name(a, step);
}

/* What lies in a directory that a file replaces comes just before that file's step, and cannot wait. */
static enum phase *plan_phases(const struct review *review)
{
	enum phase *phases = must_have(calloc(review->count + 1, sizeof *phases));
	const char *replaced = NULL;
	for (size_t i = review->count; i--;) {
		const struct step *step = &review->steps[i];
		if (step->guarded)
			phases[i] = step->guarded->check == CHECK_INDEX ? PHASE_INDEX : PHASE_GUARDED;
		else if (!step->wanted.mode && !(replaced && path_below(step->path, replaced)))
			phases[i] = PHASE_DELETIONS;
		if (S_ISDIR(step->host.mode) && needs_draft(step))
			replaced = step->path;
	}
	return phases;
}

static int make_drafts(struct applier *a)
{
	bool drafted = false;
	for (const struct step *step = a->review->steps; step < a->review->steps + a->review->count; step++) {
		if (!needs_draft(step) || step->guarded)
			continue;
		if (check(a, step, make_draft(a, step)))
			return -1;
		drafted = true;
	}
	return drafted ? flush(a) : 0;
}

static int change_names(struct applier *a)
{
	enum phase *phases = plan_phases(a->review);
	for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
		if (phase == PHASE_DELETIONS)
			protected_keep_origins(a->review, true);
		for (size_t i = 0; i < a->review->count && !error_status(); i++) {
			struct step *step = &a->review->steps[i];
			if (phases[i] == phase && changes_name(step))
				check(a, step,
				      step->guarded ? change_guarded_name(a, step) : change_name(a, step));
		}
	}
	free(phases);
	return error_status();
}

/* A directory gets its time and its mode after all that is in it. */
static int set_attributes(struct applier *a)
{
	for (size_t i = a->review->count; i-- && !error_status();) {
		const struct step *step = &a->review->steps[i];
		if (is_taken(step) && step->wanted.mode &&
		    (!changes_name(step) || S_ISDIR(step->wanted.mode)))
			check(a, step, attributes_apply(a->review, step));
	}
	return error_status();
}

static int write_files(struct applier *a)
{
	const struct store *store = &a->review->store;
	defer_signals(a);
	int err = prepare_sites(a) ?: make_drafts(a) ?: change_names(a);
	staging_undo(store);
	if (!err)
		err = set_attributes(a);
	if (err)
		staging_forget(store);
	sigprocmask(SIG_UNBLOCK, &a->deferred, NULL);
	if (!err)
		err = flush(a);
	staging_forget(store);
	return err;
}

/* An entry that stays although all or a part of it was written becomes a change to what the host has now. */
static int strike(const struct store *store, struct step *step)
{
	struct layer_entry *entry = &step->change.entry;
	const struct guarded_file *file = step->guarded;
	bool on_host = is_taken(step) && !file && (!step->keeps_file || step->has_guests_bytes);
	if (is_taken(step) && !step->stays_saved)
		entry->flags |= LAYER_APPLIED;
	else if (file && file->may_write && file->passed.mode)
		entry->base = state_of_bytes(file->passed.mode, file->passed.bytes, file->passed.size);
	else if (on_host && !(entry->flags & LAYER_UNCHANGED))
		entry->base = step->wanted;
	else
		return 0;
	return store_amend(store, store->current, &step->change);
}

int review_apply(struct review *review)
{
	umask(0);
	facts_enable_writing();
	if (write_files(&(struct applier){ review }))
		return -1;
	int err = 0;
	for (size_t i = 0; i < review->count && !err; i++)
		err = strike(&review->store, &review->steps[i]);
	if (!err && review->count)
		err = host_fsync(review_layer(review));
	return err ? error_set("cannot write in \"%s\": %s; apply again", review->store.path, strerror(-err))
		   : 0;
}
