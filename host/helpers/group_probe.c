/* The probe sleeps until the launcher asks, and hears from nobody else. It is under the launcher's allowlist
 * before it reads a question. */
#include "host/helpers/group_probe.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "host/error.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { SOCKET_FD, SIGNALS_FD, PATIENCE_NS = 20 * 1000 * 1000 };

struct question {
	int signo;
	pid_t group; /* which it is to be in */
};

static bool send_bytes(int socket, void *bytes, size_t size)
{
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size }, .msg_iovlen = 1 };
	return host_sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

/* Only real-time signals queue up, in the launcher as anywhere. */
static void count_signals(unsigned counts[NSIG], pid_t launcher)
{
	for (struct signalfd_siginfo info; read(SIGNALS_FD, &info, sizeof info) > 0;) {
		bool queues = info.ssi_signo > SIGSYS;
		if (info.ssi_pid != (uint32_t)launcher && (queues || !counts[info.ssi_signo]))
			counts[info.ssi_signo]++;
	}
}

static _Noreturn void answer_questions(int socket, int signals, pid_t launcher)
{
	prctl(PR_SET_PDEATHSIG, (long)SIGKILL);
	prctl(PR_SET_NAME, "sentry-probe");
	dup2(socket, SOCKET_FD);
	dup2(signals, SIGNALS_FD);
	closefrom(SIGNALS_FD + 1);
	/* A filter takes longer to install than the rest of this process's life in a short run. */
	host_ppoll(&(struct pollfd){ SOCKET_FD, POLLIN }, 1, &(struct timespec){ .tv_nsec = PATIENCE_NS },
		   NULL);
	if (allowlist_enforce(ROLE_LAUNCHER, 0))
		_exit(EXIT_OWN_ERROR);
	unsigned counts[NSIG] = { 0 };
	for (struct question asked; read(SOCKET_FD, &asked, sizeof asked) == sizeof asked;) {
		/* Linux signals a group under a lock that this call takes, so no signal is still on its way.
		 */
		setpgid(0, asked.group);
		count_signals(counts, launcher);
		bool had = (unsigned)asked.signo < NSIG && counts[asked.signo];
		if (had)
			counts[asked.signo]--;
		send_bytes(SOCKET_FD, &had, sizeof had);
	}
	_exit(0);
}

int group_probe_start(struct group_probe *probe, int signals)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_set("cannot make a socket: %m; raise ulimit -n");
	pid_t launcher = getpid(), pid = fork();
	if (pid < 0)
		return error_set("cannot start a process: %m; raise ulimit -u");
	if (!pid)
		answer_questions(pair[1], signals, launcher);
	close(pair[1]);
	*probe = (struct group_probe){ pid, getpgrp(), pair[0] };
	return 0;
}

/* The group may have been stopped, and only the launcher continued. */
static void await_answer(struct group_probe *probe)
{
	struct pollfd answer = { probe->socket, POLLIN };
	while (host_ppoll(&answer, 1, &(struct timespec){ .tv_nsec = PATIENCE_NS }, NULL) <= 0) {
		int status;
		if (host_wait4(probe->pid, &status, WUNTRACED | WNOHANG, NULL) <= 0)
			continue;
		if (WIFSTOPPED(status))
			kill(probe->pid, SIGCONT);
		else
			probe->pid = 0;
	}
}

bool group_probe_had(struct group_probe *probe, int signo)
{
	struct question question = { signo, probe->group };
	bool had = false;
	if (!probe->pid || !send_bytes(probe->socket, &question, sizeof question))
		return false;
	await_answer(probe);
	return read(probe->socket, &had, sizeof had) > 0 && had;
}

void group_probe_move(struct group_probe *probe, pid_t group)
{
	probe->group = group;
	group_probe_had(probe, 0);
}

void group_probe_dismiss(const struct group_probe *probe)
{
	if (probe->pid)
		kill(probe->pid, SIGKILL);
}

void group_probe_reap(struct group_probe *probe)
{
	if (!probe->pid)
		return;
	close(probe->socket);
	host_wait4(probe->pid, NULL, 0, NULL);
	*probe = (struct group_probe){ 0 };
}
