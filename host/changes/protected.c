/* Judges the protected files of a review with the code that serves a writable grant. That code writes what it
 * lets pass, so it is given copies in a temporary directory. */
#include "host/changes/protected.h"

#include <stdio.h>

#include "host/config/account.h"
#include "host/config/checkout.h"
#include "host/error.h"
#include "host/path.h"
#include "host/protection/credentials.h"
#include "host/protection/git_settings.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "host/protection/settle.h"
#include "hostfilter/host.h"

enum { FILE_BYTES_MAX = 16 << 20 };

struct directory_move {
	const struct root *root; /* that holds `from` */
	const char *from, *to;
	/* The new name has no rule, and the old one has none or is a repository's, so protected files mean no
	 * more than they did; and the new one is vacant, so they point to nothing that was there before. */
	bool plain;
};

static struct guard guard_at(const struct protection *p, const struct root *root, const char *path)
{
	const char *rest = path_below(path, root->source);
	return rest && *rest ? scan_guard(&p->scan, root->source, rest) : (struct guard){ 0 };
}

/* The move of the nearest directory above `path` that has one, or NULL. */
static const struct directory_move *move_above(const struct protection *p, const char *path)
{
	const json_t *found = NULL;
	for (size_t length = strlen(path); p->move_count && !found && length--;)
		if (path[length] == '/')
			found = json_object_getn(p->moved, path, length);
	return found ? &p->moves[json_integer_value(found)] : NULL;
}

static const char *path_before(const struct directory_move *move, const char *path)
{
	return path_rebase(path, move->to, move->from);
}

static bool is_plain_directory(struct guard guard)
{
	return guard.zone == ZONE_PROJECT && !guard.directory && guard.check <= CHECK_SYMLINK &&
	       guard.secret != SECRET_TREE;
}

static void note_move(struct protection *p, const struct change *change, const char *to)
{
	const struct store *store = &p->review->store;
	struct directory_move move = { .to = to };
	move.from = change_origin(store, &change[1].entry, &move.root);
	const struct directory_move *outer = move_above(p, to);
	if (!move.from || (outer && !strcmp(path_before(outer, to), move.from)))
		return;
	json_object_set_new_nocheck(p->moved, to, json_integer((json_int_t)p->move_count));
	move.plain = !path_mode(to, AT_SYMLINK_NOFOLLOW) &&
		     (is_plain_directory(guard_at(p, move.root, move.from)) || is_git_directory(move.from)) &&
		     is_plain_directory(guard_at(p, &store->roots[change->entry.root], to));
	*APPEND(p->moves, p->move_count) = move;
}

/* Whether a file was in a repository before a move that takes the repository's rules along. */
static bool moves_with_repository(const struct directory_move *move, const char *path)
{
	if (!move || !move->plain || !path_mode(path_before(move, path), AT_SYMLINK_NOFOLLOW))
		return false;
	for (const char *above = path_before(move, path); path_below(above, move->from) && above[1];
	     above = path_parent(above))
		if (is_git_directory(above))
			return true;
	return false;
}

/* A pointer may lie beside any change or above it, under a directory's new name or its old one. A new HEAD
 * may make a repository of its directory. */
static void scan_change(struct protection *p, const struct change *change, const char *path)
{
	scan_directory(&p->scan, path_parent(path));
	const struct directory_move *move = move_above(p, path);
	if (move && strlen(path_before(move, path)) < PATH_MAX)
		scan_directory(&p->scan, path_parent(path_before(move, path)));
	if (change->entry.mode && !strcmp(basename(path), "HEAD") && !moves_with_repository(move, path))
		scan_head(&p->scan, path);
}

