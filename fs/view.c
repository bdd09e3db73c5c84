/* Builds a container's tree from the launcher's description of it. */
#include <libgen.h>

#include "fs/attr.h"
#include "fs/entry.h"
#include "fs/git_user.h"
#include "fs/host/file_save.h"
#include "fs/host/host.h"
#include "fs/host/names.h"
#include "fs/host/nested_grant.h"
#include "fs/host/path_rules.h"
#include "fs/image/image.h"
#include "fs/mount_tree.h"
#include "fs/overlay/overlay.h"
#include "fs/state.h"
#include "fs/tmp/node.h"
#include "fs/walk.h"

enum { DEFAULT_DIR_MODE = 0755 };

bool view_may_withhold(const struct inode *dir, const char *name)
{
	struct host_node *node = host_node_behind(dir);
	if (node)
		return host_entry_is_hidden(node, name, (struct host_id){ 0 }) ||
		       guard_may_withhold(host_entry_guard(node, name), S_IFREG);
	return dir->fs->type == &tmp_fs_type;
}

static int make_filesystem(struct caller *c, const struct view *view, const struct view_entry *entry,
			   struct filesystem **out)
{
	if (entry->kind == VIEW_COW)
		return host_node_mount(c, &overlay_fs_type, overlay_inode_for, view, entry, out);
	if (entry->kind == VIEW_SYSTEM || entry->kind == VIEW_RO || entry->kind == VIEW_RW)
		return host_node_mount(c, &host_fs_type, host_fs_inode_for, view, entry, out);
	if (entry->kind == VIEW_IMAGE)
		return image_fs_mount(c, entry, out);
	if (entry->kind == VIEW_MOUNT) {
		const struct fs_type *type = vfs_find_type(c->vfs, entry->text);
		return type ? type->mount(c, entry->options ?: "", out) : -ENODEV;
	}
	*out = tmp_fs_new(c, &tmp_fs_type, &(struct inode_spec){ entry->mode, entry->uid, entry->gid });
	return *out ? 0 : -ENOMEM;
}

static int make_mount(struct caller *c, const struct view *view, const struct view_entry *entry,
		      struct mount **out)
{
	AUTO(filesystem) fs = NULL;
	int err = make_filesystem(c, view, entry, &fs);
	if (err)
		return err;
	if (fs->in_memory && entry->kind != VIEW_MOUNT && !entry->stays_in_memory &&
	    c->vfs->storage.has_disk) {
		fs->uses_disk = true;
		fs->bytes.limit = c->vfs->storage.disk_limit;
	}
	uint32_t locked = fs->read_only ? MS_RDONLY : 0;
	struct dentry *root = fs->root;
	if (entry->kind == VIEW_SOCKET)
		err = tmp_add(c, fs->root, "socket",
			      &(struct inode_spec){ S_IFSOCK | DEFFILEMODE, entry->uid, entry->gid,
						    .rdev = entry->socket_number },
			      &root);
	if (err)
		return err;
	/* An engine has asked for a tmpfs at /dev. */
	bool as_tmpfs = view->owner.engine && !strcmp(fs->type->name, "devtmpfs");
	uint32_t atime = entry->mount_flags & MS_NOATIME ? 0 : MS_RELATIME;
	*out = mount_new(root, as_tmpfs ? "tmpfs" : fs->type->name, locked | entry->mount_flags | atime);
	if (!*out)
		return -ENOMEM;
	(*out)->locked_flags = locked;
	return 0;
}

/* Adds an entry of the view's own to a directory. The host sees it only in an engine's tree. */
static int add(struct caller *c, const struct path *dir, const char *name, const struct inode_spec *spec,
	       struct path *out)
{
	const struct grant *grant = grant_of(dir->mount->fs);
	bool on_host = grant && grant->owner.engine && grant->writable;
	struct dentry *made;
	int err = on_host ? entry_create(c, dir, name, *spec, 0, &made)
			  : tmp_add(c, dir->dentry, name, spec, &made);
	if (err)
		return err;
	made->from_view = true;
	path_set(out, (struct path){ dir->mount, made });
	if (on_host)
		dentry_put(made);
	return 0;
}

