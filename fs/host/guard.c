/* The list of protected files. */
#include "fs/host/guard.h"

#include <linux/limits.h>
#include <stdio.h>

/* Those for GUARD_GIT hold in GUARD_GIT_INNER too, and those for GUARD_PLAIN in an editor's directory. */
static const struct rule {
	enum guard in;
	const char *name;
	enum guard becomes;
} rules[] = {
	{ GUARD_PLAIN, ".git", GUARD_GIT },
	{ GUARD_GIT, "config", GUARD_PROTECTED },
	{ GUARD_GIT, "config.worktree", GUARD_PROTECTED },
	{ GUARD_GIT, "commondir", GUARD_PROTECTED },
	{ GUARD_GIT, "hooks", GUARD_HOOKS },
	{ GUARD_GIT, "modules", GUARD_GIT_NEST },
	{ GUARD_GIT, "worktrees", GUARD_GIT_NEST },
	{ GUARD_GIT, "logs", GUARD_OFF },
	{ GUARD_GIT, "objects", GUARD_OFF },
	{ GUARD_GIT, "refs", GUARD_OFF },
	{ GUARD_PLAIN, ".githooks", GUARD_HOOKS },
	{ GUARD_PLAIN, ".husky", GUARD_HOOKS },
	{ GUARD_PLAIN, ".pre-commit-config.yaml", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".gitconfig", GUARD_PROTECTED },

	{ GUARD_PLAIN, ".envrc", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".bashrc", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".bash_profile", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".profile", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".zshenv", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".zprofile", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".zshrc", GUARD_PROTECTED },

	{ GUARD_PLAIN, ".vscode", GUARD_EDITOR },
	{ GUARD_PLAIN, ".zed", GUARD_EDITOR },
	{ GUARD_PLAIN, ".idea", GUARD_EDITOR },
	{ GUARD_EDITOR, "launch.json", GUARD_PROTECTED },
	{ GUARD_EDITOR, "mcp.json", GUARD_PROTECTED },
	{ GUARD_EDITOR, "settings.json", GUARD_PROTECTED },
	{ GUARD_EDITOR, "tasks.json", GUARD_PROTECTED },
	{ GUARD_EDITOR, "workspace.xml", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".mcp.json", GUARD_PROTECTED },
	{ GUARD_PLAIN, ".claude", GUARD_EDITOR },
	{ GUARD_PLAIN, ".cursor", GUARD_EDITOR },
	{ GUARD_EDITOR, "settings.local.json", GUARD_PROTECTED },

	/* Packages ship such files by accident, and nobody opens them as projects. */
	{ GUARD_PLAIN, "node_modules", GUARD_OFF },
	{ GUARD_PLAIN, "site-packages", GUARD_OFF },
};

static bool holds_in(const struct rule *rule, enum guard dir)
{
	return rule->in == dir || (rule->in == GUARD_GIT && dir == GUARD_GIT_INNER) ||
	       (rule->in == GUARD_PLAIN && dir == GUARD_EDITOR);
}

enum guard guard_step(enum guard dir, const char *name)
{
	if (dir == GUARD_OFF || dir == GUARD_PROTECTED)
		return dir;
	if (dir == GUARD_HOOKS)
		return strcmp(strrchr(name, '.') ?: "", ".sample") ? GUARD_PROTECTED : GUARD_OFF;
	/* The host's file system may ignore case. */
	for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++)
		if (holds_in(rule, dir) && (*name | ' ') == *rule->name && !strcasecmp(name, rule->name))
			return rule->becomes;
	if (dir == GUARD_GIT_NEST || dir == GUARD_GIT_INNER)
		return GUARD_GIT_INNER;
	return dir == GUARD_GIT ? GUARD_OFF : GUARD_PLAIN;
}

enum guard guard_walk(enum guard from, const char *path)
{
	for (size_t length; *(path += strspn(path, "/")); path += length) {
		char name[NAME_MAX + 1];
		length = strcspn(path, "/");
		snprintf(name, sizeof name, "%.*s", (int)MIN(length, NAME_MAX), path);
		from = guard_step(from, name);
	}
	return from;
}

enum guard guard_of_grant(const char *source)
{
	enum guard guard = guard_walk(GUARD_PLAIN, source);
	return guard == GUARD_PROTECTED || guard == GUARD_HOOKS ? GUARD_OFF : guard;
}