struct protection protection_begin(const struct review *review, const struct changes *changes)
{
	struct protection p = { review, scan_begin(account_of_caller().home), json_object() };
	const struct store *store = &review->store;
	const struct change *end = changes->list + changes->count;
	for (const struct root *root = store->roots; root < store->roots + store->root_count; root++)
		if (root->source)
			scan_grant(&p.scan, root->source);
	for (const struct change *change = changes->list; change < end; change++) {
		const char *path = change_host_path(store, change);
		if (!path || strlen(path) >= PATH_MAX)
			continue;
		scan_change(&p, change, path);
		if (S_ISDIR(change->entry.mode) && change + 1 < end && change[1].entry.flags & LAYER_XATTRS)
			note_move(&p, change, path);
	}
	return p;
}

/* What a renamed directory's settings and symlinks point to is protected under its new name too. */
struct guard protected_guard(const struct protection *p, const struct step *step)
{
	struct guard guard = guard_at(p, &p->review->store.roots[step->change.entry.root], step->path);
	for (const struct directory_move *move = move_above(p, step->path); move;
	     move = move_above(p, move->to)) {
		if (!move->plain)
			continue;
		struct guard old = guard_at(p, move->root, path_before(move, step->path));
		bool disagree =
			guard.check > CHECK_SYMLINK && old.check > CHECK_SYMLINK && guard.check != old.check;
		guard.check = disagree ? CHECK_SAME : MAX(guard.check, old.check);
		guard.secret = MAX(guard.secret, old.secret);
	}
	return guard;
}

static struct version read_host(const char *path)
{
	AUTO_FD dir = open_parent(path);
	return version_read(dir, basename(path), FILE_BYTES_MAX);
}

static bool has_tokens(const struct version *file)
{
	return S_ISREG(file->mode) && git_settings_filter(file);
}

/* A directory in place of a protected symlink would get the trust that the symlink's target had. */
static bool replaces_symlink(const struct protection *p, const struct step *step)
{
	bool found = S_ISLNK(step->host.mode);
	for (const struct directory_move *move = move_above(p, step->path); move;
	     move = move_above(p, move->to))
		found |=
			move->plain && S_ISLNK(path_mode(path_before(move, step->path), AT_SYMLINK_NOFOLLOW));
	return found;
}

/* Whether a protected file stays trusted under its directory's new name. A path in it that leads upwards must
 * still lead to the same place. */
static bool moves_along(const struct protection *p, const struct directory_move *move,
			const struct step *step, const struct version *old)
{
	enum guard_check check = step->guarded->check;
	struct guard guard = guard_at(p, move->root, path_before(move, step->path));
	if (!move->plain || !old->bytes || !guard_checks(guard, old->mode) ||
	    MAX(guard.check, CHECK_SAME) != check)
		return false;
	bool has_paths = S_ISLNK(old->mode) || check != CHECK_SAME;
	if (!has_paths || !strcmp(path_parent(move->from), path_parent(move->to)))
		return true;
	return !memmem(old->bytes, old->size, "..", strlen(".."));
}

/* Finds the version that the guest's is judged against. Returns false if the file cannot be applied without
 * losing tokens. */
static bool find_trusted(const struct protection *p, struct step *step)
{
	struct guarded_file *file = step->guarded;
	const struct directory_move *move = move_above(p, step->path);
	if (move && !strcmp(move->from, move->to)) /* it has been moved back */
		move = NULL;
	if (file->check == CHECK_INDEX) { /* which is judged by what it tracks */
		file->left_checkout =
			moves_with_repository(move, step->path) && is_kept_apart(path_parent(step->path));
		if (file->left_checkout || (move && !move->plain))
			file->origin = path_before(move, step->path);
		return true;
	}
	file->trusted = file->host = read_host(step->path);
	struct version old = move ? read_host(path_before(move, step->path)) : (struct version){ 0 };
	if (!has_content(old.mode))
		return true;
	if (file->unprotected || moves_along(p, move, step, &old)) {
		file->trusted = old;
		return true;
	}
	file->origin = path_before(move, step->path);
	return file->check != CHECK_SETTINGS || !has_tokens(&old);
}

