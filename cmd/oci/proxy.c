/* The life of a proxy process, and what its parent does for it. */
#include "cmd/oci/proxy.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>

#include "cmd/fatal.h"
#include "cmd/oci/report.h"
#include "host/client/client.h"
#include "host/file.h"
#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { EXIT_BY_SIGNAL = 128 };

static int exit_status_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? EXIT_BY_SIGNAL + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

pid_t proxy_fork(void)
{
	sigset_t all, before;
	sigfillset(&all);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_SETMASK, &all, &before);
	pid_t pid = fork();
	if (pid < 0)
		fatal("cannot fork: %m");
	if (pid)
		sigprocmask(SIG_SETMASK, &before, NULL);
	else
		close_inherited();
	return pid;
}

void proxy_settle(const struct proxy *proxy)
{
	prctl(PR_SET_NAME, "sentry-proxy");
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null < 0 || chdir("/"))
		fatal("cannot open /dev/null: %m");
	if (proxy->detached)
		setsid();
	/* The terminal's signals, for Ctrl-C and for a new size, then come here. */
	if (proxy->terminal >= 0 && ioctl(proxy->terminal, TIOCSCTTY, 0))
		fatal("cannot take the terminal: %m");
	if (proxy->terminal >= 0)
		dup2(proxy->terminal, STDERR_FILENO);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	close(null);
	close(proxy->terminal);
}

static void pass_signal(int signals, int connection)
{
	struct signalfd_siginfo info;
	if (read(signals, &info, sizeof info) != sizeof info ||
	    (info.ssi_signo == SIGCHLD && info.ssi_code > 0))
		return;
	enum signal_target target = info.ssi_code == SI_KERNEL ? SIGNAL_FOR_FOREGROUND : SIGNAL_FOR_COMMAND;
	message_send(connection,
		     &(struct message){ MESSAGE_SIGNAL, .signal = { (int)info.ssi_signo, target } },
		     MSG_DONTWAIT);
}

/* Returns the wait status, or -1 if the process could not be run. */
static int follow(const struct proxy *proxy, int signals)
{
	struct pollfd watched[] = { { proxy->connection, POLLIN }, { signals, POLLIN } };
	while (!watched[0].revents)
		if (ppoll(watched, ARRAY_SIZE(watched), NULL, NULL) > 0 && watched[1].revents)
			pass_signal(signals, proxy->connection);
	struct message last = client_receive(proxy->connection);
	if (last.type == MESSAGE_ENDED)
		return (uint16_t)last.ended.wait_status;
	if (last.type != MESSAGE_FAILED ||
	    last.failure.stage != FAILED_EXEC) /* the sandbox is gone, and the process with it */
		return SIGKILL;
	say("%s", client_explain(&last, proxy->process));
	return -1;
}

void proxy_run(const struct proxy *proxy)
{
	sigset_t all;
	sigfillset(&all);
	int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals < 0 || allowlist_enforce(ROLE_LAUNCHER, 0))
		fatal("cannot set up a proxy process: %m");
	int wait_status = follow(proxy, signals),
	    status = wait_status < 0 ? EXIT_FAILURE : exit_status_of(wait_status);
	oci_report_write(proxy->report, wait_status, status);
	close(proxy->connection);
	if (proxy->launcher)
		host_wait4(proxy->launcher, NULL, 0, NULL);
	_exit(status);
}

void proxy_write_pid(const char *path, pid_t pid)
{
	if (path && !host_file_replace(path, text_of("%d", pid), 0644))
		fatal("cannot write the pid file \"%s\": %m", path);
}

void proxy_hold_signals(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
}

int proxy_wait(pid_t pid)
{
	sigset_t all;
	struct termios modes;
	int status;
	sigfillset(&all);
	bool on_terminal = !tcgetattr(STDIN_FILENO, &modes);
	/* It is in this process's group, so it has had the terminal's signals already. */
	for (siginfo_t info; waitpid(pid, &status, WNOHANG) != pid;)
		if (sigwaitinfo(&all, &info) > 0 && info.si_code <= 0)
			kill(pid, info.si_signo);
	if (on_terminal && tcgetpgrp(STDIN_FILENO) == getpgrp())
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	return exit_status_of(status);
}
