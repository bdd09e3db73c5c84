/* Inodes in a snapshot, and the whole of those that the sandbox itself holds. */
#include <fcntl.h>
#include <sys/stat.h>

#include "fs/dentry.h"
#include "fs/host/host.h"
#include "fs/image/image.h"
#include "fs/overlay/overlay.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tmp/bytes.h"
#include "fs/tmp/node.h"
#include "fs/union/union.h"

enum { CHUNK_BYTES = 256 << 10 };

static const char tmp_key, named_key;

bool inode_is_tmp(const struct inode *inode)
{
	return inode->ops->setattr == tmp_setattr;
}

bool inode_is_as_in_view(const struct inode *inode)
{
	return inode->from_view && !inode->writable_maps &&
	       !memcmp(&inode->ctime, &inode->btime, sizeof inode->ctime);
}

bool inode_has_own_state(const struct inode *inode)
{
	if (inode_is_tmp(inode))
		return !inode_is_as_in_view(inode);
	if (union_holds(inode))
		return true;
	if (overlay_lower(inode))
		return overlay_status_of(inode).claimed;
	if (host_node_behind(inode))
		return list_linked(&inode->kept_link);
	if (image_status_of(inode).in_image)
		return image_status_of(inode).claimed;
	return !inode->ops->lookup && !inode->ops->readlink && !S_ISDIR(inode->mode);
}

static void time_fields(struct snapshot *s, const char *name, struct timespec *time)
{
	SNAP_ABI(s, name, *time);
	snap_check(s, (uint64_t)time->tv_nsec < NS_PER_SEC, name);
}

void inode_snapshot_attributes(struct snapshot *s, struct inode *inode)
{
	inode->mode = (inode->mode & S_IFMT) | snap_up_to(s, "permissions", inode->mode & ALLPERMS, ALLPERMS);
	SNAP(s, "ino", inode->ino);
	SNAP(s, "uid", inode->uid);
	SNAP(s, "gid", inode->gid);
	SNAP(s, "nlink", inode->nlink);
	time_fields(s, "atime", &inode->atime);
	time_fields(s, "mtime", &inode->mtime);
	time_fields(s, "ctime", &inode->ctime);
	time_fields(s, "btime", &inode->btime);
	SNAP(s, "linkable", inode->linkable);
	SNAP(s, "write_hint", inode->write_hint);
	xattrs_snapshot(s, inode);
}

/* A regular file whose bytes are being saved. */
struct content {
	struct inode *inode;
	const struct descriptor *host; /* unless they are the inode's own */
	uint64_t at, stored;
};

static off_t search(const struct content *c, off_t pos, int whence)
{
	return c->host ? host_lseek(c->host->fd, pos, whence) : tmp_bytes_search(c->inode->data, pos, whence);
}

static off_t end_of_data(const struct content *c)
{
	off_t end = 0;
	for (off_t data; end < c->inode->size && (data = search(c, end, SEEK_DATA)) != -ENXIO;) {
		off_t hole = data < 0 ? data : search(c, data, SEEK_HOLE);
		end = hole > end ? hole : c->inode->size;
	}
	return MIN(end, c->inode->size);
}

static void store_content(struct snapshot *s, struct content *c, off_t end)
{
	AUTO_FREE char *chunk = snapshot_made(s, kalloc_raw(MIN(end, CHUNK_BYTES)));
	for (off_t pos = 0; pos < end && !*s->error;) {
		off_t data = search(c, pos, SEEK_DATA);
		pos = MAX(pos, (off_t)page_down(MAX(data, 0)));
		off_t hole = search(c, MAX(data, pos), SEEK_HOLE);
		off_t stop = hole > pos ? MIN((off_t)page_up(hole), end) : end;
		for (size_t size; pos < stop && !*s->error; pos += (off_t)size) {
			size = MIN(stop - pos, CHUNK_BYTES);
			ssize_t got = c->host ? host_pread(c->host->fd, chunk, size, pos, 0)
					      : tmp_bytes_read(c->inode->data, chunk, size, pos);
			if (got != (ssize_t)size)
				snapshot_try(s, got < 0 ? got : -EIO, "read a file");
			snapshot_store(s, c->at + pos, chunk, size);
			c->stored += page_up(size);
		}
	}
}

struct extent {
	off_t start, size;
};

/* The room that fallocate has set aside. A file knows only its latest range, so if it has more room than that
 * and its data explain, all of it counts from the start. */
static struct extent reserved_extent(struct tmp_bytes *bytes, off_t data_bytes)
{
	off_t start = (off_t)bytes->reserved.start, end = (off_t)bytes->reserved.end;
	if (bytes->sparse && bytes->charged > page_up(data_bytes) + (end - start))
		return (struct extent){ 0, (off_t)bytes->charged };
	if (start == end || tmp_bytes_search(bytes, start, SEEK_HOLE) >= end) /* it has been filled */
		return (struct extent){ 0 };
	return (struct extent){ start, end - start };
}

