/* The syscalls that create, bind, connect, accept and configure sockets. */
#include "syscalls/socket.h"

#include <linux/filter.h>

#include "net/options.h"
#include "net/unix/unix.h"
#include "sentry/lifecycle.h"
#include "syscalls/recorder.h"

enum { SOCKET_TYPE_BITS = 0xf, SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK, OPTION_SIZE_MAX = 512 };

int fd_get_socket(struct task *t, int fd, struct file **f, struct socket **s)
{
	*f = fd_get(t, fd);
	*s = *f ? socket_of(*f) : NULL;
	return *s ? 0 : *f ? -ENOTSOCK : -EBADF;
}

int socket_address_copy_in(struct task *t, struct socket_address *address, gaddr_t from, int size)
{
	if ((size_t)size > sizeof address->bytes)
		return -EINVAL;
	*address = (struct socket_address){ .size = size, .fs = t->fs };

	return copy_in(t, address->bytes, from, size);
}

int socket_address_copy_out(struct task *t, const struct socket_address *address, gaddr_t to, gaddr_t size)
{
	int room, whole = address->size;
	if (copy_in(t, &room, size, sizeof room))
		return -EFAULT;
	if (room < 0)
		return -EINVAL;
	return copy_out(t, to, address->bytes, MIN(room, whole)) ?: copy_out(t, size, &whole, sizeof whole);
}

static int create(struct task *t, const struct sysargs *a, struct file **out)
{
	int type = arg_int(a, 1);
	if (report_unknown_flags(t, (unsigned)type, SOCKET_TYPE_BITS | SOCKET_FLAGS))
		return -EINVAL;
	return socket_create(&t->caller, t->ns.net, arg_int(a, 0), type & SOCKET_TYPE_BITS, arg_int(a, 2),
			     type & SOCK_NONBLOCK, out);
}

long sys_socket(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	return create(t, a, &f) ?: fd_install(t, f, arg_int(a, 1) & SOCK_CLOEXEC);
}

long sys_socketpair(struct task *t, const struct sysargs *a)
{
	if (report_unknown_flags(t, arg_uint(a, 1), SOCKET_TYPE_BITS | SOCKET_FLAGS))
		return -EINVAL;
	int fds[2] = { fd_table_reserve(&t->caller, t->files, 0), fd_table_reserve(&t->caller, t->files, 0) };
	AUTO(file) first = NULL;
	AUTO(file) second = NULL;
	int err = MIN(MIN(fds[0], fds[1]), 0) ?: copy_out(t, arg_addr(a, 3), fds, sizeof fds);
	err = err ?: create(t, a, &first) ?: create(t, a, &second);
	err = err ?: socket_pair(&t->caller, socket_of(first), socket_of(second));
	struct file *const ends[] = { first, second };
	for (int i = 0; i < 2; i++)
		if (fds[i] >= 0)
			fd_table_fill(t->files, fds[i], err ? NULL : ends[i], arg_int(a, 1) & SOCK_CLOEXEC);
	return err;
}

long sys_bind(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	struct socket_address address;
	int err = fd_get_socket(t, arg_int(a, 0), &f, &s)
			  ?: socket_address_copy_in(t, &address, arg_addr(a, 1), arg_int(a, 2));
	return err ?: socket_bind(&t->caller, s, &address);
}

long sys_connect(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	struct socket_address address;
	int err = fd_get_socket(t, arg_int(a, 0), &f, &s);
	if (f) /* here a bad address comes before ENOTSOCK */
		err = socket_address_copy_in(t, &address, arg_addr(a, 1), arg_int(a, 2)) ?: err;
	if (err)
		return err;
	err = socket_connect(&t->caller, s, &address);
	recorder_note_destination(t, s, &address, err);
	return err;
}

long sys_listen(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	return fd_get_socket(t, arg_int(a, 0), &f, &s) ?: socket_listen(&t->caller, s, arg_int(a, 1));
}

static long accept_with(struct task *t, const struct sysargs *a, int flags)
{
	AUTO(file) f = NULL;
	AUTO(file) accepted = NULL;
	struct socket *s;
	int err = fd_get_socket(t, arg_int(a, 0), &f, &s);
	if (f && report_unknown_flags(t, (unsigned)flags, SOCKET_FLAGS))
		return -EINVAL;
	int fd = err ?: fd_table_reserve(&t->caller, t->files, 0);
	if (fd < 0)
		return fd;
	err = socket_accept(&t->caller, s, flags & SOCK_NONBLOCK, &accepted);
	if (!err && arg_addr(a, 1).raw) {
		struct socket_address peer;
		socket_name(socket_of(accepted), true, &peer); /* it is given even if the peer has gone */
		err = socket_address_copy_out(t, &peer, arg_addr(a, 1), arg_addr(a, 2));
	}
	fd_table_fill(t->files, fd, err ? NULL : accepted, flags & SOCK_CLOEXEC);
	return err ?: fd;
}

