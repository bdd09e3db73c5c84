/* A process runs no code when it gets SIGSTOP, and only its parent is told. But a stop interrupts blocked
 * calls, and a blocked call keeps its file open after the descriptor has been closed (see close(2)).
 *
 * So a thread blocks in a write to a pipe, the event loop closes that end, and the sentry gets the other. The
 * sentry sees the pipe hang up at the moment of a stop. Once continued, the thread makes the next pipe. A
 * process is stopped as a whole, so there is one such thread however many sentries are tried. */
#include "host/launcher/stop_notice.h"

#include <pthread.h>

#include "host/error.h"
#include "host/launcher/backlog.h"

enum { READ_END, WRITE_END };

static struct launcher *launcher;
static int new_pipes[2]; /* on which the thread names both ends of each pipe, or -1 for a failure */
static struct watch new_pipe_watch;

static bool open_small_pipe(int ends[2])
{
	if (pipe2(ends, O_CLOEXEC))
		return false;
	if (fcntl(ends[WRITE_END], F_SETPIPE_SZ, PAGE_BYTES) == PAGE_BYTES)
		return true;
	close(ends[READ_END]);
	close(ends[WRITE_END]);
	return false;
}

/* The event loop waits for each of these writes, so a passing shortage must not end one. */
static void write_to_pipe(int fd, const void *bytes, size_t size)
{
	ssize_t result;
	do
		result = host_pwrite(fd, bytes, size, -1, 0);
	while (result == -ENOMEM || result == -ENOSPC);
}

static _Noreturn void *hold_pipes(void *unused)
{
	static char too_much[PAGE_BYTES + 1];
	for (;;) {
		int ends[2];
		if (open_small_pipe(ends)) {
			write_to_pipe(new_pipes[WRITE_END], ends, sizeof ends);
			write_to_pipe(ends[WRITE_END], too_much, sizeof too_much);
		} else { /* out of descriptors: let the guest run meanwhile */
			write_to_pipe(new_pipes[WRITE_END], (int[]){ -1, -1 }, sizeof ends);
			host_ppoll(NULL, 0, &(struct timespec){ .tv_sec = 1 }, NULL);
		}
	}
}

/* A stop of the caller's group also stops the launcher's forks that are in it, some only for their first
 * moments. The caller may continue the launcher alone. */
static void continue_forks(void)
{
	const pid_t forks[] = { launcher->locked_down ? 0 : launcher->sentry, launcher->guard_helper,
				launcher->network.resolver.pid, launcher->monitor.cleaner.pid };
	for (size_t i = 0; i < ARRAY_SIZE(forks); i++)
		if (forks[i] > 0)
			kill(forks[i], SIGCONT);
}

static void pass_pipe_on(struct watch *watch, uint32_t events)
{
	int ends[2];
	if (read(watch->fd, ends, sizeof ends) != sizeof ends) {
		error_set("cannot read from a pipe: %m");
		return;
	}
	struct message event = { .type = MESSAGE_RUNNING,
				 .has_fd = ends[READ_END] >= 0,
				 .fd = ends[READ_END] };
	if (event.has_fd) {
		/* Data in the pipe shows that the thread is inside its write. */
		while (host_ppoll(&(struct pollfd){ event.fd, POLLIN }, 1, NULL, NULL) == -EINTR)
			continue;
		close(ends[WRITE_END]);
	}
	continue_forks();
	backlog_announce(launcher, &event);
	watch_arm(watch, POLLIN);
}

static int start_thread(void)
{
	if (pipe2(new_pipes, O_CLOEXEC))
		return error_set("cannot make a pipe: %m; raise ulimit -n");
	new_pipe_watch = (struct watch){ .fd = new_pipes[READ_END], .ready = pass_pipe_on };
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	int err = pthread_create(&(pthread_t){ 0 }, &small, hold_pipes, NULL);
	return err ? error_set("cannot start a thread: %s; raise ulimit -u", strerror(err)) : 0;
}

int stop_notice_start(struct launcher *l)
{
	launcher = l;
	if (!new_pipe_watch.ready && start_thread())
		return -1;
	pass_pipe_on(&new_pipe_watch, POLLIN);
	return error_status();
}

void stop_notice_finish(void)
{
	watch_cancel(&new_pipe_watch);
	launcher = NULL;
}
