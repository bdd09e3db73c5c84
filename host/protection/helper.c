/* The guard helper's process: it checks each of the sentry's requests against the grants, serves it, and
 * tells the user. */
#include "host/protection/helper.h"

#include "common/clock.h"
#include "host/helpers/helper.h"
#include "host/path.h"
#include "host/protection/credentials.h"
#include "host/protection/facts.h"
#include "host/protection/git_user.h"
#include "host/protection/notices.h"
#include "host/protection/pending.h"
#include "host/protection/pointers.h"
#include "host/protection/scratch.h"
#include "host/protection/settle.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { SOCKET_FD = HELPER_SOCKET_FD, NOTICE_DELAY_S = 1 };

struct helper {
	const struct layout *layout;
	bool quiet;
	uint64_t last_kept_ns;
};

/* The deepest grant with a guard that holds a host path, or NULL. Of two, one that the user named counts. */
static const struct layout_part *grant_around(const struct layout *layout, const char *path)
{
	const struct layout_part *found = NULL;
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
		if (!part->entry.guard.zone || part->entry.kind == VIEW_SYSTEM ||
		    !path_below(path, part->source))
			continue;
		if (!found || strlen(part->source) + found->implicit > strlen(found->source))
			found = part;
	}
	return found;
}

/* The sentry's descriptor shows that its jail reaches the directory, and the path which grant that is in. */
static bool names_granted_file(const struct helper *h, const struct message *m)
{
	const char *path = m->guarded.path, *directory = scratch_parent(path);
	if (!m->has_fd || strcmp(scratch_join("/", path), path) != 0 || !path[1] ||
	    !grant_around(h->layout, directory))
		return false;
	AUTO_FD dir = open_directory_exactly(directory);
	return same_open_file(dir, m->fd);
}

static int attach_text(struct message *reply, const char *text)
{
	reply->fd = host_memfd_create("text");
	reply->has_fd = reply->fd >= 0;
	ssize_t size = (ssize_t)strlen(text);
	return host_pwrite(reply->fd, text, size, 0, 0) == size ? 0 : -EIO;
}

static int64_t serve_inspect(struct helper *h, const struct message *m, struct message *reply)
{
	const char *filtered;
	enum visibility visibility = credential_inspect(m->fd, m->guarded.path, m->guarded.secret, &filtered);
	if (visibility == FILE_WITHHELD && m->guarded.by_name && !h->quiet)
		notice_withheld(m->guarded.path, grant_around(h->layout, m->guarded.path));
	if (visibility != FILE_FILTERED)
		return visibility;
	return attach_text(reply, filtered) ?: FILE_FILTERED;
}

static int64_t serve_settle(struct helper *h, struct protected_file *file, struct message *reply)
{
	enum settlement settlement = settle(file);
	snprintf(reply->guarded.path, sizeof reply->guarded.path, "%s", file->worktree ?: "");
	if (settlement == SETTLED_KEPT)
		h->last_kept_ns = clock_now(CLOCK_REALTIME);
	return settlement;
}

static int64_t serve_may_move(const struct message *m)
{
	const char *from = m->guarded.path, *to = from + strlen(from) + 1;
	if (to >= from + sizeof m->guarded.path || *to != '/')
		return -EINVAL;
	to = scratch_join("/", to);
	if (!may_move_directory(from, to, m->guarded.in_git))
		return -EXDEV;
	notices_follow_move(from, to);
	return 0;
}

static int64_t serve_holds(struct helper *h, struct protected_file *file, bool writable)
{
	const char *filtered;
	file->withheld = credential_inspect(file->dir, file->path, file->secret, &filtered) == FILE_WITHHELD;
	bool holds = pending_holds(file, writable);
	if (holds && writable && file->check == CHECK_SETTINGS) /* it may have been written anew */
		h->last_kept_ns = clock_now(CLOCK_REALTIME);
	return holds;
}

/* Whether the host has a linked worktree that the guest's git could take for removed. */
static bool is_out_of_view(const struct layout *layout, const char *repository)
{
	const char *top = checkout_of_repository(repository);
	const char *git_file = top ? scratch_join(top, ".git") : NULL;
	if (!git_file || !path_mode(git_file, 0))
		return false;
	const struct layout_part *grant = grant_around(layout, top);
	if (!grant || strcmp(grant->entry.path, grant->source) != 0 || layout_hides(layout, git_file))
		return true;
	return grant->entry.kind == VIEW_COW && is_writable(layout, repository);
}

