/* Sheds what the sentry has inherited from the launcher, and enters the jail, before there is a kernel. */
#include "boot/confine.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "fs/host/hidden.h"
#include "hostfilter/allowlist.h"

enum { FD_LIMIT_MAX = 1 << 20 };

/* The kept descriptors take the lowest numbers. Only standard error stays, for the sanitisers' reports: a
 * guest's streams come with its process, and their other ends must see it close them. */
static int keep_only(struct inheritance *kept)
{
	int *fds[] = { &kept->requests, &kept->events, &kept->guard_helper,
		       &kept->client,	&kept->trace,  &kept->packets };
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) { /* first out of each other's way */
		if (*fds[i] < 0)
			continue;
		int copy = fcntl(*fds[i], F_DUPFD, (int)ARRAY_SIZE(fds) + 1);
		if (copy < 0)
			return -EMFILE;
		*fds[i] = copy;
	}
	int next = 0;
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		if (*fds[i] >= 0)
			*fds[i] = dup3(*fds[i], next++, O_CLOEXEC);
		if (next == STDERR_FILENO)
			next++;
	}
	closefrom(next);
	return 0;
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
	close(fcntl(STDERR_FILENO, F_DUPFD, (int)MIN(limit, ROOM_FDS) - 1));
}

/* From Linux 6.17 a process has a futex table of its own, sized by its processors and not by its sleepers. */
static void share_futex_table(void)
{
	enum { ABI_PR_FUTEX_HASH = 78, ABI_PR_FUTEX_HASH_SET_SLOTS = 1, HOSTS_TABLE = 0 };
	prctl(ABI_PR_FUTEX_HASH, (long)ABI_PR_FUTEX_HASH_SET_SLOTS, (long)HOSTS_TABLE, 0L, 0L);
}

/* Every signal is blocked, and none has a handler. */
static void reset_signals(void)
{
	sigset_t all;
	sigfillset(&all);
	/* Drops those that were sent to the launcher's group a moment ago. */
	while (sigtimedwait(&all, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	for (int signo = 1; signo < NSIG; signo++) {
		bool ignored = signo == SIGPIPE || signo == SIGXFSZ || signo == SIGTTIN || signo == SIGTTOU;
		signal(signo, ignored ? SIG_IGN : SIG_DFL);
	}
}

/* Every start uses this much of the heap, and one call for it costs less than a fault for each page. */
static void prefault_heap(void)
{
	enum { START_BYTES = 160 << 10 };
	char *block = malloc(START_BYTES);
	if (block)
		madvise((void *)page_down(block), START_BYTES, MADV_POPULATE_WRITE);
	free(block);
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
	prefault_heap();
	return err;
}

int confine_files(const struct sandbox *sandbox, struct jail *jail, struct view *view, size_t *culprit)
{
	const struct layout *layout = &sandbox->layout;
	int err = jail_enter(jail);
	struct view_entry *entries = calloc(layout->count, sizeof *entries);
	if (!entries)
		return -ENOMEM;
	struct view_owner owner = { jail->uid, sandbox->process.uid, jail->gid, sandbox->process.gid };
	owner.caller_uid = jail->caller_uid;
	owner.caller_gid = jail->caller_gid;
	*view = (struct view){ entries,	      layout->count,	  owner,
			       sandbox->pins, sandbox->pin_count, .marks = sandbox->marks };
	const struct jail_path *path = jail->paths;
	for (size_t i = 0; i < layout->count; i++) {
		entries[i] = layout->parts[i].entry;
		if (!layout_part_jailed(&layout->parts[i]))
			continue;
		if (path == jail->failed_path)
			*culprit = i;
		if (path->access != JAIL_HIDE) {
			entries[i].host_dir = path->place.dir;
			entries[i].host_name = path->place.name;
		}
		path++;
	}
	return err ?: hidden_index_make(entries, layout->count, &view->hidden);
}
