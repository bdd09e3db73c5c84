/* Watches and ends a container's host processes, and runs hooks and busctl, for sentry-oci. */
#include "host/process.h"

#include <ctype.h>
#include <sys/wait.h>

#include "host/error.h"
#include "host/proc.h"
#include "hostfilter/host.h"

enum { STAT_STATE = 3, STAT_THREADS = 20, STAT_START = 22 };
enum { END_WAIT_SECONDS = 30, SAID_BYTES_MAX = 1024 };

/* Its start, or 0 if it has ended. The first thread is a zombie until the last has gone. */
static int64_t start_of(pid_t pid)
{
	struct file_text stat = proc_text_of(pid, "stat");
	char state = *proc_stat_field(&stat, STAT_STATE);
	if ((state == 'Z' || state == 'X') && strtol(proc_stat_field(&stat, STAT_THREADS), NULL, 10) == 1)
		return 0;
	return strtol(proc_stat_field(&stat, STAT_START), NULL, 10);
}

struct host_process host_process_of(pid_t pid)
{
	return (struct host_process){ pid, start_of(pid) };
}

bool host_process_lives(struct host_process p)
{
	return p.start_ticks && start_of(p.pid) == p.start_ticks;
}

static bool ends_within(int pidfd, int seconds)
{
	return ppoll(&(struct pollfd){ pidfd, POLLIN }, 1, &(struct timespec){ seconds }, NULL) > 0;
}

/* Returns whether it is gone. The descriptor is taken first, so that the pid cannot pass to another. */
static bool signal_and_await(struct host_process p, long signo, int seconds)
{
	AUTO_FD pidfd = p.pid ? HOST(pidfd_open, (long)p.pid, 0L) : -ESRCH;
	bool gone = !host_process_lives(p);
	if (!gone && pidfd >= 0) {
		HOST(pidfd_send_signal, (long)pidfd, signo, NULL, 0L);
		gone = ends_within(pidfd, seconds);
	}
	return gone;
}

void host_process_await(struct host_process p, int seconds)
{
	signal_and_await(p, 0, seconds);
}

bool host_process_end(struct host_process p)
{
	return signal_and_await(p, SIGKILL, END_WAIT_SECONDS);
}

static _Noreturn void become(const char *path, const char **argv, const char **envp, int input, int output)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
	    dup2(output, STDERR_FILENO) >= 0)
		execvpe(path, (char **)argv, (char **)envp);
	say("%m");
	_exit(EXIT_NOT_FOUND);
}

const char *host_program_run(const char *path, const char **argv, const char **envp, const char *input,
			     int timeout_seconds)
{
	AUTO_FD out = memory_file("", 0);
	return host_program_run_into(out, path, argv, envp, input, timeout_seconds);
}

const char *host_program_run_into(int out, const char *path, const char **argv, const char **envp,
				  const char *input, int timeout_seconds)
{
	AUTO_FD in = memory_file(input, strlen(input));
	pid_t child = error_status() ? -1 : fork();
	if (child < 0) {
		error_set("cannot fork: %m");
		return "it was not started";
	}
	if (!child)
		become(path, argv, envp, in, out);
	AUTO_FD pidfd = HOST(pidfd_open, (long)child, 0L);
	bool late = timeout_seconds && !ends_within(pidfd, timeout_seconds);
	if (late)
		kill(child, SIGKILL);
	int status;
	waitpid(child, &status, 0);
	return program_fault(status, late ? timeout_seconds : 0, out);
}

const char *program_fault(int wait_status, int late_seconds, int output)
{
	if (late_seconds)
		return text_of("no end after %d s", late_seconds);
	if (!wait_status)
		return NULL;
	char said[SAID_BYTES_MAX];
	int length = (int)pread(output, said, sizeof said, 0);
	while (length > 0 && said[length - 1] == '\n')
		length--;
	const char *end = text_of("exit status %d", WEXITSTATUS(wait_status));
	if (WIFSIGNALED(wait_status)) {
		const char *name = strsignal(WTERMSIG(wait_status));
		end = text_of("signal %d, %c%s", WTERMSIG(wait_status), tolower(*name), name + 1);
	}
	return length > 0 ? text_of("%s: %.*s", end, length, said) : end;
}
