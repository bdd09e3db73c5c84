/* Finding host files, and finding them again once their descriptors have left the cache. */
#include "fs/host/node.h"

#include <linux/magic.h>

#include "common/heap.h"
#include "fs/host/file_grant.h"
#include "fs/host/names.h"
#include "fs/host/path_rules.h"
#include "fs/host/system_file.h"
#include "fs/reclaim.h"
#include "fs/state.h"

struct descriptor_cache *host_node_cache(const struct host_node *node)
{
	return &node->grant->fs->vfs->descriptors;
}

static bool same_file(const struct host_node *node, const struct statx *st)
{
	return host_id_equal(node->id, host_id_of(st)) && node->type == (st->stx_mode & S_IFMT);
}

/* An open file keeps its number. Its birth time may still change: the host's overlayfs copies it up. */
static bool recognise(struct host_node *node, const struct statx *st)
{
	bool same_birth = node->id.birth_ns == host_id_of(st).birth_ns;
	if (!same_file(node, st) || !(same_birth || node->reader.open || node->writer.open))
		return false;
	node->id = host_id_of(st);
	return true;
}

static struct host_node *node_new(struct grant *grant, const char *name, const struct statx *st)
{
	AUTO_FREE char *copy = kstrdup(name);
	struct host_node *node = copy ? kalloc(sizeof *node) : NULL;
	if (!node)
		return NULL;
	node->refs = 1;
	node->grant = grant;
	node->id = host_id_of(st);
	node->type = st->stx_mode & S_IFMT;
	node->name = steal(copy);
	tree_insert(&grant->nodes, &node->tree_node, grant_ino(grant, node->id));
	return node;
}

void host_node_removed(struct host_node *node)
{
	if (tree_linked(&node->tree_node))
		tree_remove(&node->grant->nodes, &node->tree_node);
	descriptor_close(host_node_cache(node), &node->reader);
	descriptor_close(host_node_cache(node), &node->writer);
}

void host_node_put(struct host_node *node)
{
	while (node && !--node->refs) {
		struct host_node *parent = node->parent;
		if (!parent && node->reader.holders) /* see host_node_mount */
			descriptor_release(host_node_cache(node), &node->reader);
		if (!parent && node->grant->owner.engine)
			host_close(node->root_dir);
		host_node_removed(node);
		list_remove(&node->unsettled_link);
		if (node->listing) {
			quota_refund(&node->grant->fs->vfs->listing_bytes, listing_bytes(node->listing));
			listing_free(node->listing);
		}
		kfree(node->listing);
		buffer_free(&node->xattrs.cached);
		kfree(node->target);
		kfree(node->name);
		kfree(node);
		node = parent;
	}
}

int host_node_mount(struct caller *c, const struct fs_type *type, host_inode_maker *inode_for,
		    const struct view *view, const struct view_entry *entry, struct filesystem **out)
{
	AUTO(filesystem) fs = filesystem_new(c, type);
	if (!fs)
		return -ENOMEM;
	struct statx st;
	int err = grant_init(fs, view, entry) ?: host_statx(entry->host_dir, entry->host_name, &st);
	if (err)
		return err;
	struct grant *grant = fs->data;
	AUTO(host_node) node = grant->root = node_new(grant, entry->host_name, &st);
	if (!node)
		return -ENOMEM;
	node->root_dir = view->owner.engine ? host_openat(entry->host_dir, ".", O_PATH, 0) : entry->host_dir;
	if (node->root_dir < 0)
		return node->root_dir;
	node->read_only = grant_has_pin(grant, PIN_READ_ONLY, node->id);
	node->guard = entry->guard;
	/* The jail has no way back to a single file once the host has replaced it. */
	struct descriptor *held;
	if (S_ISREG(node->type))
		host_node_open(node, false, &held);
	AUTO(inode) root = NULL;
	err = file_grant_init(grant, view, inode_for);
	err = err ?: inode_for(node, &st, &root) ?: filesystem_set_root(fs, root);
	if (!err)
		*out = steal(fs);
	return err;
}

