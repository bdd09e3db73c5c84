/* Listens, connects and accepts for the Unix sockets that sandboxes share. */
#include "host/network/shared_sockets.h"

#include <stdio.h>
#include <sys/un.h>

#include "host/alloc.h"
#include "host/file.h"
#include "host/launcher/services.h"
#include "hostfilter/host.h"

/* A launcher may run as any user, so the directory is open to all. The one above it is closed. */
#define DIRECTORY_NAME "listeners"

/* A client's abstract name tells the server whose connection it is. */
#define CLIENT_PREFIX "sentry-client "

enum { NAMES_MAX = 1024, NAMES_PER_CHECK = 64 };

struct shared_socket_name {
	char text[sizeof "ffffffffffffffff-ffffffffffffffff-ffffffffffffffff"];
};

int shared_sockets_open_directory(const char *parent)
{
	const char *path = text_of("%s/" DIRECTORY_NAME, parent);
	int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory >= 0)
		return directory;
	mode_t mask = umask(0);
	mkdir(parent, 0700);
	mkdir(path, S_ISVTX | ACCESSPERMS);
	umask(mask);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct sockaddr_un address_of(int directory, const char *name)
{
	struct sockaddr_un address = { AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.64s", directory, name);
	return address;
}

static int open_socket(int type)
{
	return host_result(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/* No listener takes datagrams, so one that lives answers with EPROTOTYPE, and hears nothing of this. */
static bool remove_if_stale(int directory, const char *name)
{
	struct sockaddr_un address = address_of(directory, name);
	AUTO_FD probe = open_socket(SOCK_DGRAM);
	int err = host_result(connect(probe, &address, sizeof address));
	if (err == -ECONNREFUSED)
		host_unlinkat(directory, name, 0);
	return err == -ECONNREFUSED || err == -ENOENT;
}

void shared_sockets_sweep(const char *parent)
{
	AUTO_DIR directory = opendir(text_of("%s/" DIRECTORY_NAME, parent));
	for (const struct dirent *entry; (entry = directory_next(directory));)
		remove_if_stale(dirfd(directory), entry->d_name);
}

static void forget_stale(struct launcher *l)
{
	struct shared_sockets *shared = &l->shared_sockets;
	size_t kept = 0;
	for (size_t i = 0; i < shared->count; i++)
		if (!remove_if_stale(l->sandbox->shared_sockets, shared->names[i].text))
			shared->names[kept++] = shared->names[i];
	shared->count = kept;
	shared->next_check = MIN(kept + NAMES_PER_CHECK, NAMES_MAX);
}

void shared_sockets_stop(struct launcher *l)
{
	forget_stale(l);
	free(steal(l->shared_sockets.names));
}

/* Datagrams travel over a connection too, so that each side hears of the other's end. */
static int host_type(int type)
{
	return type == SOCK_STREAM ? SOCK_STREAM : SOCK_SEQPACKET;
}

static bool name_file(const struct sandbox *sandbox, int file, struct shared_socket_name *out)
{
	struct statx status;
	if (!sandbox->shared_sockets || host_statx(file, "", &status) || !S_ISSOCK(status.stx_mode))
		return false;
	struct host_id id = host_id_of(&status);
	snprintf(out->text, sizeof out->text, "%lx-%lx-%lx", id.dev, id.ino, id.birth_ns);
	return true;
}

int64_t serve_share(struct launcher *l, struct message *request, struct message *reply)
{
	struct shared_sockets *shared = &l->shared_sockets;
	struct shared_socket_name name;
	if (!request->has_fd || !name_file(l->sandbox, request->fd, &name))
		return -EPERM;
	if (shared->count >= shared->next_check)
		forget_stale(l);
	if (shared->count >= NAMES_MAX)
		return -ENOBUFS;
	remove_if_stale(l->sandbox->shared_sockets, name.text);
	struct sockaddr_un address = address_of(l->sandbox->shared_sockets, name.text);
	reply->fd = open_socket(host_type(request->dial.type));
	reply->has_fd = reply->fd >= 0;
	if (bind(reply->fd, &address, sizeof address)) {
		int err = -errno;
		message_close(reply);
		return err;
	}
	*APPEND(shared->names, shared->count) = name;
	int err = host_result(listen(reply->fd, SOMAXCONN));
	if (err)
		message_close(reply);
	return err;
}

/* An id that is not there, or is none, is the overflow id. */
static uint32_t take_id(char **text)
{
	char *start = *text;
	uint64_t id = strtoul(start, text, 10);
	return *text == start || id >= ID_NONE ? ID_OVERFLOW : id;
}

int64_t serve_admit(struct launcher *l, struct message *request, struct message *reply)
{
	struct sockaddr_un client = { 0 };
	if (!request->has_fd || !l->sandbox->shared_sockets)
		return -EPERM;
	reply->fd = host_result(accept4(request->fd, &client, &(socklen_t){ sizeof client - 1 },
					SOCK_NONBLOCK | SOCK_CLOEXEC));
	reply->has_fd = reply->fd >= 0;
	char *ids = client.sun_path + 1;
	ids += strncmp(ids, CLIENT_PREFIX, strlen(CLIENT_PREFIX)) ? strlen(ids) : strlen(CLIENT_PREFIX);
	reply->dial.uid = take_id(&ids);
	reply->dial.gid = take_id(&ids);
	return MIN(reply->fd, 0);
}

int shared_sockets_dial(struct launcher *l, int file, const struct message_dial *wanted)
{
	struct shared_socket_name name;
	if (!name_file(l->sandbox, file, &name))
		return -EPERM;
	struct sockaddr_un own = { AF_UNIX }, server = address_of(l->sandbox->shared_sockets, name.text);
	snprintf(own.sun_path + 1, sizeof own.sun_path - 1, CLIENT_PREFIX "%u %u %d %lu", wanted->uid,
		 wanted->gid, l->sentry, l->shared_sockets.serial++);
	int fd = open_socket(host_type(wanted->type));
	if (fd < 0 || (!bind(fd, &own, sizeof own) && !connect(fd, &server, sizeof server)))
		return fd;
	int err = -errno;
	close(fd);
	return err == -ENOENT || err == -EACCES ? -EPERM : err;
}