/* A restored file is read from the snapshot until it is changed or mapped. */
void inode_snapshot_content(struct snapshot *s, struct inode *inode)
{
	struct content c = { inode };
	struct host_node *node =
		s->loading || overlay_status_of(inode).copied ? NULL : host_node_behind(inode);
	struct descriptor *opened = NULL;
	if (node)
		snapshot_try(s, host_node_open(node, false, &opened),
			     "read a file that the host has removed");
	if (*s->error)
		return;
	c.host = opened;
	off_t size = (off_t)snap_up_to(s, "size", inode->size, INT64_MAX);
	off_t end = (off_t)snap_up_to(s, "data_bytes", end_of_data(&c), size);
	if (!s->loading) {
		c.at = snapshot_reserve(s, end, end < (off_t)PAGE_BYTES ? 1 : PAGE_BYTES);
		store_content(s, &c, end);
	}
	if (opened)
		host_node_close(node, opened);
	c.at = snapshot_place(s, "data", c.at, end);
	SNAP_WITHIN(s, "allocated", c.stored, 0, page_up(end));
	struct tmp_bytes *bytes = inode->data;
	struct extent reserved = s->loading || node ? (struct extent){ 0 } : reserved_extent(bytes, end);
	SNAP_WITHIN(s, "reserved", reserved.size, 0, INT64_MAX);
	SNAP_WITHIN(s, "reserved_at", reserved.start, 0, INT64_MAX - reserved.size);
	if (!s->loading)
		return;
	snap_check(s, !bytes->size, "size");
	if (end)
		tmp_bytes_defer(bytes, (struct tmp_origin){ .fd = s->fd, .at = c.at, .in_snapshot = true },
				end, c.stored);
	if (end < size)
		snapshot_try(s, tmp_bytes_resize(bytes, size), "make a file");
	if (reserved.size)
		snapshot_try(s, tmp_bytes_allocate(bytes, FALLOC_FL_KEEP_SIZE, reserved.start, reserved.size),
			     "set aside room for a file");
	bytes->changed = true;
	tmp_refresh(s->caller, inode);
}

static bool is_file_type(mode_t type)
{
	return S_ISREG(type) || S_ISDIR(type) || S_ISLNK(type) || S_ISFIFO(type) || S_ISSOCK(type) ||
	       S_ISCHR(type) || S_ISBLK(type);
}

/* It also saves a host file that has lost its name, which then comes back as a file of the sandbox's own. */
void *inode_snapshot_tmp(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	AUTO_BUFFER target = { 0 };
	if (!s->loading) {
		inode_refresh(s->caller, inode);
		if (S_ISLNK(inode->mode))
			snapshot_try(s, inode->ops->readlink(s->caller, inode, &target), "read a symlink");
	}
	struct filesystem *fs = snap_need(s, "fs", filesystem, inode->fs);
	struct inode_spec spec = { .mode = snap_up_to(s, "format", inode->mode & S_IFMT, S_IFMT) };
	spec.rdev = snap_number(s, "rdev", inode->rdev);
	spec.target = snap_text(s, "target", target.data);
	snap_check(s, fs->type != &union_fs_type, "fs");
	snap_check(s, !(spec.mode & ~S_IFMT) && is_file_type(spec.mode), "format");
	snap_check(s, S_ISLNK(spec.mode) == !!*spec.target && strlen(spec.target) < PATH_MAX, "target");
	if (s->loading)
		snapshot_try(s, tmp_inode_new(fs, &spec, &inode), "make a file");
	if (S_ISREG(inode->mode))
		inode_snapshot_content(s, inode);
	inode_snapshot_attributes(s, inode);
	return inode;
}

SNAPSHOT_TYPE(inode, tmp, &tmp_key, inode_snapshot_tmp);

/* One that a lookup brings back, as in /proc. */
static void *create_named(struct snapshot *s, void *object)
{
	const struct inode *inode = object;
	struct dentry *d = NULL;
	if (!s->loading) {
		for (d = inode->fs->root; d && d->inode != inode;)
			d = dentry_next(d, inode->fs->root);
		if (!d)
			snapshot_fail(s, "a snapshot cannot hold a file of %s that has no name",
				      inode->fs->type->name);
	}
	d = snap_need(s, "dentry", dentry, d);
	snap_check(s, d->inode, "dentry");
	return s->loading ? inode_get(d->inode) : object;
}

SNAPSHOT_TYPE(inode, named, &named_key, create_named);

static const void *key_of(const struct inode *inode)
{
	if (inode_is_as_in_view(inode))
		return &named_key;
	if (union_holds(inode))
		return &union_fs_type;
	if (inode_is_tmp(inode) || inode_is_lost(inode))
		return &tmp_key;
	if (image_status_of(inode).in_image)
		return &image_fs_type;
	return host_node_behind(inode) || inode_has_own_state(inode) ? (const void *)inode->ops : &named_key;
}

static void *create_inode(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	const struct snapshot_type *type = snapshot_type(s, SAVED(s, key_of(inode)));
	if (type)
		return type->create(s, inode);
	snapshot_fail(s, "a snapshot cannot hold this use of a file of %s", inode->fs->type->name);
	return inode;
}

/* These would have kept its files from being opened and mapped. */
static void finish_inode(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	SNAP(s, "flags", inode->flags);
	SNAP(s, "seals", inode->seals);
}

SNAPSHOT_KIND(inode, .create = create_inode, .finish = finish_inode);
