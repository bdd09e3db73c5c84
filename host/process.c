/* Watching, ending and running host processes. */
#include "host/process.h"

#include <stdio.h>
#include <sys/wait.h>

#include "host/error.h"
#include "host/file.h"
#include "host/path.h"
#include "hostfilter/host.h"

enum { STAT_BYTES_MAX = 4096, STAT_STATE = 3, STAT_THREADS = 20, STAT_START = 22 };
enum { END_WAIT_SECONDS = 30, SAID_BYTES_MAX = 1024 };

/* Its start, or 0 if it has ended. The first thread is a zombie until the last has gone. */
static int64_t start_of(pid_t pid)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/stat", pid);
	char *text = path_read(path, STAT_BYTES_MAX, &(size_t){ 0 });
	char *rest = text ? strrchr(text, ')') : NULL, *fields[STAT_START + 1] = { 0 };
	for (int i = STAT_STATE - 1; i <= STAT_START; i++)
		fields[i] = strsep(&rest, " ");
	bool lives = fields[STAT_START] &&
		     (!strchr("ZX", *fields[STAT_STATE]) || strcmp(fields[STAT_THREADS], "1") != 0);
	int64_t start = lives ? strtol(fields[STAT_START], NULL, 10) : 0;
	free(text);
	return start;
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
	int pidfd = p.pid ? HOST(pidfd_open, (long)p.pid, 0L) : -ESRCH;
	bool gone = !host_process_lives(p);
	if (!gone && pidfd >= 0) {
		HOST(pidfd_send_signal, (long)pidfd, signo, NULL, 0L);
		gone = ends_within(pidfd, seconds);
	}
	close(pidfd);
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
	int in = memory_file(input, strlen(input)), out = memory_file("", 0), status;
	pid_t child = fork();
	if (child < 0)
		fatal("cannot fork: %m");
	if (!child)
		become(path, argv, envp, in, out);
	int pidfd = HOST(pidfd_open, (long)child, 0L);
	bool late = timeout_seconds && !ends_within(pidfd, timeout_seconds);
	if (late)
		kill(child, SIGKILL);
	waitpid(child, &status, 0);
	const char *fault = program_fault(status, late ? timeout_seconds : 0, out);
	close(pidfd);
	close(in);
	close(out);
	return fault;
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
	bool exited = WIFEXITED(wait_status);
	return text_of("%s %d: %.*s", exited ? "exit status" : "signal",
		       exited ? WEXITSTATUS(wait_status) : WTERMSIG(wait_status), MAX(length, 0), said);
}
