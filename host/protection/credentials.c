/* Decides for the guard helper which credentials are withheld, and which changes would uncover one. */
#include "host/protection/credentials.h"

#include "common/protocol/stamp.h"
#include "host/alloc.h"
#include "host/path.h"
#include "host/protection/facts.h"
#include "host/protection/git.h"
#include "host/protection/git_settings.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "hostfilter/host.h"

enum { DISCLOSED_MAX = 1 << 18, TOKEN_FILE_BYTES_MAX = 1 << 20 };

enum { SEARCHED_MAX = 10000, SEARCHED_DEPTH_MAX = 100 };

/* A line of a tool's settings with one of these has a token, unless it takes that from a variable. */
static const char *const token_words[] = { "_auth", "authident", "password", "token", NULL };
static const char *const variable_marks[] = { "${", "\"$", NULL };

/* Translations are named auth.json too, so only Composer's own keys count in such a file. */
static const char *const composer_keys[] = {
	"\"http-basic\"",     "-oauth\"", "\"gitlab-token\"", "\"forgejo-token\"", "\"bearer\"",
	"\"custom-headers\"", NULL
};

/* Bundler keeps a server's credentials under its name, with __ for each dot. These keys have dots as well. */
static const char *const bundler_keys[] = { "BUNDLE_BUILD__", "BUNDLE_GEM__", "BUNDLE_LOCAL__",
					    "BUNDLE_MIRROR__", NULL };

static json_t
	*disclosed; /* for the identity of each file that this run shows, its stamp when it was recorded */

static const char *seen_fact(int dir, const char *name, const struct statx *st)
{
	return scratch(text_of("%s was seen as %s", file_identity(st), file_hash(dir, name)));
}

static void show_in_this_run(const struct statx *st)
{
	disclosed = disclosed ?: json_object();
	if (json_object_size(disclosed) < DISCLOSED_MAX)
		json_object_set_new_nocheck(disclosed, file_identity(st),
					    json_integer((json_int_t)stamp_of_file(st)));
}

void credential_disclose(int dir, const char *name)
{
	struct statx st;
	if (host_statx(dir, name, &st))
		return;
	show_in_this_run(&st);
	fact_record(seen_fact(dir, name, &st));
}

static bool is_recorded_as_it_is(const struct statx *st)
{
	return (uint64_t)json_integer_value(json_object_get(disclosed, file_identity(st))) ==
	       stamp_of_file(st);
}

void credentials_forget_disclosed(void)
{
	json_object_clear(disclosed);
}

void credentials_disclose_tracked(const char *top)
{
	json_t *entries = index_of_checkout(top), *entry;
	const char *name;
	json_object_foreach(entries, name, entry) {
		const char *path = scratch_join(top, name);
		if (!index_entry_secret(entry) || !path_below(path, top))
			continue;
		struct statx st;
		AUTO_FD dir = open_directory_exactly(scratch_parent(path));
		if (!host_statx(dir, basename(path), &st) && !is_recorded_as_it_is(&st) &&
		    index_entry_shows(entry, path))
			credential_disclose(dir, basename(path));
	}
}

static bool has_any(const char *text, const char *const *words)
{
	while (*words && !strcasestr(text, *words))
		words++;
	return *words;
}

static bool line_has_token(const char *line)
{
	if (has_any(line, variable_marks))
		return false;
	bool is_bundlers = !strncmp(line, "BUNDLE_", strlen("BUNDLE_"));
	if (is_bundlers && memmem(line, strcspn(line, " "), "__", 2) && !has_any(line, bundler_keys))
		return true;
	return has_any(line, token_words) || has_url_with_token(line);
}

static bool file_has_token(const char *name, const struct version *file)
{
	if (!file->bytes || strlen(file->bytes) != file->size) /* too large to read, or in UTF-16 */
		return true;
	if (strcasestr(name, "auth.json"))
		return has_any(file->bytes, composer_keys);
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
		return file_has_token(name, &file) ? FILE_WITHHELD : FILE_SHOWN;
	if (secret == SECRET_IF_REPOSITORY &&
	    !(file.bytes && strcasestr(file.bytes, "repositoryformatversion")))
		return FILE_SHOWN;
	*filtered = S_ISREG(file.mode) ? git_settings_filter(&file) : NULL;
	return *filtered ? FILE_FILTERED : FILE_SHOWN;
}

