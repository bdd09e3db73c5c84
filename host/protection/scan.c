/* Finds for the launcher and for apply what protected files point to, by following symlinks and git's
 * pointers on the host. An earlier guest may have made any of them. */
#include "host/protection/scan.h"

#include <fcntl.h>

#include "host/alloc.h"
#include "host/config/checkout.h"
#include "host/path.h"
#include "host/protection/git.h"
#include "host/protection/git_settings.h"
#include "host/protection/mark_tree.h"
#include "host/protection/pointers.h"

enum { INCLUDE_DEPTH_MAX = 10 }; /* as in git */
enum { CHECKOUT_LEVELS = 2, SUBMODULE_LEVELS = 8 };

static void scan_one(struct scan *s, const char *path);
static void scan_submodules(struct scan *s, const char *path, int levels);

static bool is_first_time(struct scan *s, const char *what, const char *path)
{
	char *key = text_of("%s:%s", what, path);
	bool first =
		!json_object_get(s->seen, key) && !json_object_set_new_nocheck(s->seen, key, json_true());
	free(key);
	return first;
}

static const char *follow_way(struct scan *s, const char *path)
{
	return mark_tree_follow(s->marks, path, (struct guard_mark){ 0 });
}

/* The paths of those entries of a directory that may be directories. The list ends with NULL. */
static const char **list_directories(const char *path)
{
	const char **paths = NULL;
	size_t count = 0;
	AUTO_DIR dir = opendir(path);
	for (const struct dirent *entry; (entry = directory_next(dir));)
		if (!entry->d_type || entry->d_type == DT_DIR)
			*APPEND(paths, count) = path_join(path, entry->d_name);
	APPEND(paths, count);
	return paths;
}

static void note_if_linked(struct scan *s, const char *path)
{
	struct stat status;
	if (path && !stat(path, &status) && S_ISREG(status.st_mode) && status.st_nlink > 1)
		*APPEND(s->linked, s->linked_count) = path;
}

static void scan_entries(struct scan *s, const char *path, struct guard guard);

static void scan_entry(struct scan *s, const char *directory, const struct dirent *entry, struct guard outer)
{
	struct guard guard = guard_step(outer, entry->d_name);
	if (!guard.check || guard.check == CHECK_INDEX)
		return;
	const char *path = path_join(directory, entry->d_name);
	const char *target = entry->d_type == DT_LNK || !entry->d_type ? path_link_target(path) : NULL;
	if (target)
		path = mark_tree_follow(s->marks, path_from(directory, target),
					(struct guard_mark){ .check = guard.check,
							     .directory = guard.directory,
							     .holds_hooks = guard.zone == ZONE_HOOKS &&
									    outer.zone != ZONE_HOOKS });
	if (entry->d_type != DT_DIR)
		note_if_linked(s, path);
	bool holds_protected = guard.directory || guard.zone == ZONE_HOOKS;
	if (path && entry->d_type != DT_REG && holds_protected && outer.zone != ZONE_HOOKS)
		scan_entries(s, path, guard);
}

/* Follows the protected entries of a directory that are symlinks, and notes those with other hard links. */
static void scan_entries(struct scan *s, const char *path, struct guard guard)
{
	if (!is_first_time(s, text_of("entries %d %s", guard.zone, guard.directory ?: ""), path))
		return;
	AUTO_DIR dir = opendir(path);
	for (const struct dirent *entry; (entry = directory_next(dir));)
		scan_entry(s, path, entry, guard);
}

static void protect_pointed_at(struct scan *s, const char *top, struct git_pointer pointer)
{
	const char *path =
		mark_tree_follow(s->marks, path_from(top, pointer.path),
				 (struct guard_mark){ .check = CHECK_SAME, .holds_hooks = pointer.to_hooks });
	note_if_linked(s, path);
	if (path && pointer.to_hooks)
		scan_entries(s, path, (struct guard){ ZONE_HOOKS });
}

/* "" for what is not a regular file: opening a FIFO would wait. */
static char *read_text(const char *path, size_t *size)
{
	*size = 0;
	char *text = S_ISREG(path_mode(path, 0)) ? path_read(path, SETTINGS_BYTES_MAX, size) : NULL;
	return text ?: text_of("%s", "");
}

/* Where a file of one line, such as .git or commondir, leads from its directory; or NULL. */
static const char *read_pointer(struct scan *s, const char *directory, const char *name, const char *prefix)
{
	const char *target = pointer_read(directory, name, prefix);
	return target ? follow_way(s, target) : NULL;
}