/* Walks to the directory that is to hold `path`, making each one that is missing on the way. */
static int walk_making_parents(struct walk *w, struct caller *c, struct fs_context *fs, const char *path)
{
	const struct pathname name = { fs, .text = path };
	int err;
	while ((err = walk_to_parent(w, c, &name)) == -ENOENT && w->missing) {
		err = add(c, &w->at, w->last, &(struct inode_spec){ S_IFDIR | DEFAULT_DIR_MODE }, &w->at);
		if (err)
			break;
		walk_end(w);
		*w = (struct walk){ 0 };
	}
	return err;
}

static int walk_to_end(struct walk *w, bool follow)
{
	int result;
	do
		result = walk_last(w, follow);
	while (result == WALK_AGAIN);
	return result;
}

/* If `path` is a symlink that dangles, makes the directories that are missing above its target. */
static int make_parents_of_target(struct caller *c, struct fs_context *fs, const char *path)
{
	for (;;) {
		AUTO_WALK w = { 0 };
		int err = walk_making_parents(&w, c, fs, path);
		if (err || walk_to_end(&w, true) != -ENOENT || w.missing)
			return err;
		err = add(c, &w.at, w.last, &(struct inode_spec){ S_IFDIR | DEFAULT_DIR_MODE }, &w.at);
		if (err)
			return err;
	}
}

/* Finds a place of the right kind, or makes one. A file takes the place of a symlink, except in an engine's
 * tree, where as under runc it goes to the target. */
static int find_or_add(struct caller *c, struct walk *w, const struct view *view,
		       const struct inode_spec *spec)
{
	int result = walk_to_end(w, S_ISDIR(spec->mode) || view->owner.engine);
	if (result == -ENOENT && w->missing)
		return add(c, &w->at, w->last, spec, &w->at);
	if (!result && S_ISDIR(spec->mode) != S_ISDIR(path_inode(&w->at)->mode))
		return S_ISDIR(spec->mode) ? -ENOTDIR : -EISDIR;
	return result;
}

/* An overlay keeps its pinned directories in step with the host, so there the way to a mount point can stay
 * too, while the host removes it and makes it again. */
static void pin_mount_point(struct dentry *point)
{
	dentry_pin(point);
	if (point->fs->type != &overlay_fs_type)
		return;
	for (struct dentry *d = point; d->linked; d = d->parent)
		dentry_pin(d);
}

static int add_mount(struct caller *c, struct walk *w, const struct view *view,
		     const struct view_entry *entry)
{
	AUTO(mount) m = NULL;
	int err = make_mount(c, view, entry, &m);
	if (err)
		return err;
	struct grant *own = grant_of(m->fs);
	if (own && grant_hides(own, (struct host_id){ 0 }, "", own->root->id))
		return 0;
	mode_t type = S_ISDIR(m->root->inode->mode) ? S_IFDIR : S_IFREG;
	err = find_or_add(c, w, view, &(struct inode_spec){ type | DEFAULT_DIR_MODE });
	if (err)
		return err;

	file_save_allow_siblings(m, &w->at);

	/* Neither the guest nor a change on the host uncovers what it covers in another grant. */
	m->locked = grant_of(w->at.mount->fs);
	if (m->locked)
		pin_mount_point(w->at.dentry);
	mount_attach(m, &w->at);
	if (own && m->locked)
		err = nested_grant_init(own, grant_of(w->at.mount->fs));
	if (own && own->writable)
		return err;
	for (struct mount *above = m->parent; above && !err; above = above->parent) {
		struct grant *outer = grant_of(above->fs);
		if (!outer || !outer->writable)
			continue;
		if (own)
			err = grant_protect(outer, entry);
		if (!err && !outer->owner.engine)
			err = path_rules_add_mount(above, m);
	}
	return err;
}

