/* File systems, mounts and mount namespaces in a snapshot. */
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/protocol/image.h"
#include "common/protocol/sandbox.h"
#include "common/protocol/stamp.h"
#include "fs/dentry.h"
#include "fs/host/grant.h"
#include "fs/image/image.h"
#include "fs/mount_ops.h"
#include "fs/mount_tree.h"
#include "fs/overlay/overlay.h"
#include "fs/path.h"
#include "fs/snapshot/snapshot.h"
#include "fs/state.h"
#include "fs/tmp/tmp.h"

/* The coarse clock never gives the time that this leaves, so any change by the guest shows. */
static void mark_inode(struct inode *inode)
{
	if (!inode || !inode_is_tmp(inode) || inode->from_view)
		return;
	inode->from_view = true;
	inode->btime.tv_nsec ^= 1;
	inode->ctime = inode->btime;
}

void snapshot_mark_view(struct mount_ns *ns)
{
	list_for_each(m, &ns->mounts, struct mount, ns_link) {
		if (m->from_view)
			continue;
		m->from_view = true;
		ns->view_mount_count += !m->gives_way;
		for (struct dentry *d = m->root; d; d = dentry_next(d, m->root))
			mark_inode(d->inode);
	}
}

static bool is_writable_grant(const struct mount *m)
{
	return grant_of(m->fs) && grant_of(m->fs)->writable;
}

static const char *image_id(const struct mount *m)
{
	return image_of_fs(m->fs) ? image_of_fs(m->fs)->id : "";
}

static const char *grant_option(const struct mount *m)
{
	if (m->fs->type == &overlay_fs_type)
		return "cow";
	return is_writable_grant(m) ? "rw" : "ro";
}

/* What a user would type to get this mount. */
static void print_option(const struct snapshot *s, const struct mount *m, const char *path,
			 struct buffer *out)
{
	const char *source = NULL;
	for (size_t i = 0; s->layout && i < s->layout->count; i++)
		if (s->layout->parts[i].entry.kind != VIEW_HIDE &&
		    !strcmp(s->layout->parts[i].entry.path, path))
			source = s->layout->parts[i].source;
	source = source ?: path;
	const char *option = grant_option(m);
	if (*image_id(m))
		buffer_printf(out, "--image %s", image_id(m));
	else if (s->layout && m->fs->type == &tmp_fs_type && path[1])
		buffer_printf(out, "--tmpfs %s", path);
	else if (!s->layout || !grant_of(m->fs))
		buffer_printf(out, "(a mount of %s at %s)", m->fs->type->name, path);
	else if (!path[1] && m->fs->type == &overlay_fs_type)
		buffer_printf(out, "--rootfs %s", source);
	else if (!strcmp(source, path))
		buffer_printf(out, "--%s %s", option, path);
	else
		buffer_printf(out, "--%s %s:%s", option, source, path);
}

static bool is_mounted_at(struct mount *m, const char *path)
{
	AUTO_BUFFER own = { 0 };
	path_print_names(mount_root(m), NULL, &own);
	return own.data && !strcmp(own.data, path);
}

/* How many of the view's mounts of this type were made at this path before `last`; with `wanted`, the one
 * that follows so many. */
static struct mount *find_in_view(const struct mount_ns *ns, const char *path, const char *type,
				  const struct mount *last, uint64_t *count)
{
	uint64_t before = 0;
	list_for_each(m, &ns->mounts, struct mount, ns_link) {
		if (!m->from_view || strcmp(m->fs->type->name, type) != 0 || !is_mounted_at(m, path))
			continue;
		if (last ? m == last : before == *count) {
			*count = before;
			return m;
		}
		before++;
	}
	return NULL;
}

