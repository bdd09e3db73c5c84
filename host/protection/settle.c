/* Decides for each kind of protected file what is harmless. The host only ever gets a copy that this process
 * has judged and written, since the guest may still be able to write the original. */
#include "host/protection/settle.h"

#include <jansson.h>
#include <sha2.h>

#include "host/alloc.h"
#include "host/path.h"
#include "host/protection/credentials.h"
#include "host/protection/facts.h"
#include "host/protection/pending.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "hostfilter/host.h"

enum { FILE_BYTES_MAX = 16 << 20, REMEMBERED_BYTES_MAX = 64 << 20 };

/* The commands of a rebase's todo list but exec, with a space on both sides of each. */
static const char todo_commands[] =
	" pick p reword r edit e squash s fixup f drop d break b label l reset t merge m"
	" update-ref u noop ";

/* For each path, the mode and bytes of a file that the host had in this run, and whether the guest removed
 * it. */
static json_t *remembered;
static size_t remembered_bytes;

bool is_writable(const struct layout *layout, const char *path)
{
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++)
		if (part->entry.kind == VIEW_RW && path_below(path, part->source))
			return true;
	return false;
}

static void remember(const char *path, const struct version *version, bool removed)
{
	size_t cost = version->size + strlen(path) + PAGE_BYTES / 8;
	if (!version->bytes || remembered_bytes + cost > REMEMBERED_BYTES_MAX)
		return;
	remembered = remembered ?: json_object();
	remembered_bytes += cost;
	json_t *bytes = json_stringn_nocheck(version->bytes, version->size);
	json_object_set_new_nocheck(remembered, path, json_pack("[iob]", version->mode, bytes, removed));
}

static struct version recall(const char *path, bool *removed)
{
	struct version version = { .modified.tv_nsec = UTIME_NOW };
	int was_removed = false;
	json_unpack(json_object_get(remembered, path), "[is%b]", &version.mode, &version.bytes, &version.size,
		    &was_removed);
	*removed = was_removed;
	return version;
}

/* The checkout whose files an index in `repository` speaks for. One that is kept apart has no pointer back.
 */
static const char *checkout_served_by(const struct layout *layout, const char *repository)
{
	const char *top = checkout_of_repository(repository);
	for (size_t i = 0; i < layout->count && !top; i++) {
		const char *granted = layout->parts[i].entry.kind == VIEW_RW
					      ? checkout_around(layout->parts[i].source)
					      : NULL;
		if (granted && !strcmp(repository_of_checkout(granted) ?: "", repository))
			top = granted;
	}
	return top ? scratch(realpath(top, NULL)) : NULL;
}

/* That a guest has removed this version from the place of `file`, in this very checkout. NULL outside a
 * checkout, or for a file that is judged by what it says. */
static const char *fact_of_removal(const struct protected_file *file, const struct version *version)
{
	char hash[SHA256_DIGEST_STRING_LENGTH];
	const char *top = checkout_around(scratch_parent(file->path));
	struct statx st;
	if (file->check != CHECK_SAME || !version->bytes || !top || host_statx(AT_FDCWD, top, &st))
		return NULL;
	return scratch(text_of("removed %s %o %s %s", file_identity(&st), version->mode & (S_IFMT | 0111),
			       SHA256Data((const uint8_t *)version->bytes, version->size, hash), file->path));
}

void settle_remember(const struct protected_file *file)
{
	const char *directory = scratch_parent(file->path);
	if (file->check == CHECK_INDEX) {
		credentials_disclose_tracked(checkout_served_by(file->layout, directory));
		return;
	}
	if (file->check == CHECK_GIT_FILE)
		credentials_disclose_tracked(directory);
	const char *filtered;
	struct version host = version_read(file->dir, basename(file->path), FILE_BYTES_MAX);
	if (credential_inspect(file->dir, file->path, file->secret, &filtered) == FILE_WITHHELD)
		return;
	remember(file->path, &host, true);
	const char *fact = fact_of_removal(file, &host);
	if (fact)
		fact_record(fact);
}

