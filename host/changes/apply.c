/* --apply-changes, in an order that loses nothing if it is cut short, even by a power failure: draft every
 * new file, flush, move the drafts into place and delete, flush, and only then strike the entries from the
 * layer. An apply that was interrupted can be run again. */
#include <signal.h>
#include <stdio.h>

#include "common/protocol/stamp.h"
#include "host/changes/draft.h"
#include "host/changes/staging.h"
#include "host/path.h"
#include "host/say.h"
#include "hostfilter/host.h"

/* A file system that is to be flushed. */
struct disk {
	uint64_t device;
	int fd;
};

struct applier {
	struct review review;
	const char *staging; /* the name of the directories that hold the drafts */
	struct disk *disks;
	size_t disk_count;
	sigset_t deferred; /* signals that wait until the drafts have been removed */
};

/* Whether it adds, replaces or removes a name. */
static bool changes_name(const struct step *step)
{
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
	return text_of("%s/%s/%td", step->site[1] ? step->site : "", a->staging, step - a->review.steps);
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

/* Ends the process, tidily, if a step has failed or a signal has come. */
static void check(struct applier *a, const struct step *step, int err)
{
	sigset_t pending;
	sigpending(&pending);
	sigandset(&pending, &pending, &a->deferred);
	if (!err && sigisemptyset(&pending))
		return;
	staging_abandon(&a->review.store);
	sigprocmask(SIG_UNBLOCK, &a->deferred, NULL);
	if (err == -ESTALE)
		fatal("conflict: %s has just changed on the host; leave it out with --except, and apply "
		      "again "
		      "for the rest",
		      review_short_path(&a->review, step));
	fatal("cannot write \"%s\": %s; mend that or use --except, and apply again for the rest", step->path,
	      strerror(-err));
}

/* A directory that cannot be read has no descriptor, and then every file system is flushed. */
static void note_disk(struct applier *a, const char *site)
{
	int dir = open_parent(text_of("%s/.", site[1] ? site : ""));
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
	close(dir);
}

static void flush(struct applier *a)
{
	for (const struct disk *disk = a->disks; disk < a->disks + a->disk_count; disk++) {
		int err = disk->fd < 0 ? 0 : host_syncfs(disk->fd);
		if (disk->fd < 0)
			sync();
		if (err) {
			staging_abandon(&a->review.store);
			fatal("cannot flush the changes to the disk: %s; \"%s\" still has them all",
			      strerror(-err), a->review.store.path);
		}
	}
}

static void prepare_sites(struct applier *a)
{
	struct staging_site *sites = NULL;
	size_t count = 0;
	json_t *flushed = json_object(), *index_of = json_object();
	for (const struct step *step = a->review.steps; step < a->review.steps + a->review.count; step++) {
		if (is_taken(step) && !json_object_get(flushed, step->site)) {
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
	a->staging = staging_begin(&a->review.store, sites, count);
}

/* Where a link cannot be made, as across file systems, it is a copy. */
static int make_draft(const struct applier *a, const struct step *step)
{
	const struct step *twin = step->link_to;
	char *path = draft_path(a, step);
	int err = 0;
	if (!twin || draft_link(needs_draft(twin) ? draft_path(a, twin) : twin->path, path))
		err = draft_make(&a->review, step, path);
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
	int from = open_parent(draft);
	if (from < 0)
		return from;
	int err = host_renameat2(from, basename(draft), dir, name, replaces ? 0 : RENAME_NOREPLACE);
	if (err == -EINVAL &&
	    host_statx(dir, name, &(struct statx){ 0 }) == -ENOENT) /* NFS has no such flag */
		err = host_renameat2(from, basename(draft), dir, name, 0);
	close(from);
	return err == -EEXIST ? -ESTALE : err;
}

static int change_name(const struct applier *a, const struct step *step)
{
	const char *name = basename(step->path);
	int dir = open_parent(step->path);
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
	close(dir);
	return err;
}

static void write_files(struct applier *a)
{
	const struct step *steps = a->review.steps, *end = steps + a->review.count;
	bool drafted = false;
	defer_signals(a);
	prepare_sites(a);
	for (const struct step *step = steps; step < end; step++) {
		if (needs_draft(step)) {
			check(a, step, make_draft(a, step));
			drafted = true;
		}
	}
	if (drafted)
		flush(a);
	for (const struct step *step = steps; step < end; step++)
		if (changes_name(step))
			check(a, step, change_name(a, step));
	staging_undo(&a->review.store);
	/* A directory gets its time and its mode after all that is in it. */
	for (size_t i = a->review.count; i--;) {
		const struct step *step = &steps[i];
		if (is_taken(step) && step->wanted.mode &&
		    (!changes_name(step) || S_ISDIR(step->wanted.mode)))
			check(a, step, attributes_apply(&a->review, step));
	}
	sigprocmask(SIG_UNBLOCK, &a->deferred, NULL);
	flush(a);
	staging_forget(&a->review.store);
}

static void strike_all(struct review *review)
{
	const struct store *store = &review->store;
	int err = 0;
	for (struct step *step = review->steps; !err && step < review->steps + review->count; step++) {
		if (is_taken(step) && !step->awaits_link) {
			step->change.entry.flags |= LAYER_APPLIED;
			err = store_amend(store, store->current, &step->change);
		}
	}
	if (!err && review->count)
		err = host_fsync(review_layer(review));
	if (err)
		fatal("cannot write in \"%s\": %s; apply again", store->path, strerror(-err));
}

static void stop_at_conflicts(const struct review *review)
{
	size_t conflicts = 0;
	for (const struct step *step = review->steps; step < review->steps + review->count; step++) {
		if (step->verdict == STEP_CONFLICT) {
			say("conflict: %s has changed on the host since the guest saw it",
			    review_short_path(review, step));
			conflicts++;
		}
	}
	if (conflicts)
		fatal("nothing was applied; leave out each conflict with --except");
}

void changes_apply(const struct changes_options *options, bool quiet)
{
	struct applier a = { review_make(options->apply, STORE_APPLY, options) };
	size_t written = 0;
	stop_at_conflicts(&a.review);
	for (const struct step *step = a.review.steps; step < a.review.steps + a.review.count; step++) {
		const char *shown = review_short_path(&a.review, step);
		if (step->verdict == STEP_PROTECTED)
			say("skipped %s, which the host may run unasked; read it, then apply it with "
			    "--only %s",
			    shown, shown);
		written += step->verdict == STEP_WRITE;
	}
	umask(0);
	write_files(&a);
	strike_all(&a.review);
	if (!quiet)
		printf("applied %zu change%s\n", written, written == 1 ? "" : "s");
}
