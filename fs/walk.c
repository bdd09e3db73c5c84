/* Path resolution. A symlink's text is spliced in front of what is left, so nothing recurses. */
#include "fs/walk.h"

#include <linux/openat2.h>

#include "fs/attr.h"
#include "fs/cacheable.h"
#include "fs/host/file_grant.h"
#include "fs/host/nested_grant.h"
#include "fs/mount_tree.h"
#include "fs/path.h"

enum { LINKS_MAX = 40, RESOLVE_SCOPED = RESOLVE_BENEATH | RESOLVE_IN_ROOT };

void walk_end(struct walk *w)
{
	path_put(&w->at);
	if (w->spliced.data)
		buffer_free(&w->spliced);
}

static int jump(struct walk *w, struct path to)
{
	if (w->resolve & RESOLVE_NO_XDEV && w->at.mount && w->at.mount != to.mount)
		return -EXDEV;
	path_set(&w->at, to);
	return 0;
}

static int jump_to_root(struct walk *w)
{
	return w->resolve & RESOLVE_BENEATH ? -EXDEV : jump(w, w->root);
}

static int step_up(struct walk *w)
{
	struct path up = w->at;
	while (!path_equal(&up, &w->root) && path_is_mount_root(&up) && up.mount->parent)
		up = mount_point(up.mount);
	if (path_equal(&up, &w->root) || path_is_mount_root(&up)) {
		if (w->resolve & RESOLVE_BENEATH)
			return -EXDEV;
		up = w->at;
	} else {
		up.dentry = up.dentry->parent;
		/* A directory may have been moved out from under the root of a bind mount. */
		if (up.mount->root != up.mount->fs->root && !dentry_within(up.dentry, up.mount->root))
			return -ENOENT;
	}
	AUTO_PATH next = path_get(&up);
	path_enter_mounts(&next);
	return jump(w, next);
}

static int follow_magic_link(struct walk *w, struct inode *link)
{
	AUTO_PATH target = { 0 };
	int err = link->ops->follow(w->caller, link, &target);
	if (err)
		return err;
	if (w->resolve & RESOLVE_NO_MAGICLINKS)
		return -ELOOP;
	return w->resolve & RESOLVE_SCOPED ? -EXDEV : jump(w, target);
}

static int follow_link(struct walk *w, const struct path *link)
{
	struct inode *inode = link->dentry->inode;
	if (w->links_followed++ == LINKS_MAX || w->resolve & RESOLVE_NO_SYMLINKS ||
	    link->mount->flags & MS_NOSYMFOLLOW)
		return -ELOOP;
	if (inode->ops->follow)
		return follow_magic_link(w, inode);

	AUTO_BUFFER text = { 0 };
	int err = path_readlink(w->caller, link, &text);
	if (err || !text.size)
		return err ?: -ENOENT;
	buffer_append(&text, w->rest, strlen(w->rest));
	if (text.failed)
		return -ENOMEM;
	buffer_free(&w->spliced);
	w->spliced = text;
	text = (struct buffer){ 0 };
	w->rest = w->spliced.data;
	return (*w->rest == '/' ? jump_to_root(w) : 0) ?: WALK_AGAIN;
}

static int step(struct walk *w, bool follow, bool passing)
{
	w->fresh = false;
	struct lookup_trace *trace = w->caller->trace;
	if (trace && w->last_kind != LAST_NAME)
		lookup_trace_step(trace, w->at.dentry, w->at.dentry);
	if (w->last_kind != LAST_NAME)
		return w->last_kind == LAST_DOTDOT ? step_up(w) : 0;
	struct dentry *child;
	int err = (passing ? dentry_pass : dentry_lookup)(w->caller, w->at.dentry, w->last, &child);
	w->missing = err == -ENOENT;
	if (trace)
		lookup_trace_step(trace, w->at.dentry, err ? dentry_find(w->at.dentry, w->last) : child);
	if (err)
		return err;
	AUTO_PATH next = { mount_get(w->at.mount), child };
	path_enter_mounts(&next);
	if (next.dentry != child) {
		nested_grant_follow(grant_of(next.mount->fs));
		err = file_grant_follow(&next);
		/* A file that is granted alone comes and goes with no change to its directory. */
		if (trace && (err || file_grant_can_be_saved(next.mount)))
			trace->uncacheable = true;
		if (err)
			return err;
	}
	if (w->resolve & RESOLVE_NO_XDEV && next.mount != w->at.mount)
		return -EXDEV;
	if (follow && S_ISLNK(next.dentry->inode->mode))
		return follow_link(w, &next);
	path_set(&w->at, next);
	w->fresh = next.dentry == child && !child->pinned && child->fs->lookup_refreshes;
	return 0;
}

