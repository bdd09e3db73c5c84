/* The default resource limits (RLIMIT_*) of a container's first process. */
#include "sentry/rlimits.h"

enum { MIB = 1024 * 1024 };

void rlimits_init(struct rlimit limits[RLIM_NLIMITS], uint64_t task_limit)
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++)
		limits[resource] = (struct rlimit){ RLIM_INFINITY, RLIM_INFINITY };
	limits[RLIMIT_STACK].rlim_cur = 8 * MIB;
	limits[RLIMIT_CORE].rlim_cur = 0;
	limits[RLIMIT_NOFILE] = (struct rlimit){ 1024, OPEN_FILES_MAX };
	limits[RLIMIT_MEMLOCK] = (struct rlimit){ 8 * MIB, 8 * MIB };
	limits[RLIMIT_MSGQUEUE] = (struct rlimit){ 819200, 819200 };
	limits[RLIMIT_NPROC] = (struct rlimit){ task_limit, task_limit };
	limits[RLIMIT_SIGPENDING] = (struct rlimit){ 32768, 32768 }; /* it bounds POSIX timers too */
	limits[RLIMIT_NICE] = limits[RLIMIT_RTPRIO] = (struct rlimit){ 0, 0 };
}
