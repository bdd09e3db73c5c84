/* Saves a layer when a run with --changes ends: it writes down how each file system differs from the host's
 * files at the same paths. A directory that was renamed is written out in full. */
#include "common/hash.h"
#include "common/protocol/stamp.h"
#include "fs/host/read.h"
#include "fs/image/image.h"
#include "fs/layer/layer.h"
#include "fs/layer/reach.h"
#include "fs/overlay/overlay.h"
#include "fs/state.h"
#include "fs/tmp/node.h"
#include "fs/xattr.h"

enum { PATH_BYTES_MAX = 256 << 20 }; /* all that follows so many bytes of paths is left out */
enum { LOOKUPS_PER_LISTING = 32 };
/* Holes count. A commit may put several layers in one file, and ext4 ends a file at 16 TiB. */
#define LAYER_BYTES_MAX (4ULL << 40)

/* Where the bytes of a file with several names have gone. */
struct saved_file {
	struct inode *inode; /* held, so that no other has its address */
	uint64_t content_at, size;
	UT_hash_handle handle;
};

struct saver {
	struct layer *layer;
	struct layer_writer writer;
	uint32_t root;
	struct layer_owner owner;  /* in that root */
	struct mount *mount;	   /* of that root */
	uint64_t place, dir_place; /* of the path at hand, and of its directory; see fs/overlay/seen.h */
	uint64_t at, path_bytes;
	int depth;
	struct saved_file *files;
};

static int save_dir(struct saver *s, struct dentry *dir, struct host_node *lower);

/* One file that is too large, or that the host withholds or has taken away, must not cost the others. */
static int leave_out_on(struct saver *s, int err)
{
	if (err != -EACCES && err != -EPERM && err != -ENOENT && err != -ESTALE && err != -EOVERFLOW)
		return err;
	s->layer->incomplete = true;
	return 0;
}

static int store_host_file(struct host_node *node, uint64_t size, struct layer_place *place)
{
	struct descriptor *d;
	int err = host_node_open(node, false, &d);
	if (err)
		return err;
	err = layer_transfer(d->fd, 0, size, layer_store, place);
	host_node_close(node, d);
	return err;
}

/* Writes an entry and the bytes that follow it. */
static int write_with(struct saver *s, struct layer_entry *entry, const void *bytes)
{
	entry->next_at = entry->content_at + entry->size;
	return layer_write_entry(&s->writer, s->at, entry, s->layer->path)
		       ?: layer_write(&s->writer, entry->content_at, bytes, entry->size);
}

static int write_symlink(struct saver *s, struct inode *inode, struct layer_entry *entry)
{
	AUTO_BUFFER target = { 0 };
	int err = inode->ops->readlink(s->layer->caller, inode, &target);
	if (err || target.failed)
		return err ?: -ENOMEM;
	entry->size = target.size;
	return write_with(s, entry, target.data);
}

static bool is_in_store(const struct inode *inode)
{
	return image_status_of(inode).in_image && !image_status_of(inode).copied;
}

static int write_regular(struct saver *s, struct inode *inode, struct layer_entry *entry)
{
	const struct tmp_bytes *bytes = inode->data;
	struct overlay_status status = overlay_status_of(inode);
	struct layer_place place = { s->writer.fd, entry->content_at };
	entry->next_at += entry->size;
	if (entry->next_at > LAYER_BYTES_MAX)
		return -EOVERFLOW;
	int err;
	if (status.lower && !status.copied)
		err = store_host_file(status.lower, entry->size, &place);
	else if (is_in_store(inode))
		err = image_file_transfer(inode, layer_store, &place);
	else if (bytes->place == TMP_HEAP && bytes->filled == bytes->size)
		return write_with(s, entry, bytes->heap);
	else
		err = tmp_bytes_store(bytes, place.fd, (off_t)place.at);
	return err ?: layer_write_entry(&s->writer, s->at, entry, s->layer->path);
}

