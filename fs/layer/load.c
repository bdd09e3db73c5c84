/* Puts a layer's entries into the file systems in memory, before a run with --changes starts. Whatever the
 * host has at a path by now gives way, so that a layer that was saved can always be loaded. */
#include <stdio.h>

#include "common/hash.h"
#include "common/protocol/stamp.h"
#include "fs/host/node.h"
#include "fs/image/image.h"
#include "fs/layer/layer.h"
#include "fs/mount_tree.h"
#include "fs/overlay/overlay.h"
#include "fs/path.h"
#include "fs/tmp/node.h"
#include "fs/xattr.h"

/* The first name of a file, for its hard links. */
struct loaded_file {
	uint64_t content_at;
	struct inode *inode; /* held */
	UT_hash_handle handle;
};

struct loader {
	struct layer *layer;
	struct layer_reader reader;
	struct loaded_file *files;
	struct layer_entry entry;
	const struct path *root;  /* of that entry */
	struct layer_owner owner; /* in that root */
	struct dentry *last;	  /* held: what the entry before it has made, or NULL */
	uint32_t renumbered;	  /* how many files have been given an inode number */
};

/* Saving must not take what lies under a mount for deleted. */
static void mark_covered(struct mount *top)
{
	for (struct mount *m = mount_next(top, top); m; m = mount_next(m, top)) {
		struct host_node *node = overlay_lower(mount_point(m).dentry->inode);
		if (node)
			node->covered = true;
	}
}

int layer_open(struct layer *layer, struct caller *c, struct mount_ns *ns, const struct view *view)
{
	*layer = (struct layer){ c, view, mount_ns_root(ns).mount,
				 kalloc_array(view->count, sizeof *layer->roots) };
	AUTO(fs_context) fs = fs_context_new(mount_ns_root(ns), 0);
	mark_covered(layer->top);
	int err = fs && layer->roots ? 0 : -ENOMEM;
	for (size_t i = 0; i < view->count && !err; i++) {
		AUTO_PATH found = { 0 };
		if (view->entries[i].layer_root)
			err = vfs_lookup(c, &(struct pathname){ fs, .text = view->entries[i].path }, &found)
				      ?: mount_internal(found.mount->fs, &layer->roots[i]);
	}
	return err;
}

/* Removing such a name would take the mount with it. */
static bool leads_to_mount(const struct loader *l, const struct dentry *d)
{
	struct mount *top = l->layer->top;
	if (list_empty(&d->children))
		return !list_empty(&d->mounts);
	for (struct mount *m = mount_next(top, top); m; m = mount_next(m, top))
		if (dentry_within(mount_point(m).dentry, d))
			return true;
	return false;
}

/* Gives a new reference to what has this name, or NULL. The host is not asked again about a pinned one. */
static struct dentry *find(struct loader *l, struct dentry *dir, const char *name)
{
	struct dentry *d = dentry_find(dir, name);
	if (d && d->pinned)
		return d->inode ? dentry_get(d) : NULL;
	return dentry_lookup(l->layer->caller, dir, name, &d) ? NULL : d;
}

/* Gives `name` to an inode, or with none to a whiteout. `dir` keeps its times. *out is a new reference. */
static int put(struct loader *l, struct dentry *dir, const char *name, struct inode *inode,
	       struct dentry **out)
{
	/* The link counts of an image are exact, so what had the name must be there to be removed. */
	AUTO(dentry) in_image = image_of_fs(dir->fs) ? find(l, dir, name) : NULL;
	const struct dentry *old = dentry_find(dir, name);
	if (old && leads_to_mount(l, old))
		return -EBUSY;
	*out = dentry_new(dir->fs, dir, name, inode);
	if (!*out)
		return -ENOMEM;
	struct timespec mtime = dir->inode->mtime, ctime = dir->inode->ctime;
	tmp_remove(dir, name);
	dir->inode->mtime = mtime;
	dir->inode->ctime = ctime;
	if (!dir->pinned)
		dentry_claim(dir);
	if (inode && S_ISDIR(inode->mode) && dir->inode->nlink >= 2)
		dir->inode->nlink++;
	dentry_link_pinned(*out);
	return 0;
}

/* Gives the directory `name`, or with `make` one in place of whatever the host has left there; or NULL. */
static int enter(struct loader *l, struct dentry *dir, const char *name, bool make, struct dentry **out)
{
	AUTO(dentry) found = find(l, dir, name);
	if (found && S_ISDIR(found->inode->mode)) {
		*out = steal(found);
		return 0;
	}
	if (!make)
		return 0;
	const struct inode_spec spec = { S_IFDIR | 0755, l->owner.uid, l->owner.gid };
	AUTO(inode) inode = NULL;
	return tmp_inode_new(dir->fs, &spec, &inode) ?: put(l, dir, name, inode, out);
}

