/* The janitor's life. */
#include "cmd/limits/janitor.h"

#include <sys/prctl.h>

#include "cmd/say.h"
#include "hostfilter/host.h"

enum { NO_MORE = -1 };

static _Noreturn void wait_and_clean(int socket, const struct cgroup *groups)
{
	setsid();
	prctl(PR_SET_NAME, "sentry-janitor");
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

struct janitor janitor_start(const struct cgroup groups[CONTROLLER_COUNT])
{
	int pair[2];
	pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ?: fork();
	if (pid < 0)
		give_up("cannot start a process: %m; raise ulimit -u or ulimit -n");
	if (!pid)
		wait_and_clean(pair[1], groups);
	close(pair[1]);
	return (struct janitor){ pid, pair[0] };
}

void janitor_watch(const struct janitor *janitor, pid_t group)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ &group, sizeof group }, .msg_iovlen = 1 };
	if (janitor->pid)
		host_sendmsg(janitor->socket, &message, MSG_NOSIGNAL);
}

void janitor_finish(struct janitor *janitor)
{
	if (!janitor->pid)
		return;
	janitor_watch(janitor, NO_MORE);
	close(janitor->socket);
	host_wait4(janitor->pid, NULL, 0, NULL);
	*janitor = (struct janitor){ 0 };
}