/* A key is never split or quoted, so git need not be asked about a file that has none of these words. */
static bool may_point(const struct scan *s, const char *text, size_t size)
{
	static const char *const words[] = { "include", "hookspath", "fsmonitor", "worktree",
					     "excludesfile" };
	for (size_t i = 0; i < (s->knows_user ? ARRAY_SIZE(words) : 1); i++)
		if (strcasestr(text, words[i]))
			return true;
	return strlen(text) != size;
}

/* The settings in a file that point to other files, as git prints them; or NULL. */
static char *list_pointers(const struct scan *s, const char *path, size_t *size)
{
	const char *const keys =
		"^(include\\.path|includeif\\..*\\.path|core\\.(hookspath|fsmonitor|worktree|excludesfile))$";
	const char *const arguments[] = { "git",    "config",	    "--file", "-", "--no-includes",
					  "--null", "--get-regexp", keys,     NULL };
	struct git_job job = { arguments };
	char *text = read_text(path, &job.input_size);
	job.input = text;
	char *output = may_point(s, text, job.input_size) ? git_run(&job, size) : NULL;
	explicit_bzero(text, job.input_size); /* it may hold tokens, and the sentry inherits this memory */
	free(text);
	return output;
}

static const char *read_settings(struct scan *s, const char *path, int depth);

static void protect_settings(struct scan *s, const char *path, int depth)
{
	note_if_linked(s, mark_tree_follow(
				  s->marks, path,
				  (struct guard_mark){ .check = CHECK_SETTINGS, .secret = SECRET_SETTINGS }));
	read_settings(s, path, depth);
}

/* The guest is given the text of the user's ignore file, so no symlink of a guest's may choose that file. */
static void guard_ignore_file(struct scan *s, const char *path)
{
	if (*path == '/')
		follow_way(s, path);
}

/* Every condition on an include is taken to be met. Returns core.worktree, or NULL. */
static const char *read_settings(struct scan *s, const char *path, int depth)
{
	size_t size = 0;
	char *next = list_pointers(s, path, &size);
	if (!next)
		return NULL;
	const char *worktree = NULL, *directory = text_of("%.*s", (int)(basename(path) - path), path);
	const char *end = next + size, *key, *value;
	while ((key = git_next_setting(&next, end, &value))) {
		bool hooks = !strcmp(key, "core.hookspath"), monitors = !strcmp(key, "core.fsmonitor");
		if (!*value || (monitors && !strchr(value, '/')))
			continue;
		bool from_home = !strncmp(value, "~/", strlen("~/"));
		const char *named = text_of("%s%s", from_home ? s->home : "", value + from_home);
		if (hooks || monitors)
			*APPEND(s->pointers, s->pointer_count) = (struct git_pointer){ named, hooks };
		else if (!strcmp(key, "core.worktree"))
			worktree = path_from(directory, named);
		else if (!strcmp(key, "core.excludesfile"))
			guard_ignore_file(s, named);
		else if (depth < INCLUDE_DEPTH_MAX &&
			 is_first_time(s, text_of("include %zu", s->round), path_join(directory, named)))
			protect_settings(s, path_from(directory, named), depth + 1);
	}
	return worktree;
}

/* `top` is where its hooks run: its checkout, or itself. */
static void scan_repository(struct scan *s, const char *own, const char *top)
{
	if (!is_first_time(s, own, top))
		return;
	const char *common = read_pointer(s, own, "commondir", "") ?: own;
	scan_entries(s, own, (struct guard){ ZONE_GIT });
	scan_entries(s, common, (struct guard){ ZONE_GIT });

	size_t shared_count = s->pointer_count;
	s->round++;
	const char *worktree = read_settings(s, path_from(common, "config"), 0);
	read_settings(s, path_from(own, "config.worktree"), 0);
	mark_tree_follow(s->marks, top, (struct guard_mark){ .checkout = true });
	for (size_t i = 0; i < s->pointer_count; i++)
		protect_pointed_at(s, top, s->pointers[i]);
	s->pointer_count = shared_count;

	if (worktree && (worktree = follow_way(s, worktree)))
		scan_one(s, worktree);
	scan_submodules(s, path_join(own, "modules"), SUBMODULE_LEVELS);
	for (const char **other = list_directories(path_join(own, "worktrees")); *other; other++) {
		const char *git_file = read_pointer(s, *other, "gitdir", "");
		if (git_file)
			scan_one(s, path_parent(git_file));
	}
}

