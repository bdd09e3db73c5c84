/* Builds the tree of marks on the host's paths for the scan, by resolving each path as the host would. */
#include "host/protection/mark_tree.h"

#include "host/alloc.h"
#include "host/path.h"

enum { NAMES_MAX = 256 }; /* on the way to one path */

struct scanned_mark {
	struct guard_mark mark;
	bool is_no_symlink;
};

static struct guard_mark *child_of(struct guard_mark *dir, const char *name)
{
	struct guard_mark *mark = guard_mark_find(dir, name);
	if (mark)
		return mark;
	mark = must_have(calloc(1, sizeof(struct scanned_mark)));
	*mark = (struct guard_mark){ name, CHECK_SYMLINK, .parent = dir, .next = dir->children };
	return dir->children = mark;
}

static void add_effect(struct guard_mark *mark, const struct guard_mark *effect)
{
	bool disagree =
		mark->check > CHECK_SYMLINK && effect->check > CHECK_SYMLINK && mark->check != effect->check;
	mark->check = disagree ? CHECK_SAME : MAX(mark->check, effect->check);
	mark->secret = MAX(mark->secret, effect->secret);
	mark->directory = mark->directory ?: effect->directory;
	mark->holds_hooks |= effect->holds_hooks;
	mark->checkout |= effect->checkout;
}

/* The guest may put a directory in a symlink's place, and then the rest of the path lies there. */
static void mark_beyond_symlink(struct guard_mark *mark, const char *path, const struct guard_mark *effect)
{
	char *rest = text_of("%s", path);
	for (int names = 0; rest && names < NAMES_MAX; names++) {
		const char *name = strsep(&rest, "/");
		if (!strcmp(name, ".."))
			mark = mark->parent ?: mark;
		else if (*name && strcmp(name, ".") != 0)
			mark = child_of(mark, name);
	}
	add_effect(mark, effect);
}

const char *mark_tree_follow(struct guard_mark *root, const char *path, struct guard_mark effect)
{
	struct guard_mark *mark = root;
	const char *at = "/";
	char *rest = text_of("%s", path);
	for (int names = 0; rest; names++) {
		const char *name = strsep(&rest, "/");
		if (names == NAMES_MAX)
			return NULL;
		if (!strcmp(name, "..")) {
			mark = mark->parent ?: mark;
			at = path_parent(at);
		}
		if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
			continue;
		struct scanned_mark *next = container_of(child_of(mark, name), struct scanned_mark, mark);
		const char *target = next->is_no_symlink ? NULL : path_link_target(path_join(at, name));
		next->is_no_symlink = !target;
		if (!target) {
			mark = &next->mark;
			at = path_join(at, name);
			continue;
		}
		mark_beyond_symlink(&next->mark, rest ?: "", &effect);
		rest = text_of("%s/%s", target, rest ?: "");
		if (*target == '/') {
			mark = root;
			at = "/";
		}
	}
	add_effect(mark, &effect);
	return at;
}

void mark_tree_lift(struct guard_mark *root, const char *path)
{
	struct guard_mark *mark = root;
	for (char *name, *rest = text_of("%s", path + 1); (name = strsep(&rest, "/"));)
		mark = child_of(mark, name);
	mark->lifted = true;
}

struct guard_mark *mark_tree_new(void)
{
	return must_have(calloc(1, sizeof(struct scanned_mark)));
}
