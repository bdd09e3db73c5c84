/* Starts jobs, makes files for them, and collects their results. */
#include "cmd/image/job.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cmd/image/confine.h"
#include "common/protocol/message.h"
#include "host/error.h"
#include "host/file.h"
#include "hostfilter/host.h"

enum { MEMORY_BYTES = 512 << 20 };

struct job_report {
	uint64_t progress;
	char error[2048];
};

static struct job *self; /* in a job */

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return must_have(memory == MAP_FAILED ? NULL : memory);
}

static bool keeps(const struct job *job, int fd)
{
	for (size_t i = 0; i < job->fd_count; i++)
		if (job->fds[i] == fd)
			return true;
	return fd == job->socket || (fd == STDERR_FILENO && job->kind == JOB_TRUSTED);
}

static void close_others(const struct job *job)
{
	int highest = job->socket;
	for (size_t i = 0; i < job->fd_count; i++)
		highest = MAX(highest, job->fds[i]);
	closefrom(highest + 1);
	for (int fd = 0; fd < highest; fd++)
		if (!keeps(job, fd))
			close(fd);
	int null; /* so that no later descriptor is taken for a standard stream */
	while ((null = open("/dev/null", O_RDWR)) >= 0 && null <= STDERR_FILENO)
		continue;
	close(null);
}

static void limit_memory(rlim_t bytes)
{
	struct rlimit limit;
	if (!getrlimit(RLIMIT_DATA, &limit) && limit.rlim_cur > bytes)
		setrlimit(RLIMIT_DATA, &(struct rlimit){ bytes, bytes });
}

static _Noreturn void be_job(struct job *job, pid_t parent)
{
	self = job;
	say_from(""); /* the parent says where */
	prctl(PR_SET_PDEATHSIG, (long)SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	close_others(job);
	int err = 0;
	if (job->kind == JOB_OFFLINE) {
		limit_memory(MEMORY_BYTES + job->more_memory);
		err = confine_offline();
	}
	if (job->kind == JOB_NETWORK)
		err = confine_to_network(job->readable);
	if (!err && !job->run(job->context))
		_exit(EXIT_SUCCESS);
	snprintf(job->report->error, sizeof job->report->error, "%s", error_take() ?: "");
	_exit(EXIT_FAILURE);
}

int job_start(struct job *job)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return error_set("cannot make a socket: %m");
	job->report = shared_memory(sizeof *job->report);
	job->error = NULL;
	job->file_count = 0;
	job->socket = pair[1];
	pid_t parent = getpid(), pid = fork();
	if (!pid)
		be_job(job, parent);
	if (pid < 0) {
		error_set("cannot start a process: %m");
		close(pair[0]);
	}
	close(pair[1]);
	job->socket = pair[0];
	job->pid = MAX(pid, 0);
	return pid < 0 ? -1 : 0;
}

static void collect(struct job *job)
{
	int status = 0;
	close(job->socket);
	while (waitpid(job->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	job->pid = 0;
	struct stat st;
	const char *last = text_of("%u", job->file_count);
	if (job->file_count && !fstatat(job->directory, last, &st, 0) && !st.st_size)
		unlinkat(job->directory, last, 0); /* it had asked for that one ahead */
	if (WIFSIGNALED(status))
		job->error = text_of("the process that reads it was ended by signal %d", WTERMSIG(status));
	else if (status && !*job->report->error) /* only must_have exits with no message */
		job->error = "out of memory";
	else if (status)
		job->error = text_of("%.*s", (int)sizeof job->report->error, job->report->error);
}

void job_kill(struct job *job)
{
	if (!job->pid)
		return;
	kill(job->pid, SIGKILL);
	collect(job);
}

static void serve(struct job *job)
{
	char request;
	if (read(job->socket, &request, 1) != 1) {
		collect(job);
		return;
	}
	char name[16];
	snprintf(name, sizeof name, "%u", ++job->file_count);
	AUTO_FD fd = job->directory > 0 ? host_openat(job->directory, name,
						      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400)
					: -EPERM;
	message_send(job->socket,
		     &(struct message){ MESSAGE_REPLY, .result = MIN(fd, 0), .fd = fd, .has_fd = fd >= 0 },
		     MSG_DONTWAIT);
}

void jobs_serve(struct job *const *jobs, size_t count, int timeout_ms)
{
	struct pollfd *polls = must_have(calloc(count + 1, sizeof *polls));
	for (size_t i = 0; i < count; i++)
		polls[i] = (struct pollfd){ jobs[i]->pid ? jobs[i]->socket : -1, POLLIN };
	poll(polls, count, timeout_ms);
	for (size_t i = 0; i < count; i++)
		if (polls[i].revents)
			serve(jobs[i]);
	free(polls);
}

int job_run(struct job *job)
{
	if (job_start(job))
		return -1;
	while (job->pid)
		jobs_serve(&job, 1, -1);
	return job->error ? error_set("%s", job->error) : 0;
}

uint64_t job_progress(const struct job *job)
{
	return job->report ? __atomic_load_n(&job->report->progress, __ATOMIC_RELAXED) : 0;
}

void job_set_progress(uint64_t bytes)
{
	if (self)
		__atomic_store_n(&self->report->progress, bytes, __ATOMIC_RELAXED);
}

static bool ask_for_file(void)
{
	return write(self->socket, "", 1) == 1;
}

/* It asks for the next one at once, so that the parent makes that while this one is filled. */
int job_new_file(void)
{
	struct message m;
	bool first = !self->file_count++;
	if ((first && !ask_for_file()) || message_receive(self->socket, &m, 0) || !ask_for_file())
		return error_set("cannot get a file from the parent process");
	if (!m.has_fd)
		return error_set("cannot write to the image store: %s", strerror((int)-m.result));
	return m.fd;
}
