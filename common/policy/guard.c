/* Applies the rules of guard.def, and the marks, to one name at a time. */
#include "common/policy/guard.h"

#include <limits.h>

#include "hostfilter/host.h"

enum {
	IN_PROJECT = 1 << ZONE_PROJECT,
	IN_TREE = IN_PROJECT | 1 << ZONE_HOOKS,
	IN_INNER_GIT = 1 << ZONE_GIT_INNER,
	IN_GIT = 1 << ZONE_GIT | IN_INNER_GIT,
	EVERYWHERE = IN_TREE | IN_GIT | 1 << ZONE_LOOSE | 1 << ZONE_GIT_NEST,
};

static const struct rule {
	unsigned zones;
	const char *directory, *name;
	enum guard_zone zone;
	enum guard_check check;
	enum guard_secret secret;
} rules[] = {
#define RULE(...) { __VA_ARGS__ },
#include "common/policy/guard.def"
};

/* Names are compared in any letter case, since the host's file system may ignore it. */
static inline bool ends_with(const char *name, const char *suffix)
{
	size_t length = strlen(name), suffix_length = strlen(suffix);
	if (length < suffix_length || (name[length - 1] | ' ') != (suffix[suffix_length - 1] | ' '))
		return false;
	return !strcasecmp(name + length - suffix_length, suffix);
}

static inline bool matches(const char *pattern, const char *name)
{
	if (*pattern == '*')
		return ends_with(name, pattern + 1);
	if ((*pattern | ' ') != (*name | ' '))
		return false;
	size_t length = strlen(pattern);
	return pattern[length - 1] == '*' ? !strncasecmp(name, pattern, length - 1)
					  : !strcasecmp(name, pattern);
}

/* Go's own go.env is part of its toolchain. */
static bool is_template(const char *name)
{
	static const char *const patterns[] = { "*.example",	"*.sample",    "*.template",	"*.dist",
						"*example.env", "*sample.env", "*template.env", "go.env" };
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (matches(patterns[i], name))
			return true;
	return false;
}

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool is_separator(char c)
{
	return c && strchr("._-~#() ", c);
}

/* The length of a name without one ending that a backup may have: a number, separators, or a word. */
static size_t without_backup_ending(const char *name, size_t length)
{
	static const char *const words[] = { "bak",  "backup", "bk",  "copy", "old", "orig",
					     "save", "swn",    "swo", "swp",  "tmp" };
	size_t rest = length;
	while (rest && is_digit(name[rest - 1]))
		rest--;
	for (size_t i = 0; i < ARRAY_SIZE(words) && rest == length; i++) {
		size_t size = strlen(words[i]);
		if (length > size && is_separator(name[length - size - 1]) &&
		    !strncasecmp(name + length - size, words[i], size))
			rest -= size;
	}
	while (rest && is_separator(name[rest - 1]))
		rest--;
	return rest;
}

static bool holds_in(const struct rule *rule, struct guard dir)
{
	unsigned zones = 1U << dir.zone | (dir.repository ? 1U << ZONE_GIT : 0);
	if (!(rule->zones & zones))
		return false;
	return !rule->directory || (dir.directory && !strcmp(dir.directory, rule->directory));
}

/* What an entry has from its directory, before any rule. */
static struct guard inherit(struct guard dir, const char *name)
{
	struct guard guard = { dir.zone, .unprotected = dir.unprotected };
	if (dir.secret == SECRET_TREE)
		guard.secret = SECRET_TREE;
	if (dir.zone == ZONE_HOOKS && !ends_with(name, ".sample") && strcmp(name, ".gitignore") != 0)
		guard.check = CHECK_SAME;
	if (dir.zone == ZONE_GIT)
		guard.zone = ZONE_LOOSE;
	if (dir.zone == ZONE_GIT_NEST || dir.zone == ZONE_GIT_INNER) {
		guard.zone = ZONE_GIT_INNER;
		guard.check = CHECK_SYMLINK;
	}
	return guard;
}

static struct guard apply_rules(struct guard dir, const char *name)
{
	struct guard guard = inherit(dir, name);
#pragma GCC unroll 256 /* so that each pattern is a constant: this runs for every name that is looked up */
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		const struct rule *rule = &rules[i];
		if (rule->directory && matches(rule->directory, name) && rule->zones & 1U << guard.zone) {
			guard.directory = rule->directory;
			if (rule->check)
				guard.check = MAX(guard.check, CHECK_SYMLINK);
		}
		if (matches(rule->name, name) && holds_in(rule, dir)) {
			guard.zone = rule->zone ?: guard.zone;
			guard.check = MAX(guard.check, rule->check);
			guard.secret = MAX(guard.secret, rule->secret);
		}
	}
	if (guard.secret >= SECRET_IF_TOKEN && is_template(name))
		guard.secret = SECRET_NONE;
	return guard;
}

/* A backup or an editor's copy is as secret as the original. Emacs writes #NAME#, and Vim writes .NAME.swp,
 * with or without a second dot if NAME has one. */