static int remember_file(struct saver *s, struct inode *inode, const struct layer_entry *entry)
{
	struct saved_file *file = kalloc(sizeof *file);
	if (!file)
		return -ENOMEM;
	*file = (struct saved_file){ inode, entry->content_at, entry->size };
	HASH_ADD(handle, s->files, inode, sizeof(void *), file);
	if (!HASH_ADDED(handle, file)) {
		kfree(file);
		return -ENOMEM;
	}
	inode_get(inode);
	return 0;
}

/* Writes the entry of what is no directory, and its bytes unless a layer has them. */
static int write_file(struct saver *s, struct inode *inode, struct layer_entry *entry)
{
	const struct tmp_bytes *bytes = S_ISREG(inode->mode) ? inode->data : NULL;
	struct overlay_status status = overlay_status_of(inode);
	struct saved_file *file;
	HASH_FIND(handle, s->files, &inode, sizeof(void *), file);
	entry->size = bytes ? inode->size : 0;
	if (bytes && ((status.lower && !status.copied) || is_in_store(inode) ||
		      (bytes->origin.at && bytes->origin.moved)))
		entry->flags |= LAYER_MOVED;
	if (inode->nlink > 1)
		entry->flags |= LAYER_LINKED;
	if (file) {
		entry->content_at = file->content_at;
		entry->size = file->size;
	} else if (bytes && bytes->origin.at && !bytes->origin.in_snapshot) {
		entry->flags |= LAYER_KEPT;
		entry->content_at = bytes->origin.at;
	}
	if (file || entry->flags & LAYER_KEPT)
		return layer_write_entry(&s->writer, s->at, entry, s->layer->path);
	int err;
	if (bytes)
		err = write_regular(s, inode, entry);
	else if (S_ISLNK(inode->mode))
		err = write_symlink(s, inode, entry);
	else
		err = write_with(s, entry, NULL);
	return err || inode->nlink < 2 ? err : remember_file(s, inode, entry);
}

static struct layer_entry begin_entry(const struct saver *s)
{
	struct layer_entry entry = { s->root, .path_size = strlen(s->layer->path) };
	entry.next_at = entry.content_at = s->at + sizeof entry + entry.path_size;
	return entry;
}

static void end_entry(struct saver *s, const struct layer_entry *entry)
{
	s->at = entry->next_at;
	s->path_bytes += entry->path_size;
}

/* The guest cannot see all of the host's extended attributes, so apply is told where to find them. */
static void append_origin(struct buffer *all, uint32_t root, const struct host_node *node)
{
	char value[PATH_MAX] __attribute__((uninitialized));
	char *path = value + sizeof root - 1; /* the root's number overwrites its first slash */
	int length = node->parent ? host_entry_path("/", node->parent, node->name, path,
						    value + sizeof value - path)
				  : 1;
	memcpy(value, &root, sizeof root);
	if (length > 0)
		layer_append_xattr(all, LAYER_ORIGIN_XATTR, value, path + length - value);
}

/* `origin` is the host file that it began as, if that is elsewhere. */
static int save_xattrs(struct saver *s, struct dentry *d, const struct host_node *origin)
{
	if (!origin && list_empty(&d->inode->xattrs))
		return 0;
	AUTO_BUFFER all = { 0 };
	list_for_each(x, &d->inode->xattrs, struct xattr, link) {
		if (x->removed)
			layer_append_xattr(&all, LAYER_REMOVED_XATTR, x->name, strlen(x->name) + 1);
		else
			layer_append_xattr(&all, x->name, x->value, x->size);
	}
	if (origin)
		append_origin(&all, s->root, origin);
	if (all.failed)
		return -ENOMEM;
	struct layer_entry entry = begin_entry(s);
	entry.flags = LAYER_XATTRS;
	entry.mode = S_IFREG;
	entry.size = all.size;
	int err = write_with(s, &entry, all.data);
	end_entry(s, &entry);
	return err;
}

static void describe_sighting(const struct saver *s, struct layer_entry *entry)
{
	entry->base.hash = overlay_first_stamp(s->mount->fs, s->place);
	if (entry->base.hash)
		entry->flags |= LAYER_COVERS;
}