static int add_file(struct caller *c, struct walk *w, const struct view_entry *entry, struct inode_spec spec)
{
	if (entry->provisional)
		provisional_prepare(c, w->at.dentry, w->last, entry->text, &spec);
	spec.mode |= S_IFREG;
	int err = add(c, &w->at, w->last, &spec, &w->at);
	if (!err && entry->provisional)
		c->vfs->provisional.dentry = dentry_get(w->at.dentry);
	if (err || !entry->text || !*entry->text)
		return err;
	struct inode *inode = path_inode(&w->at);
	ssize_t size = strlen(entry->text), done = tmp_bytes_write(inode->data, entry->text, size, 0);
	tmp_refresh(c, inode);
	return done == size ? 0 : -ENOSPC;
}

/* In a directory of the view's own, the file that replaces a provisional one would not last either. */
static void make_real_parent(struct caller *c, struct fs_context *fs, const struct view_entry *entry)
{
	const struct pathname parent = { fs, .text = dirname(strdupa(entry->path)) };
	AUTO_PATH made = { 0 };
	if (!vfs_mkdir(c, &parent, DEFAULT_DIR_MODE) && !vfs_lookup(c, &parent, &made))
		path_chown(c, &made, entry->uid, entry->gid);
}

static int apply(struct caller *c, struct fs_context *fs, const struct view *view,
		 const struct view_entry *entry)
{
	AUTO_WALK w = { 0 };
	if (entry->provisional)
		make_real_parent(c, fs, entry);
	int err = view->owner.engine ? make_parents_of_target(c, fs, entry->path) : 0;
	err = err ?: walk_making_parents(&w, c, fs, entry->path);
	if (err)
		return err;
	struct inode_spec spec = { entry->mode & ALLPERMS, entry->uid, entry->gid };
	if (entry->kind == VIEW_DIR) {
		spec.mode |= S_IFDIR;
		return find_or_add(c, &w, view, &spec);
	}
	if (entry->kind != VIEW_FILE && entry->kind != VIEW_GIT_USER && entry->kind != VIEW_SYMLINK)
		return add_mount(c, &w, view, entry);
	if (w.last_kind != LAST_NAME)
		return -EISDIR;
	if (entry->kind == VIEW_FILE)
		return add_file(c, &w, entry, spec);
	if (entry->kind == VIEW_GIT_USER)
		return add_file(c, &w, entry, spec)
			       ?: git_user_attach(path_inode(&w.at), entry->path, view->helper);
	spec.mode = S_IFLNK | ACCESSPERMS;
	spec.target = entry->text;
	return add(c, &w.at, w.last, &spec, &w.at);
}

int mount_ns_from_view(struct caller *c, const struct view *view, struct mount_ns **out,
		       const struct view_entry **culprit)
{
	AUTO(mount) root = NULL;
	*culprit = view->entries;
	int err = make_mount(c, view, view->entries, &root);
	if (err || !S_ISDIR(root->root->inode->mode))
		return err ?: -ENOTDIR;
	AUTO(mount_ns) ns = mount_ns_new(root, c->cred->ns);
	AUTO(fs_context) fs = ns ? fs_context_new(mount_ns_root(ns), 0) : NULL;
	if (!fs)
		return -ENOMEM;
	struct storage *storage = &c->vfs->storage;
	uint64_t stored_before = storage->named;
	for (size_t i = 1; i < view->count; i++) {
		*culprit = &view->entries[i];
		err = view->entries[i].kind == VIEW_HIDE ? 0 : apply(c, fs, view, &view->entries[i]);
		if (err)
			return err;
		fs_context_enter(fs, ns);
	}
	storage->disk_limit +=
		storage->named - stored_before; /* the view's files are not the guest's doing */
	*culprit = NULL;
	*out = steal(ns);
	return 0;
}
