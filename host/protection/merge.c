/* Merges the guest's version of git's settings into the host's, key by key. The guest wrote its version from
 * a copy without tokens, so a value that it has left alone keeps the token that it never saw. */
#include "host/alloc.h"
#include "host/path.h"
#include "host/protection/credentials.h"
#include "host/protection/git.h"
#include "host/protection/git_settings.h"
#include "host/protection/harmless.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "host/protection/settle.h"

/* Git runs once for each value that changes, while the guest waits. */
enum { EDITS_MAX = 256, VALUES_MAX = 4096 };

struct merge {
	struct protected_file *file;
	json_t *host, *former, *guest;
	json_t *edits; /* the new values of each key that changes */
	size_t edit_count;
};

/* The value of this key that the guest sees as `seen`, or NULL. */
static json_t *find_seen(json_t *settings, const char *key, const char *seen)
{
	size_t i;
	json_t *value;
	json_array_foreach(json_object_get(settings, key), i, value)
		if (!strcmp(git_setting_as_seen(key, json_string_value(value)) ?: "\n", seen))
			return value;
	return NULL;
}

/* A remote that is renamed takes its URL, and so its token, to another key. */
static json_t *find_url(json_t *settings, const char *seen)
{
	const char *key;
	json_t *values, *found;
	json_object_foreach(settings, key, values)
		if (!strcmp(strrchr(key, '.') ?: "", ".url") && (found = find_seen(settings, key, seen)))
			return found;
	return NULL;
}

/* A submodule's repository names its checkout, which must lie within the checkout that holds the repository.
 */
static bool accept_worktree(struct protected_file *file, const char *value)
{
	const char *repository = scratch_parent(file->path), *worktree = scratch_join(repository, value);
	const char *rest = value, *outer = repository;
	while (!strncmp(rest, "../", strlen("../")))
		rest += strlen("../");
	if (!is_inner_repository(repository) || strstr(rest, ".."))
		return false;
	while (strcasecmp(basename(outer), ".git") != 0)
		outer = scratch_parent(outer);
	AUTO_FD dir = open_directory_exactly(worktree);
	if (dir < 0 && dir != -ENOENT) /* a copy of a checkout may bring the repository first */
		return false;
	if (!path_below(worktree, scratch_parent(outer)) || !is_writable(file->layout, worktree))
		return false;
	/* Git is not to check files out over protected ones. */
	struct guard guard =
		guard_walk((struct guard){ ZONE_PROJECT }, path_below(worktree, scratch_parent(outer)));
	if (guard.check || guard.zone > ZONE_PROJECT || path_below(worktree, outer))
		return false;
	if (path_below(outer, worktree) || index_would_uncover(worktree, repository, NULL))
		return false;
	file->worktree = worktree;
	return true;
}

/* What the host is to have for one of the guest's values, or NULL if that is not harmless. */
static json_t *accept_value(struct merge *m, const char *key, json_t *value)
{
	const char *text = json_string_value(value);
	json_t *known = find_seen(m->host, key, text) ?: find_seen(m->former, key, text);
	if (known)
		return known;
	if (git_key_takes_url(key) && git_setting_is_harmless(key, text))
		return find_url(m->host, text) ?: value;
	if (m->file->unprotected || git_setting_is_harmless(key, text))
		return value;
	return !strcmp(key, "core.worktree") && accept_worktree(m->file, text) ? value : NULL;
}

static void merge_key(struct merge *m, const char *key)
{
	json_t *old = json_object_get(m->host, key), *value;
	json_auto_t *wanted = json_array();
	size_t i;
	json_array_foreach(old, i, value)
		if (!git_setting_as_seen(key, json_string_value(value)))
			json_array_append(wanted, value);
	json_array_foreach(json_object_get(m->guest, key), i, value) {
		json_t *accepted = accept_value(m, key, value);
		if (!accepted) {
			m->file->objection = m->file->objection ?: scratch(text_of("it sets %s", key));
			return;
		}
		json_array_append(wanted, accepted);
	}
	if (!json_equal(wanted, old)) {
		json_object_set_nocheck(m->edits, key, wanted);
		m->edit_count += json_array_size(wanted) + 1;
	}
}

static size_t origin_length(const char *url)
{
	const char *host = strstr(url, "://");
	return host ? host + strlen("://") + strcspn(host + strlen("://"), "/") - url : 0;
}

