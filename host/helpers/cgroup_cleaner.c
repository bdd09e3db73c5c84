/* The cgroup cleaner's process, and the limit monitor's calls to it. */
#include "host/helpers/cgroup_cleaner.h"

#include "host/error.h"
#include "hostfilter/allowlist.h"

enum { NO_MORE = -1 };

static _Noreturn void wait_and_clean(const struct cgroup *groups)
{
	/* If this fails, so does the sentry's own lockdown, and the cgroups must still go. */
	allowlist_enforce(ROLE_CLEANER, 0);
	pid_t group = 0;
	while (group != NO_MORE && read(HELPER_SOCKET_FD, &group, sizeof group) > 0)
		continue;
	if (group > 0)
		kill(-group, SIGKILL);
	for (int i = 0; i < CONTROLLER_COUNT; i++)
		cgroup_remove(&groups[i]);
	_exit(0);
}

int cgroup_cleaner_start(struct helper_process *cleaner, const struct cgroup groups[CONTROLLER_COUNT])
{
	pid_t pid = helper_start(cleaner, "sentry-cleaner", HELPER_OWN_SESSION, -1);
	if (!pid)
		wait_and_clean(groups);
	return pid < 0 ? error_set("cannot start a process: %m; raise ulimit -u or ulimit -n") : 0;
}

void cgroup_cleaner_watch(const struct helper_process *cleaner, pid_t group)
{
	if (cleaner->pid)
		helper_send(cleaner->socket, &group, sizeof group);
}

void cgroup_cleaner_finish(struct helper_process *cleaner)
{
	cgroup_cleaner_watch(cleaner, NO_MORE);
	helper_reap(cleaner);
}