/* Only a repository that has no index can do without the note of what guests added to it. */
static void serve_left(const char *path)
{
	if (!path_has_entry(path, "index") && path_has_entry(path, GUEST_ENTRIES_NAME))
		guest_entries_write(path, NULL);
	else
		notice_left(path);
}

static int64_t serve_change(struct helper *h, const struct message *m, struct protected_file *file,
			    struct message *reply)
{
	switch (m->type) {
	case MESSAGE_DISCLOSE:
		credential_disclose(m->fd, basename(file->path));
		return 0;
	case MESSAGE_REMEMBER:
		settle_remember(file);
		return 0;
	case MESSAGE_SETTLE:
		return serve_settle(h, file, reply);
	case MESSAGE_MAY_MOVE:
		return serve_may_move(m);
	case MESSAGE_LEFT:
		serve_left(file->path);
		return 0;
	default:
		return -EBADMSG;
	}
}

static int64_t serve(struct helper *h, struct message *m, struct message *reply)
{
	if (m->type == MESSAGE_GIT_USER)
		return attach_text(reply, git_user_settings() ?: "");
	if (m->type == MESSAGE_GIT_IGNORE)
		return attach_text(reply, git_user_patterns() ?: "");
	m->guarded.path[sizeof m->guarded.path - 1] = '\0';
	if (m->guarded.check >= CHECK_COUNT || m->guarded.secret >= SECRET_COUNT || !names_granted_file(h, m))
		return -EPERM;
	bool writable = is_writable(h->layout, scratch_parent(m->guarded.path));
	struct protected_file file = { h->layout,	  m->fd,
				       m->guarded.path,	  m->guarded.check,
				       m->guarded.secret, m->guarded.unprotected };
	switch (m->type) {
	case MESSAGE_INSPECT:
		return serve_inspect(h, m, reply);
	case MESSAGE_HOLDS:
		return serve_holds(h, &file, writable);
	case MESSAGE_IS_TRACKED:
		return index_find(file.path) != NULL;
	case MESSAGE_OUT_OF_VIEW:
		return is_out_of_view(h->layout, scratch_parent(file.path));
	default:
		return writable ? serve_change(h, m, &file, reply) : -EROFS;
	}
}

/* The host stamps files by a coarse clock. Its next edit must be seen to be later than what was kept. */
static void outwait_clock(uint64_t kept_ns)
{
	struct timespec tick;
	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	if (clock_now(CLOCK_REALTIME_COARSE) <= kept_ns)
		nanosleep(&(struct timespec){ .tv_nsec = 2 * tick.tv_nsec }, NULL);
}

static bool receive(struct message *m)
{
	struct pollfd sentry = { SOCKET_FD, POLLIN };
	if (notices_are_waiting() && !host_ppoll(&sentry, 1, &(struct timespec){ NOTICE_DELAY_S }, NULL))
		notices_flush();
	return !message_receive(SOCKET_FD, m, 0);
}

static _Noreturn void run(struct helper *h)
{
	/* Most runs never ask, and need not pay for a filter. */
	struct pollfd sentry = { SOCKET_FD, POLLIN };
	while (host_ppoll(&sentry, 1, NULL, NULL) == -EINTR)
		continue;
	if (!(sentry.revents & POLLIN) || sentry.revents & POLLHUP ||
	    allowlist_enforce(ROLE_GUARD, FOR_WRITES))
		_exit(0);
	notices_begin(h->layout);
	for (size_t i = 0; i < h->layout->count; i++)
		if (h->layout->parts[i].entry.kind == VIEW_RW)
			facts_enable_writing();
	struct message m;
	for (int err = 0; !err && receive(&m);) {
		struct message reply = { m.type, .guarded.serial = m.guarded.serial };
		reply.result = serve(h, &m, &reply);
		err = message_send(SOCKET_FD, &reply, MSG_DONTWAIT);
		message_close(&m);
		message_close(&reply);
		scratch_free();
	}
	notices_flush();
	outwait_clock(h->last_kept_ns);
	_exit(0);
}

bool guard_helper_is_needed(const struct layout *layout)
{
	for (const struct layout_part *part = layout->parts; part < layout->parts + layout->count; part++)
		if (part->entry.kind == VIEW_GIT_USER ||
		    (part->entry.guard.zone && part->entry.kind != VIEW_SYSTEM))
			return true;
	return false;
}

pid_t guard_helper_start(const struct layout *layout, bool quiet, int socket)
{
	/* Its own session keeps the caller's signals from git. */
	pid_t pid = helper_start_on(socket, "sentry-guard", HELPER_OWN_SESSION, STDERR_FILENO);
	if (!pid)
		run(&(struct helper){ layout, quiet });
	return pid;
}
