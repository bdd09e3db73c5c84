/* Connects guests to the host's Unix sockets. The sentry shows the launcher that a socket is in one of its
 * mounts by opening the socket's file. Without an engine, each has a VIEW_SOCKET, and goes by its number. */
#include "boot/host_sockets.h"

#include "fs/host/host.h"
#include "sentry/task.h"
#include "syscalls/recorder.h"

static int connect_to_host(struct unix_gateway *gateway, struct caller *c, struct inode *inode,
			   struct file *far)
{
	if (inode->fs->type != &host_fs_type)
		return -ECONNREFUSED;
	struct host_node *node = host_node_of(inode);
	int dir = host_node_parent_fd(node), fd = dir < 0 ? dir : host_openat(dir, node->name, O_PATH, 0);
	if (fd < 0)
		return -ECONNREFUSED;
	int err = socket_proxy_open(container_of(gateway, struct host_sockets, gateway)->proxies, far, fd, 0);
	host_close(fd);
	if (!err || err == -EPERM)
		recorder_note_host_socket(task_of(c), unix_of(socket_of(far))->name.un.sun_path, !err);
	return err == -EPERM ? -ECONNREFUSED : err;
}

static int connect_by_number(struct unix_gateway *gateway, struct caller *c, struct inode *inode,
			     struct file *far)
{
	struct socket_proxies *proxies = container_of(gateway, struct host_sockets, gateway)->proxies;
	return inode->rdev ? socket_proxy_open(proxies, far, -1, inode->rdev) : -ECONNREFUSED;
}

void host_sockets_start(struct host_sockets *sockets, struct socket_proxies *proxies, bool by_number)
{
	*sockets =
		(struct host_sockets){ { proxies->caller, by_number ? connect_by_number : connect_to_host },
				       proxies };
	core.unix_gateway = &sockets->gateway;
}
