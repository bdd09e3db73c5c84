/* Keeping the attributes of a system file true of the bytes that the guest reads. */
#include "fs/host/system_file.h"

#include "fs/host/host.h"

bool system_file_is_due(struct inode *inode)
{
	if (!inode || S_ISDIR(inode->mode))
		return false;
	struct host_inode *host = inode->data;
	if (cache_is_valid(host->checked))
		return false;
	host->checked = cache_validity_begin();
	return true;
}

bool system_file_ends_at(const struct inode *inode, off_t pos)
{
	const struct host_inode *host = inode->data;
	return pos >= inode->size && cache_is_valid(host->checked);
}

int system_file_opened(struct host_node *node, struct descriptor *d)
{
	if (!node->inode) /* the root of a grant, which has been looked at a moment ago */
		return 0;
	struct statx st;
	int err = host_statx(d->fd, "", &st);
	if (err || !S_ISREG(st.stx_mode)) {
		descriptor_close(host_node_cache(node), d);
		return err ?: -ENOENT;
	}
	struct host_id id = host_id_of(&st);
	if (!host_id_equal(id, node->id)) {
		if (tree_linked(&node->tree_node))
			tree_remove(&node->grant->nodes, &node->tree_node);
		node->id = id;
		d->id = unique_id();	/* stubs may have the old file open under the old one */
		core.host_generation++; /* the old file's other names must not lead here */
	} else {
		((struct host_inode *)node->inode->data)->checked = cache_validity_begin();
	}
	host_node_show(node, &st);
	return 0;
}