static int save_deletion(struct saver *s)
{
	struct layer_entry entry = begin_entry(s);
	describe_sighting(s, &entry);
	int err = write_with(s, &entry, NULL);
	end_entry(s, &entry);
	return err;
}

/* `host` is what the host has at the path if `d` shows that very file, and otherwise NULL. */
static int save_entry(struct saver *s, struct dentry *d, const struct statx *host)
{
	struct inode *inode = d->inode;
	struct overlay_status status = overlay_status_of(inode);
	inode_refresh(s->layer->caller, inode);
	struct layer_entry entry = begin_entry(s);
	entry.mode = inode->mode;
	entry.uid = !s->owner.fixed && inode->uid == s->owner.uid ? LAYER_OWN_ID : inode->uid;
	entry.gid = !s->owner.fixed && inode->gid == s->owner.gid ? LAYER_OWN_ID : inode->gid;
	entry.mtime_s = inode->mtime.tv_sec;
	entry.mtime_ns = inode->mtime.tv_nsec;
	entry.ctime_s = inode->ctime.tv_sec;
	entry.ctime_ns = inode->ctime.tv_nsec;
	entry.ino = S_ISDIR(inode->mode) ? 0 : (uint32_t)inode->ino;
	bool unchanged = host && !status.copied && !(status.relinked && inode->nlink > 1);
	if (unchanged) {
		entry.flags = LAYER_UNCHANGED;
		entry.base = (struct layer_state){ host->stx_mode, .hash = stamp_of_content(host) };
	} else {
		describe_sighting(s, &entry);
	}
	int err = unchanged || S_ISDIR(inode->mode) ? write_with(s, &entry, NULL)
						    : write_file(s, inode, &entry);
	if (err) /* the next entry takes its place, and must find holes there */
		return leave_out_on(s, err) ?: host_ftruncate(s->writer.fd, (off_t)s->at);
	end_entry(s, &entry);
	bool has_origin = !host && (S_ISREG(inode->mode) || S_ISDIR(inode->mode));
	if (!unchanged && xattrs_copy_up(inode))
		s->layer->incomplete = true;
	return save_xattrs(s, d, has_origin ? status.lower : NULL);
}

/* Sockets and devices mean nothing once their sandbox is gone. */
static bool is_lasting(const struct inode *inode)
{
	return S_ISREG(inode->mode) || S_ISDIR(inode->mode) || S_ISLNK(inode->mode) || S_ISFIFO(inode->mode);
}

static bool is_same_file(const struct host_node *a, const struct host_node *b)
{
	return a && b && host_id_equal(a->id, b->id) && a->id.birth_ns == b->id.birth_ns;
}

/* `upper` is what the guest has at the path, and `lower`, with attributes `st`, what the host has. Either may
 * be NULL. The launcher drops the deletions of what no guest has seen. */
static int save_difference(struct saver *s, struct dentry *upper, struct host_node *lower,
			   const struct statx *st)
{
	struct host_node *lower_dir = lower && S_ISDIR(lower->type) ? lower : NULL;
	if (upper && !is_lasting(upper->inode))
		upper = NULL;
	if (!upper && !lower)
		return 0;
	if (!upper)
		return (lower_dir ? save_dir(s, NULL, lower_dir) : 0) ?: save_deletion(s);
	struct overlay_status status = overlay_status_of(upper->inode);
	const struct statx *host = is_same_file(status.lower, lower) ? st : NULL;
	if (host && !status.claimed)
		return 0;
	if (S_ISDIR(upper->inode->mode))
		return save_entry(s, upper, host) ?: save_dir(s, upper, lower_dir);
	return (lower_dir ? save_dir(s, NULL, lower_dir) : 0) ?: save_entry(s, upper, host);
}

