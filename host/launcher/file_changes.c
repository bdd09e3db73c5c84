/* The work on granted files for which the sentry has no call of its own: the values of extended attributes,
 * and naming a file that was made with O_TMPFILE. */
#include <stdio.h>
#include <sys/xattr.h>

#include "common/protocol/xattr.h"
#include "host/file.h"
#include "host/launcher/services.h"
#include "host/path.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

/* The pieces of a value that is being set. */
static char gathered[XATTR_SIZE_MAX];

static int64_t get_piece(int fd, const struct message_xattr *wanted, struct message_xattr *out)
{
	char value[XATTR_SIZE_MAX] __attribute__((uninitialized));
	ssize_t total = host_result(fgetxattr(fd, wanted->name, value, sizeof value));
	if (total > wanted->offset) {
		out->piece_size = MIN(total - wanted->offset, (ssize_t)sizeof out->piece);
		memcpy(out->piece, value + wanted->offset, out->piece_size);
	}
	return total;
}

static int64_t set_piece(int fd, const struct message_xattr *x)
{
	uint64_t end = (uint64_t)x->offset + x->piece_size;
	if (x->piece_size > sizeof x->piece || end > x->total || x->total > sizeof gathered)
		return -EINVAL;
	memcpy(gathered + x->offset, x->piece, x->piece_size);
	return end < x->total ? 0 : host_result(fsetxattr(fd, x->name, gathered, x->total, 0));
}

/* Each of these calls refuses an O_PATH descriptor, so the sentry has opened the file within its jail. */
int64_t serve_xattr(struct launcher *l, struct message *request, struct message *reply)
{
	struct message_xattr *x = &request->xattr;
	struct statx st;
	x->name[sizeof x->name - 1] = '\0';
	if (!request->has_fd || host_statx(request->fd, "", &st) ||
	    (!S_ISREG(st.stx_mode) && !S_ISDIR(st.stx_mode)))
		return -EBADF;
	if (x->action == XATTR_ACTION_GET)
		return xattr_host_shows(x->name) ? get_piece(request->fd, x, &reply->xattr) : -ENODATA;
	if (!(sandbox_features(l->sandbox) & FOR_WRITES) || !xattr_host_keeps(x->name, l->sandbox->engine) ||
	    (l->outranks_sentry && st.stx_uid))
		return -EPERM;
	if (x->action == XATTR_ACTION_REMOVE)
		return host_result(fremovexattr(request->fd, x->name));
	return set_piece(request->fd, x);
}

/* Landlock does not bind the launcher, so the directory's path must tell. A jail with mounts of its own holds
 * each grant under a number, and has made only the writable ones writable. */
static bool is_in_writable_grant(const struct launcher *l, int dir)
{
	char link[32], path[PATH_MAX];
	snprintf(link, sizeof link, "/proc/self/fd/%d", dir);
	ssize_t length = host_readlinkat(AT_FDCWD, link, path, sizeof path);
	if (length <= 0 || length == sizeof path)
		return false;
	path[length] = '\0';
	if (l->outcome.tier == JAIL_NAMESPACES) {
		size_t digits = strspn(path + 1, "0123456789");
		return digits && (!path[1 + digits] || path[1 + digits] == '/');
	}
	const struct layout *layout = &l->sandbox->layout;
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++)
		if (part->entry.kind == VIEW_RW && part->directory && path_below(path, part->source))
			return true;
	return false;
}

static int link_unnamed(const struct launcher *l, int file, int dir, const char *name)
{
	struct statx st;
	if (host_statx(file, "", &st) || !S_ISREG(st.stx_mode) || st.stx_nlink)
		return -EBADF;
	if (strchr(name, '/') || !is_in_writable_grant(l, dir))
		return -EPERM;
	char link[32];
	snprintf(link, sizeof link, "/proc/self/fd/%d", file);
	return (int)host_result(linkat(AT_FDCWD, link, dir, name, AT_SYMLINK_FOLLOW));
}

/* A message carries one descriptor, so the file comes first and its directory next. */
int64_t serve_link(struct launcher *l, struct message *request, struct message *reply)
{
	static int waiting = -1;
	AUTO_FD file = waiting;
	waiting = -1;
	if (!request->has_fd || !(sandbox_features(l->sandbox) & FOR_WRITES))
		return -EPERM;
	request->link_name[sizeof request->link_name - 1] = '\0';
	if (*request->link_name)
		return link_unnamed(l, file, request->fd, request->link_name);
	waiting = request->fd;
	request->has_fd = false;
	return 0;
}
