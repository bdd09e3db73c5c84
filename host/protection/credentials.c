/* Asks git which names an index tracks, and remembers by identity the files that the guest may see. */
#include "host/protection/credentials.h"

#include <dirent.h>
#include <inttypes.h>

#include "host/path.h"
#include "host/protection/git.h"
#include "host/protection/git_settings.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "host/say.h"
#include "hostfilter/host.h"

enum { DISCLOSED_MAX = 1 << 18, INDEXES_MAX = 64, TRACKED_MAX = 10000, TOKEN_FILE_BYTES_MAX = 1 << 20 };

enum { SEARCHED_MAX = 10000, SEARCHED_DEPTH_MAX = 100 };

#define INPUT_PATH "/proc/self/fd/0"

/* A line of a tool's settings with one of these has a token, unless it takes that from a variable. */
static const char *const token_words[] = { "_auth", "authident", "password", "token" };

static json_t *disclosed; /* a set of identities */
static json_t *indexes;	  /* for each index's identity and change time, its tracked names */

static const char *identity_of(const struct statx *st)
{
	return scratch(text_of("%u:%u %" PRIu64 " %" PRId64 ".%u", st->stx_dev_major, st->stx_dev_minor,
			       (uint64_t)st->stx_ino, (int64_t)st->stx_btime.tv_sec, st->stx_btime.tv_nsec));
}

void credential_disclose(int dir, const char *name)
{
	struct statx st;
	disclosed = disclosed ?: json_object();
	if (json_object_size(disclosed) < DISCLOSED_MAX && !host_statx(dir, name, &st))
		json_object_set_new_nocheck(disclosed, identity_of(&st), json_true());
}

/* Adds a tracked path, and each directory on the way to it, if it has the name of a credential. */
static void add_tracked(json_t *names, char *path)
{
	struct guard guard = { ZONE_PROJECT };
	for (char *name = path, *slash;; name = slash + 1) {
		slash = strchr(name, '/');
		if (slash)
			*slash = '\0';
		guard = guard_step(guard, name);
		if (slash ? guard.secret == SECRET_TREE : guard.secret != SECRET_NONE)
			json_object_set_new_nocheck(names, path, json_integer(guard.secret));
		if (!slash)
			return;
		*slash = '/';
	}
}

/* An object with the kind of secret for each path from the top. Returns a new reference, or NULL. */
static json_t *read_index(const char *repository, const struct version *index)
{
	const char *const arguments[] = {
		"git", "-c", "core.fsmonitor=", "ls-files", "-z", "--full-name", "--", ":/", NULL
	};
	const char *const variables[] = { scratch(text_of("GIT_DIR=%s", repository)),
					  "GIT_INDEX_FILE=" INPUT_PATH, "GIT_WORK_TREE=/",
					  "GIT_CONFIG_NOSYSTEM=1", NULL };
	size_t size;
	if (!index->bytes || !path_mode("/proc/self/fd", 0)) /* git takes a missing index for an empty one */
		return NULL;
	char *paths = git_run(&(struct git_job){ arguments, variables, index->bytes, index->size }, &size);
	json_t *names = paths ? json_object() : NULL;
	for (size_t at = 0, length; names && at < size; at += length + 1) {
		length = strlen(paths + at);
		add_tracked(names, paths + at);
		if (json_object_size(names) > TRACKED_MAX)
			json_decref(steal(names));
	}
	return names;
}

static void disclose_all(const char *top, json_t *names)
{
	const char *name;
	json_t *secret;
	json_object_foreach(names, name, secret) {
		const char *path = scratch_join(top, name);
		AUTO_FD dir = open_directory_exactly(scratch_parent(path));
		if (path_below(path, top))
			credential_disclose(dir, basename(path));
	}
}

/* Borrows what the checkout tracks now, or gives NULL. */
static json_t *tracked_in(const char *top)
{
	const char *repository = top ? repository_of_checkout(top) : NULL;
	const char *index = repository ? scratch_join(repository, "index") : NULL;
	struct statx st;
	if (!index || host_statx(AT_FDCWD, index, &st))
		return NULL;
	const char *key = scratch(text_of("%s %" PRId64 ".%u %s", identity_of(&st),
					  (int64_t)st.stx_ctime.tv_sec, st.stx_ctime.tv_nsec, top));
	json_t *names = json_object_get(indexes, key);
	if (names)
		return names;
	indexes = indexes ?: json_object();
	if (json_object_size(indexes) == INDEXES_MAX)
		json_object_clear(indexes);
	struct version content = version_read(AT_FDCWD, index, INDEX_BYTES_MAX);
	json_object_set_new_nocheck(indexes, key, read_index(repository, &content) ?: json_object());
	names = json_object_get(indexes, key);
	disclose_all(top, names);
	return names;
}

