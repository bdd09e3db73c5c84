/* Words the guard helper's lines, and keeps them from repeating. */
#include "host/protection/notices.h"

#include <fcntl.h>
#include <jansson.h>
#include <unistd.h>

#include "host/escape.h"
#include "host/path.h"
#include "host/protection/scratch.h"
#include "host/say.h"

enum { LINES_MAX = 50, WAITING_MAX = 1000 };

/* Each of the first three is the set of paths that the user has heard of. The last has an objection for each
 * path. */
static json_t *told_withheld, *told_left, *told_kept, *waiting;

static bool is_news(json_t **told, const char *path, const char *too_many)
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
	const char *cwd = scratch(getcwd(NULL, 0)), *rest = cwd ? path_below(path, cwd) : NULL;
	return rest && *rest ? rest + 1 : path;
}

void notice_withheld(const char *path, const struct layout_part *grant)
{
	if (!is_news(&told_withheld, path, "note: more files are withheld"))
		return;
	const char *shown = short_path(path);
	const char *in_guest = scratch(path_extend(grant->entry.path, path_below(path, grant->source)));
	const char *value = strcmp(in_guest, path) ? scratch(text_of("%s:%s", shown, in_guest)) : shown;
	say("note: %s is withheld, since it may hold a credential and git does not track it; to show it, add "
	    "--%s %s",
	    shown, grant->entry.kind == VIEW_RW ? "rw" : "ro", for_shell(value));
}

void notice_left(const char *path)
{
	if (is_news(&told_left, path, "left more directories on the host"))
		say("left %s on the host, since it holds files that the command cannot see",
		    short_path(path));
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
			json_object_set_nocheck(moved, scratch(path_extend(to, path_below(path, from))),
						objection);
	json_object_foreach(moved, path, objection)
		notice_kept(path, json_string_value(objection));
}

bool notices_are_waiting(void)
{
	return json_object_size(waiting);
}

void notices_flush(void)
{
	const char *path;
	json_t *objection;
	json_object_foreach(waiting, path, objection) {
		if (!path_mode(scratch(text_of("%s" UNTRUSTED_SUFFIX, path)), AT_SYMLINK_NOFOLLOW))
			continue;
		if (is_news(&told_kept, path,
			    "kept more of the command's files with " UNTRUSTED_SUFFIX " added"))
			say("kept the command's %s as %s" UNTRUSTED_SUFFIX
			    ", since %s; read it before you use it",
			    short_path(path), short_path(path), json_string_value(objection));
	}
	json_object_clear(waiting);
}