long sys_accept(struct task *t, const struct sysargs *a)
{
	return accept_with(t, a, 0);
}

long sys_accept4(struct task *t, const struct sysargs *a)
{
	return accept_with(t, a, arg_int(a, 3));
}

long sys_shutdown(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	return fd_get_socket(t, arg_int(a, 0), &f, &s) ?: socket_shutdown(s, arg_int(a, 1));
}

static long give_name(struct task *t, const struct sysargs *a, bool of_peer)
{
	AUTO(file) f = NULL;
	struct socket *s;
	struct socket_address name;
	int err = fd_get_socket(t, arg_int(a, 0), &f, &s) ?: socket_name(s, of_peer, &name);
	return err ?: socket_address_copy_out(t, &name, arg_addr(a, 1), arg_addr(a, 2));
}

long sys_getsockname(struct task *t, const struct sysargs *a)
{
	return give_name(t, a, false);
}

long sys_getpeername(struct task *t, const struct sysargs *a)
{
	return give_name(t, a, true);
}

int socket_set_option_from(struct task *t, struct socket *s, int level, int name, gaddr_t from, int size)
{
	char value[OPTION_SIZE_MAX]; /* no option reads more */
	if (size < 0)
		return -EINVAL;
	size = MIN(size, OPTION_SIZE_MAX);
	if (copy_in(t, value, from, size))
		return -EFAULT;
	return socket_set_option(&t->caller, s, level, name, reader_over(value, size));
}

long sys_setsockopt(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	struct socket *s;
	int err = fd_get_socket(t, arg_int(a, 0), &f, &s);
	return err
		       ?: socket_set_option_from(t, s, arg_int(a, 1), arg_int(a, 2), arg_addr(a, 3),
						 arg_int(a, 4));
}

/* No descriptor shows until the guest has been told of it. */
static int give_peer_pidfd(struct task *t, const struct socket *s, const struct sysargs *a, int room)
{
	struct pid *peer = s->family == AF_UNIX ? unix_of(s)->peer_pid : NULL;
	if (!peer)
		return -ENODATA;
	AUTO(file) f = pidfd_new(t, peer, 0);
	int fd = f ? fd_table_reserve(&t->caller, t->files, 0) : -ENOMEM;
	if (fd < 0)
		return fd;
	int size = MIN(room, (int)sizeof fd);
	int err = copy_out(t, arg_addr(a, 3), &fd, size) ?: copy_int_out(t, arg_addr(a, 4), size);
	fd_table_fill(t->files, fd, err ? NULL : f, true);
	return err;
}

long sys_getsockopt(struct task *t, const struct sysargs *a)
{
	AUTO(file) f = NULL;
	AUTO_BUFFER value = { 0 };
	struct socket *s;
	int level = arg_int(a, 1), name = arg_int(a, 2), room;
	int err = fd_get_socket(t, arg_int(a, 0), &f, &s) ?: copy_in(t, &room, arg_addr(a, 4), sizeof room);
	if (err || room < 0)
		return err ?: -EINVAL;
	if (level == SOL_SOCKET && name == ABI_SO_PEERPIDFD)
		return give_peer_pidfd(t, s, a, room);
	if ((err = socket_get_option(&t->caller, s, level, name, &value)))
		return err;
	int size = value.size;
	if (level == SOL_SOCKET && name == SO_PEERGROUPS && size > room)
		return copy_out(t, arg_addr(a, 4), &size, sizeof size) ?: -ERANGE;
	if (level == SOL_SOCKET && name == SO_GET_FILTER) { /* which counts instructions, and not bytes */
		size /= sizeof(struct sock_filter);
		if (room && room < size)
			return -EINVAL;
		return copy_out(t, arg_addr(a, 3), value.data, room ? value.size : 0)
			       ?: copy_int_out(t, arg_addr(a, 4), size);
	}
	size = MIN(size, room);
	return copy_out(t, arg_addr(a, 3), value.data, size)
		       ?: copy_out(t, arg_addr(a, 4), &size, sizeof size);
}
