/* Covers a guest's lists of certificate authorities with longer ones, which the launcher supplies. */
#include "fs/trust.h"

#include "base/launcher.h"
#include "fs/mount_tree.h"
#include "fs/overlay/overlay.h"
#include "fs/state.h"
#include "fs/tmp/node.h"
#include "hostfilter/host.h"

enum { BASE_BYTES_MAX = 4 << 20, STEP_BYTES = 16 << 10 };

static void append(struct inode *inode, const void *data, size_t size)
{
	struct tmp_bytes *bytes = inode->data;
	struct storage *storage = &inode->fs->vfs->storage;
	storage->disk_limit += page_up(size); /* it is not the guest's doing */
	tmp_bytes_write(bytes, data, size, bytes->size);
}

static void append_from_launcher(struct inode *inode, enum trust_file file)
{
	struct message m = { MESSAGE_TRUST, .trust_file = file };
	if (launcher_ask(&m) || !m.has_fd)
		return;
	char step[STEP_BYTES] __attribute__((uninitialized));
	ssize_t size;
	for (off_t at = 0; (size = host_pread(m.fd, step, sizeof step, at, 0)) > 0; at += size)
		append(inode, step, size);
	host_close(m.fd);
}

static void append_base(struct caller *c, struct inode *inode, struct file *base)
{
	char step[STEP_BYTES] __attribute__((uninitialized));
	ssize_t size;
	for (off_t at = 0; at < BASE_BYTES_MAX && (size = file_read(c, base, step, sizeof step, at)) > 0;
	     at += size)
		append(inode, step, size);
	append(inode, "\n", 1);
}

static void fill_cover(struct caller *c, struct lazy_cover *cover)
{
	WITH_MUTEX(&cover->filling);
	AUTO(inode) inode = steal(cover->inode);
	AUTO(file) base = steal(cover->base);
	if (base)
		append_base(c, inode, base);
	else if (inode && cover->kind == COVER_BUNDLE)
		append_from_launcher(inode, TRUST_HOSTS);
	if (inode) {
		append_from_launcher(inode, cover->kind == COVER_JAVA ? TRUST_JAVA : TRUST_ADDED);
		inode->ops = cover->ordinary_ops;
		tmp_refresh(c, inode);
	}
}

static void fill(struct caller *c, struct inode *inode)
{
	fill_cover(c, container_of(inode->ops, struct lazy_cover, ops));
}

static int fill_and_open(struct caller *c, struct file *f)
{
	fill(c, f->inode);
	return f->inode->ops->open(c, f);
}

void trust_fill_all(struct caller *c)
{
	for (size_t i = 0; i < c->vfs->trust.count; i++)
		fill_cover(c, &c->vfs->trust.list[i]);
}

/* Only over a copy-on-write file can the guest change the cover, since elsewhere a write would be lost. */
static int mount_cover(struct caller *c, const struct path *point, struct inode **out)
{
	const struct inode *model = path_inode(point);
	struct inode_spec spec = { S_IFREG | (model->mode & ACCESSPERMS), model->uid, model->gid };
	AUTO(filesystem) fs = tmp_fs_new(c, &tmp_fs_type, &(struct inode_spec){ ACCESSPERMS });
	struct dentry *file;
	int err = fs ? tmp_add(c, fs->root, "authorities", &spec, &file) : -ENOMEM;
	if (err)
		return err;
	uint32_t flags = model->fs->type == &overlay_fs_type ? 0 : MS_RDONLY;
	AUTO(mount) m = mount_new(file, fs->type->name, flags | MS_RELATIME);
	if (!m)
		return -ENOMEM;
	m->gives_way = true;
	dentry_pin(point->dentry);
	mount_attach(m, point);
	*out = inode_get(file->inode);
	return 0;
}

static int cover_one(struct caller *c, struct fs_context *fs, const struct trust_cover *wanted)
{
	struct trust_covers *all = &c->vfs->trust;
	AUTO_PATH point = { 0 };
	if (vfs_lookup(c, &(struct pathname){ fs, .text = wanted->path }, &point))
		return 0;
	if (!S_ISREG(path_inode(&point)->mode) || point.mount->gives_way || all->count == COVERS_MAX)
		return 0;
	AUTO(file) base = NULL;
	if (wanted->kind == COVER_SYSTEM && vfs_open_path(c, &point, O_RDONLY, &base))
		return 0;
	if (wanted->kind == COVER_BUNDLE && all->count && all->list->base)
		base = file_get(all->list->base);
	struct inode *inode;
	int err = mount_cover(c, &point, &inode);
	if (err)
		return err;
	struct lazy_cover *cover = &all->list[all->count++];
	*cover = (struct lazy_cover){ *inode->ops, inode->ops, inode, steal(base), wanted->kind };
	cover->ops.open = fill_and_open;
	cover->ops.refresh = fill;
	inode->ops = &cover->ops;
	return 0;
}

int trust_cover_all(struct caller *c, struct mount_ns *ns, const struct trust_cover *covers, size_t count)
{
	AUTO(fs_context) fs = count ? fs_context_new(mount_ns_root(ns), 0) : NULL;
	int err = count && !fs ? -ENOMEM : 0;
	for (size_t i = 0; i < count && !err; i++)
		err = cover_one(c, fs, &covers[i]);
	return err;
}
