/* Words the guard helper's lines for the user, and keeps them from repeating. */
#include "host/protection/notices.h"

#include <fcntl.h>
#include <jansson.h>
#include <unistd.h>

#include "host/escape.h"
#include "host/path.h"
#include "host/protection/index.h"
#include "host/protection/scratch.h"
#include "host/say.h"

enum { LINES_MAX = 50, WAITING_MAX = 1000, COMPARED_BYTES_MAX = 1 << 20 };

static json_t *told_withheld, *told_left, *told_kept, *told_outdated; /* sets of paths */
static json_t *waiting;						      /* an objection for each path */
static const struct layout *grants;

void notices_begin(const struct layout *layout)
{
	grants = layout;
}

static bool is_first_time(json_t **told, const char *path, const char *too_many)
{
	*told = *told ?: json_object();
	if (json_object_size(*told) > LINES_MAX || json_object_get(*told, path))
		return false;
	json_object_set_new_nocheck(*told, path, json_true());
	if (json_object_size(*told) > LINES_MAX)
		say("%s", too_many);
	return json_object_size(*told) <= LINES_MAX;
}

static const char *short_path(const char *path)
{
	const char *cwd = scratch(getcwd(NULL, 0));
	return cwd ? path_relative(path, cwd) : path;
}

void notice_withheld(const char *path, const struct layout_part *grant)
{
	if (!is_first_time(&told_withheld, path, "note: more files are withheld"))
		return;
	const char *shown = short_path(path);
	const char *in_guest = scratch(path_rebase(path, grant->source, grant->entry.path));
	const char *value = strcmp(in_guest, path) ? scratch(text_of("%s:%s", shown, in_guest)) : shown;
	say("note: %s is withheld, since it may hold a credential and git does not track it; to show it, add "
	    "--%s %s",
	    shown, grant->entry.kind == VIEW_RW ? "rw" : "ro", for_shell(value));
}

void notice_left(const char *path)
{
	const char *inner;
	json_t *unused;
	json_object_foreach(told_left, inner, unused)
		if (path_below(inner, path))
			return;
	if (is_first_time(&told_left, path, "left more directories on the host"))
		say("left %s on the host, since it holds files that the command cannot see",
		    short_path(path));
}

void notice_outdated(const char *path)
{
	if (is_first_time(&told_outdated, path, "more of the command's files are outdated"))
		say("%s has changed on the host, so the command does not see its own %s" UNTRUSTED_SUFFIX
		    " and may replace it; move that away or remove it",
		    short_path(path), short_path(path));
}

void notice_overruled(const char *path, const char *key)
{
	if (is_first_time(&told_outdated, scratch(text_of("%s\n%s", path, key)),
			  "more of the command's files are outdated"))
		say("dropped %s from the command's %s" UNTRUSTED_SUFFIX
		    ", since the host has changed that key",
		    key, short_path(path));
}

void notice_cancel(const char *path)
{
	json_object_del(waiting, path);
}

void notice_kept(const char *path, const char *objection)
{
	if (json_object_size(waiting) >= WAITING_MAX)
		notices_flush();
	waiting = waiting ?: json_object();
	json_object_set_new_nocheck(waiting, path, json_string_nocheck(objection));
}

void notices_follow_move(const char *from, const char *to)
{
	json_auto_t *moved = json_object();
	const char *path;
	json_t *objection;
	json_object_foreach(waiting, path, objection)
		if (path_below(path, from))
			json_object_set_nocheck(moved, scratch(path_rebase(path, from, to)), objection);
	json_object_foreach(moved, path, objection)
		notice_kept(path, json_string_value(objection));
}

bool notices_are_waiting(void)
{
	return json_object_size(waiting);
}

static const char *version_path(const char *path)
{
	return scratch(text_of("%s" UNTRUSTED_SUFFIX, path));
}

static bool holds_hooks(const char *directory)
{
	for (const struct layout_part *part = grants->parts; part < grants->parts + grants->count; part++) {
		const char *rest = part->entry.kind == VIEW_RW ? path_below(directory, part->source) : NULL;
		if (rest && guard_walk(part->entry.guard, rest).zone == ZONE_HOOKS)
			return true;
	}
	return false;
}

/* The files in a directory of hooks share a line. Gives that directory, or else the file. */
static const char *subject_of(const char *path)
{
	while (path[1] && holds_hooks(scratch_parent(path)))
		path = scratch_parent(path);
	return path;
}

static void say_kept(const char *subject, const json_t *paths)
{
	const char *first = json_string_value(json_array_get(paths, 0));
	const char *objection = json_string_value(json_object_get(waiting, first)), *outcome = "";
	bool several = json_array_size(paths) > 1;
	if (!is_first_time(&told_kept, several ? subject : first,
			   "kept more of the command's files with " UNTRUSTED_SUFFIX " added"))
		return;
	struct version version = version_read(AT_FDCWD, version_path(first), COMPARED_BYTES_MAX);
	if (head_has_version(first, &version))
		outcome = "; the host's checkout now differs from HEAD";
	if (several)
		say("kept %zu of the command's files in %s with " UNTRUSTED_SUFFIX
		    " added, since the host would run them unasked%s; read them before you use them",
		    json_array_size(paths), short_path(subject), outcome);
	else
		say("kept the command's %s as %s" UNTRUSTED_SUFFIX ", since %s%s; read it before you use it",
		    short_path(first), short_path(first), objection, outcome);
}

void notices_flush(void)
{
	json_auto_t *lines = json_object();
	const char *path;
	json_t *value;
	json_object_foreach(waiting, path, value) {
		if (json_object_get(told_kept, path) || !path_mode(version_path(path), AT_SYMLINK_NOFOLLOW))
			continue;
		const char *subject = subject_of(path);
		if (!json_object_get(lines, subject))
			json_object_set_new_nocheck(lines, subject, json_array());
		json_array_append_new(json_object_get(lines, subject), json_string_nocheck(path));
	}
	json_object_foreach(lines, path, value)
		say_kept(path, value);
	json_object_clear(waiting);
}