static void scan_submodules(struct scan *s, const char *path, int levels)
{
	for (const char **inner = list_directories(path); *inner && levels; inner++) {
		if (path_has_entry(*inner, "config") && path_has_entry(*inner, "HEAD"))
			scan_repository(s, *inner, *inner);
		else
			scan_submodules(s, *inner, levels - 1);
	}
}

static const char *find_repository(struct scan *s, const char *top)
{
	return read_pointer(s, top, ".git", GIT_FILE_PREFIX) ?: follow_way(s, path_join(top, ".git"));
}

static void scan_one(struct scan *s, const char *path)
{
	if (!is_first_time(s, "directory", path))
		return;
	if (!(path_mode(path, 0) & S_ISVTX)) /* the likes of /tmp are large, and nobody's project */
		scan_entries(s, path, (struct guard){ ZONE_PROJECT });
	const char *repository = path_has_entry(path, ".git") ? find_repository(s, path) : NULL;
	if (repository)
		scan_repository(s, repository, path);
	if (is_git_directory(path))
		scan_repository(s, path, path);
}

static void scan_user(struct scan *s)
{
	s->knows_user = true;
	const char *settings = getenv("XDG_CONFIG_HOME") ?: path_join(s->home, ".config");
	const char *files[] = { getenv("GIT_CONFIG_SYSTEM") ?: "/etc/gitconfig",
				path_from(settings, "git/config"),
				getenv("GIT_CONFIG_GLOBAL") ?: path_join(s->home, ".gitconfig") };
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (*files[i] == '/')
			protect_settings(s, files[i], 0);
	for (size_t i = 0; i < s->pointer_count; i++)
		if (*s->pointers[i].path == '/')
			protect_pointed_at(s, "/", s->pointers[i]);
	guard_ignore_file(s, path_from(settings, "git/ignore"));
	const char *real_home = realpath(s->home, NULL);
	if (real_home)
		scan_one(s, real_home);
}

void scan_directory(struct scan *s, const char *path)
{
	if (!s->knows_user)
		scan_user(s);
	for (; is_first_time(s, "way up", path); path = path_parent(path))
		scan_one(s, path);
}

static void scan_checkouts_below(struct scan *s, const char *path, int levels)
{
	for (const char **inner = list_directories(path); *inner; inner++) {
		if (guard_step((struct guard){ ZONE_PROJECT }, basename(*inner)).zone != ZONE_PROJECT)
			continue;
		if (path_has_entry(*inner, ".git") || is_git_directory(*inner))
			scan_one(s, *inner);
		if (levels > 1)
			scan_checkouts_below(s, *inner, levels - 1);
	}
}

void scan_grant(struct scan *s, const char *path)
{
	follow_way(s, path); /* so that the marks which the kernel adds are found from the grant's root */
	scan_directory(s, path);
	if (guard_of_grant(NULL, path).zone == ZONE_PROJECT)
		scan_checkouts_below(s, path, CHECKOUT_LEVELS);
}

void scan_includes(struct scan *s, const char *path)
{
	const char *repository = path_has_entry(path, ".git") ? find_repository(s, path) : NULL;
	size_t shared_count = s->pointer_count;
	if (repository)
		read_settings(s, path_from(repository, "config"), 0);
	read_settings(s, path_join(path, ".gitconfig"), 0);
	s->pointer_count = shared_count;
}

struct guard scan_guard(const struct scan *s, const char *source, const char *path)
{
	struct guard guard = guard_of_grant(s->marks, source);
	const char *directory = source;
	for (char *name, *rest = text_of("%s", path); (name = strsep(&rest, "/"));) {
		if (!*name)
			continue;
		if (guard_name_has_git_rule(name)) {
			AUTO_FD dir = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
			guard.repository = guard_finds_repository(dir, NULL, false);
		}
		guard = guard_step(guard, name);
		directory = path_join(directory, name);
	}
	return guard;
}

void scan_head(struct scan *s, const char *path)
{
	enum guard_zone zone = guard_of_grant(NULL, path).zone;
	if (zone <= ZONE_PROJECT && !strstr(path, "/.git/") && !path_mode(path, 0))
		mark_tree_follow(s->marks, path, (struct guard_mark){ .check = CHECK_SAME });
}

void scan_protect(struct scan *s, const char *path)
{
	protect_pointed_at(s, path_absolute("."), (struct git_pointer){ path });
}

void scan_lift(struct scan *s, const char *path)
{
	mark_tree_lift(s->marks, path);
	*APPEND(s->lifted, s->lifted_count) = path;
}

struct scan scan_begin(const char *home)
{
	return (struct scan){ mark_tree_new(), .home = home, .seen = json_object() };
}