/* The same for the directory that holds the entry, whose last name *name becomes. */
static int enter_parent(struct loader *l, bool make, struct dentry **out, char **name)
{
	AUTO(dentry) dir = dentry_get(l->root->dentry);
	*name = l->layer->path;
	for (char *slash; dir && (slash = strchr(*name, '/')); *name = slash + 1) {
		AUTO(dentry) parent = steal(dir);
		*slash = '\0';
		int err = enter(l, parent, *name, make, &dir);
		*slash = '/';
		if (err)
			return err;
	}
	*out = steal(dir);
	return 0;
}

/* A directory stays if the host has files in it that the guest never saw. */
static int load_deletion(struct loader *l, struct dentry *dir, const char *name)
{
	AUTO(dentry) found = find(l, dir, name);
	AUTO(dentry) whiteout = NULL;
	if (!found || leads_to_mount(l, found))
		return 0;
	if (S_ISDIR(found->inode->mode) && dir->fs->host_changes && dir_check_empty(l->layer->caller, found))
		return 0;
	return put(l, dir, name, NULL, &whiteout);
}

/* The bytes stay in the layer until they are changed or mapped. Only in memory does a file show its holes. */
static void restore_content(struct loader *l, struct inode *inode)
{
	uint64_t at = l->entry.content_at, size = l->entry.size;
	bool moved = l->entry.flags & LAYER_MOVED;
	bool holes = !moved && size > PAGE_BYTES &&
		     host_lseek(l->reader.fd, (off_t)at, SEEK_HOLE) < (off_t)(at + size);
	tmp_bytes_defer(inode->data, (struct tmp_origin){ l->reader.fd, at, moved }, (off_t)size,
			moved || holes ? 0 : page_up(size));
	if (holes)
		tmp_bytes_fetch(inode->data, (off_t)size); /* with no room, it stays where it is */
	tmp_refresh(l->layer->caller, inode);
}

static int make_inode(struct loader *l, struct inode **out)
{
	char target[PATH_MAX] __attribute__((uninitialized));
	if (S_ISLNK(l->entry.mode)) {
		ssize_t got = host_pread(l->reader.fd, target, l->entry.size, (off_t)l->entry.content_at, 0);
		if (got <= 0)
			return got ? (int)got : -EBADMSG;
		target[got] = '\0';
	}
	const struct inode_spec spec = { l->entry.mode & (S_IFMT | ALLPERMS), .target = target };
	int err = tmp_inode_new(l->root->dentry->fs, &spec, out);
	if (!err && S_ISREG(spec.mode))
		restore_content(l, *out);
	return err;
}

static int remember_file(struct loader *l, struct inode *inode)
{
	struct loaded_file *file = kalloc(sizeof *file);
	if (!file)
		return -ENOMEM;
	file->content_at = l->entry.content_at;
	HASH_ADD(handle, l->files, content_at, sizeof file->content_at, file);
	if (!HASH_ADDED(handle, file)) {
		kfree(file);
		return -ENOMEM;
	}
	file->inode = inode_get(inode);
	return 0;
}

/* Gives the saved bytes to the inode that is there. A root or a mount point must keep its own. */
static int load_in_place(struct loader *l, struct dentry *d)
{
	if ((l->entry.mode ^ d->inode->mode) & S_IFMT || !S_ISREG(l->entry.mode))
		return -EBUSY;
	int err = d->inode->ops->setattr(l->layer->caller, d, &(struct attr_change){ ATTR_SIZE });
	if (err)
		return err;
	tmp_bytes_free(d->inode->data);
	restore_content(l, d->inode);
	l->last = dentry_get(d);
	return 0;
}

/* The host's file that the entry is an edit of, or NULL. Loaded in its inode, the entry shares its locks. One
 * with other names will not do, since they may not have changed with it. */
static struct dentry *find_edited(struct loader *l, struct dentry *dir, const char *name)
{
	if (!S_ISREG(l->entry.mode) || !S_ISREG(l->entry.base.mode))
		return NULL;
	AUTO(dentry) found = find(l, dir, name);
	if (!found || !S_ISREG(found->inode->mode))
		return NULL;
	struct overlay_status status = overlay_status_of(found->inode);
	return status.claimed || status.host_linked ? NULL : steal(found);
}