static void *create_view_mount(struct snapshot *s, void *object)
{
	struct mount *m = object;
	AUTO_BUFFER own_path = { 0 };
	AUTO_BUFFER own_option = { 0 };
	uint64_t below = 0;
	if (!s->loading) {
		path_print_names(mount_root(m), NULL, &own_path);
		if (!snapshot_made(s, own_path.failed ? NULL : m))
			return m;
		print_option(s, m, own_path.data, &own_option);
		find_in_view(s->view, own_path.data, m->fs->type->name, m, &below);
	}
	const char *path = snap_text(s, "path", own_path.data),
		   *type = snap_text(s, "fs_type", m->fs->type->name);
	SNAP(s, "mounts_below", below);
	bool writable = snap_flag(s, "writable", is_writable_grant(m));
	const char *image = snap_text(s, "image", image_id(m)),
		   *option = snap_text(s, "option", own_option.data);
	if (!s->loading)
		return m;
	m = find_in_view(s->view, path, type, NULL, &below);
	if (m && (!writable || is_writable_grant(m)) && !strcmp(image, image_id(m)))
		return m;
	buffer_printf(&s->missing, " %s", option);
	return NULL;
}

static const struct snapshot_kind view_mount_snapshot = { "view_mount", create_view_mount };

static struct mount *view_mount_field(struct snapshot *s, struct mount *m)
{
	return snapshot_ref(s, "view_mount", &view_mount_snapshot, m, false);
}

/* The same options give the same hash, and then also the same numbers to mounts and files. */
static uint64_t hash_view(const struct mount_ns *ns)
{
	uint64_t hash = 0;
	list_for_each(m, &ns->mounts, struct mount, ns_link)
		for (const char *letter = m->point ? m->point->name : ""; m->from_view && *letter; letter++)
			hash = stamp_mix(stamp_mix(hash, *letter), m->fs->type->magic);
	return hash;
}

/* The numbers that another view has taken may be others' in the snapshot, so they move above those. */
static void renumber_view(struct vfs *vfs, const struct mount_ns *ns)
{
	list_for_each(m, &ns->mounts, struct mount, ns_link) {
		m->id = ++vfs->last_mount_id;
		m->fs->dev = makedev(0, ++vfs->last_minor);
		for (struct dentry *d = m->root; d; d = dentry_next(d, m->root))
			if (d->inode && d->inode->from_view)
				d->inode->ino = m->fs->first_ino + unique_id();
	}
}

void snapshot_view_fields(struct snapshot *s)
{
	struct vfs *vfs = s->caller->vfs;
	snapshot_load_all(s, &view_mount_snapshot);
	if (s->missing.size)
		snapshot_fail(s, "it needs more than this sandbox is granted; add%s", s->missing.data);
	SNAP_WITHIN(s, "lease_break_seconds", vfs->settings.lease_break_seconds, 0, INT_MAX);
	SNAP_WITHIN(s, "pipe_bytes_max", vfs->settings.pipe_bytes_max, PAGE_BYTES, INT_MAX);
	uint32_t minors = snap_up_to(s, "last_minor", vfs->last_minor, INT_MAX);
	int mount_ids = (int)snap_up_to(s, "last_mount_id", vfs->last_mount_id, INT_MAX / 2);
	SNAP(s, "last_peer_group", vfs->last_peer_group);
	vfs->last_minor = MAX(vfs->last_minor, minors);
	vfs->last_mount_id = MAX(vfs->last_mount_id, mount_ids);
	if (snap_number(s, "view_hash", hash_view(s->view)) != hash_view(s->view))
		renumber_view(vfs, s->view);
}

/* Counted from 1, or 0 for one that is not the VFS's own. */
static size_t internal_index(const struct vfs *vfs, const struct filesystem *fs, const struct mount *m)
{
	for (size_t i = 0; i < INTERNAL_COUNT; i++)
		if (vfs->internal[i].mount == m || vfs->internal[i].mount->fs == fs)
			return i + 1;
	return 0;
}

static struct mount *view_mount_of(const struct filesystem *fs)
{
	list_for_each(m, &fs->mounts, struct mount, fs_link)
		if (m->from_view)
			return m;
	return NULL;
}

/* One that the guest has mounted, and whose type keeps nothing of its own. */
static void *create_plain_filesystem(struct snapshot *s, void *object)
{
	struct filesystem *fs = object;
	const char *type = snap_text(s, "name", fs->type->name);
	if (!s->loading && (fs->data || !vfs_find_type(fs->vfs, type)))
		snapshot_fail(s, "a snapshot cannot hold this mount of %s", type);
	if (s->loading)
		snapshot_try(s, filesystem_make(s->caller, type, "", &fs), "mount a file system");
	return fs;
}

SNAPSHOT_TYPE(filesystem, plain, NULL, create_plain_filesystem);

