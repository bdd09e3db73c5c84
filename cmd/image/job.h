/* Jobs: the child processes of sentry-image. Whatever comes from a registry or an archive is parsed in one,
 * which holds only the descriptors that it was given. */
#pragma once

#include "common/types.h"

enum job_kind {
	JOB_OFFLINE, /* it can open nothing, and has no network */
	JOB_NETWORK, /* it can connect, and read the system's libraries, resolver settings and certificates */
	JOB_TRUSTED, /* it is not confined. It is a process so that what it reads stays out of the others. */
};

struct job {
	/* The caller sets these. */
	enum job_kind kind;
	int (*run)(void *context); /* returns 0, or -1 with an error */
	void *context;
	const int *fds; /* those that it keeps */
	size_t fd_count;
	const char *const *readable; /* further host paths for a JOB_NETWORK, up to a NULL */
	uint64_t more_memory;	     /* in bytes, beyond what any JOB_OFFLINE may take */
	int directory;		     /* where job_new_file makes files; or 0 */

	pid_t pid; /* 0 once it has ended */
	int socket;
	uint32_t file_count;
	struct job_report *report;
	const char *error; /* once it has ended: why it failed, or NULL */
};

/* Memory that the jobs share with their parent. It is zeroed. */
void *shared_memory(size_t size);

/* Each returns 0, or -1 with an error. The second also waits for the end, and makes the job's error its own.
 */
int job_start(struct job *job);
int job_run(struct job *job);

/* Serves those of the jobs that are running, until one has news or the time is up. */
void jobs_serve(struct job *const *jobs, size_t count, int timeout_ms);

void job_kill(struct job *job);

/* How many bytes it says that it has dealt with. */
uint64_t job_progress(const struct job *job);

/* The rest is for the job itself. */

void job_set_progress(uint64_t bytes);

/* A new empty file in the job's directory. The parent names them 1, 2 and so on, so no name in the store
 * comes from an image. Returns a descriptor, or -1 with an error. */
int job_new_file(void);