static bool is_sqlite_database(const struct loader *l)
{
	enum { SMALLEST_PAGE_BYTES = 512 };
	char start[sizeof SQLITE_MAGIC] = "";
	if (S_ISREG(l->entry.mode) && l->entry.base.mode && l->entry.size &&
	    !(l->entry.size % SMALLEST_PAGE_BYTES))
		host_pread(l->reader.fd, start, sizeof start, (off_t)l->entry.content_at, 0);
	return !memcmp(start, SQLITE_MAGIC, sizeof start);
}

/* The host's logs belong to the host's version of a database, and would corrupt the guest's. */
static int hide_host_logs(struct loader *l, struct dentry *dir, const char *database)
{
	static const char *const suffixes[] = { "-wal", "-shm", "-journal" };
	int err = 0;
	for (size_t i = 0; i < ARRAY_SIZE(suffixes) && !err; i++) {
		char name[NAME_MAX + 1];
		AUTO(dentry) whiteout = NULL;
		if (snprintf(name, sizeof name, "%s%s", database, suffixes[i]) <= NAME_MAX &&
		    !dentry_find(dir, name))
			err = put(l, dir, name, NULL, &whiteout);
	}
	return err;
}

static int load_file(struct loader *l, struct dentry *dir, const char *name)
{
	struct dentry *old = dentry_find(dir, name);
	if (old && !list_empty(&old->mounts))
		return load_in_place(l, old);
	struct loaded_file *first = NULL;
	if (l->entry.flags & LAYER_LINKED)
		HASH_FIND(handle, l->files, &l->entry.content_at, sizeof l->entry.content_at, first);
	if (first && first->inode->fs == dir->fs && !((first->inode->mode ^ l->entry.mode) & S_IFMT)) {
		first->inode->nlink++;
		if (overlay_lower(first->inode)) /* see layer_reach_changes */
			inode_keep(first->inode);
		return put(l, dir, name, first->inode, &l->last);
	}
	AUTO(inode) inode = NULL;
	AUTO(dentry) edited = find_edited(l, dir, name);
	int err = edited ? load_in_place(l, edited) : make_inode(l, &inode);
	if (!err && !edited)
		err = put(l, dir, name, inode, &l->last);
	if (!err && !first && l->entry.flags & LAYER_LINKED)
		err = remember_file(l, l->last->inode);
	return err;
}

/* Git takes a file for modified if the low half of its inode number has changed. By now another file may have
 * the whole number, so the high half is a new one, in a range of its own. */
static void restore_inode_number(struct loader *l, struct inode *inode)
{
	const uint64_t range = 1ULL << 62;
	if (l->entry.ino && l->entry.ino != (uint32_t)inode->ino)
		inode->ino = range | (uint64_t)++l->renumbered << 32 | l->entry.ino;
}

/* Sets those of the attributes in `mask` that differ. The ctime and the inode number go with ATTR_TIMES. */
static int set_attributes(struct loader *l, uint32_t mask)
{
	const struct layer_entry *entry = &l->entry;
	struct inode *inode = l->last->inode;
	const struct timespec time = { entry->mtime_s, entry->mtime_ns };
	struct attr_change change = { mask, entry->mode & ALLPERMS, entry->uid, entry->gid,
				      .times = { time, time } };
	if (entry->uid == LAYER_OWN_ID)
		change.uid = l->owner.uid;
	if (entry->gid == LAYER_OWN_ID)
		change.gid = l->owner.gid;
	if (change.uid != inode->uid || change.gid != inode->gid)
		change.mask |= ATTR_UID | ATTR_GID;
	struct timespec ctime = inode->ctime;
	if (mask & ATTR_TIMES && entry->ctime_s) {
		ctime = (struct timespec){ entry->ctime_s, entry->ctime_ns };
		restore_inode_number(l, inode);
	}
	int err = inode->ops->setattr(l->layer->caller, l->last, &change);
	inode->ctime = ctime;
	return err;
}

static bool host_is_unchanged(const struct loader *l, const struct dentry *d)
{
	struct host_node *node = overlay_lower(d->inode);
	struct statx st;
	return node && !host_node_stat(node, &st) && stamp_of_content(&st) == l->entry.base.hash;
}

/* The host's file shows, with what the guest did to its attributes. A later edit has its own time. */
static int load_attributes(struct loader *l, struct dentry *d)
{
	if (!d || (d->inode->mode ^ l->entry.mode) & S_IFMT)
		return 0;
	l->last = dentry_get(d);
	uint32_t mask = l->entry.mode != l->entry.base.mode ? ATTR_MODE : 0;
	return set_attributes(l, host_is_unchanged(l, d) ? mask | ATTR_TIMES : mask);
}

