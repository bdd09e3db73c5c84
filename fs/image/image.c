/* The inodes and directories of the image file system.
 *
 * The image never changes, so an inode is made from the index when it is looked up, and may be dropped from
 * the cache like its name. Once the guest changes it, it is claimed: its dentry is pinned like any in a tmp
 * file system, whose operations do the rest. */
#include <linux/magic.h>

#include "common/heap.h"
#include "fs/dir.h"
#include "fs/image/inode.h"
#include "fs/state.h"
#include "fs/xattr.h"

/* The guest's own files are numbered from here, and the image's from 1. */
#define OWN_INO_START (1ULL << 32)

static uint64_t ino_of(uint32_t node)
{
	return node + 1ULL;
}

static uint32_t number_of(const struct inode *inode)
{
	return image_inode_of(inode)->tree_node.key;
}

struct inode *image_inode_find(const struct filesystem *fs, uint32_t node)
{
	struct image_fs *own = fs->data;
	const struct image_inode *i =
		tree_entry(tree_find(&own->inodes, node), struct image_inode, tree_node);
	return i ? i->inode : NULL;
}

static void show_node(struct inode *inode, const struct image_node *node)
{
	inode->uid = node->uid;
	inode->gid = node->gid;
	inode->nlink = node->nlink;
	inode->size = S_ISDIR(node->mode) ? (off_t)PAGE_BYTES : (off_t)node->size;
	inode->blocks = S_ISREG(node->mode) ? page_up(node->size) / S_BLKSIZE : 0;
	inode->rdev = S_ISCHR(node->mode) || S_ISBLK(node->mode) ? node->at : 0;
	inode->mtime = (struct timespec){ node->mtime_s, node->mtime_ns };
	inode->atime = inode->ctime = inode->btime = inode->mtime;
	inode->seals = F_SEAL_SEAL;
}

static int load_xattrs(struct inode *inode)
{
	struct reader rest = image_node_xattrs(image_index_of(inode->fs), &image_inode_of(inode)->node),
		      value;
	int err = 0;
	for (const char *name; !err && layer_next_xattr(&rest, &name, &value);)
		err = xattr_add(inode, name, value);
	return err;
}

int image_inode_for(struct filesystem *fs, uint32_t node, struct inode **out)
{
	struct inode *known = image_inode_find(fs, node);
	if (known) {
		*out = inode_get(known);
		return 0;
	}
	AUTO_FREE struct image_inode *i = kalloc(sizeof *i);
	int err = i ? image_node_read(image_index_of(fs), node, &i->node) : -ENOMEM;
	if (err)
		return err;
	AUTO(inode) inode = inode_new(fs, &image_inode_ops, i->node.mode);
	if (!inode)
		return -ENOMEM;
	inode->ino = ino_of(node);
	show_node(inode, &i->node);
	i->bytes = tmp_bytes_empty(fs);
	i->inode = inode;
	tree_insert(&((struct image_fs *)fs->data)->inodes, &i->tree_node, node);
	inode->data = steal(i);
	err = load_xattrs(inode);
	if (!err)
		*out = steal(inode);
	return err;
}

static void image_release(struct inode *inode)
{
	struct image_inode *i = image_inode_of(inode);
	tree_remove(&((struct image_fs *)inode->fs->data)->inodes, &i->tree_node);
	descriptor_close(&inode->fs->vfs->descriptors, &i->own_file);
	tmp_bytes_free(&i->bytes);
	kfree(i);
}

static int image_dir_lookup(struct caller *c, struct inode *dir, const char *name, struct inode **out)
{
	uint32_t node;
	int err = image_lookup(image_index_of(dir->fs), number_of(dir), name, &node);
	return err ?: image_inode_for(dir->fs, node, out);
}

static int image_list(struct caller *c, struct dentry *dir, struct listing *out)
{
	const struct image_index *index = image_index_of(dir->fs);
	uint64_t count = image_inode_of(dir->inode)->node.size;
	for (uint64_t position = 0; position < count && !listing_failed(out); position++) {
		const char *name;
		uint32_t node;
		int err = image_entry_read(index, number_of(dir->inode), position, &name, &node);
		if (err)
			return err;
		listing_add(out, name, ino_of(node), index->nodes[node].mode);
	}
	return 0;
}

static int image_readlink(struct caller *c, struct inode *inode, struct buffer *out)
{
	struct reader target = image_node_target(image_index_of(inode->fs), &image_inode_of(inode)->node);
	buffer_append(out, target.next, target.left);
	return 0;
}

static void image_claim(struct dentry *dentry)
{
	struct inode *inode = dentry->inode;
	image_inode_of(inode)->claimed = true;
	if (dentry->linked)
		dentry_pin(dentry);
	if (!S_ISDIR(inode->mode) && image_inode_of(inode)->node.nlink > 1)
		inode_keep(inode); /* its other names may not have been looked up */
}

const struct inode_ops image_inode_ops = {
	.lookup = image_dir_lookup,
	.list = image_list,
	.readlink = image_readlink,
	.open = image_file_open,
	.setattr = image_setattr,
	.claim = image_claim,
	.allocate = image_allocate,
	.create = tmp_create,
	.link = tmp_link,
	.remove = tmp_unlink,
	.rename = tmp_rename,
	.release = image_release,
};

const struct inode_ops image_copied_ops = {
	.open = image_file_open,
	.refresh = tmp_refresh,
	.setattr = image_setattr,
	.claim = image_claim,
	.allocate = image_allocate,
	.release = image_release,
};

static void image_fs_release(struct filesystem *fs)
{
	struct image_fs *own = fs->data;
	for (size_t layer = 0; own && layer < own->image->index.layer_count; layer++)
		descriptor_close(&fs->vfs->descriptors, &own->packs[layer]);
	kfree(own);
}

/* Programs know a container's root as an overlay. */
const struct fs_type image_fs_type = {
	.name = "overlay",
	.magic = OVERLAYFS_SUPER_MAGIC,
	.statfs = tmp_statfs,
	.release = image_fs_release,
};

int image_fs_mount(struct caller *c, const struct view_entry *entry, struct filesystem **out)
{
	AUTO(filesystem) fs = filesystem_new(c, &image_fs_type);
	size_t packs_size = entry->image->index.layer_count * sizeof(struct descriptor);
	struct image_fs *own = fs ? kalloc(sizeof *own + packs_size) : NULL;
	if (!own)
		return -ENOMEM;
	own->image = entry->image;
	own->dir = entry->host_dir;
	fs->data = own;
	fs->first_ino = OWN_INO_START;
	fs->in_memory = true;
	fs->caches_misses = true;
	AUTO(inode) root = NULL;
	int err = image_inode_for(fs, IMAGE_ROOT, &root) ?: filesystem_set_root(fs, root);
	if (!err)
		*out = steal(fs);
	return err;
}

const struct image_tree *image_of_fs(const struct filesystem *fs)
{
	return fs->type == &image_fs_type ? ((const struct image_fs *)fs->data)->image : NULL;
}

struct image_status image_status_of(const struct inode *inode)
{
	if (inode->ops != &image_inode_ops && inode->ops != &image_copied_ops)
		return (struct image_status){ 0 };
	return (struct image_status){ .in_image = true,
				      .claimed = image_inode_of(inode)->claimed,
				      .copied = inode->ops == &image_copied_ops,
				      .node = number_of(inode) };
}
