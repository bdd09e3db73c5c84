/* Follows .git files, and the pointers back from a worktree's or a submodule's repository. */
#include "host/protection/pointers.h"

#include <fcntl.h>
#include <limits.h>

#include "common/policy/guard.h"
#include "host/path.h"
#include "host/protection/git_settings.h"
#include "host/protection/scratch.h"
#include "host/say.h"

const char *pointer_target(const char *directory, const struct version *file, const char *prefix)
{
	if (!S_ISREG(file->mode) || !file->bytes || strncmp(file->bytes, prefix, strlen(prefix)) != 0)
		return NULL;
	char *text = scratch(text_of("%s", file->bytes + strlen(prefix))), *end = text + strlen(text);
	while (end > text && (end[-1] == '\n' || end[-1] == '\r'))
		*--end = '\0';
	return *text ? scratch_join(directory, text) : NULL;
}

static const char *follow(const char *directory, const char *name, const char *prefix)
{
	struct version file = version_read(AT_FDCWD, scratch_join(directory, name), PATH_MAX);
	return pointer_target(directory, &file, prefix);
}

bool is_inner_repository(const char *path)
{
	return guard_walk((struct guard){ ZONE_PROJECT }, path).zone == ZONE_GIT_INNER;
}

const char *checkout_of_repository(const char *repository)
{
	if (!strcmp(basename(repository), ".git"))
		return scratch_parent(repository);
	const char *git_file = follow(repository, "gitdir", "");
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