/* A host file that the guest has linked to is replaced by the saved copy, as long as they are the same. */
static int load_unchanged(struct loader *l, struct dentry *dir, const char *name)
{
	AUTO(dentry) found = find(l, dir, name);
	if (!found || !(l->entry.flags & LAYER_LINKED) || S_ISDIR(l->entry.mode) ||
	    !host_is_unchanged(l, found))
		return load_attributes(l, found);
	AUTO(dentry) seen = NULL;
	int err = overlay_remember_files(dir->fs, true) ?: dentry_lookup(l->layer->caller, dir, name, &seen);
	overlay_remember_files(dir->fs, false);
	return err ?: load_file(l, dir, name) ?: set_attributes(l, ATTR_MODE | ATTR_TIMES);
}

static int load_xattrs(struct loader *l)
{
	AUTO_FREE char *bytes = kalloc(l->entry.size);
	if (!bytes)
		return -ENOMEM;
	ssize_t got = host_pread(l->reader.fd, bytes, l->entry.size, (off_t)l->entry.content_at, 0);
	if (got < 0)
		return (int)got;
	const struct path path = { l->root->mount, l->last };
	struct reader rest = reader_over(bytes, got), value;
	const struct timespec ctime = l->last->inode->ctime;
	for (const char *name; layer_next_xattr(&rest, &name, &value);) {
		const char *removed = layer_removed_xattr(name, value);
		if (removed)
			xattr_hide(l->last, removed);
		else
			path_set_xattr(l->layer->caller, &path, name, value, 0);
	}
	l->last->inode->ctime = ctime;
	return 0;
}

static int load_entry(struct loader *l)
{
	const struct layer_entry *entry = &l->entry;
	bool unchanged = entry->flags & LAYER_UNCHANGED;
	struct dentry *top = l->root->dentry;
	if (!*l->layer->path && unchanged)
		return load_attributes(l, top);
	if (!*l->layer->path)
		return load_in_place(l, top) ?: set_attributes(l, ATTR_MODE | ATTR_TIMES);
	if (!S_ISDIR(top->inode->mode))
		return -EBUSY;
	AUTO(dentry) dir = NULL;
	char *name;
	int err = enter_parent(l, entry->mode && !unchanged, &dir, &name);
	if (err || !dir)
		return err;
	if (!entry->mode)
		return load_deletion(l, dir, name);
	if (unchanged)
		return load_unchanged(l, dir, name);
	err = S_ISDIR(entry->mode) ? enter(l, dir, name, true, &l->last) : load_file(l, dir, name);
	if (!err && is_sqlite_database(l))
		err = hide_host_logs(l, dir, name);
	return err ?: set_attributes(l, ATTR_MODE | ATTR_TIMES);
}

/* l->root becomes NULL if this run does not have it. */
static void enter_root(struct loader *l, uint32_t root)
{
	const struct view *view = l->layer->view;
	l->root = NULL;
	for (size_t i = 0; i < view->count && !l->root; i++) {
		if (view->entries[i].layer_root == root + 1) {
			l->root = &l->layer->roots[i];
			l->owner = layer_owner_of(view, &view->entries[i]);
		}
	}
}

static int load_entries(struct loader *l)
{
	uint32_t root = LAYER_END;
	for (uint64_t at = 0;; at = l->entry.next_at) {
		int err = layer_read_entry(&l->reader, at, &l->entry, l->layer->path);
		if (err || l->entry.root == LAYER_END)
			return err;
		if (l->entry.flags & LAYER_XATTRS) {
			err = l->last ? load_xattrs(l) : 0;
		} else {
			dentry_put(steal(l->last));
			if (root != l->entry.root)
				enter_root(l, l->entry.root);
			root = l->entry.root;
			err = l->root && !(l->entry.flags & LAYER_APPLIED) ? load_entry(l) : 0;
		}
		if (err)
			return err;
	}
}

/* The names of a renamed host directory cost the run that saved them nothing, so they may not fit the heap.
 */
static int load_past_limit(struct layer *layer, int fd)
{
	struct loader l = { layer, { fd } };
	uint64_t limit = heap_quota.limit;
	heap_quota.limit = UINT64_MAX / 2;
	int err = load_entries(&l);
	dentry_put(l.last);
	struct loaded_file *file, *next;
	HASH_ITER(handle, l.files, file, next) {
		HASH_DELETE(handle, l.files, file);
		inode_put(file->inode);
		kfree(file);
	}
	heap_quota.limit = MAX(limit, heap_quota.used / 3 * 4 + limit / 4);
	return err;
}

int layer_load(struct layer *layer, int fd)
{
	int err = fd < 0 ? 0 : load_past_limit(layer, fd);
	for (size_t i = 0; i < layer->view->count && !err; i++)
		if (layer->roots[i].dentry)
			err = overlay_remember_files(layer->roots[i].dentry->fs, true);
	return err;
}