/* A mount point that the view has made and nothing has filled; or the host's, which the guest cannot see. */
static bool is_bare_mount_point(const struct dentry *d)
{
	bool empty = S_ISDIR(d->inode->mode) ? list_empty(&d->children) : !d->inode->size;
	return !list_empty(&d->mounts) && (empty || overlay_lower(d->inode));
}

/* Whether a mount point still shows a host file that has been replaced, as by a save through its grant. */
static bool is_outdated_mount_point(const struct dentry *d, const struct host_node *lower)
{
	struct overlay_status status = overlay_status_of(d->inode);
	return !list_empty(&d->mounts) && !S_ISDIR(d->inode->mode) && status.lower && !status.copied &&
	       !is_same_file(status.lower, lower);
}

/* Adds a name to the path at hand, and returns where to cut it off again; or NULL if it is left out. */
static char *extend_path(struct saver *s, const char *name)
{
	char *path = s->layer->path, *end = path + strlen(path);
	if (end + strlen(name) + 2 > path + LAYER_PATH_MAX || s->depth > LAYER_DEPTH_MAX ||
	    s->path_bytes > PATH_BYTES_MAX) {
		s->layer->incomplete = true;
		return NULL;
	}
	stpcpy(end > path ? stpcpy(end, "/") : end, name);
	s->place = place_below(s->dir_place, name);
	return end;
}

static int save_child(struct saver *s, struct dentry *dir, struct host_node *lower_dir, const char *name)
{
	char *end = extend_path(s, name);
	if (!end)
		return 0;
	AUTO(dentry) upper = NULL;
	AUTO(host_node) lower = NULL;
	struct statx st = { 0 };
	int err = dir ? dentry_lookup(s->layer->caller, dir, name, &upper) : 0;
	if ((!err || err == -ENOENT) && lower_dir)
		err = host_node_lookup(lower_dir, name, &lower, &st);
	err = err == -ENOENT ? 0 : leave_out_on(s, err);
	/* What lies under a mount stays where it is, even if the guest has moved a directory above it. */
	if (lower && lower->covered && !(upper && upper->inode == lower->inode))
		host_node_put(steal(lower));
	bool may_differ = lower || (upper && !is_bare_mount_point(upper));
	if (!err && may_differ && !(upper && is_outdated_mount_point(upper, lower)))
		err = save_difference(s, upper, lower, &st);
	if (!err)
		*end = '\0';
	return err;
}

/* A directory that the host has removed is empty. */
static int list_host(struct host_node *dir, struct listing *out)
{
	int err = dir ? host_node_list(dir, out) : 0;
	return err == -ENOENT ? 0 : err;
}

/* A file that the guest has made. Its entry is the same whatever file the host has at its path. */
static bool is_own_file(const struct dentry *d)
{
	return d && d->pinned && d->inode && !S_ISDIR(d->inode->mode) && is_lasting(d->inode) &&
	       !overlay_lower(d->inode) && list_empty(&d->mounts);
}

/* Whether those in a directory can be saved with no lookup on the host, since none lies over a directory. A
 * listing tells that sooner than many lookups do. */
static bool own_files_cover_no_directory(struct dentry *dir, struct host_node *lower)
{
	if (!lower)
		return true;
	size_t count = 0;
	list_for_each(child, &dir->children, struct dentry, sibling)
		if (is_own_file(child) && ++count == LOOKUPS_PER_LISTING)
			break;
	AUTO_LISTING host = { 0 };
	bool none = count == LOOKUPS_PER_LISTING && !list_host(lower, &host);
	for (size_t i = 0; none && i < listing_count(&host); i++) {
		struct dir_entry entry = listing_at(&host, i);
		if (S_ISDIR(entry.mode) || !entry.mode)
			none = !is_own_file(dentry_find(dir, entry.name));
	}
	return none;
}