struct host_node *host_node_new_root(struct grant *grant, const struct statx *st)
{
	const struct host_node *old = grant->root;
	struct host_node *node = node_new(grant, old->name, st);
	if (node) {
		node->root_dir = old->root_dir;
		node->read_only = old->read_only || grant_has_pin(grant, PIN_READ_ONLY, node->id);
		node->guard = old->guard;
	}
	return node;
}

/* Puts `text` before *start, if there is room. */
static bool prepend(char **start, const char *limit, const char *text)
{
	size_t size = strlen(text);
	if (size > (size_t)(*start - limit))
		return false;
	*start = memcpy(*start - size, text, size);
	return true;
}

int host_entry_path(const char *top, const struct host_node *dir, const char *name, char *out, size_t room)
{
	char *end = out + room - 1, *start = end;
	bool fits = prepend(&start, out, name) && prepend(&start, out, "/");
	for (; fits && dir->parent; dir = dir->parent)
		fits = prepend(&start, out, dir->name) && prepend(&start, out, "/");
	if (!fits || !prepend(&start, out, top[1] ? top : ""))
		return -ENAMETOOLONG;
	memmove(out, start, end - start);
	out[end - start] = '\0';
	return (int)(end - start);
}

static bool lies_below(const struct host_node *node, const struct host_node *top)
{
	while (node && node != top)
		node = node->parent;
	return node;
}

/* If it cannot record the new place, the node goes stale once its descriptors are closed. */
void host_node_moved(struct host_node *node, struct host_node *dir, const char *name)
{
	node->read_only |= dir->read_only || host_entry_is_read_only(dir, name) ||
			   grant_has_pin(node->grant, PIN_READ_ONLY, node->id);
	if (!node->parent || (node->parent == dir && !strcmp(node->name, name)) || lies_below(dir, node))
		return;
	char *copy = kstrdup(name);
	if (!copy)
		return;
	if (S_ISDIR(node->type))
		host_guards_changed(node->grant->fs->vfs);
	kfree(node->name);
	node->name = copy;
	dir->refs++;
	host_node_put(node->parent);
	node->parent = dir;
}

/* O_NONBLOCK, because the name may have become a FIFO's since it was looked up. */
static int open_in(struct host_node *node, int dir, struct descriptor *d, int flags)
{
	int err = file_grant_was_replaced(node->grant)
			  ? file_grant_open(node->grant, d, flags)
			  : descriptor_open(host_node_cache(node), d, dir, node->name,
					    flags | (flags & O_PATH ? 0 : O_NONBLOCK), 0);
	if (!err && node->grant->immutable && S_ISREG(node->type))
		err = system_file_opened(node, d);
	if (err || node->grant->immutable)
		return err == -ELOOP || err == -ENOTDIR ? -ENOENT : err;
	struct statx st;
	err = host_statx(d->fd, "", &st) ?: recognise(node, &st) ? 0 : -ESTALE;
	if (err)
		descriptor_close(host_node_cache(node), d);
	return err;
}

int host_node_dir_fd(struct host_node *dir)
{
	struct host_node *at = dir;
	for (; !at->reader.open && at->parent; at = at->parent)
		at->parent->below = at;
	int err = at->reader.open ? 0 : open_in(at, at->root_dir, &at->reader, O_PATH | O_DIRECTORY);
	for (; !err; at = at->below) {
		/* This makes it the last to leave the cache. */
		descriptor_hold(host_node_cache(at), &at->reader);
		descriptor_release(host_node_cache(at), &at->reader);
		if (at == dir)
			return dir->reader.fd;
		err = open_in(at->below, at->reader.fd, &at->below->reader, O_PATH | O_DIRECTORY);
	}
	return err == -ESTALE ? -ENOENT : err;
}