static bool is_as_it_was(const struct version *guest, const struct version *trusted)
{
	bool newly_runs = guest->mode & 0111 && !(trusted->mode & 0111);
	return version_same(guest, trusted) && !newly_runs;
}

/* Whether a rebase's todo list runs no command. */
static bool todo_is_harmless(const struct version *todo)
{
	if (strlen(todo->bytes) != todo->size)
		return false;
	for (char *line, *rest = scratch(text_of("%s", todo->bytes)); (line = strsep(&rest, "\n"));) {
		line += strspn(line, " \t\r");
		char word[16];
		snprintf(word, sizeof word, " %.*s ", (int)MIN(strcspn(line, " \t\r"), sizeof word), line);
		if (*line && *line != '#' && !strstr(todo_commands, word))
			return false;
	}
	return true;
}

/* Whether a pointer means the same as text as it does to git, wherever symlinks lie. */
static bool goes_straight(const char *text)
{
	while (!strncmp(text, "../", strlen("../")))
		text += strlen("../");
	return !strstr(text, "/..");
}

/* A path that only the guest has, such as one in its /tmp, leads nowhere on the host. */
static bool stays_in_grants(const struct protected_file *file, const char *directory)
{
	const char *real = scratch(realpath(directory, NULL));
	return !real || is_writable(file->layout, real);
}

/* It must name a submodule's or a worktree's repository, so that the rules cover that wherever the file is
 * moved. */
static bool git_file_is_harmless(const struct protected_file *file, const struct version *guest)
{
	if (strncmp(guest->bytes, GIT_FILE_PREFIX, strlen(GIT_FILE_PREFIX)) != 0)
		return true; /* git refuses it, and some tools make one for that reason */
	const char *top = scratch_parent(file->path), *text = guest->bytes + strlen(GIT_FILE_PREFIX);
	const char *repository = pointer_target(top, guest, GIT_FILE_PREFIX);
	if (!repository || !goes_straight(text) ||
	    !is_inner_repository(pointer_target("/", guest, GIT_FILE_PREFIX)))
		return false;
	return stays_in_grants(file, repository) && !index_would_uncover(top, repository, NULL);
}

static bool worktree_link_is_harmless(const struct protected_file *file, const struct version *guest)
{
	const char *repository = scratch_parent(file->path),
		   *git_file = pointer_target(repository, guest, "");
	if (!git_file || !goes_straight(guest->bytes) || strcmp(basename(git_file), ".git") != 0)
		return false;
	const char *top = scratch(realpath(scratch_parent(git_file), NULL));
	return stays_in_grants(file, scratch_parent(git_file)) && !index_would_uncover(top, repository, NULL);
}

static bool is_harmless(struct protected_file *file, const struct version *guest)
{
	const char *directory = scratch_parent(file->path);
	switch (file->check) {
	case CHECK_GIT_FILE:
		return git_file_is_harmless(file, guest);
	case CHECK_COMMONDIR:
		return !strcmp(guest->bytes, "../..\n") &&
		       !strcmp(basename(scratch_parent(directory)), "worktrees");
	case CHECK_WORKTREE_LINK:
		return worktree_link_is_harmless(file, guest);
	case CHECK_TODO:
		return todo_is_harmless(guest);
	case CHECK_INDEX:
		file->objection = "git cannot read it, and it may track a withheld file";
		return credentials_admit_index(checkout_served_by(file->layout, directory), directory, guest);
	default:
		return file->unprotected;
	}
}

static bool replace(const struct protected_file *file, const struct version *version)
{
	return version_replace(file->dir, basename(file->path), version);
}

/* The host's file has these bytes already, and keeps its links and its owner. */
static bool pass_attributes(const struct protected_file *file, const struct version *guest)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, guest->modified };
	host_utimensat(file->dir, basename(file->path), times);
	AUTO_FD fd = host_openat(file->dir, basename(file->path), O_RDONLY | O_NONBLOCK, 0);
	return S_ISLNK(guest->mode) || !fchmod(fd, guest->mode & ACCESSPERMS);
}

