/* Resolves the guest's names in a granted directory, by each name's guard and the guard helper's answers. */
#include "fs/host/names.h"

#include "fs/host/helper.h"
#include "fs/state.h"
#include "hostfilter/host.h"

void host_guards_changed(struct vfs *vfs)
{
	vfs->guard_generation++;
}

/* Only a name that means something to git is worth asking the host whether `dir` is a repository. */
static struct guard step_from(struct host_node *dir, const char *name)
{
	struct guard guard = dir->guard;
	if (guard.zone != ZONE_OFF && !guard_in_git(guard) && !dir->grant->immutable &&
	    guard_name_has_git_rule(name))
		guard.repository = guard_finds_repository(host_node_dir_fd(dir), NULL, false);
	return guard_step(guard, name);
}

struct guard host_node_guard(struct host_node *dir)
{
	uint64_t generation = dir->grant->fs->vfs->guard_generation + 1;
	struct host_node *at = dir;
	for (; at->parent && at->guard_generation != generation; at = at->parent)
		at->parent->guard_below = at;
	for (; at != dir; at = at->guard_below) {
		at->guard_below->guard = step_from(at, at->guard_below->name);
		at->guard_below->guard_generation = generation;
	}
	return dir->guard;
}

struct guard host_entry_guard(struct host_node *dir, const char *name)
{
	host_node_guard(dir);
	return step_from(dir, name);
}

int host_name_untrusted(const char *name, struct host_name *out)
{
	if (strlen(name) + sizeof UNTRUSTED_SUFFIX > sizeof out->stored)
		return -ENAMETOOLONG;
	strcpy(stpcpy(out->stored, name), UNTRUSTED_SUFFIX);
	out->text = out->stored;
	out->untrusted = true;
	return 0;
}

bool host_name_stem(struct host_node *dir, const char *name, char stem[NAME_MAX + 1])
{
	size_t length = guard_stem_length(name);
	if (!length || dir->grant->immutable || !host_entry_guard(dir, name).untrusted)
		return false;
	*(char *)mempcpy(stem, name, length) = '\0';
	return true;
}

static bool is_withheld(struct host_node *dir, const char *name, struct guard guard, mode_t type,
			bool by_name)
{
	if (!guard_may_withhold(guard, type))
		return false;
	/* A system directory is no checkout, so the name decides. Packages have files such as tool.env. */
	if (dir->grant->immutable)
		return guard.secret != SECRET_IF_TOKEN && (*name == '.' || !strstr(name, ".env"));
	return helper_inspect(dir, name, guard, by_name, NULL) != FILE_SHOWN;
}

bool host_name_is_tracked(struct host_node *dir, const char *name)
{
	struct host_name version;
	struct statx st;
	if (dir->grant->immutable || guard_in_git(host_node_guard(dir)))
		return false;
	if (!host_name_untrusted(name, &version) && !host_node_stat_entry(dir, version.text, &st))
		return false;
	return helper_tell(dir, name, MESSAGE_IS_TRACKED, (struct guard){ 0 }) > 0;
}

/* Finds the guest's version of `name`, unless a change on the host has outdated it. */
static bool find_version(struct host_node *dir, const char *name, struct host_name *out, struct statx *st)
{
	if (dir->grant->immutable || host_name_untrusted(name, out) ||
	    host_node_stat_entry(dir, out->text, st))
		return false;
	if (host_name_is_tracked(dir, out->text))
		return false;
	if (out->guard.untrusted)
		return true;
	return helper_tell(dir, name, MESSAGE_HOLDS, out->guard) > 0 &&
	       !host_node_stat_entry(dir, out->text, st);
}

/* Git prunes a linked worktree that it cannot find, unless that is locked. So one that the guest cannot see
 * appears to be: its `locked` is a second name for its `gitdir`, whose text serves as the reason. */
static bool is_implied_lock(struct host_node *dir, const char *name, struct guard guard)
{
	return guard.zone == ZONE_GIT_INNER && !strcmp(name, "locked") && !dir->grant->immutable &&
	       helper_tell(dir, name, MESSAGE_OUT_OF_VIEW, guard) > 0;
}

int host_name_resolve(struct host_node *dir, const char *name, bool by_name, struct host_name *out,
		      struct statx *st)
{
	struct guard guard = out->guard = host_entry_guard(dir, name);
	out->text = name;
	out->untrusted = false;
	int err = host_node_stat_entry(dir, name, st);
	if (!err && guard.untrusted && (S_ISDIR(st->stx_mode) || !host_name_is_tracked(dir, name)))
		err = -ENOENT;
	if (err == -ENOENT && is_implied_lock(dir, name, guard)) {
		out->text = "gitdir";
		return host_node_stat_entry(dir, out->text, st);
	}
	if (!guard_is_special(guard) || (err && err != -ENOENT))
		return err;
	if (!err && S_ISDIR(st->stx_mode) && guard.secret != SECRET_TREE)
		return 0;

	struct statx guests;
	if (find_version(dir, name, out, &guests)) {
		*st = guests;
		return 0;
	}
	out->text = name;
	out->untrusted = false;
	return !err && is_withheld(dir, name, guard, st->stx_mode, by_name) ? -ENOENT : err;
}

int host_node_filter(struct host_node *node, const struct host_name *found, struct statx *st)
{
	node->untrusted = found->untrusted;
	if (found->untrusted || node->grant->immutable || !guard_may_filter(found->guard, st->stx_mode))
		return 0;
	if (memcmp(&node->filter.inspected, &st->stx_ctime, sizeof st->stx_ctime) != 0) {
		int copy = -1;
		struct statx filtered = { 0 };
		if (helper_inspect(node->parent, found->text, found->guard, true, &copy) == FILE_WITHHELD)
			return -ENOENT;
		if (copy >= 0) {
			host_statx(copy, "", &filtered);
			host_close(copy);
		}
		node->filter = (struct host_filter){ copy >= 0, st->stx_ctime, filtered.stx_size };
		descriptor_close(host_node_cache(node), &node->reader);
	}
	if (node->filter.on)
		st->stx_size = node->filter.size;
	return 0;
}

int host_node_open_filtered(struct host_node *node)
{
	int copy, dir = host_node_parent_fd(node);
	if (dir < 0)
		return dir;
	if (helper_inspect(node->parent, node->name, (struct guard){ .secret = SECRET_SETTINGS }, false,
			   &copy) != FILE_FILTERED)
		return -ESTALE;
	descriptor_adopt(host_node_cache(node), &node->reader, copy);
	return 0;
}
