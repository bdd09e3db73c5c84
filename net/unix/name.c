/* Binds Unix sockets to paths and abstract names, and finds them for connect and sendmsg. */
#include "net/unix/unix.h"

#include <stdio.h>

#include "common/hash.h"
#include "fs/vfs.h"

enum { PATH_START = offsetof(struct sockaddr_un, sun_path), AUTOMATIC_DIGITS = 5 };

int unix_check_address(const struct socket_address *address)
{
	bool fits = address->size > PATH_START && address->size <= sizeof address->un;
	return fits && address->family == AF_UNIX ? 0 : -EINVAL;
}

/* A path that fills sun_path is still terminated, by the rest of the union. */
static struct pathname pathname_of(const struct socket_address *address)
{
	return (struct pathname){ .fs = address->fs, .text = address->bytes + PATH_START };
}

static uint64_t abstract_key(const struct socket_address *address, int type)
{
	unsigned hash;
	HASH_VALUE(address->bytes, address->size, hash);
	return (uint64_t)type << 32 | hash;
}

static struct unix_socket *find_abstract(const struct socket *s, const struct socket_address *address)
{
	uint64_t key = abstract_key(address, s->type);
	tree_for_each_at(u, &s->ns->unix_names, key, struct unix_socket, name_node)
		if (u->name.size == address->size && !memcmp(u->name.bytes, address->bytes, address->size))
			return u;
	return NULL;
}

static int bind_abstract(struct unix_socket *u, const struct socket_address *address)
{
	if (u->name.size)
		return -EINVAL;
	if (find_abstract(&u->socket, address))
		return -EADDRINUSE;
	u->name = *address;
	tree_insert(&u->socket.ns->unix_names, &u->name_node, abstract_key(address, u->socket.type));
	return 0;
}

static int bind_automatic(struct unix_socket *u)
{
	const unsigned count = 1U << 4 * AUTOMATIC_DIGITS;
	struct socket_address address = { .size = PATH_START + 1 + AUTOMATIC_DIGITS, .un = { AF_UNIX } };
	for (unsigned tries = 0; !u->name.size && tries < count; tries++) {
		snprintf(address.un.sun_path + 1, AUTOMATIC_DIGITS + 1, "%05x",
			 (unsigned)(u->socket.cookie + tries) % count);
		bind_abstract(u, &address);
	}
	return u->name.size ? 0 : -ENOSPC;
}

static void name_by_path(struct unix_socket *u, const struct socket_address *address)
{
	u->name = (struct socket_address){ .size = PATH_START + strlen(pathname_of(address).text) + 1 };
	memcpy(u->name.bytes, address->bytes, u->name.size);
}

static int bind_path(struct caller *c, struct unix_socket *u, const struct socket_address *address)
{
	struct pathname path = pathname_of(address);
	struct inode *inode;
	int err = vfs_mknod(c, &path, u->socket.file->inode->mode, 0, &inode);
	if (err)
		return err == -EEXIST ? -EADDRINUSE : err;
	if (u->name.size) { /* Linux finds this out last */
		inode_put(inode);
		vfs_unlink(c, &path);
		return -EINVAL;
	}
	name_by_path(u, address);
	u->inode = inode;
	inode_primary(inode)->socket = &u->socket;
	unix_share(u);
	return 0;
}

int unix_bind(struct caller *c, struct socket *s, const struct socket_address *address)
{
	if (address->size == PATH_START && address->family == AF_UNIX)
		return bind_automatic(unix_of(s));
	if (unix_check_address(address))
		return -EINVAL;
	return *address->un.sun_path ? bind_path(c, unix_of(s), address) : bind_abstract(unix_of(s), address);
}

int unix_bind_for_credentials(struct unix_socket *u)
{
	return socket_wants_sender(&u->socket) && !u->name.size ? bind_automatic(u) : 0;
}

void unix_share(struct unix_socket *u)
{
	struct unix_gateway *gateway = core.unix_gateway;
	bool ready = u->socket.type == SOCK_DGRAM || u->socket.state == TCP_LISTEN;
	if (!ready || !u->inode || u->shared || !gateway || !gateway->share)
		return;
	struct shared_socket *shared = gateway->share(gateway, u);
	if (shared && u->shared) /* another thread has done the same meanwhile */
		gateway->unshare(shared);
	u->shared = u->shared ?: shared;
}

void unix_unbind(struct unix_socket *u)
{
	if (u->shared)
		core.unix_gateway->unshare(steal(u->shared));
	if (tree_linked(&u->name_node))
		tree_remove(&u->socket.ns->unix_names, &u->name_node);
	if (u->inode && inode_primary(u->inode)->socket == &u->socket)
		inode_primary(u->inode)->socket = NULL;
	inode_put(steal(u->inode));
}

static int reach_outside(struct caller *c, const struct socket *s, const struct socket_address *address,
			 struct inode *inode, struct unix_socket **out)
{
	struct unix_gateway *gateway = core.unix_gateway;
	AUTO(file) f = NULL;
	int err = socket_create(gateway->owner, s->ns, AF_UNIX, s->type, 0, O_NONBLOCK, &f);
	if (err)
		return err;
	struct unix_socket *far = *out = unix_of(socket_of(f));
	name_by_path(far, address);
	if (s->type == SOCK_DGRAM) {
		far->inode = inode_get(inode);
		inode_primary(inode)->socket = &far->socket;
	}
	err = gateway->connect(gateway, c, inode, f);
	if (err || s->type == SOCK_DGRAM)
		return err;
	/* Whoever has made the file is, as a rule, the server. */
	return socket_listen(gateway->owner, &far->socket, 0)
		       ?: unix_set_outside_identity(far, inode->uid, inode->gid);
}

int unix_lookup(struct caller *c, const struct unix_socket *u, const struct socket_address *address,
		struct unix_socket **out)
{
	if (!*address->un.sun_path) {
		*out = find_abstract(&u->socket, address);
		if (!*out)
			return -ECONNREFUSED;
		const struct file *f = (*out)->socket.file;
		const struct domain *theirs = f ? f->opener->domain : NULL;
		return *out == u->peer || domain_reaches(c->cred->domain, theirs, SCOPE_ABSTRACT_UNIX_SOCKET)
			       ? 0
			       : -EPERM;
	}
	struct pathname path = pathname_of(address);
	AUTO(inode) inode = NULL;
	int err = vfs_lookup_socket(c, &path, &inode);
	if (err)
		return err;
	const struct socket *bound = inode_primary(inode)->socket;
	if (!bound)
		return core.unix_gateway ? reach_outside(c, &u->socket, address, inode, out) : -ECONNREFUSED;
	*out = unix_of(bound);
	return bound->type == u->socket.type ? 0 : -EPROTOTYPE;
}
