/* Finding checkouts and their repositories on the host. A download or an earlier guest may have written any
 * of the files that are read here. */
#include "host/config/checkout.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "host/config/layout.h"
#include "host/path.h"
#include "host/protection/git_settings.h"
#include "host/protection/pointers.h"

bool is_git_directory(const char *path)
{
	return path_has_entry(path, "HEAD") && path_has_entry(path, "objects") &&
	       path_has_entry(path, "refs");
}

const char *checkout_top(const char *directory)
{
	for (;; directory = path_parent(directory)) {
		const char *git = path_join(directory, ".git");
		if (S_ISREG(path_mode(git, 0)) || path_has_entry(git, "HEAD"))
			return directory;
		if (!directory[1])
			return NULL;
	}
}

/* The real path of what `path` names from `directory`, or NULL if nothing is there. */
static const char *resolve(const char *directory, const char *path)
{
	struct layout_lookup at = layout_look_up(NULL, path_from(directory, path));
	return at.state == LOOKUP_FOUND ? at.path : NULL;
}

/* Where a file of one line, such as .git or commondir, leads; or NULL. */
static const char *follow_pointer(const char *directory, const char *name, const char *prefix)
{
	const char *target = pointer_read(directory, name, prefix);
	return target ? resolve(directory, target) : NULL;
}

/* The checkout that a submodule's repository names as its core.worktree, or NULL. */
static const char *configured_worktree(const char *git_directory, const char *name)
{
	struct version file = version_read(AT_FDCWD, path_join(git_directory, name), SETTINGS_BYTES_MAX);
	const char *worktree = git_settings_get(git_settings_parse(&file), "core.worktree");
	return worktree ? resolve(git_directory, worktree) : NULL;
}

static const char *plainly_configured_worktree(const char *git_directory, const char *name)
{
	static const char key[] = "\n\tworktree = ";
	char *text = layout_read(NULL, path_join(git_directory, name), SETTINGS_BYTES_MAX, &(size_t){ 0 });
	char *line = text ? strstr(text, key) : NULL;
	return line ? resolve(git_directory, strsep(&(char *){ line + strlen(key) }, "\n")) : NULL;
}

static bool is_same(const char *path, const char *wanted)
{
	return path && !strcmp(path, wanted);
}

struct git_directory checkout_git_directory(const char *top)
{
	const char *git = path_join(top, ".git");
	const char *own =
		S_ISDIR(path_mode(git, 0)) ? resolve(top, git) : follow_pointer(top, ".git", GIT_FILE_PREFIX);
	if (!own)
		return (struct git_directory){ 0 };
	bool linked = path_has_entry(own, "commondir");
	const char *common = linked ? follow_pointer(own, "commondir", "") : own;
	if (!common || !is_git_directory(common))
		return (struct git_directory){ 0 };

	return (struct git_directory){ common, own };
}

static bool points_back(const char *top, struct git_directory git, typeof(configured_worktree) *worktree_of)
{
	if (path_below(git.own, top) && path_below(git.path, top))
		return true;
	if (path_has_entry(git.own, "commondir"))
		return is_same(path_parent(git.own), path_join(git.path, "worktrees")) &&
		       is_same(follow_pointer(git.own, "gitdir", ""), path_join(top, ".git"));
	return is_same(worktree_of(git.own, "config"), top) ||
	       is_same(worktree_of(git.own, "config.worktree"), top);
}

bool git_directory_is_confirmed(const char *top, struct git_directory git)
{
	return points_back(top, git, configured_worktree);
}

bool git_directory_looks_confirmed(const char *top, struct git_directory git)
{
	return points_back(top, git, plainly_configured_worktree);
}

static bool matches_any(const char *path, const char *const *patterns, int flags)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, path, FNM_PATHNAME | FNM_EXTMATCH | flags))
			return true;
	return false;
}

/* Where packages put programs, and the files that programs need. */
static const char *const package_trees[] = {
	"/usr/@(bin|sbin|games|include|lib|lib32|lib64|libx32|libexec|share)",
	"/usr/local/@(bin|sbin|games|include|lib|lib64|libexec|etc)",
	NULL,
};

/* Whether it is /usr, /usr/local, or one of the standard directories in those, such as /usr/lib. */
static bool is_system_directory(const char *directory)
{
	static const char *const above[] = { "/usr", "/usr/local", "/usr/local/share", NULL };
	return matches_any(directory, above, 0) || matches_any(directory, package_trees, 0);
}

static bool looks_like_a_project(const char *directory)
{
	static const char *const signs[] = {
		".env",		 ".hg",	   "Cargo.toml",   "Dockerfile",     "Gemfile",
		"composer.json", "go.mod", "package.json", "pyproject.toml", "requirements.txt"
	};
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
		if (path_has_entry(directory, signs[i]))
			return true;
	return false;
}

const char *project_in_system(const char *directory)
{
	if (!path_below(directory, "/usr") || is_system_directory(directory))
		return NULL;
	const char *top = checkout_top(directory);
	if (top && path_below(top, "/usr") && !is_system_directory(top))
		return top;
	if (matches_any(directory, package_trees, FNM_LEADING_DIR) && !looks_like_a_project(directory))
		return NULL;
	return directory;
}