/* Moves the next component from `rest` to `last`. */
static int take_component(struct walk *w)
{
	const char *start = w->rest + strspn(w->rest, "/");
	w->rest = strchrnul(start, '/');
	w->trailing_slash = *w->rest;
	size_t length = w->rest - start;
	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	memcpy(w->last, start, length);
	w->last[length] = '\0';
	if (!length)
		w->last_kind = LAST_ROOT;
	else if (w->last[0] != '.' || length > 2)
		w->last_kind = LAST_NAME;
	else
		w->last_kind = length == 1 ? LAST_DOT : w->last[1] == '.' ? LAST_DOTDOT : LAST_NAME;
	return 0;
}

static bool only_slashes(const char *text)
{
	return !text[strspn(text, "/")];
}

static int advance_to_last(struct walk *w)
{
	for (;;) {
		struct inode *dir = w->at.dentry->inode;
		if (!S_ISDIR(dir->mode))
			return -ENOTDIR;
		int err = only_slashes(w->rest) ? 0 : inode_permission(w->caller, dir, MAY_EXEC);
		err = err ?: take_component(w);
		if (err || only_slashes(w->rest))
			return err;
		err = step(w, true, true);
		if (err < 0)
			return err;
	}
}

int walk_to_parent(struct walk *w, struct caller *c, const struct pathname *name)
{
	if (!*name->text)
		return -ENOENT;
	struct path start = name->dir ? name->dir->path : name->fs->cwd;
	w->caller = c;
	w->resolve = name->resolve;
	w->seeks_link = name->flags & AT_SEEKING_LINK;
	w->rest = name->text;
	w->root = name->resolve & RESOLVE_SCOPED ? start : name->fs->root;
	bool absolute = *name->text == '/';
	if (!(absolute ? w->root : start).mount)
		return -ENOTDIR;
	return (absolute ? jump_to_root(w) : jump(w, start)) ?: advance_to_last(w);
}

/* realpath asks of each directory on the way whether it is a symlink. */
static bool only_passes_last(const struct walk *w)
{
	const struct dentry *d = w->seeks_link ? dentry_find(w->at.dentry, w->last) : NULL;
	return d && d->inode && S_ISDIR(d->inode->mode);
}

int walk_last(struct walk *w, bool follow)
{
	int result = step(w, follow || w->trailing_slash, only_passes_last(w));
	if (result == WALK_AGAIN) {
		int err = advance_to_last(w);
		w->missing = false; /* a directory on the way is not for the caller to make */
		return err ?: WALK_AGAIN;
	}
	if (!result && w->trailing_slash && !S_ISDIR(w->at.dentry->inode->mode))
		return -ENOTDIR;
	return result;
}

static int lookup_empty(struct caller *c, const struct pathname *name, struct path *out)
{
	if (name->flags & AT_REFRESHING)
		inode_refresh(c, name->dir ? name->dir->inode : path_inode(&name->fs->cwd));
	if (name->dir)
		return file_to_path(name->dir, out);
	*out = path_get(&name->fs->cwd);
	return 0;
}

int vfs_lookup(struct caller *c, const struct pathname *name, struct path *out)
{
	if (!*name->text && name->flags & AT_EMPTY_PATH)
		return lookup_empty(c, name, out);
	AUTO_WALK w = { 0 };
	int result = walk_to_parent(&w, c, name) ?: WALK_AGAIN;
	while (result == WALK_AGAIN)
		result = walk_last(&w, !(name->flags & AT_SYMLINK_NOFOLLOW));
	if (c->trace && w.at.dentry)
		lookup_trace_end(c->trace, path_inode(&w.at), w.fresh);
	if (result)
		return result;
	w.at.mount->expiring &= !!(name->flags & AT_UNMOUNTING);
	if (name->flags & AT_REFRESHING && !w.fresh)
		inode_refresh(c, path_inode(&w.at));
	*out = path_get(&w.at);
	return 0;
}

int vfs_lookup_dir(struct caller *c, const struct pathname *name, struct path *out)
{
	AUTO_PATH found = { 0 };
	int err = vfs_lookup(c, name, &found);
	if (err)
		return err;
	struct inode *inode = path_inode(&found);
	err = S_ISDIR(inode->mode) ? inode_permission(c, inode, MAY_EXEC) : -ENOTDIR;
	if (!err)
		*out = path_get(&found);
	return err;
}

int vfs_lookup_socket(struct caller *c, const struct pathname *name, struct inode **out)
{
	AUTO_PATH found = { 0 };
	int err = vfs_lookup(c, name, &found) ?: inode_permission(c, path_inode(&found), MAY_WRITE);
	if (err || !S_ISSOCK(path_inode(&found)->mode))
		return err ?: -ECONNREFUSED;
	*out = inode_get(path_inode(&found));
	return 0;
}
