/* The life of a proxy process, and what its parent does for it. */
#include "cmd/oci/proxy.h"

#include <ctype.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cmd/fatal.h"
#include "cmd/oci/descriptors.h"
#include "cmd/oci/relay.h"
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
	if (pid) {
		sigprocmask(SIG_SETMASK, &before, NULL);
		return pid;
	}
	close_inherited();
	relay_close();
	return 0;
}

void proxy_open_launcher_errors(struct proxy *proxy)
{
	if (pipe2(proxy->launcher_errors, O_CLOEXEC) || fcntl(proxy->launcher_errors[1], F_SETFL, O_NONBLOCK))
		fatal("cannot make a pipe: %m");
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

/* The program was there, but its interpreter is not, or it is for another machine. Users search for runc's
 * words. */
static void explain_failed_exec(const struct process_spec *process, int error)
{
	const char *cause = strerrordesc_np(error) ?: "unknown error";
	const char *line = text_of("exec %s: %c%s\n", *process->argv, tolower(*cause), cause + 1);
	if (write(STDERR_FILENO, line, strlen(line)) < 0)
		return;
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
	explain_failed_exec(proxy->process, last.failure.error);
	return -1;
}

/* If the process was the sandbox's last, the sentry hangs up only once it has sent what the guests' sockets
 * hold. The engine would otherwise remove the interfaces first. */
static bool sandbox_goes_on(int connection)
{
	struct message next;
	return !message_receive(connection, &next, 0) && next.type == MESSAGE_GOES_ON;
}

static void await_launcher(const struct proxy *proxy)
{
	char text[PIPE_BUF];
	for (ssize_t size; (size = read(proxy->launcher_errors[0], text, sizeof text)) > 0;)
		if (write(STDERR_FILENO, text, size) < 0)
			break;
	if (proxy->launcher)
		host_wait4(proxy->launcher, NULL, 0, NULL);
}

void proxy_run(const struct proxy *proxy)
{
	sigset_t all;
	sigfillset(&all);
	if (proxy->terminal >= 0) { /* tools look for it in /proc/PID/fd */
		dup2(STDERR_FILENO, STDIN_FILENO);
		dup2(STDERR_FILENO, STDOUT_FILENO);
	}
	int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
	if (signals < 0 || allowlist_enforce(ROLE_LAUNCHER, 0))
		fatal("cannot set up a proxy process: %m");
	int wait_status = follow(proxy, signals);
	int status = wait_status < 0 ? EXIT_FAILURE : exit_status_of(wait_status);
	oci_report_write(proxy->report, wait_status, status);
	if (!sandbox_goes_on(proxy->connection) && proxy->launcher_errors[0])
		await_launcher(proxy);
	_exit(status);
}

void proxy_announce(const struct arguments *a, pid_t pid, const char *kind)
{
	if (a->pid_file && !host_file_replace(a->pid_file, text_of("%d", pid), 0644))
		error_set("cannot write the pid file \"%s\": %m", a->pid_file);
	AUTO_FD pidfd = a->pidfd_socket ? HOST(pidfd_open, (long)pid, 0L) : -1;
	if (a->pidfd_socket && !descriptor_send(a->pidfd_socket, pidfd, kind))
		error_set("cannot send a pidfd to \"%s\": %m", a->pidfd_socket);
	if (error_status())
		kill(pid, SIGKILL);
	exit_on_error();
}

void proxy_hold_signals(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
}

/* Without a terminal of its own it is in this process's group, and has had the signals of the caller's. */
static void pass_to_proxy(const struct signalfd_siginfo *info, pid_t pid)
{
	bool from_terminal = info->ssi_code == SI_KERNEL;
	bool from_own_write = info->ssi_signo == SIGPIPE && (pid_t)info->ssi_pid == getpid();
	if (info->ssi_signo == SIGWINCH && relay_is_open())
		relay_copy_size();
	else if (from_own_write)
		relay_close();
	else if (info->ssi_code <= 0 || (from_terminal && relay_is_open()))
		kill(pid, (int)info->ssi_signo);
}

int proxy_wait(pid_t pid)
{
	sigset_t all;
	int status;
	sigfillset(&all);
	AUTO_FD signals = signalfd(-1, &all, SFD_CLOEXEC);
	if (signals < 0)
		fatal("cannot wait for signals: %m");
	while (waitpid(pid, &status, WNOHANG) != pid) {
		struct signalfd_siginfo info;
		relay_run(signals);
		if (read(signals, &info, sizeof info) == sizeof info)
			pass_to_proxy(&info, pid);
	}
	relay_finish();
	return exit_status_of(status);
}
