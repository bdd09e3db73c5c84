/* The cleaner's life. */
#include "host/helpers/cgroup_cleaner.h"

#include <sys/prctl.h>

#include "host/say.h"
#include "hostfilter/host.h"

enum { NO_MORE = -1 };

static _Noreturn void wait_and_clean(int socket, const struct cgroup *groups)
{
	setsid();
	prctl(PR_SET_NAME, "sentry-cleaner");
	dup2(socket, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	pid_t group = 0;
	while (group != NO_MORE && read(STDIN_FILENO, &group, sizeof group) > 0)
		continue;
	if (group > 0)
		kill(-group, SIGKILL);
	for (int i = 0; i < CONTROLLER_COUNT; i++)
		cgroup_remove(&groups[i]);
	_exit(0);
}

struct cgroup_cleaner cgroup_cleaner_start(const struct cgroup groups[CONTROLLER_COUNT])
{
	int pair[2];
	pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ?: fork();
	if (pid < 0)
		fatal("cannot start a process: %m; raise ulimit -u or ulimit -n");
	if (!pid)
		wait_and_clean(pair[1], groups);
	close(pair[1]);
	return (struct cgroup_cleaner){ pid, pair[0] };
}

void cgroup_cleaner_watch(const struct cgroup_cleaner *cleaner, pid_t group)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ &group, sizeof group }, .msg_iovlen = 1 };
	if (cleaner->pid)
		host_sendmsg(cleaner->socket, &message, MSG_NOSIGNAL);
}

void cgroup_cleaner_finish(struct cgroup_cleaner *cleaner)
{
	if (!cleaner->pid)
		return;
	cgroup_cleaner_watch(cleaner, NO_MORE);
	close(cleaner->socket);
	host_wait4(cleaner->pid, NULL, 0, NULL);
	*cleaner = (struct cgroup_cleaner){ 0 };
}