int host_node_open_dir(struct host_node *dir)
{
	int fd = host_node_dir_fd(dir);
	fd = fd < 0 ? fd : host_openat(fd, ".", O_RDONLY | O_DIRECTORY, 0);
	if (fd != -EACCES || !dir->parent)
		return fd;
	/* It may be one that can be listed but not searched, even for ".". */
	struct statx st;
	int parent = host_node_dir_fd(dir->parent);
	fd = parent < 0 ? parent : host_openat(parent, dir->name, O_RDONLY | O_DIRECTORY, 0);
	if (fd < 0 || (!host_statx(fd, "", &st) && same_file(dir, &st)))
		return fd;
	host_close(fd);
	return -ENOENT;
}

struct host_node *host_node_hold_dir(struct host_node *dir)
{
	descriptor_hold(host_node_cache(dir), &dir->reader);
	return dir;
}

void host_node_release_dir(struct host_node **dir)
{
	descriptor_release(host_node_cache(*dir), &(*dir)->reader);
}

int host_node_last_dir_fd(struct host_node *node)
{
	return node->parent ? host_node_dir_fd(node->parent) : node->root_dir;
}

int host_node_stat_entry(struct host_node *dir, const char *name, struct statx *st)
{
	int fd = host_node_dir_fd(dir);
	int err = fd < 0 ? fd : host_statx(fd, name, st);
	if (!err && !dir->grant->owner.engine && dir->grant->entry->public_only &&
	    (!(st->stx_mode & S_IROTH) || (S_ISDIR(st->stx_mode) && !(st->stx_mode & S_IXOTH))))
		return -EACCES;
	return err ?: host_entry_is_hidden(dir, name, host_id_of(st)) ? -ENOENT : 0;
}

/* The host's /proc would show its processes, and the sentry's own memory, to a grant of / or of a chroot. */
static bool is_host_proc(int dir, const char *name)
{
	struct statfs fs = { .f_type = PROC_SUPER_MAGIC };
	int fd = host_openat(dir, name, O_PATH, 0);
	if (fd >= 0) {
		host_fstatfs(fd, &fs);
		host_close(fd);
	}
	return fs.f_type == PROC_SUPER_MAGIC;
}

/* A file that has just changed may be how the host tells the guest of another change. */
static void note_if_recent(const struct statx *st)
{
	core.host_generation += st->stx_ctime.tv_sec + COARSEST_STAMP_S >=
				(int64_t)(clock_now(CLOCK_REALTIME_COARSE) / NS_PER_SEC);
}

int host_node_lookup(struct host_node *dir, const char *name, struct host_node **out, struct statx *st)
{
	struct host_name found;
	int err = host_name_resolve(dir, name, dir->grant->fs->vfs->guest_looks_up, &found, st);
	if (err)
		return err;
	if (st->stx_attributes & STATX_ATTR_MOUNT_ROOT && is_host_proc(dir->reader.fd, found.text))
		return -ENOENT;
	note_if_recent(st);
	AUTO(host_node) node = NULL;
	err = host_node_for(dir, found.text, st, &node) ?: host_node_filter(node, &found, st);
	if (!err)
		*out = steal(node);
	return err;
}

struct host_node *host_node_find(struct grant *grant, struct host_id id)
{
	return tree_entry(tree_find(&grant->nodes, grant_ino(grant, id)), struct host_node, tree_node);
}

int host_node_for(struct host_node *dir, const char *name, const struct statx *st, struct host_node **out)
{
	struct grant *grant = dir->grant;
	struct host_node *node = host_node_find(grant, host_id_of(st));
	if (node && recognise(node, st)) {
		node->refs++;
	} else {
		if (node)
			tree_remove(&grant->nodes, &node->tree_node);
		node = node_new(grant, name, st);
		if (!node)
			return -ENOMEM;
		node->parent = dir;
		dir->refs++;
	}
	host_node_moved(node, dir, name);
	*out = node;
	return 0;
}

