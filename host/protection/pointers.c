/* Follows .git files for all of the trusted code, and the pointers back from a worktree's or a submodule's
 * repository. */
#include "host/protection/pointers.h"

#include <fcntl.h>

#include "common/policy/guard.h"
#include "host/alloc.h"
#include "host/path.h"
#include "host/protection/git_settings.h"
#include "host/protection/scratch.h"

/* The path in a file of one line, or NULL. */
static const char *pointer_text(const struct version *file, const char *prefix)
{
	if (!S_ISREG(file->mode) || !file->bytes || strncmp(file->bytes, prefix, strlen(prefix)) != 0)
		return NULL;
	char *text = scratch(text_of("%s", file->bytes + strlen(prefix))), *end = text + strlen(text);
	while (end > text && (end[-1] == '\n' || end[-1] == '\r'))
		*--end = '\0';
	return *text ? text : NULL;
}

const char *pointer_target(const char *directory, const struct version *file, const char *prefix)
{
	const char *text = pointer_text(file, prefix);
	return text ? scratch_join(directory, text) : NULL;
}

const char *pointer_read(const char *directory, const char *name, const char *prefix)
{
	const char *path = scratch_join(directory, name);
	struct version file = { path_mode(path, 0) };
	if (S_ISREG(file.mode)) /* opening a FIFO would wait */
		file.bytes = scratch(path_read(path, SETTINGS_BYTES_MAX, &file.size));
	const char *text = pointer_text(&file, prefix);
	return text ? scratch(path_from(directory, text)) : NULL;
}

static const char *follow(const char *directory, const char *name, const char *prefix)
{
	const char *target = pointer_read(directory, name, prefix);
	return target ? scratch_join("/", target) : NULL;
}

bool is_inner_repository(const char *path)
{
	return guard_walk((struct guard){ ZONE_PROJECT }, path).zone == ZONE_GIT_INNER;
}

bool is_kept_apart(const char *repository)
{
	return !is_inner_repository(repository) && strcmp(basename(repository), ".git") != 0;
}

const char *checkout_of_repository(const char *repository)
{
	if (!strcmp(basename(repository), ".git"))
		return scratch_parent(repository);
	/* Git keeps this pointer only in a worktree's repository. Elsewhere a guest may have written it. */
	const char *git_file = is_kept_apart(repository) ? NULL : follow(repository, "gitdir", "");
	if (git_file)
		return scratch_parent(git_file);
	struct version file = version_read(AT_FDCWD, scratch_join(repository, "config"), SETTINGS_BYTES_MAX);
	json_auto_t *settings =
		file.bytes && strcasestr(file.bytes, "worktree") ? git_settings_parse(&file) : NULL;
	const char *worktree = git_settings_get(settings, "core.worktree");
	return worktree ? scratch_join(repository, worktree) : NULL;
}

const char *repository_of_checkout(const char *top)
{
	const char *git = scratch_join(top, ".git");
	const char *target = S_ISDIR(path_mode(git, 0)) ? git : follow(top, ".git", GIT_FILE_PREFIX);
	const char *repository = target ? scratch(realpath(target, NULL)) : NULL;
	if (!repository || !is_inner_repository(repository)) /* a guest can make no pointer to any other */
		return repository;
	const char *back = checkout_of_repository(repository);
	back = back ? scratch(realpath(back, NULL)) : NULL;
	return back && !strcmp(back, top) ? repository : NULL;
}

const char *checkout_around(const char *directory)
{
	while (!path_mode(scratch_join(directory, ".git"), 0)) {
		if (!directory[1])
			return NULL;
		directory = scratch_parent(directory);
	}
	return directory;
}
