/* Starts and reaps the launcher's helpers. */
#include "host/helpers/helper.h"

#include <sys/prctl.h>

#include "hostfilter/host.h"

pid_t helper_start_on(int socket, const char *name, enum helper_life life, int kept_fd)
{
	pid_t pid = fork();
	if (pid) {
		close(socket);
		return pid;
	}
	if (life == HELPER_OWN_SESSION)
		setsid();
	else
		prctl(PR_SET_PDEATHSIG, (long)SIGKILL);
	prctl(PR_SET_NAME, name);
	dup2(socket, HELPER_SOCKET_FD);
	dup2(socket, STDOUT_FILENO);
	if (kept_fd >= 0)
		dup2(kept_fd, HELPER_KEPT_FD);
	closefrom(kept_fd >= 0 ? HELPER_KEPT_FD + 1 : HELPER_KEPT_FD);
	return 0;
}

pid_t helper_start(struct helper_process *out, const char *name, enum helper_life life, int kept_fd)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return -1;
	pid_t pid = helper_start_on(pair[1], name, life, kept_fd);
	if (pid < 0)
		close(pair[0]);
	if (pid > 0)
		*out = (struct helper_process){ pid, pair[0] };
	return pid;
}

void helper_reap(struct helper_process *helper)
{
	if (!helper->pid)
		return;
	close(helper->socket);
	host_wait4(helper->pid, NULL, 0, NULL);
	*helper = (struct helper_process){ 0 };
}

bool helper_send(int socket, void *bytes, size_t size)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size }, .msg_iovlen = 1 };
	return host_sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}
