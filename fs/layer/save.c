/* Writing down how each file system differs from the host's files at the same paths. A directory that was
 * renamed is written out in full. */
#include "base/hash.h"
#include "fs/host/read.h"
#include "fs/layer/layer.h"
#include "fs/overlay/overlay.h"
#include "fs/tmp/node.h"

/* What lies deeper is left out, and so is all that follows so many bytes of paths. */
enum { DEPTH_MAX = 4096, PATH_BYTES_MAX = 256 << 20 };
/* Holes count. A commit may put several layers in one file, and ext4 ends a file at 16 TiB. */
#define LAYER_BYTES_MAX (4ULL << 40)

/* Where the bytes of a file with several names have gone. */
struct saved_file {
	struct inode *inode; /* held, so that no other has its address; the sentry exits next */
	uint64_t content_at;
	UT_hash_handle handle;
};

struct saver {
	struct layer *layer;
	int fd;
	uint32_t root;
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

static int store_content(struct saver *s, struct inode *inode, struct layer_place *place)
{
	struct host_node *node = overlay_unchanged_content(inode);
	if (S_ISLNK(inode->mode)) {
		AUTO_BUFFER target = { 0 };
		int err = inode->ops->readlink(s->layer->caller, inode, &target);
		return err ?: target.failed ? -ENOMEM : layer_store(place, target.data, target.size, 0);
	}
	if (!node) {
		const struct tmp_bytes *bytes = inode->data;
		return bytes->memfd < 0 ? layer_store(place, bytes->heap, bytes->size, 0)
					: layer_transfer(bytes->memfd, 0, bytes->size, layer_store, place);
	}
	struct descriptor *d;
	int err = host_node_open(node, false, &d);
	if (err)
		return err;
	err = layer_transfer(d->fd, 0, inode->size, layer_store, place);
	host_node_close(node, d);
	return err;
}

static int save_content(struct saver *s, struct inode *inode, struct layer_entry *entry)
{
	struct saved_file *file;
	const struct tmp_bytes *bytes = S_ISREG(inode->mode) ? inode->data : NULL;
	entry->size = inode->size;
	if (bytes && bytes->origin.at) {
		entry->flags |= LAYER_KEPT;
		entry->content_at = bytes->origin.at;
		return 0;
	}
	HASH_FIND(handle, s->files, &inode, sizeof(void *), file);
	if (file) {
		entry->content_at = file->content_at;
		return 0;
	}
	entry->next_at += entry->size;
	if (entry->next_at > LAYER_BYTES_MAX)
		return -EOVERFLOW;
	int err = store_content(s, inode, &(struct layer_place){ s->fd, entry->content_at });
	if (err || !S_ISREG(inode->mode) || inode->nlink < 2)
		return err;
	file = kalloc(sizeof *file);
	if (!file)
		return -ENOMEM;
	*file = (struct saved_file){ inode_get(inode), entry->content_at };
	HASH_ADD(handle, s->files, inode, sizeof(void *), file);
	return 0;
}

/* With no inode, a deletion. */
static int save_entry(struct saver *s, struct inode *inode, bool covers)
{
	const struct view_owner *owner = &s->layer->view->owner;
	struct layer_entry entry = { s->root, covers ? LAYER_COVERS : 0,
				     .path_size = strlen(s->layer->path) };
	entry.next_at = entry.content_at = s->at + sizeof entry + entry.path_size;
	int err = 0;
	if (inode) {
		if (inode->ops->refresh)
			inode->ops->refresh(s->layer->caller, inode);
		entry.mode = inode->mode;
		entry.uid = inode->uid == owner->guest_uid ? LAYER_OWN_ID : inode->uid;
		entry.gid = inode->gid == owner->guest_gid ? LAYER_OWN_ID : inode->gid;
		entry.mtime_s = inode->mtime.tv_sec;
		entry.mtime_ns = inode->mtime.tv_nsec;
		err = S_ISREG(inode->mode) || S_ISLNK(inode->mode) ? save_content(s, inode, &entry) : 0;
	}
	if (err) /* the next entry takes its place, and must find holes there */
		return leave_out_on(s, err) ?: host_ftruncate(s->fd, (off_t)s->at);
	err = layer_write_entry(s->fd, s->at, &entry, s->layer->path);
	s->at = entry.next_at;
	s->path_bytes += entry.path_size;
	return err;
}

/* Sockets and devices mean nothing once their sandbox is gone. */
static bool is_lasting(const struct inode *inode)
{
	return S_ISREG(inode->mode) || S_ISDIR(inode->mode) || S_ISLNK(inode->mode) || S_ISFIFO(inode->mode);
}

/* `upper` is what the guest has at the path, and `lower` what the host has. Either may be NULL. */
static int save_difference(struct saver *s, struct dentry *upper, struct host_node *lower, mode_t lower_mode)
{
	struct inode *inode = upper && is_lasting(upper->inode) ? upper->inode : NULL;
	struct host_node *lower_dir = lower && S_ISDIR(lower->type) ? lower : NULL;
	bool in_place = inode && lower && overlay_lower(inode) == lower;
	if (inode && S_ISDIR(inode->mode)) {
		bool same =
			lower_dir && (inode->mode == lower_mode || (in_place && !overlay_is_claimed(inode)));
		return (same ? 0 : save_entry(s, inode, lower)) ?: save_dir(s, upper, lower_dir);
	}
	if ((!inode && !lower) || (in_place && !overlay_is_claimed(inode)))
		return 0;
	return (lower_dir ? save_dir(s, NULL, lower_dir) : 0) ?: save_entry(s, inode, lower);
}

/* A mount point that the view has made and nothing has filled; or the host's, which the guest cannot see. */
static bool is_bare_mount_point(const struct dentry *d)
{
	bool empty = S_ISDIR(d->inode->mode) ? list_empty(&d->children) : !d->inode->size;
	return !list_empty(&d->mounts) && (empty || overlay_lower(d->inode));
}

static int save_child(struct saver *s, struct dentry *dir, struct host_node *lower_dir, const char *name)
{
	char *path = s->layer->path, *end = path + strlen(path);
	if (end + strlen(name) + 2 > path + LAYER_PATH_MAX || s->depth > DEPTH_MAX ||
	    s->path_bytes > PATH_BYTES_MAX) {
		s->layer->incomplete = true;
		return 0;
	}
	stpcpy(end > path ? stpcpy(end, "/") : end, name);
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
	if (!err && (lower || (upper && !is_bare_mount_point(upper))))
		err = save_difference(s, upper, lower, st.stx_mode);
	if (!err)
		*end = '\0';
	return err;
}

/* Whether the guest has left a directory where it found it, whatever the host has since put there. */
static bool is_unmoved(const struct dentry *dir)
{
	for (; dir->parent; dir = dir->parent) {
		const struct host_node *own = overlay_lower(dir->inode);
		if (!own || own->parent != overlay_lower(dir->parent->inode) ||
		    strcmp(own->name, dir->name) != 0)
			return false;
	}
	return true;
}

/* A directory that the host has removed is empty. */
static int list_host(struct host_node *dir, struct listing *out)
{
	int err = dir ? host_node_list(dir, out) : 0;
	return err == -ENOENT ? 0 : err;
}

static int list_candidates(struct dentry *dir, struct host_node *lower, struct listing *names)
{
	struct host_node *own = dir ? overlay_lower(dir->inode) : NULL;
	if (dir)
		list_for_each(child, &dir->children, struct dentry, sibling)
			if (child->pinned)
				listing_add(names, child->name, 0, 0);
	if (own == lower || (dir && is_unmoved(dir))) /* then only what is pinned can differ */
		return 0;
	names->shadow = dir;
	struct listing covered = { .shadow = dir };
	int err = list_host(own, names) ?: list_host(lower, &covered);
	for (size_t i = 0; !err && i < listing_count(&covered); i++) {
		const char *name = listing_at(&covered, i).name;
		if (!own || host_node_stat_entry(own, name, &(struct statx){ 0 }))
			listing_add(names, name, 0, 0);
	}
	listing_free(&covered);
	return err;
}

static int save_dir(struct saver *s, struct dentry *dir, struct host_node *lower)
{
	struct listing names = { 0 };
	int err = leave_out_on(s, list_candidates(dir, lower, &names))
			  ?: listing_failed(&names) ? -ENOMEM
						    : 0;
	s->depth++;
	for (size_t i = 0; !err && i < listing_count(&names); i++)
		err = save_child(s, dir, lower, listing_at(&names, i).name);
	s->depth--;
	listing_free(&names);
	return err;
}

int layer_save(struct layer *layer)
{
	struct saver s = { layer, layer->save_fd };
	int err = 0;
	*layer->path = '\0';
	for (size_t i = 0; i < layer->view->count && !err; i++) {
		struct dentry *root = layer->roots[i].dentry;
		if (root && !S_ISDIR(root->inode->mode)) /* the host may have replaced a granted file */
			root = root->fs->root;
		s.root = layer->view->entries[i].layer_root - 1;
		if (root && S_ISDIR(root->inode->mode))
			err = save_dir(&s, root, overlay_lower(root->inode));
		else if (root)
			err = save_difference(&s, root, overlay_lower(root->inode), 0);
	}
	return err ?: layer_write_entry(s.fd, s.at, &(struct layer_entry){ LAYER_END }, "");
}
