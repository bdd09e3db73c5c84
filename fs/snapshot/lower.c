/* Inodes that show a file of the host or of an image. A snapshot holds the way to that file, and what the
 * guest has changed. */
#include <sys/stat.h>

#include "common/protocol/stamp.h"
#include "fs/dentry.h"
#include "fs/host/host.h"
#include "fs/host/names.h"
#include "fs/image/inode.h"
#include "fs/overlay/inode.h"
#include "fs/overlay/overlay.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tmp/node.h"

bool inode_is_lost(const struct inode *inode)
{
	struct host_node *node = host_node_behind(inode);
	if (!node || !node->parent)
		return false;
	return (overlay_lower(inode) && overlay_of(inode)->orphaned) || host_node_parent_fd(node) < 0;
}

/* Appends the names that lead to a host file from the root of its grant, each with a NUL, the last first. */
static void list_names(struct host_node *node, struct buffer *out)
{
	for (; node->parent; node = node->parent) {
		char stem[NAME_MAX + 1];
		const char *name =
			node->untrusted && host_name_stem(node->parent, node->name, stem) ? stem : node->name;
		buffer_append(out, name, strlen(name) + 1);
	}
}

/* Where a restore has got to on the way to a host file. */
struct descent {
	struct inode *inode;   /* NULL once a name is missing */
	struct dentry *dentry; /* borrowed, if the cache has it */
	struct buffer path;
};

static void descend(struct snapshot *s, struct descent *at, const char *name)
{
	AUTO(inode) dir = steal(at->inode);
	buffer_printf(&at->path, "%s%s", at->path.size ? "/" : "", name);
	if (dir && S_ISDIR(dir->mode) && !inode_permission(s->caller, dir, MAY_EXEC))
		dir->ops->lookup(s->caller, dir, name, &at->inode);
	at->dentry = at->dentry ? dentry_find(at->dentry, name) : NULL;
	if (at->dentry && dentry_is_covered(at->dentry))
		inode_put(steal(at->inode));
	if (at->inode && overlay_lower(at->inode) && !overlay_of(at->inode)->claimed)
		overlay_of(at->inode)->place = place_below(overlay_of(dir)->place, name);
}

/* A load gives a new reference. If the file is gone, it gives NULL when that is `optional`. */
static struct inode *find_on_host(struct snapshot *s, struct inode *inode, const struct inode_ops *ops,
				  bool optional)
{
	struct filesystem *fs = snap_need(s, "fs", filesystem, inode->fs);
	mode_t format = snap_up_to(s, "format", inode->mode & S_IFMT, S_IFMT);
	if (!s->loading) {
		AUTO_BUFFER names = { 0 };
		list_names(host_node_behind(inode), &names);
		snapshot_made(s, names.failed ? NULL : inode);
		for (size_t end = names.size; end;) {
			const char *before = memrchr(names.data, '\0', end - 1);
			end = before ? before + 1 - names.data : 0;
			SNAP_IF(s, "step", true)
				snapshot_entry_name(s, names.data + end);
		}
		return inode;
	}
	snap_check(s, fs->root->inode->ops == ops, "fs");
	struct descent at = { inode_get(fs->root->inode), fs->root };
	while (snapshot_enter(s, "step", false)) {
		descend(s, &at, snapshot_entry_name(s, NULL));
		snapshot_leave(s);
	}
	if (at.inode && (at.inode->mode & S_IFMT) != format)
		inode_put(steal(at.inode));
	if (!at.inode && !optional)
		snapshot_fail_at(s, fs->root, at.path.data,
				 "is gone from the host, or may no longer be seen");
	buffer_free(&at.path);
	if (!at.inode) {
		snap_check(s, S_ISREG(format) || S_ISDIR(format), "format");
		snapshot_try(s, tmp_inode_new(fs, &(struct inode_spec){ format }, &at.inode), "make a file");
	}
	return at.inode;
}

static void *create_host_inode(struct snapshot *s, void *object)
{
	struct inode *inode = find_on_host(s, object, &host_inode_ops, false);
	struct host_inode *host = inode->data;
	SNAP_IF(s, "own", list_linked(&inode->kept_link)) {
		host->setid = snap_number(s, "setid", host->setid) & (S_ISUID | S_ISGID);
		inode->mode |= host->setid;
		SNAP(s, "guest_owned", host->guest_owned);
		SNAP(s, "uid", inode->uid);
		SNAP(s, "gid", inode->gid);
		xattrs_snapshot(s, inode);
		inode_keep(inode);
	}
	return inode;
}

SNAPSHOT_TYPE(inode, host, &host_inode_ops, create_host_inode);