/* Saves those of a directory's pinned entries that need no lookup, and lists the others. */
static int save_pinned(struct saver *s, struct dentry *dir, struct host_node *lower, struct listing *others)
{
	bool direct = own_files_cover_no_directory(dir, lower);
	list_for_each(child, &dir->children, struct dentry, sibling) {
		if (dentry_is_provisional(child))
			continue;
		if (direct && is_own_file(child)) {
			char *end = extend_path(s, child->name);
			int err = end ? save_entry(s, child, NULL) : 0;
			if (err)
				return err;
			if (end)
				*end = '\0';
		} else if (child->pinned) {
			listing_add(others, child->name, 0, 0);
		}
	}
	return 0;
}

/* Lists the names that differ because the guest's directory is not the host's. */
static int list_unpinned(struct dentry *dir, struct host_node *lower, struct listing *names)
{
	struct host_node *own = dir ? overlay_status_of(dir->inode).lower : NULL;
	if (own == lower || is_same_file(own, lower)) /* then only what is pinned can differ */
		return 0;
	names->shadow = dir;
	AUTO_LISTING covered = { .shadow = dir };
	int err = list_host(own, names) ?: list_host(lower, &covered);
	for (size_t i = 0; !err && i < listing_count(&covered); i++) {
		const char *name = listing_at(&covered, i).name;
		if (!own || host_node_stat_entry(own, name, &(struct statx){ 0 }))
			listing_add(names, name, 0, 0);
	}
	return err;
}

static int save_dir(struct saver *s, struct dentry *dir, struct host_node *lower)
{
	AUTO_LISTING names = { 0 };
	const uint64_t place = s->place, outer_place = s->dir_place;
	s->dir_place = place;
	s->depth++;
	int err = dir ? save_pinned(s, dir, lower, &names) : 0;
	if (!err)
		err = leave_out_on(s, list_unpinned(dir, lower, &names));
	if (!err && listing_failed(&names))
		err = -ENOMEM;
	for (size_t i = 0; !err && i < listing_count(&names); i++)
		err = save_child(s, dir, lower, listing_at(&names, i).name);
	s->depth--;
	s->place = place;
	s->dir_place = outer_place;
	return err;
}

static int save_image_change(void *saver, const char *path, struct dentry *d)
{
	struct saver *s = saver;
	if (s->path_bytes > PATH_BYTES_MAX)
		return leave_out_on(s, -EOVERFLOW);
	memcpy(s->layer->path, path, strlen(path) + 1);
	int err = d ? save_entry(s, d, NULL) : save_deletion(s);
	if (!err)
		*s->layer->path = '\0';
	return err;
}

static int save_root(struct saver *s, struct dentry *root)
{
	if (image_of_fs(root->fs))
		return image_visit_changes(s->layer->caller, root->fs, save_image_change, s,
					   &s->layer->incomplete);
	if (!S_ISDIR(root->inode->mode)) /* the host may have replaced a granted file */
		root = root->fs->root;
	struct host_node *lower = overlay_lower(root->inode);
	s->place = overlay_root_place(root->fs);
	if (S_ISDIR(root->inode->mode)) {
		layer_reach_changes(s->layer->caller, root);
		return save_dir(s, root, lower);
	}
	struct statx st = { 0 };
	if (lower)
		host_node_stat(lower, &st);
	return save_difference(s, root, lower, &st);
}

int layer_save(struct layer *layer)
{
	struct saver s = { layer, { layer->save_fd } };
	int err = 0;
	*layer->path = '\0';
	layer->caller->vfs->dentries.stays_small = true; /* the limit on memory still holds */
	for (size_t i = 0; i < layer->view->count && !err; i++) {
		s.root = layer->view->entries[i].layer_root - 1;
		s.owner = layer_owner_of(layer->view, &layer->view->entries[i]);
		s.mount = layer->roots[i].mount;
		if (s.mount && (!layer->only || layer->view->entries[i].kind == layer->only))
			err = save_root(&s, layer->roots[i].dentry);
	}
	layer->caller->vfs->dentries.stays_small = false;
	struct saved_file *file, *next;
	HASH_ITER(handle, s.files, file, next) {
		HASH_DELETE(handle, s.files, file);
		inode_put(file->inode);
		kfree(file);
	}
	return err ?: layer_write_end(&s.writer, s.at);
}
