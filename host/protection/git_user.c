/* Asks the host's git for the user's name and global ignore file, on behalf of the guest's git. Git decides
 * as it would in the current directory, where a conditional include may apply. */
#include "host/protection/git_user.h"

#include <fcntl.h>

#include "common/protocol/view.h"
#include "host/alloc.h"
#include "host/protection/git.h"
#include "host/protection/git_settings.h"
#include "host/protection/scratch.h"

static char *ask_as_user(const char *const *arguments, size_t *size)
{
	static const char *const passed[] = { "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
					      "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM" };
	const char *variables[ARRAY_SIZE(passed) + 1] = { 0 };
	for (size_t i = 0, count = 0; i < ARRAY_SIZE(passed); i++)
		if (getenv(passed[i]))
			variables[count++] = scratch(text_of("%s=%s", passed[i], getenv(passed[i])));
	return git_run(&(struct git_job){ arguments, variables }, size);
}

/* A repository's own setting does not count, since it came with the code and could name any host file. */
static const char *configured_ignore_file(void)
{
	const char *const arguments[] = {
		"git", "config", "--null", "--show-scope", "--path", "--get-all", "core.excludesfile", NULL
	};
	size_t size;
	const char *scope = ask_as_user(arguments, &size), *found = NULL;
	for (const char *end = scope ? scope + size : NULL; scope < end;) {
		const char *value = scope + strlen(scope) + 1;
		if (value >= end)
			break;
		if (!strcmp(scope, "global") || !strcmp(scope, "system"))
			found = value;
		scope = value + strlen(value) + 1;
	}
	return found;
}

static const char *default_ignore_file(void)
{
	const char *settings = getenv("XDG_CONFIG_HOME");
	if (settings && *settings)
		return scratch(text_of("%s/git/ignore", settings));
	return scratch(text_of("%s/.config/git/ignore", getenv("HOME") ?: ""));
}

static const char *read_patterns(const char *configured)
{
	const char *path = configured ?: default_ignore_file();
	const char *real = *path == '/' ? scratch(realpath(path, NULL)) : NULL;
	return real ? version_read(AT_FDCWD, real, SETTINGS_BYTES_MAX).bytes : NULL;
}

const char *git_user_patterns(void)
{
	return read_patterns(configured_ignore_file());
}

const char *git_user_settings(void)
{
	const char *const keys = "^(user\\.(name|email)|init\\.defaultbranch|core\\.excludesfile)$";
	const char *const arguments[] = { "git", "config", "--null", "--get-regexp", keys, NULL };
	size_t size;
	char *output = ask_as_user(arguments, &size);
	if (!output)
		return NULL;
	json_auto_t *settings = git_settings_of_output(output, size);
	bool configured = !json_object_del(settings, "core.excludesfile");
	if (read_patterns(configured ? configured_ignore_file() : NULL))
		json_object_set_new(settings, "core.excludesfile", json_pack("[s]", GIT_IGNORE_PATH));
	return git_settings_print(settings, &(bool){ false });
}