int host_node_confirm(struct host_node *node, struct host_node *dir, const char *name, struct statx *st)
{
	struct host_name found;
	int err = host_name_resolve(dir, name, false, &found, st);
	if (err || !recognise(node, st)) {
		core.host_generation++;
		return err && err != -ESTALE ? err : -ENOENT;
	}
	if (S_ISREG(node->type) && memcmp(&st->stx_mtime, &node->guest_modified, sizeof st->stx_mtime) != 0)
		note_if_recent(st);
	host_node_moved(node, dir, found.text);
	return host_node_filter(node, &found, st);
}

/* Returns the descriptor of the directory. */
static int stat_by_name(struct host_node *node, struct statx *st)
{
	int fd = host_node_last_dir_fd(node);
	return (fd < 0 ? fd : host_statx(fd, node->name, st)) ?: same_file(node, st) ? fd : -ESTALE;
}

int host_node_parent_fd(struct host_node *node)
{
	struct statx st;
	return stat_by_name(node, &st);
}

int host_node_stat(struct host_node *node, struct statx *st)
{
	const struct descriptor *d = node->reader.open ? &node->reader : &node->writer;
	int result = d->open && !node->filter.on ? host_statx(d->fd, "", st) : stat_by_name(node, st);
	if (node->filter.on)
		st->stx_size = node->filter.size;
	return MIN(result, 0);
}

static int open_file(struct host_node *node, bool writing)
{
	if (node->filter.on)
		return writing ? -EROFS : host_node_open_filtered(node);
	int dir = host_node_last_dir_fd(node);
	if (dir < 0)
		return dir;
	if (!writing)
		return open_in(node, dir, &node->reader, O_RDONLY);
	int err = open_in(node, dir, &node->writer, O_RDWR);
	return err == -EACCES ? open_in(node, dir, &node->writer, O_WRONLY) : err;
}

int host_node_open(struct host_node *node, bool writing, struct descriptor **out)
{
	struct descriptor *d = writing ? &node->writer : &node->reader;
	int err = d->open ? 0 : open_file(node, writing);
	if (err && !writing && node->writer.open) /* it has been removed, or made with no right to read */
		d = &node->writer;
	else if (err)
		return err;
	descriptor_hold(host_node_cache(node), d);
	if (!writing) /* left over from making it; on the host, it would keep the file from running */
		descriptor_close(host_node_cache(node), &node->writer);
	*out = d;
	return 0;
}

int host_node_open_apart(struct host_node *node, struct descriptor *d)
{
	int dir = host_node_last_dir_fd(node);
	if (dir < 0)
		return dir;
	int err = S_ISDIR(node->type) || node->read_only || !node->grant->writable
			  ? -EROFS
			  : open_in(node, dir, d, O_RDWR);
	if (err)
		err = open_in(node, dir, d, O_RDONLY);
	if (!err)
		descriptor_hold(host_node_cache(node), d);
	return err;
}

void host_node_close(struct host_node *node, struct descriptor *d)
{
	descriptor_release(host_node_cache(node), d);
	d->large = reclaim_is_slow(node->inode);
	if (!node->grant->immutable) /* or it would keep a removed file's blocks */
		descriptor_close(host_node_cache(node), d);
}

bool host_node_may_stay_mapped(const struct host_node *node)
{
	enum { HELD_BYTES_MAX = 16 << 20, SETTLED_SECONDS = 60 };
	const struct grant *grant = node->grant;
	if (grant->immutable)
		return true;
	bool is_settled = node->inode->mtime.tv_sec < inode_now().tv_sec - SETTLED_SECONDS;
	bool counts_against_disk = grant->writable && !grant->owner.engine;
	return is_settled && !counts_against_disk && !node->filter.on && node->inode->size <= HELD_BYTES_MAX;
}