static const void *key_of(const struct filesystem *fs)
{
	return snapshot_has_type(&filesystem_snapshot, fs->type) ? fs->type : NULL;
}

/* A file system of the view takes the guest's options as a remount would, so within this sandbox's limits. */
static void remount_fields(struct snapshot *s, const struct mount *m)
{
	struct filesystem *fs = m->fs;
	bool takes_options = fs->owner && fs->type->remount && !grant_of(fs);
	SNAP_IF(s, "remount", m->remounted && takes_options) {
		const char *options = snap_text(s, "options", fs->options);
		snap_check(s, takes_options, "remount");
		if (s->loading)
			snapshot_try(s, fs->type->remount(s->caller, fs, options),
				     "remount a file system as the guest had");
	}
}

static void *create_filesystem(struct snapshot *s, void *object)
{
	struct vfs *vfs = s->caller->vfs;
	struct filesystem *fs = object;
	size_t internal = snap_up_to(s, "internal", internal_index(vfs, fs, NULL), INTERNAL_COUNT);
	struct mount *m = internal ? vfs->internal[internal - 1].mount
				   : view_mount_field(s, SAVED(s, view_mount_of(fs)));
	if (m) {
		fs = s->loading ? filesystem_get(m->fs) : fs;
		remount_fields(s, m);
	} else {
		fs = snapshot_type(s, SAVED(s, key_of(fs)))->create(s, fs);
		SNAP_HOLD(s, "owner", user_ns, fs->owner);
		SNAP(s, "byte_limit", fs->bytes.limit);
		SNAP(s, "inode_limit", fs->inodes.limit);
		const char *options = snap_text(s, "options", fs->options ?: "");
		if (s->loading && *options)
			snapshot_try(s, filesystem_set_options(fs, options), "mount a file system");
	}
	SNAP(s, "dev", fs->dev);
	SNAP_WITHIN(s, "super_flags", fs->super_flags, 0, MS_SUPER_FLAGS);
	if (fs->type == &overlay_fs_type)
		overlay_snapshot_sightings(s, fs);
	return fs;
}

static void link_filesystem(struct snapshot *s, void *object)
{
	filesystem_snapshot_changes(s, object);
}

static void finish_filesystem(struct snapshot *s, void *object)
{
	struct filesystem *fs = object;
	const struct grant *grant = grant_of(fs);
	bool fixed = grant && !grant->writable && !fs->in_memory;
	if (snap_flag(s, "read_only", fs->read_only && !fixed))
		fs->read_only = true;
}

SNAPSHOT_KIND(filesystem, .create = create_filesystem, .link = link_filesystem, .finish = finish_filesystem);

static struct mount *create_own_mount(struct snapshot *s, struct mount *m)
{
	struct mount *parent = snap_ref(s, "parent", mount, m->parent);
	struct dentry *point = snap_ref(s, "point", dentry, m->point),
		      *root = snap_need(s, "root", dentry, m->root);
	const char *source = snap_text(s, "source", m->source);
	if (s->loading) {
		snap_check(s, root->inode && !dentry_is_covered(root) && !parent == !point, "root");
		m = snapshot_made(s, mount_new(root, source, 0));
	}
	if (s->loading && parent) {
		struct path at = { parent, point };
		snap_check(s, point->fs == parent->fs && point->inode && dentry_within(point, parent->root),
			   "point");
		snap_check(s, S_ISDIR(point->inode->mode) == S_ISDIR(root->inode->mode), "point");
		mount_attach(m, &at);
	}
	SNAP(s, "locked", m->locked);
	SNAP(s, "loose", m->loose);
	SNAP(s, "locked_flags", m->locked_flags);
	return m;
}

static void *create_mount(struct snapshot *s, void *object)
{
	struct vfs *vfs = s->caller->vfs;
	struct mount *m = object;
	size_t internal = snap_up_to(s, "internal", internal_index(vfs, NULL, m), INTERNAL_COUNT);
	struct mount *given = internal ? vfs->internal[internal - 1].mount
				       : view_mount_field(s, SAVED(s, m->from_view ? m : NULL));
	snap_need(s, "fs", filesystem, m->fs);
	if (!given)
		m = create_own_mount(s, m);
	else if (s->loading)
		m = mount_get(given);
	SNAP_WITHIN(s, "id", m->id, 0, vfs->last_mount_id);
	return m;
}