enum visibility credential_inspect(int dir, const char *path, enum guard_secret secret, const char **filtered)
{
	struct statx st;
	if (!secret || host_statx(dir, basename(path), &st) ||
	    (S_ISDIR(st.stx_mode) && secret != SECRET_TREE))
		return FILE_SHOWN;
	if (!strcasecmp(basename(path), GUEST_ENTRIES_NAME)) /* whoever made it, and whatever tracks it */
		return FILE_WITHHELD;
	if (json_object_get(disclosed, file_identity(&st)))
		return FILE_SHOWN;
	enum visibility visibility = judge_content(dir, basename(path), secret, filtered);
	if (visibility == FILE_SHOWN)
		return visibility;
	bool was_seen = visibility == FILE_WITHHELD && fact_is_recorded(seen_fact(dir, basename(path), &st));
	if (!was_seen && !index_entry_shows(index_find(path), path))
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
	AUTO_DIR dir = opendir(path);
	bool found = !dir && errno != ENOENT && errno != ENOTDIR;
	for (const struct dirent *entry; !found && (entry = directory_next(dir));) {
		struct guard guard = guard_step(outer, entry->d_name);
		bool has_rules = guard.zone == ZONE_PROJECT || guard.zone == ZONE_HOOKS;
		bool descends = has_rules && (entry->d_type == DT_DIR || !entry->d_type);
		if (!descends && !guard.secret)
			continue;
		const char *inner = scratch_join(path, entry->d_name);
		found = !--*entries_left || depth == SEARCHED_DEPTH_MAX || is_withheld(inner, guard.secret) ||
			(descends && holds_withheld(inner, guard, entries_left, depth + 1));
	}
	return found;
}

static bool checkout_holds_withheld(const char *top)
{
	return holds_withheld(top, (struct guard){ ZONE_PROJECT }, &(size_t){ SEARCHED_MAX }, 0);
}

/* With no checkout to look at, any entry that the host's index lacks may be that of a withheld file. */
static bool admit_for_unknown_checkout(const char *repository, const struct version *index)
{
	struct version hosts = version_read(AT_FDCWD, scratch_join(repository, "index"), INDEX_BYTES_MAX);
	json_auto_t *known = index_parse(repository, &hosts);
	json_auto_t *added = index_parse(repository, index);
	json_auto_t *earlier = guest_entries_read(repository);
	const char *name;
	json_t *entry;
	json_object_foreach(known, name, entry)
		if (!json_array_get(entry, 1))
			json_object_del(added, name);
	json_object_update_missing(added, earlier);
	return added && guest_entries_write(repository, added);
}

bool credentials_admit_index(const char *top, const char *repository, const struct version *index)
{
	if (!git_is_installed())
		return true;
	if (!top) /* an inner repository is judged when it gets its checkout */
		return !is_kept_apart(repository) || admit_for_unknown_checkout(repository, index);
	credentials_disclose_tracked(top);
	json_auto_t *entries = index_parse(repository, index);
	json_auto_t *earlier = guest_entries_read(repository);
	if (!entries)
		return !checkout_holds_withheld(top);
	json_auto_t *withheld = json_object();
	const char *name;
	json_t *entry;
	json_object_update_missing(entries,
				   earlier); /* a commit may still have them, and a reset bring them back */
	json_object_foreach(entries, name, entry)
		if (is_withheld(scratch_join(top, name), index_entry_secret(entry)))
			json_object_set_nocheck(withheld, name, entry);
	return guest_entries_write(repository, withheld);
}

static bool entry_would_uncover(const json_t *entry, const char *path)
{
	return index_entry_shows(entry, path) && is_withheld(path, index_entry_secret(entry));
}

bool index_would_uncover(const char *top, const char *repository, const struct version *index)
{
	if (!git_is_installed() || (!top && !is_kept_apart(repository)))
		return false;
	struct version own =
		index ? *index : version_read(AT_FDCWD, scratch_join(repository, "index"), INDEX_BYTES_MAX);
	if (!own.mode)
		return false;
	json_auto_t *entries = index_parse(repository, &own);
	if (!top) /* it may be that of a checkout elsewhere */
		return !entries || json_object_size(entries);
	const char *name;
	json_t *entry;
	json_object_foreach(entries, name, entry)
		if (entry_would_uncover(entry, scratch_join(top, name)))
			return true;
	return !entries && checkout_holds_withheld(top);
}

bool move_would_uncover(const char *from, const char *to)
{
	credentials_disclose_tracked(checkout_around(from));
	const char *top = checkout_around(scratch_parent(to)), *name;
	json_auto_t *entries = json_incref(index_of_checkout(top));
	json_t *entry;
	json_object_foreach(entries, name, entry) {
		const char *rest = path_below(scratch_join(top, name), to);
		if (rest && is_withheld(scratch(path_extend(from, rest)), index_entry_secret(entry)))
			return true;
	}
	return false;
}