void protected_judge(const struct protection *p, struct step *step, bool named)
{
	struct guard guard = protected_guard(p, step);
	mode_t mode = step->wanted.mode;
	step->secret = guard.secret;
	if (S_ISDIR(mode) && !named && guard_checks(guard, S_IFLNK) && replaces_symlink(p, step))
		step->verdict = STEP_PROTECTED;
	bool checked = mode && !named && guard_checks(guard, mode);
	if (!checked && !guard_may_filter(guard, mode))
		return;
	struct guarded_file *file = step->guarded = must_have(calloc(1, sizeof *file));
	file->check = checked ? MAX(guard.check, CHECK_SAME) : CHECK_SETTINGS;
	file->unprotected = !checked;
	file->may_write = step->verdict == STEP_WRITE;
	if (!find_trusted(p, step)) {
		file->may_write = false;
		step->verdict = STEP_PROTECTED;
	} else if (checked || has_tokens(&file->trusted)) {
		protected_settle(p->review, step);
	} else {
		free(steal(step->guarded));
	}
}

static struct version read_guests(const struct review *review, const struct step *step)
{
	const struct layer_entry *entry = &step->change.entry;
	struct version guest = { entry->mode, .size = entry->size, .modified.tv_nsec = UTIME_NOW };
	if (has_content(entry->mode) && entry->size <= INDEX_BYTES_MAX)
		guest.bytes = scratch(content_of_change(review_layer(review), entry));
	return guest;
}

/* The copy is one that its owner can read, whatever the mode. */
static bool put_copy(int dir, const char *name, struct version version)
{
	version.mode |= S_IRUSR;
	const char *draft = version_draft(dir, &version);
	return draft && version_commit(dir, draft, name);
}

/* To apply, each of the layer's roots is a writable grant. */
static struct layout layout_of_roots(const struct store *store)
{
	struct layout layout = { 0 };
	for (const struct root *root = store->roots; root < store->roots + store->root_count; root++)
		if (root->source)
			*APPEND(layout.parts, layout.count) =
				(struct layout_part){ { VIEW_RW, root->path }, root->source };
	return layout;
}

/* Whether tokens that the guest never saw would be in plain sight in a merged file. */
static bool uncovers_tokens(int dir, const struct step *step, const struct version *merged)
{
	const char *filtered;
	return step->guarded->check == CHECK_SETTINGS && has_tokens(merged) &&
	       has_tokens(&step->guarded->trusted) &&
	       credential_inspect(dir, step->path, step->secret, &filtered) == FILE_SHOWN;
}

/* Returns whether all of the guest's version is harmless. `directory` is empty before and after. */
static bool settle_copies(const struct review *review, struct step *step, const char *directory,
			  const struct version *guest)
{
	struct guarded_file *file = step->guarded;
	const char *name = basename(step->path), *untrusted = text_of("%s" UNTRUSTED_SUFFIX, name);
	struct layout layout = layout_of_roots(&review->store);
	AUTO_FD dir = open_directory_exactly(directory);
	struct protected_file copy = { &layout,
				       dir,
				       step->path,
				       file->check,
				       .unprotected = file->unprotected,
				       .copies_path = directory };
	bool harmless = false;
	if ((!file->trusted.bytes || put_copy(dir, name, file->trusted)) &&
	    put_copy(dir, untrusted, *guest)) {
		harmless = settle(&copy) == SETTLED_PASSED;
		file->passed = version_read(dir, name, INDEX_BYTES_MAX);
	}
	if (uncovers_tokens(dir, step, &file->passed)) {
		harmless = false;
		file->passed = (struct version){ 0 };
	}
	host_unlinkat(dir, name, 0);
	host_unlinkat(dir, untrusted, 0);
	free(layout.parts);
	return harmless;
}