static bool host_knows_server(const struct merge *m, const char *url)
{
	const char *key;
	json_t *values;
	json_object_foreach(m->host, key, values) {
		const char *known =
			git_key_takes_url(key) ? without_url_tokens(git_settings_get(m->host, key)) : NULL;
		if (known && origin_length(known) == origin_length(url) &&
		    !strncmp(known, url, origin_length(url)))
			return true;
	}
	return false;
}

/* Git sends http.extraheader to every server. An empty one for a server that the guest has named turns that
 * off. */
static void shield_header(struct merge *m)
{
	json_auto_t *shields = json_object();
	const char *key;
	json_t *values, *value;
	size_t i;
	if (!json_object_get(m->host, "http.extraheader"))
		return;
	json_object_foreach(m->edits, key, values) {
		json_array_foreach(values, i, value) {
			const char *url =
				git_key_takes_url(key) ? without_url_tokens(json_string_value(value)) : "";
			if (strncmp(url, "http", strlen("http")) != 0 || host_knows_server(m, url))
				continue;
			const char *shield =
				scratch(text_of("http.%.*s/.extraheader", (int)origin_length(url), url));
			if (origin_length(url) && !json_object_get(m->host, shield))
				json_object_set_new_nocheck(shields, shield, json_pack("[s]", ""));
		}
	}
	m->edit_count += json_object_size(shields);
	json_object_update(m->edits, shields);
}

static bool edit(const char *directory, const char *draft, const char *action, const char *key,
		 const char *value)
{
	const char *const arguments[] = { "git", "config", "--file", draft, action, "--", key, value, NULL };
	return git_run(&(struct git_job){ arguments, .directory = directory }, &(size_t){ 0 });
}

static bool edit_draft(const struct merge *m, const char *draft)
{
	const char *directory = m->file->copies_path ?: scratch_parent(m->file->path), *key;
	json_t *values, *value;
	size_t i;
	json_object_foreach(m->edits, key, values) {
		if (!json_array_size(values) && !edit(directory, draft, "--unset-all", key, NULL))
			return false;
		json_array_foreach(values, i, value)
			if (!edit(directory, draft, i ? "--add" : "--replace-all", key,
				  json_string_value(value)))
				return false;
	}
	return true;
}

/* Puts `base` in the file's place, after making the edits in it if `edited` says so. */
static bool write_settings(const struct merge *m, struct version base, bool edited)
{
	const struct protected_file *file = m->file;
	const char *draft = version_draft(file->dir, &base);
	if (!draft)
		return false;
	if (!edited || (m->edit_count <= EDITS_MAX && edit_draft(m, draft)))
		return version_commit(file->dir, draft, basename(file->path));
	unlinkat(file->dir, draft, 0);
	return false;
}

static size_t count_values(json_t *settings)
{
	size_t count = 0;
	const char *key;
	json_t *values;
	json_object_foreach(settings, key, values)
		count += json_array_size(values);
	return count;
}

bool settings_merge(struct protected_file *file, const struct version *host, const struct version *former,
		    const struct version *guest)
{
	bool has_tokens = host->mode && git_settings_filter(host);
	json_auto_t *host_settings = git_settings_parse(host), *guest_settings = git_settings_parse(guest);
	json_auto_t *edits = json_object();
	if (!host_settings || !guest_settings || count_values(guest_settings) > VALUES_MAX) {
		file->objection = "git cannot read it";
		return false;
	}
	git_settings_disclose(guest_settings);
	json_auto_t *former_settings = version_same(former, host) ? NULL : git_settings_parse(former);
	struct merge m = { file, host_settings, former_settings, guest_settings, edits };
	const char *key;
	json_t *values;
	json_object_foreach(m.guest, key, values)
		merge_key(&m, key);
	json_object_foreach(m.host, key, values)
		if (!json_object_get(m.guest, key))
			merge_key(&m, key);
	shield_header(&m);

	if (!has_tokens && !file->objection) /* so the guest's comments and order are kept too */
		return write_settings(&m, *guest, false);
	struct version base = host->mode ? *host : (struct version){ guest->mode, "", 0, guest->modified };
	return (!m.edit_count || write_settings(&m, base, true)) && !file->objection;
}