/* Those of a namespace are listed there. */
static void link_mount(struct snapshot *s, void *object)
{
	struct mount *m = object;
	SNAP_LIST(s, "child", child, m->ns ? &(struct list){ 0 } : &m->children, struct mount, sibling)
		snap_need(s, "mount", mount, child);
}

/* A copy of a grant's mount has all the restrictions of the view's own. */
static void restrict_copy(struct snapshot *s, struct mount *m, const struct mount *model)
{
	m->locked_flags |= model->locked_flags;
	list_for_each(cover, &model->children, struct mount, sibling) {
		if (!cover->from_view || !cover->locked || !dentry_within(cover->point, m->root))
			continue;
		struct mount *copy = mount_covering(&(struct path){ m, cover->point });
		if (!copy)
			snapshot_fail_at(s, cover->point, NULL,
					 "is a mount here, which the snapshot's mounts would uncover; remove "
					 "that grant");
		else
			copy->locked = true;
	}
}

static void finish_mount(struct snapshot *s, void *object)
{
	struct mount *m = object;
	const struct mount *model = view_mount_of(m->fs);
	if (s->loading && model && !m->from_view)
		restrict_copy(s, m, model);
	m->flags = (snap_number(s, "flags", m->flags) & MS_MOUNT_FLAGS) |
		   (s->loading ? m->locked_flags : m->flags);
	uint64_t last = m->fs->vfs->last_peer_group;
	uint64_t peers = snap_up_to(s, "peer_group", m->peer_group, last);
	uint64_t master = snap_up_to(s, "master_group", m->master_group, last);
	if (s->loading)
		mount_set_groups(m, peers, master);
	SNAP(s, "unbindable", m->unbindable);
	SNAP(s, "expiring", m->expiring);
	SNAP(s, "remounted", m->remounted);
}

SNAPSHOT_KIND(mount, .create = create_mount, .link = link_mount, .finish = finish_mount);

static void *create_mount_ns(struct snapshot *s, void *object)
{
	struct mount_ns *ns = object;
	struct user_ns *owner = snap_need(s, "owner", user_ns, ns->owner);
	if (ns != s->view) {
		struct mount *root = snap_need(s, "root", mount, ns->root);
		snap_check(s, !root->ns && !root->parent && !internal_index(root->fs->vfs, NULL, root),
			   "root");
		ns = ns ?: snapshot_made(s, mount_ns_new(root, owner));
	}
	SNAP(s, "id", ns->id);
	return ns;
}

/* A restore needs a mount of the view only if the guest has left something there. */
static bool is_worth_saving(const struct mount *m)
{
	return !m->from_view || m->peer_group || m->master_group || m->unbindable || m->remounted ||
	       filesystem_has_changes(m->fs);
}

static void link_mount_ns(struct snapshot *s, void *object)
{
	struct mount_ns *ns = object;
	size_t from_view = 0;
	SNAP_LIST(s, "member", m, &ns->mounts, struct mount, ns_link) {
		from_view += m && m->from_view && !m->gives_way;
		snap_ref(s, "mount", mount, is_worth_saving(m) ? m : NULL);
	}
	if (!s->loading && (from_view != ns->view_mount_count || (from_view && !ns->root->from_view)))
		snapshot_refuse(s, "a sandbox in which one of its first mounts has been moved or unmounted");
}

SNAPSHOT_KIND(mount_ns, .create = create_mount_ns, .link = link_mount_ns);

static void *create_fs_context(struct snapshot *s, void *object)
{
	struct fs_context *fs = object;
	struct path root = snapshot_path(s, "root", SAVED(s, &fs->root)),
		    cwd = snapshot_path(s, "cwd", SAVED(s, &fs->cwd));
	snap_check(s, S_ISDIR(path_inode(&root)->mode) && S_ISDIR(path_inode(&cwd)->mode), "cwd");
	if (s->loading) {
		fs = snapshot_made(s, fs_context_new(root, 0));
		path_set(&fs->cwd, cwd);
	}
	SNAP_WITHIN(s, "umask", fs->umask, 0, ACCESSPERMS);
	SNAP(s, "rank", fs->rank);
	return fs;
}

SNAPSHOT_KIND(fs_context, .create = create_fs_context);
