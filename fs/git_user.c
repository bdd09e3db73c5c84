/* Fills in the file with git's name and address on its first use, after which it is an ordinary file in
 * memory. */
#include "fs/git_user.h"

#include "fs/host/helper.h"
#include "fs/state.h"
#include "fs/tmp/node.h"

static void fill(struct caller *c, struct inode *inode)
{
	const struct git_user *user = container_of(inode->ops, struct git_user, ops);
	struct message m = { MESSAGE_GIT_USER };
	inode->ops = user->ordinary_ops;
	if (helper_exchange(user->helper, &m) || !*m.guarded.path)
		return;
	struct storage *storage = &inode->fs->vfs->storage;
	storage->disk_limit += PAGE_BYTES; /* it is not the guest's doing */
	tmp_bytes_write(inode->data, m.guarded.path, strnlen(m.guarded.path, PATH_MAX), 0);
	tmp_refresh(c, inode);
}

static int fill_and_open(struct caller *c, struct file *f)
{
	fill(c, f->inode);
	return f->inode->ops->open(c, f);
}

int git_user_attach(struct inode *inode, int helper)
{
	struct git_user *user = &inode->fs->vfs->git_user;
	*user = (struct git_user){ *inode->ops, inode->ops, helper };
	user->ops.open = fill_and_open;
	user->ops.refresh = fill;
	inode->ops = &user->ops;
	return 0;
}
