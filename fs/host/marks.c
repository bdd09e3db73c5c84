/* Extends the tree of protected paths (the marks of common/policy/guard.h) when the guest moves a checkout,
 * or sets up a submodule. Marks are never removed. */
#include "fs/host/marks.h"

#include <stdio.h>

#include "common/heap.h"
#include "fs/host/names.h"
#include "fs/state.h"

enum { ADDED_MARKS_MAX = 65536, MARK_DEPTH_MAX = 512 };

/* Finds or adds the mark of an entry. Gives NULL if it cannot, or if `dir` is NULL. */
static struct guard_mark *mark_entry(struct vfs *vfs, struct guard_mark *dir, const char *name)
{
	struct guard_mark *mark = dir ? guard_mark_find(dir, name) : NULL;
	if (mark || !dir || vfs->added_marks == ADDED_MARKS_MAX)
		return mark;
	mark = kalloc(sizeof *mark + strlen(name) + 1);
	if (!mark)
		return NULL;
	*mark = (struct guard_mark){ strcpy((char *)(mark + 1), name), CHECK_SYMLINK, .parent = dir,
				     .next = dir->children };
	vfs->added_marks++;
	host_guards_changed(vfs);
	return dir->children = mark;
}

static struct guard_mark *mark_path(struct grant *grant, char *path)
{
	struct guard_mark *mark = grant->marks;
	for (char *name, *rest = path; (name = strsep(&rest, "/"));)
		if (*name)
			mark = mark_entry(grant->fs->vfs, mark, name);
	return mark;
}

void marks_add_way(struct grant *grant, const char *path)
{
	char copy[PATH_MAX];
	snprintf(copy, sizeof copy, "%s", path);
	for (struct guard_mark *mark = mark_path(grant, copy); mark; mark = mark->parent)
		mark->checkout = true; /* whichever of them is moved, the marks go along */
}

static bool leads_to_checkout(const struct guard_mark *mark, int depth)
{
	if (mark->checkout || depth == MARK_DEPTH_MAX)
		return true;
	for (const struct guard_mark *child = mark->children; child; child = child->next)
		if (leads_to_checkout(child, depth + 1))
			return true;
	return false;
}

/* Gives `to` the marks below `from`: all of them within a checkout, and otherwise those that lead to one. */
static bool copy_below(struct vfs *vfs, const struct guard_mark *from, struct guard_mark *to,
		       bool in_checkout, int depth)
{
	if (!to || depth == MARK_DEPTH_MAX)
		return false;
	if (in_checkout) {
		to->check = MAX(to->check, from->check);
		to->secret = MAX(to->secret, from->secret);
		to->directory = to->directory ?: from->directory;
		to->holds_hooks |= from->holds_hooks;
	}
	to->checkout |= from->checkout;
	in_checkout |= from->checkout;
	for (const struct guard_mark *child = from->children; child; child = child->next) {
		if (child->lifted || !(in_checkout || leads_to_checkout(child, depth)))
			continue;
		if (!copy_below(vfs, child, mark_entry(vfs, to, child->name), in_checkout, depth + 1))
			return false;
	}
	return true;
}

int marks_follow_move(struct host_node *moved, const struct host_node *dir, const char *name)
{
	const struct guard_mark *from = host_node_guard(moved).mark;
	struct vfs *vfs = moved->grant->fs->vfs;
	char path[PATH_MAX];
	if (!from || !leads_to_checkout(from, 0))
		return 0;
	if (host_entry_path(dir->grant->source, dir, name, path, sizeof path) < 0)
		return -EXDEV;
	bool copied = copy_below(vfs, from, mark_path(moved->grant, path), false, 0);
	host_guards_changed(vfs);
	return copied ? 0 : -EXDEV;
}
