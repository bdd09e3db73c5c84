/* Asks the launcher to take the guest's advisory locks on the host's files, so that host processes
 * see them. */
#include "fs/host/lock.h"

#include "base/launcher.h"
#include "fs/host/host.h"
#include "fs/overlay/overlay.h"

/* A root file system is an image: any number of sandboxes use it at once, each as its own. */
static bool is_image(const struct grant *grant)
{
	return grant->owner.engine || !strcmp(grant->entry->path, "/");
}

struct host_node *host_lock_node(struct inode *inode)
{
	if (!S_ISREG(inode->mode) && !S_ISDIR(inode->mode))
		return NULL;
	if (inode->ops == &host_inode_ops)
		return host_node_of(inode)->grant->immutable ? NULL : host_node_of(inode);
	struct host_node *lower = overlay_lower(inode);
	return lower && !is_image(lower->grant) ? lower : NULL;
}

/* Returns -EOPNOTSUPP if the host has no part in this file's locks. */
static long ask(struct host_node *node, struct descriptor *d, enum lock_action action,
		const struct lock *lock, struct message *m)
{
	if (!node)
		return -EOPNOTSUPP;
	int err = d->open ? 0 : host_node_open_apart(node, d);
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

bool host_lock_test(struct host_node *node, struct descriptor *d, struct lock *lock)
{
	struct message m;
	if (ask(node, d, LOCK_ACTION_TEST, lock, &m) || m.lock.type == F_UNLCK)
		return false;
	*lock = (struct lock){ LOCK_KIND_POSIX, m.lock.type, m.lock.start,
			       m.lock.length ? m.lock.start + m.lock.length - 1 : INT64_MAX };
	return true;
}

int host_lock_set(struct host_node *node, struct descriptor *d, const struct lock *lock)
{
	if (!node)
		return 0;
	struct lock want = *lock;
	bool is_flock = lock->kind == LOCK_KIND_FLOCK;
	if (!is_flock && want.type == F_WRLCK && !node->grant->writable) {
		if (host_lock_test(node, d, &want))
			return -EAGAIN;
		want.type = F_RDLCK;
	}
	struct message m;
	long err = ask(node, d, is_flock ? LOCK_ACTION_FLOCK : LOCK_ACTION_SET, &want, &m);
	if (err == -EAGAIN)
		return -EAGAIN;
	/* EBADF: the file's mode has changed since the guest opened it, and refuses what that could do. */
	return !err || err == -EOPNOTSUPP || err == -EBADF ? 0 : -ENOLCK;
}

void host_lock_close(struct host_node *node, struct descriptor *d)
{
	if (!d->open)
		return;
	/* Not by host_node_close, which may put the close off: the next lock would meet this one. */
	descriptor_release(host_node_cache(node), d);
	descriptor_close(host_node_cache(node), d);
}