/* The copies may have tokens, so the store, which no guest sees, comes first. */
static const char *make_temporary_directory(const struct store *store)
{
	const char *directory = mkdtemp(text_of("%s/judged-XXXXXX", store->location));
	if (!directory)
		directory = mkdtemp(text_of("%s/sentry-judged-XXXXXX", P_tmpdir));
	if (!directory)
		error_set("cannot write in \"%s\" or in %s: %m", store->path, P_tmpdir);
	return directory;
}

/* An index is never merged, so it passes whole or not at all. One that is moved away from its checkout is
 * judged where it was. */
static bool judge_index(struct step *step, const struct version *guest)
{
	const struct guarded_file *file = step->guarded;
	const char *repository = path_parent(file->left_checkout ? file->origin : step->path);
	if (!S_ISREG(guest->mode) ||
	    index_would_uncover(checkout_of_repository(repository), repository, guest))
		return false;
	step->guarded->passed = *guest;
	return true;
}

static bool judge_version(const struct review *review, struct step *step, const struct version *guest)
{
	const struct version *trusted = &step->guarded->trusted;
	if (error_status() || !guest->bytes || (has_content(trusted->mode) && !trusted->bytes))
		return false;
	if (step->guarded->check == CHECK_INDEX)
		return judge_index(step, guest);
	const char *directory = make_temporary_directory(&review->store);
	if (!directory)
		return false;
	bool harmless = settle_copies(review, step, directory, guest);
	rmdir(directory);
	return harmless;
}

void protected_settle(const struct review *review, struct step *step)
{
	struct guarded_file *file = step->guarded;
	struct version guest = read_guests(review, step);
	file->passed = (struct version){ 0 };
	bool harmless = judge_version(review, step, &guest);
	if (harmless && file->passed.bytes)
		file->passed.mode = guest.mode;
	bool same_mode = !harmless || !((guest.mode ^ file->host.mode) & APPLIED_MODE_BITS);
	bool on_host = version_same(&file->passed, &file->host) && same_mode;
	if (on_host || !file->passed.bytes)
		file->passed = (struct version){ 0 };
	if (!harmless)
		step->verdict = STEP_PROTECTED;
	else if (on_host)
		step->verdict = STEP_DONE;
	else
		step->verdict = file->may_write ? STEP_WRITE : STEP_CONFLICT;
}

void protected_keep_origins(struct review *review, bool indexes)
{
	struct step *end = review->steps + review->count;
	for (const struct step *kept = review->steps; kept < end; kept++) {
		if (kept->verdict != STEP_PROTECTED || !kept->guarded || !kept->guarded->origin)
			continue;
		if ((kept->guarded->check == CHECK_INDEX) != indexes)
			continue;
		const char *directory = path_parent(kept->guarded->origin);
		bool is_repository = is_git_directory(directory);
		for (struct step *step = review->steps; step < end; step++) {
			bool removes = step->verdict == STEP_WRITE && !step->keeps_file && !step->guarded;
			bool splits =
				is_repository && !step->wanted.mode && path_below(step->path, directory);
			if (removes && (splits || path_below(kept->guarded->origin, step->path)))
				step->verdict = STEP_PROTECTED;
			if (path_below(kept->path, step->path)) /* the directory's entry records the move */
				step->stays_saved = true;
		}
	}
}

/* A file that the guest never saw may be one that --hide named. */
void protected_conceal(struct step *step)
{
	if (step->verdict == STEP_DONE || step->keeps_file || !has_content(step->host.mode))
		return;
	AUTO_FD dir = open_parent(step->path);
	const char *filtered = "";
	enum visibility visibility = credential_inspect(dir, step->path, step->secret, &filtered);
	if (visibility == FILE_SHOWN && step->change.entry.base.mode)
		return;
	step->host_as_shown = visibility == FILE_FILTERED && step->change.entry.base.mode ? filtered : "";
	step->host = state_of_bytes(step->host.mode, step->host_as_shown, strlen(step->host_as_shown));
}
