/* The probe sleeps until the launcher asks, and hears from nobody else. It is under the launcher's allowlist
 * before it reads a question. */
#include "host/helpers/group_probe.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include "host/error.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { SOCKET_FD = HELPER_SOCKET_FD, SIGNALS_FD = HELPER_KEPT_FD, POLL_TIMEOUT_NS = 20 * 1000 * 1000 };

struct question {
	int signo;
	pid_t group; /* which it is to be in */
};

/* Only real-time signals queue up, in the launcher as anywhere. */
static void count_signals(unsigned counts[NSIG], pid_t launcher)
{
	for (struct signalfd_siginfo info; read(SIGNALS_FD, &info, sizeof info) > 0;) {
		bool queues = info.ssi_signo > SIGSYS;
		if (info.ssi_pid != (uint32_t)launcher && (queues || !counts[info.ssi_signo]))
			counts[info.ssi_signo]++;
	}
}

static _Noreturn void answer_questions(pid_t launcher)
{
	/* A filter takes longer to install than the rest of this process's life in a short run. */
	host_ppoll(&(struct pollfd){ SOCKET_FD, POLLIN }, 1, &(struct timespec){ .tv_nsec = POLL_TIMEOUT_NS },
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
		helper_send(SOCKET_FD, &had, sizeof had);
	}
	_exit(0);
}

int group_probe_start(struct group_probe *probe, int signals)
{
	probe->group = getpgrp();
	pid_t launcher = getpid();
	pid_t pid = helper_start(&probe->process, "sentry-probe", HELPER_DIES_WITH_LAUNCHER, signals);
	if (pid < 0)
		return error_set("cannot start a process: %m; raise ulimit -u or ulimit -n");
	if (!pid)
		answer_questions(launcher);
	return 0;
}

/* The group may have been stopped, and only the launcher continued. */
static void await_answer(struct group_probe *probe)
{
	struct pollfd answer = { probe->process.socket, POLLIN };
	while (host_ppoll(&answer, 1, &(struct timespec){ .tv_nsec = POLL_TIMEOUT_NS }, NULL) <= 0) {
		int status;
		if (host_wait4(probe->process.pid, &status, WUNTRACED | WNOHANG, NULL) <= 0)
			continue;
		if (WIFSTOPPED(status))
			kill(probe->process.pid, SIGCONT);
		else
			probe->process.pid = 0;
	}
}

bool group_probe_had(struct group_probe *probe, int signo)
{
	struct question question = { signo, probe->group };
	bool had = false;
	if (!probe->process.pid || !helper_send(probe->process.socket, &question, sizeof question))
		return false;
	await_answer(probe);
	return read(probe->process.socket, &had, sizeof had) > 0 && had;
}

void group_probe_move(struct group_probe *probe, pid_t group)
{
	probe->group = group;
	group_probe_had(probe, 0);
}

void group_probe_dismiss(const struct group_probe *probe)
{
	if (probe->process.pid)
		kill(probe->process.pid, SIGKILL);
}
