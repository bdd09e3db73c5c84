/* Locks on the host, taken by the launcher. */
#include "fs/host/lock.h"

#include "base/launcher.h"
#include "fs/host/host.h"

/* Returns -EOPNOTSUPP if the host has no part in this inode's locks. */
static long ask(struct inode *inode, struct descriptor *d, enum lock_action action, const struct lock *lock,
		struct message *m)
{
	if (inode->ops != &host_inode_ops || !host_node_of(inode)->grant->writable ||
	    (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode)))
		return -EOPNOTSUPP;
	int err = d->open ? 0 : host_node_open_apart(host_node_of(inode), d);
	if (err) /* with its name gone, no other process can come to it */
		return err == -ENOENT || err == -ESTALE || err == -EACCES ? -EOPNOTSUPP : err;
	*m = (struct message){
		.type = MESSAGE_LOCK,
		.has_fd = true,
		.fd = d->fd,
		.lock = { action, lock->type, lock->first,
			  lock->last == INT64_MAX ? 0 : lock->last - lock->first + 1 },
	};
	return launcher_ask(m);
}

int host_lock_set(struct inode *inode, struct descriptor *d, const struct lock *lock)
{
	struct message m;
	long err =
		ask(inode, d, lock->kind == LOCK_KIND_FLOCK ? LOCK_ACTION_FLOCK : LOCK_ACTION_SET, lock, &m);
	if (err == -EAGAIN)
		return -EAGAIN;
	/* EBADF: the file's mode has changed since the guest opened it, and refuses what that could do. */
	return !err || err == -EOPNOTSUPP || err == -EBADF ? 0 : -ENOLCK;
}

bool host_lock_test(struct inode *inode, struct descriptor *d, struct lock *lock)
{
	struct message m;
	if (ask(inode, d, LOCK_ACTION_TEST, lock, &m) || m.lock.type == F_UNLCK)
		return false;
	*lock = (struct lock){ LOCK_KIND_POSIX, m.lock.type, m.lock.start,
			       m.lock.length ? m.lock.start + m.lock.length - 1 : INT64_MAX };
	return true;
}

void host_lock_close(struct inode *inode, struct descriptor *d)
{
	if (d->open)
		host_node_close(host_node_of(inode), d);
}
