/* Builds the kernel's requests to the guard helper, and waits for their replies. */
#include "fs/host/helper.h"

#include "base/core.h"
#include "hostfilter/host.h"

long helper_exchange(int socket, struct message *m)
{
	uint64_t serial = m->guarded.serial = unique_id();
	int err = message_send(socket, m, 0) ?: message_receive(socket, m, 0);
	while (!err && m->guarded.serial != serial) { /* the reply to a request that failed half way */
		if (m->has_fd)
			host_close(m->fd);
		err = message_receive(socket, m, 0);
	}
	if (err)
		m->has_fd = false;
	return err ?: m->result;
}

static long ask_in(struct host_node *dir, struct message *m)
{
	m->fd = host_node_dir_fd(dir);
	m->has_fd = m->fd >= 0;
	return m->has_fd ? helper_exchange(dir->grant->helper, m) : m->fd;
}

long helper_ask(struct host_node *dir, const char *name, struct message *m)
{
	int length = host_entry_path(dir->grant->source, dir, name, m->guarded.path, sizeof m->guarded.path);
	return length < 0 ? length : ask_in(dir, m);
}

long helper_tell(struct host_node *dir, const char *name, enum message_type type, struct guard guard)
{
	struct message m = { type, .guarded = { .check = guard.check, .secret = guard.secret } };
	return helper_ask(dir, name, &m);
}

enum visibility helper_inspect(struct host_node *dir, const char *name, struct guard guard, bool by_name,
			       int *copy)
{
	struct message m = { MESSAGE_INSPECT, .guarded = { .secret = guard.secret, .by_name = by_name } };
	long visibility = helper_ask(dir, name, &m);
	if (visibility != FILE_FILTERED || !m.has_fd)
		return visibility == FILE_SHOWN ? FILE_SHOWN : FILE_WITHHELD;
	if (copy)
		*copy = m.fd;
	else
		host_close(m.fd);
	return FILE_FILTERED;
}

int helper_may_move(struct host_node *moved, bool in_git, const struct host_node *dir, const char *name)
{
	struct message m = { MESSAGE_MAY_MOVE, .guarded.in_git = in_git };
	char *path = m.guarded.path;
	int used = host_entry_path(moved->grant->source, moved->parent, moved->name, path,
				   sizeof m.guarded.path - 1) +
		   1;
	if (used <= 0 ||
	    host_entry_path(dir->grant->source, dir, name, path + used, sizeof m.guarded.path - used) < 0)
		return -EXDEV;
	return ask_in(moved->parent, &m) ? -EXDEV : 0;
}