static enum guard_secret secret_of_copy(struct guard dir, const char *name)
{
	enum guard_secret secret = SECRET_NONE;
	if (!(IN_TREE & 1U << dir.zone))
		return secret;
	size_t length = strnlen(name, NAME_MAX);
	bool is_swap_file = *name == '.' && length > 4 && !strncasecmp(name + length - 4, ".sw", 3);
	for (size_t rest; (rest = without_backup_ending(name, length)) && rest < length; length = rest) {
		char original[NAME_MAX + 1];
		*(char *)mempcpy(original, name, rest) = '\0';
		struct guard whole = apply_rules(dir, original);
		struct guard inner = *name == '#' || is_swap_file ? apply_rules(dir, original + 1) : whole;
		secret = MAX(secret, whole.secret);
		secret = MAX(secret, inner.secret);
	}
	return secret == SECRET_IF_REPOSITORY ? SECRET_NONE : secret;
}

struct guard_mark *guard_mark_find(const struct guard_mark *dir, const char *name)
{
	struct guard_mark *mark = dir->children;
	while (mark && strcmp(mark->name, name) != 0)
		mark = mark->next;
	return mark;
}

static struct guard_mark *find_mark_in_any_case(const struct guard_mark *dir, const char *name)
{
	struct guard_mark *exact = guard_mark_find(dir, name), *similar = dir->children;
	if (exact)
		return exact;
	while (similar && (similar->lifted || strcasecmp(similar->name, name) != 0))
		similar = similar->next;
	return similar;
}

static void lift(struct guard *guard)
{
	guard->check = CHECK_NONE;
	guard->secret = SECRET_NONE;
	guard->untrusted = false;
	if (guard->zone == ZONE_HOOKS)
		guard->zone = ZONE_PROJECT;
}

static void apply_mark(struct guard *guard, struct guard_mark *mark)
{
	guard->mark = mark;
	/* A file that two things run must be harmless to both. */
	bool disagree =
		guard->check > CHECK_SYMLINK && mark->check > CHECK_SYMLINK && guard->check != mark->check;
	guard->check = disagree ? CHECK_SAME : MAX(guard->check, mark->check);
	guard->secret = MAX(guard->secret, mark->secret);
	guard->directory = mark->directory ?: guard->directory;
	if (mark->holds_hooks && !guard_in_git(*guard))
		guard->zone = ZONE_HOOKS;
	if (mark->lifted) {
		guard->exempt = guard->check == CHECK_SAME;
		lift(guard);
	}
}

size_t guard_stem_length(const char *name)
{
	return ends_with(name, UNTRUSTED_SUFFIX) ? strlen(name) - strlen(UNTRUSTED_SUFFIX) : 0;
}

static bool names_untrusted_version(struct guard dir, const char *name)
{
	char stem[NAME_MAX + 1];
	size_t length = guard_stem_length(name);
	if (!length || length > NAME_MAX)
		return false;
	*(char *)mempcpy(stem, name, length) = '\0';
	return guard_is_special(guard_step(dir, stem));
}

struct guard guard_step(struct guard dir, const char *name)
{
	if (dir.zone == ZONE_OFF)
		return (struct guard){ 0 };
	if (names_untrusted_version(dir, name))
		return (struct guard){ ZONE_LOOSE, .untrusted = true, .unprotected = dir.unprotected };
	struct guard guard = apply_rules(dir, name);
	if (!guard.secret)
		guard.secret = secret_of_copy(dir, name);
	struct guard_mark *mark = dir.mark ? find_mark_in_any_case(dir.mark, name) : NULL;
	if (mark)
		apply_mark(&guard, mark);
	if (guard.unprotected && guard.check != CHECK_INDEX) {
		guard.exempt |= guard.check == CHECK_SAME;
		guard.check = CHECK_NONE;
	}
	return guard;
}

struct guard guard_walk(struct guard from, const char *path)
{
	for (size_t length; *(path += strspn(path, "/")); path += length) {
		char name[NAME_MAX + 1];
		length = strcspn(path, "/");
		*(char *)mempcpy(name, path, MIN(length, NAME_MAX)) = '\0';
		from = guard_step(from, name);
	}
	return from;
}

struct guard guard_of_grant(struct guard_mark *marks, const char *source)
{
	struct guard guard = guard_walk((struct guard){ ZONE_PROJECT }, source);
	lift(&guard);
	if (marks)
		guard.mark = guard_walk((struct guard){ ZONE_PROJECT, .mark = marks }, source).mark;
	return guard;
}

bool guard_name_makes_repository(const char *name)
{
	return matches("HEAD", name) || matches("commondir", name) || matches("objects", name) ||
	       matches("refs", name);
}

bool guard_name_has_git_rule(const char *name)
{
#pragma GCC unroll 256
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (rules[i].zones == IN_GIT && rules[i].check && matches(rules[i].name, name))
			return true;
	return guard_stem_length(name);
}

static bool has_entry(int dir, const char *wanted, const char *name, bool present)
{
	struct statx st;
	if (name && present && !strcasecmp(name, wanted))
		return true;
	if (name && !present && !strcmp(name, wanted))
		return false;
	return !host_statx(dir, wanted, &st);
}

bool guard_finds_repository(int dir, const char *name, bool present)
{
	if (!has_entry(dir, "HEAD", name, present))
		return false;
	if (has_entry(dir, "commondir", name, present))
		return true;
	return has_entry(dir, "objects", name, present) && has_entry(dir, "refs", name, present);
}