static void claimed_fields(struct snapshot *s, struct inode *inode, bool copied)
{
	/* Without its host file, it is a plain file of the sandbox's own. */
	struct overlay_inode *o = overlay_lower(inode) ? overlay_of(inode) : &(struct overlay_inode){ 0 };
	struct sighting sighting = { o->place, o->stamp };
	SNAP(s, "own_mode", o->own_mode);
	SNAP(s, "relinked", o->relinked);
	SNAP(s, "stamp", sighting.stamp);
	SNAP_ABI(s, "host_mtime", o->lower_mtime);
	o->claimed = true;
	o->copied = copied;
	if (copied)
		inode_snapshot_content(s, inode);
	inode_snapshot_attributes(s, inode);
	if (snap_flag(s, "kept", list_linked(&inode->kept_link)))
		inode_keep(inode);
	if (!s->loading || !o->lower)
		return;
	o->lower->foreign &= !o->own_mode;
	struct overlay_inode *root = overlay_of(inode->fs->root->inode);
	if (root->remembers)
		snapshot_try(s, seen_add(&root->seen, sighting), "record a file");
}

static void *create_overlay_inode(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	if (!s->loading)
		inode_refresh(s->caller, inode);
	bool copied = snap_flag(s, "copied", overlay_of(inode)->copied);
	bool optional = snap_flag(s, "self_contained",
				  copied || (S_ISDIR(inode->mode) && overlay_of(inode)->claimed));
	inode = find_on_host(s, inode, &overlay_inode_ops, optional);
	snap_check(s, !copied || S_ISREG(inode->mode), "copied");
	SNAP_IF(s, "claimed", overlay_of(inode)->claimed)
		claimed_fields(s, inode, copied);
	return inode;
}

SNAPSHOT_TYPE(inode, overlay, &overlay_inode_ops, create_overlay_inode);

/* Places are hashes of paths from a seed, so the names that the view has looked up get theirs anew. */
void overlay_snapshot_sightings(struct snapshot *s, struct filesystem *fs)
{
	struct overlay_inode *root = overlay_of(fs->root->inode);
	SNAP(s, "seed", root->place);
	for (struct dentry *d = fs->root; s->loading && (d = dentry_next(d, fs->root));)
		if (d->inode && overlay_lower(d->inode) && overlay_lower(d->parent->inode))
			overlay_of(d->inode)->place =
				place_below(overlay_of(d->parent->inode)->place, d->name);
	struct reader slots =
		snap_bytes(s, "seen", root->seen.slots, root->seen.capacity * sizeof(struct sighting));
	for (struct sighting one; s->loading && root->remembers && reader_copy(&slots, &one, sizeof one);)
		snapshot_try(s, one.place ? seen_add(&root->seen, one) : 0, "record a file");
	if (s->loading)
		snapshot_try(s, overlay_remember_files(fs, root->remembers), "record a file");
}

static void *create_image_inode(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	struct filesystem *fs = snap_need(s, "fs", filesystem, inode->fs);
	uint32_t node = snap_up_to(s, "node", image_status_of(inode).node, UINT32_MAX);
	snap_check(s, image_of_fs(fs), "fs");
	if (s->loading)
		snapshot_try(s, image_inode_for(fs, node, &inode), "find a file of the image");
	else
		inode_refresh(s->caller, inode);
	SNAP_IF(s, "claimed", image_status_of(inode).claimed) {
		image_inode_of(inode)->claimed = true;
		SNAP_IF(s, "copied", image_status_of(inode).copied) {
			snap_check(s, S_ISREG(inode->mode), "copied");
			inode->ops = &image_copied_ops;
			inode_snapshot_content(s, inode);
		}
		inode_snapshot_attributes(s, inode);
		if (snap_flag(s, "kept", list_linked(&inode->kept_link)))
			inode_keep(inode);
	}
	return inode;
}

SNAPSHOT_TYPE(inode, image, &image_fs_type, create_image_inode);

/* Of the host file whose bytes it shows, or else 0. */
static uint64_t stamp_of_inode(const struct inode *inode)
{
	struct host_node *node = host_node_behind(inode);
	struct statx st;
	if (!node || overlay_status_of(inode).copied || host_node_stat(node, &st))
		return 0;
	return stamp_of_file(&st);
}

static void *create_mapped_file(struct snapshot *s, void *object)
{
	struct file *f = snap_need(s, "file", file, (struct file *)object);
	uint64_t stamp = snap_number(s, "stamp", inode_is_lost(f->inode) ? 0 : stamp_of_inode(f->inode));
	snap_check(s, !stamp || f->path.dentry, "stamp");
	if (s->loading && stamp && stamp != stamp_of_inode(f->inode))
		snapshot_fail_at(s, f->path.dentry, NULL,
				 "has changed on the host since it was mapped; take a new snapshot");
	return f;
}

void file_snapshot_pin(struct snapshot *s, struct file *f)
{
	static const struct snapshot_kind mapped_file = { "mapped_file", create_mapped_file };
	bool on_host = SAVED(s, host_node_behind(f->inode));
	snapshot_ref(s, "host_file", &mapped_file, on_host ? f : NULL, false);
}
