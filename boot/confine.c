/* What the sentry gives up before it has a kernel. */
#include "boot/confine.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "fs/host/hidden.h"
#include "host/path.h"
#include "host/say.h"
#include "hostfilter/allowlist.h"

enum { FIRST_KEPT_FD = 3, FD_LIMIT_MAX = 1 << 20 };

static int keep_only(struct inheritance *kept)
{
	int *own[] = { &kept->requests, &kept->events, &kept->guard_helper, &kept->trace, &kept->packets },
	    **fds = NULL;
	int count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		if (*own[i] >= 0)
			*APPEND(fds, count) = own[i];
	for (size_t i = 0; i < kept->passed_count; i++)
		*APPEND(fds, count) = &kept->passed[i].host.fd;
	int err = 0;
	for (int i = 0; i < count && !err; i++) { /* first out of each other's way */
		int copy = fcntl(*fds[i], F_DUPFD, FIRST_KEPT_FD + count);
		if (copy < 0)
			err = -EMFILE;
		else
			*fds[i] = copy;
	}
	for (int i = 0; i < count && !err; i++)
		*fds[i] = dup3(*fds[i], FIRST_KEPT_FD + i, O_CLOEXEC);
	if (!err)
		closefrom(FIRST_KEPT_FD + count);
	free(fds);
	return err;
}

static size_t set_limits(void)
{
	/* One byte holds no core file and, unlike 0, also turns away a handler that reads from a pipe. */
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 }))
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = MIN(files.rlim_max, FD_LIMIT_MAX);
	setrlimit(RLIMIT_NOFILE, &files);
	return files.rlim_cur;
}

/* Once a process has threads, each doubling of its table of descriptors waits out an RCU grace period: some
 * ten milliseconds. */
static void widen_fd_table(size_t limit)
{
	enum { ROOM_FDS = 2048 };
	close(fcntl(FIRST_KEPT_FD, F_DUPFD, (int)MIN(limit, ROOM_FDS) - 1));
}

/* From Linux 6.17 a process has a futex table of its own, sized by its processors and not by its sleepers. */
static void share_futex_table(void)
{
	enum { ABI_PR_FUTEX_HASH = 78, ABI_PR_FUTEX_HASH_SET_SLOTS = 1, HOSTS_TABLE = 0 };
	prctl(ABI_PR_FUTEX_HASH, (long)ABI_PR_FUTEX_HASH_SET_SLOTS, (long)HOSTS_TABLE, 0L, 0L);
}

static void reset_signals(void)
{
	for (int signo = 1; signo < NSIG; signo++) {
		bool ignored = signo == SIGPIPE || signo == SIGXFSZ || signo == SIGTTIN || signo == SIGTTOU;
		signal(signo, SIG_IGN); /* drops one that was sent to the launcher's group a moment ago */
		if (!ignored)
			signal(signo, SIG_DFL);
	}
}

/* Left alone, libc would make calls outside the allowlist when a second thread allocates, and when it first
 * sorts more than 1 KiB. */
static void settle_libc(void)
{
	mallopt(M_ARENA_MAX, 1);
	/* Buffers come and go with every call. Each return to the host costs page faults. */
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
	settle_qsort();
}

int confine_process(struct inheritance *kept)
{
	/* If the launcher is gone already, the event socket says so. */
	prctl(PR_SET_PDEATHSIG, (long)SIGKILL);
	prctl(PR_SET_NAME, "sentry");
	setsid();
	reset_signals();
	umask(0);
	kept->fd_limit = set_limits();
	int err = keep_only(kept);
	widen_fd_table(kept->fd_limit);
	share_futex_table();
	for (char **variable = environ; *variable; variable++)
		explicit_bzero(*variable, strlen(*variable));
	clearenv();
	settle_libc();
	return err;
}

/* The writable grant through which the guest would otherwise reach a part that must not change. */
static const struct layout_part *writable_around(const struct layout *layout, const struct layout_part *part)
{
	enum view_kind kind = part->entry.kind;
	if (kind == VIEW_RW || kind == VIEW_HIDE)
		return NULL;
	const struct layout_part *outer = layout_owner(layout, path_parent(part->entry.path));
	if (!outer || outer->entry.kind != VIEW_RW)
		return NULL;
	const char *rest = path_below(part->entry.path, outer->entry.path);
	return strcmp(path_extend(outer->source, rest), part->source) ? NULL : outer;
}

/* Returns, for each part, its path in the jail or NULL. */
static struct jail_path **list_paths(const struct layout *layout, struct jail *jail)
{
	struct jail_path **paths = must_have(calloc(layout->count, sizeof(struct jail_path *)));
	jail->paths = must_have(calloc(layout->count, sizeof *jail->paths));
	for (size_t i = 0; i < layout->count; i++) {
		const struct layout_part *part = &layout->parts[i];
		if (!part->source)
			continue;
		const struct layout_part *outer = writable_around(layout, part);
		enum view_kind kind = part->entry.kind;
		paths[i] = &jail->paths[jail->count++];
		*paths[i] = (struct jail_path){
			.source = part->database ?: part->source,
			.access = kind == VIEW_HIDE ? JAIL_HIDE
				  : kind == VIEW_RW ? JAIL_WRITE
						    : JAIL_READ,
			.directory = part->directory,
			.inside = outer ? paths[outer - layout->parts] : NULL,
		};
	}
	return paths;
}

int confine_files(const struct sandbox *sandbox, struct jail *jail, struct view *view, size_t *culprit)
{
	const struct layout *layout = &sandbox->layout;
	struct jail_path **paths = list_paths(layout, jail);
	int err = jail_enter(jail);

	struct view_entry *entries = must_have(calloc(layout->count, sizeof *entries));
	struct view_owner owner = { jail->uid, sandbox->process.uid, jail->gid, sandbox->process.gid };
	*view = (struct view){ entries, layout->count, owner, sandbox->pins, sandbox->pin_count };
	*culprit = 0;
	for (size_t i = 0; i < layout->count; i++) {
		entries[i] = layout->parts[i].entry;
		if (!paths[i])
			continue;
		if (paths[i] == jail->failed_path)
			*culprit = i;
		if (paths[i]->access != JAIL_HIDE) {
			entries[i].host_dir = paths[i]->place.dir;
			entries[i].host_name = paths[i]->place.name;
		}
	}
	free(paths);
	return err ?: hidden_index_make(entries, layout->count, &view->hidden);
}
