/* Fills in each of the files for the guest's git on its first use, after which it is an ordinary file in
 * memory. */
#include "fs/git_user.h"

#include "fs/host/helper.h"
#include "fs/state.h"
#include "fs/tmp/node.h"
#include "hostfilter/host.h"

static void fill(struct caller *c, struct inode *inode)
{
	const struct git_user *user = container_of(inode->ops, struct git_user, ops);
	struct message m = { inode == user->patterns ? MESSAGE_GIT_IGNORE : MESSAGE_GIT_USER };
	inode->ops = user->ordinary_ops;
	helper_exchange(user->helper, &m);
	if (!m.has_fd)
		return;
	char page[PAGE_BYTES];
	ssize_t size;
	for (off_t at = 0; (size = host_pread(m.fd, page, sizeof page, at, 0)) > 0; at += size) {
		inode->fs->vfs->storage.disk_limit += PAGE_BYTES; /* it is not the guest's doing */
		tmp_bytes_write(inode->data, page, size, at);
	}
	host_close(m.fd);
	tmp_refresh(c, inode);
}

static int fill_and_open(struct caller *c, struct file *f)
{
	fill(c, f->inode);
	return f->inode->ops->open(c, f);
}

int git_user_attach(struct inode *inode, const char *path, int helper)
{
	struct git_user *user = &inode->fs->vfs->git_user;
	*user = (struct git_user){ *inode->ops, inode->ops, helper, user->patterns };
	if (!strcmp(path, GIT_IGNORE_PATH))
		user->patterns = inode;
	user->ops.open = fill_and_open;
	user->ops.refresh = fill;
	inode->ops = &user->ops;
	return 0;
}
