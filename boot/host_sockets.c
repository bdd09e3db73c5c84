/* Connects guests to the host's Unix sockets. The sentry shows the launcher that a socket is in one of its
 * mounts by opening the socket's file. Without an engine, each has a VIEW_SOCKET, and goes by its number. */
#include "boot/host_sockets.h"

#include "boot/shared_sockets.h"
#include "fs/host/host.h"
#include "sentry/task.h"
#include "syscalls/recorder.h"

static struct socket_proxies *proxies_of(struct unix_gateway *gateway)
{
	return container_of(gateway, struct host_sockets, gateway)->proxies;
}

static int open_path(struct inode *inode)
{
	if (inode->fs->type != &host_fs_type)
		return -ENOENT;
	struct host_node *node = host_node_of(inode);
	int dir = host_node_parent_fd(node);
	return dir < 0 ? dir : host_openat(dir, node->name, O_PATH, 0);
}

/* All the senders of datagrams share one proxy, which must not speak for the first of them. */
static struct proxy_target target_for(const struct caller *c, const struct inode *inode, struct file *far)
{
	bool shared = socket_of(far)->type == SOCK_DGRAM;
	return (struct proxy_target){ .client_uid = shared ? ID_OVERFLOW : c->cred->uid.effective,
				      .client_gid = shared ? ID_OVERFLOW : c->cred->gid.effective,
				      .server_uid = inode->uid,
				      .server_gid = inode->gid };
}

static int connect_to_host(struct unix_gateway *gateway, struct caller *c, struct inode *inode,
			   struct file *far)
{
	struct proxy_target target = target_for(c, inode, far);
	target.path_fd = open_path(inode);
	target.has_file = target.path_fd >= 0;
	if (!target.has_file)
		return -ECONNREFUSED;
	int err = socket_proxy_open(proxies_of(gateway), far, target);
	host_close(target.path_fd);
	if (!err || err == -EPERM)
		recorder_note_host_socket(task_of(c), unix_of(socket_of(far))->name.un.sun_path, !err);
	return err == -EPERM ? -ECONNREFUSED : err;
}

static int connect_by_number(struct unix_gateway *gateway, struct caller *c, struct inode *inode,
			     struct file *far)
{
	struct proxy_target target = target_for(c, inode, far);
	target.number = inode->rdev;
	return target.number ? socket_proxy_open(proxies_of(gateway), far, target) : -ECONNREFUSED;
}

static struct shared_socket *share(struct unix_gateway *gateway, struct unix_socket *u)
{
	int path_fd = open_path(u->inode);
	return path_fd < 0 ? NULL : shared_socket_open(proxies_of(gateway), u, path_fd);
}

void host_sockets_start(struct host_sockets *sockets, struct socket_proxies *proxies, bool by_number)
{
	struct unix_gateway for_engine = { proxies->caller, connect_to_host, share, shared_socket_close };
	struct unix_gateway for_grants = { proxies->caller, connect_by_number };
	*sockets = (struct host_sockets){ by_number ? for_grants : for_engine, proxies };
	core.unix_gateway = &sockets->gateway;
}
