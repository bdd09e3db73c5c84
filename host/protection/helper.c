/* The guard helper's process: it checks each request against the grants, serves it, and tells the user. */
#include "host/protection/helper.h"

#include <jansson.h>
#include <time.h>

#include "host/helpers/helper.h"
#include "host/path.h"
#include "host/protection/credentials.h"
#include "host/protection/git.h"
#include "host/protection/git_settings.h"
#include "host/protection/notices.h"
#include "host/protection/scratch.h"
#include "host/protection/settle.h"
#include "host/say.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { SOCKET_FD = HELPER_SOCKET_FD, NOTICE_DELAY_S = 1 };

struct helper {
	const struct layout *layout;
	bool quiet;
	struct timespec last_kept;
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
	struct stat named, sent;
	AUTO_FD dir = open_directory_exactly(directory);
	return !fstat(dir, &named) && !fstat(m->fd, &sent) && named.st_dev == sent.st_dev &&
	       named.st_ino == sent.st_ino;
}

static int64_t serve_inspect(struct helper *h, const struct message *m, struct message *reply)
{
	const char *filtered;
	enum visibility visibility = credential_inspect(m->fd, m->guarded.path, m->guarded.secret, &filtered);
	if (visibility == FILE_WITHHELD && m->guarded.by_name && !h->quiet)
		notice_withheld(m->guarded.path, grant_around(h->layout, m->guarded.path));
	if (visibility != FILE_FILTERED)
		return visibility;
	reply->fd = host_memfd_create("settings");
	reply->has_fd = reply->fd >= 0;
	ssize_t size = (ssize_t)strlen(filtered);
	return host_pwrite(reply->fd, filtered, size, 0, 0) == size ? FILE_FILTERED : -EIO;
}

static int64_t serve_settle(struct helper *h, struct protected_file *file, struct message *reply)
{
	enum settlement settlement = settle(file);
	snprintf(reply->guarded.path, sizeof reply->guarded.path, "%s", file->worktree ?: "");
	if (settlement == SETTLED_PASSED)
		return settlement;
	clock_gettime(CLOCK_REALTIME, &h->last_kept);
	notice_kept(file->path, file->objection ?: "the host would run it unasked");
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

/* Git decides as it would in the current directory, where a conditional include may apply. */
static int64_t serve_git_user(struct message *reply)
{
	static const char *const passed[] = { "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
					      "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM" };
	const char *const arguments[] = {
		"git", "config", "--null", "--get-regexp", "^(user\\.(name|email)|init\\.defaultbranch)$",
		NULL
	};
	const char *variables[ARRAY_SIZE(passed) + 1] = { 0 };
	for (size_t i = 0, count = 0; i < ARRAY_SIZE(passed); i++)
		if (getenv(passed[i]))
			variables[count++] = scratch(text_of("%s=%s", passed[i], getenv(passed[i])));
	size_t size;
	char *output = git_run(&(struct git_job){ arguments, variables }, &size);
	json_auto_t *settings = output ? git_settings_of_output(output, size) : NULL;
	const char *text = settings ? git_settings_print(settings, &(bool){ false }) : NULL;
	if (!text || strlen(text) >= sizeof reply->guarded.path)
		return -EIO;
	strcpy(reply->guarded.path, text);
	return 0;
}

static int64_t serve(struct helper *h, struct message *m, struct message *reply)
{
	if (m->type == MESSAGE_GIT_USER)
		return serve_git_user(reply);
	m->guarded.path[sizeof m->guarded.path - 1] = '\0';
	if (m->guarded.check >= CHECK_COUNT || m->guarded.secret >= SECRET_COUNT || !names_granted_file(h, m))
		return -EPERM;
	if (m->type == MESSAGE_INSPECT)
		return serve_inspect(h, m, reply);
	if (!is_writable(h->layout, scratch_parent(m->guarded.path)))
		return -EROFS;
	struct protected_file file = { h->layout,	  m->fd,
				       m->guarded.path,	  m->guarded.check,
				       m->guarded.secret, m->guarded.unprotected };
	switch (m->type) {
	case MESSAGE_DISCLOSE:
		credential_disclose(m->fd, basename(file.path));
		return 0;
	case MESSAGE_REMEMBER:
		settle_remember(&file);
		return 0;
	case MESSAGE_SETTLE:
		return serve_settle(h, &file, reply);
	case MESSAGE_MAY_MOVE:
		return serve_may_move(m);
	case MESSAGE_LEFT:
		notice_left(file.path);
		return 0;
	default:
		return -EBADMSG;
	}
}

/* The host stamps files by a coarse clock. Its next edit must be seen to be later than what was kept. */
static void outwait_clock(struct timespec kept)
{
	struct timespec now;
	clock_getres(CLOCK_REALTIME_COARSE, &now);
	long tick_ns = now.tv_nsec;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	if (now.tv_sec < kept.tv_sec || (now.tv_sec == kept.tv_sec && now.tv_nsec <= kept.tv_nsec))
		nanosleep(&(struct timespec){ .tv_nsec = 2 * tick_ns }, NULL);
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
	struct message m;
	for (int err = 0; !err && receive(&m);) {
		struct message reply = { m.type, .guarded.serial = m.guarded.serial };
		reply.result = serve(h, &m, &reply);
		err = message_send(SOCKET_FD, &reply, MSG_DONTWAIT);
		if (m.has_fd)
			close(m.fd);
		if (reply.has_fd)
			close(reply.fd);
		scratch_free();
	}
	notices_flush();
	outwait_clock(h->last_kept);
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