static bool pass(struct protected_file *file, const struct version *guest)
{
	const char *name = basename(file->path);
	bool is_index = file->check == CHECK_INDEX, removed;
	struct version host =
		is_index ? (struct version){ 0 } : version_read(file->dir, name, FILE_BYTES_MAX);
	if (!json_object_get(remembered, file->path))
		remember(file->path, &host, false);
	struct version former = recall(file->path, &removed);
	bool comes_back = file->check == CHECK_SAME || file->check == CHECK_SETTINGS;
	if (!host.mode && removed && comes_back && replace(file, &former))
		host = former;

	if (is_as_it_was(guest, &host))
		return pass_attributes(file, guest);
	if (is_as_it_was(guest, &former) && file->check != CHECK_SETTINGS)
		return replace(file, guest);
	const char *removal = host.mode ? NULL : fact_of_removal(file, guest);
	if (removal && fact_is_recorded(removal)) /* in an earlier run */
		return replace(file, guest);
	if (!S_ISREG(guest->mode) || !guest->bytes)
		return false;
	if (file->check == CHECK_SETTINGS)
		return settings_merge(file, &host, &former, guest);
	return is_harmless(file, guest) && replace(file, guest);
}

/* Git's own lock keeps a git on the host from changing the file meanwhile. If somebody holds it, they read
 * the file before the guest changed it, and nothing is gained by waiting. */
static bool pass_under_lock(struct protected_file *file, const struct version *guest)
{
	const char *lock = scratch(text_of("%s.lock", basename(file->path)));
	bool git_locks_it = file->check == CHECK_SETTINGS || file->check == CHECK_INDEX;
	AUTO_FD held = git_locks_it ? host_openat(file->dir, lock, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR) : -1;
	bool passed = pass(file, guest);
	if (held >= 0)
		unlinkat(file->dir, lock, 0);
	return passed;
}

enum settlement settle(struct protected_file *file)
{
	const char *name = scratch(text_of("%s" UNTRUSTED_SUFFIX, basename(file->path))), *filtered;
	struct version guest =
		version_read(file->dir, name, file->check == CHECK_INDEX ? INDEX_BYTES_MAX : FILE_BYTES_MAX);
	file->withheld = credential_inspect(file->dir, file->path, file->secret, &filtered) == FILE_WITHHELD;
	if (file->withheld)
		file->objection = "the host has a withheld file of that name";
	if (file->withheld || !pass_under_lock(file, &guest)) {
		if (file->secret >= SECRET_IF_TOKEN) /* it stays shown if the user accepts it */
			credential_disclose(file->dir, name);
		if (!file->copies_path)
			pending_keep(file);
		return SETTLED_KEPT;
	}
	if (file->secret >= SECRET_IF_TOKEN)
		credential_disclose(file->dir, basename(file->path));
	unlinkat(file->dir, name, 0);
	return SETTLED_PASSED;
}

/* Whether a repository has, or may hold others that have, a relative pointer that leads out of it. */
static bool points_outward(const char *path)
{
	if (!path_has_entry(path, "HEAD") || path_has_entry(path, "modules") ||
	    path_has_entry(path, "commondir"))
		return true;
	struct version settings = version_read(AT_FDCWD, scratch_join(path, "config"), FILE_BYTES_MAX);
	return settings.mode && (!settings.bytes || strcasestr(settings.bytes, "worktree"));
}

bool may_move_directory(const char *from, const char *to, bool in_git)
{
	bool changes_parent = strcmp(scratch_parent(from), scratch_parent(to)) != 0;
	if (in_git && changes_parent && points_outward(from))
		return false;
	if (!strcmp(basename(from), ".git"))
		credentials_disclose_tracked(scratch_parent(from));
	if (!strcasecmp(basename(to), ".git") && index_would_uncover(scratch_parent(to), from, NULL))
		return false;
	return !move_would_uncover(from, to);
}