void credentials_disclose_tracked(const char *top)
{
	tracked_in(top);
}

static bool is_tracked(const char *path)
{
	const char *top = checkout_around(scratch_parent(path));
	return top && json_object_get(tracked_in(top), path_below(path, top) + 1);
}

static bool line_has_token(const char *line)
{
	if (strstr(line, "${"))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(token_words); i++)
		if (strcasestr(line, token_words[i]))
			return true;
	return has_url_with_token(line);
}

static bool file_has_token(const struct version *file)
{
	if (!file->bytes || strlen(file->bytes) != file->size) /* too large to read, or in UTF-16 */
		return true;
	for (char *line, *rest = file->bytes; S_ISREG(file->mode) && (line = strsep(&rest, "\r\n"));)
		if (line_has_token(line))
			return true;
	return false;
}

/* What the file's name and bytes say, before git is asked. */
static enum visibility judge_content(int dir, const char *name, enum guard_secret secret,
				     const char **filtered)
{
	if (secret >= SECRET_FILE)
		return FILE_WITHHELD;
	struct version file = version_read(dir, name, TOKEN_FILE_BYTES_MAX);
	if (secret == SECRET_IF_TOKEN)
		return file_has_token(&file) ? FILE_WITHHELD : FILE_SHOWN;
	if (secret == SECRET_IF_REPOSITORY &&
	    !(file.bytes && strcasestr(file.bytes, "repositoryformatversion")))
		return FILE_SHOWN;
	*filtered = S_ISREG(file.mode) ? git_settings_filter(&file) : NULL;
	return *filtered ? FILE_FILTERED : FILE_SHOWN;
}

enum visibility credential_inspect(int dir, const char *path, enum guard_secret secret, const char **filtered)
{
	struct statx st;
	if (!secret || host_statx(dir, basename(path), &st) || json_object_get(disclosed, identity_of(&st)))
		return FILE_SHOWN;
	if (S_ISDIR(st.stx_mode) && secret != SECRET_TREE)
		return FILE_SHOWN;
	enum visibility visibility = judge_content(dir, basename(path), secret, filtered);
	if (visibility == FILE_SHOWN || strstr(path, "/.git/") || !is_tracked(path))
		return visibility;
	credential_disclose(dir, basename(path));
	return FILE_SHOWN;
}

static bool is_withheld(const char *path, enum guard_secret secret)
{
	AUTO_FD dir = open_directory_exactly(scratch_parent(path));
	const char *filtered;
	return dir >= 0 && credential_inspect(dir, path, secret, &filtered) != FILE_SHOWN;
}

/* A tree that is too large or too deep to search may hold anything. */
static bool holds_withheld(const char *path, struct guard outer, size_t *entries_left, int depth)
{
	DIR *dir = opendir(path);
	bool found = !dir && errno != ENOENT && errno != ENOTDIR;
	for (struct dirent *entry; dir && !found && (entry = readdir(dir));) {
		struct guard guard = guard_step(outer, entry->d_name);
		bool has_rules = guard.zone == ZONE_PROJECT || guard.zone == ZONE_HOOKS;
		bool descends = has_rules && (entry->d_type == DT_DIR || !entry->d_type);
		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		    !(descends || guard.secret))
			continue;
		const char *inner = scratch_join(path, entry->d_name);
		found = !--*entries_left || depth == SEARCHED_DEPTH_MAX || is_withheld(inner, guard.secret) ||
			(descends && holds_withheld(inner, guard, entries_left, depth + 1));
	}
	if (dir)
		closedir(dir);
	return found;
}

bool index_would_uncover(const char *top, const char *repository, const struct version *index)
{
	if (!top || !git_is_installed())
		return false;
	struct version own =
		index ? *index : version_read(AT_FDCWD, scratch_join(repository, "index"), INDEX_BYTES_MAX);
	if (!own.mode)
		return false;
	json_auto_t *names = read_index(repository, &own);
	const char *name;
	json_t *secret;
	json_object_foreach(names, name, secret)
		if (is_withheld(scratch_join(top, name), json_integer_value(secret)))
			return true;
	return !names && holds_withheld(top, (struct guard){ ZONE_PROJECT }, &(size_t){ SEARCHED_MAX }, 0);
}

bool move_would_uncover(const char *from, const char *to)
{
	credentials_disclose_tracked(checkout_around(from));
	const char *top = checkout_around(scratch_parent(to)), *name;
	json_auto_t *names = json_incref(tracked_in(top));
	json_t *secret;
	json_object_foreach(names, name, secret) {
		const char *rest = path_below(scratch_join(top, name), to);
		if (rest && is_withheld(scratch(path_extend(from, rest)), json_integer_value(secret)))
			return true;
	}
	return false;
}
