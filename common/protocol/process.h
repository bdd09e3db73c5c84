/* A process that a client asks the sentry to start. */
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include "common/list.h"

/* A host descriptor that the process inherits. */
struct host_stdio {
	int fd;		   /* -1 for a closed one */
	uint32_t flags;	   /* as F_GETFL shows them */
	bool console;	   /* it is the terminal that the launcher looks after */
	unsigned terminal; /* its device number if it is a terminal whose output is filtered, or 0 */

	/* The sentry fills these in. */
	struct list *lent; /* or NULL: a stream joins this list, so that it can be revoked */
	int keeper; /* of a console: a socket to whoever looks after it in the launcher's place, or 0 */
};

/* In place of a number: the descriptor is the console's keeper, which answers MESSAGE_TERMINAL. */
enum { PASSED_KEEPER = -1 };

struct passed_fd {
	int number; /* in the guest */
	struct host_stdio host;
};

/* A TCP socket that listens on the guest's loopback. It gets the connections of a host's socket that has the
 * same port, which the launcher accepts. */
struct passed_listener {
	int number; /* in the guest */
	uint16_t family, port;
};

struct capability_sets {
	uint64_t bounding, effective, permitted, inheritable, ambient;
};

/* What the process would otherwise set with sched_setattr and the like. Zeroed, it has the defaults. */
struct process_tuning {
	int32_t policy, nice; /* the policy is not a real-time one */
	bool reset_on_fork;
	int32_t io_priority, memory_policy;
	uint32_t personality;
	cpu_set_t cpus; /* if it is empty, all those of its container */
};

struct process_spec {
	const char **argv; /* argv[0] is looked up in the PATH of envp if it has no slash */
	const char **envp;
	bool lacks_home; /* then the last variable is replaced by the HOME in the container's /etc/passwd */
	const char *cwd;
	uid_t uid;
	gid_t gid;
	const gid_t *groups; /* supplementary ones */
	size_t group_count;
	mode_t umask;
	uint64_t command; /* its id in a box, which all that it starts inherit; or 0 */

	/* As a shell would start it. */
	uint64_t soft_limits[RLIM_NLIMITS]; /* 0 keeps the default */
	uint64_t ignored_signals;	    /* bit n-1 for signal n */

	/* As a container engine would. Such a process leads a session, has these capabilities whoever it runs
	 * as, and starts in `cwd` even if its user could not get there. */
	bool for_engine;
	struct capability_sets capabilities;
	struct rlimit rlimits[RLIM_NLIMITS];
	uint32_t rlimits_given; /* a bit for each */
	int oom_score_adj;
	bool no_new_privs;
	struct process_tuning tuning;
	const char *program; /* if not NULL, it is run in place of argv[0] */
	struct passed_listener *listeners;
	size_t listener_count;

	/* Each of these travels in a MESSAGE_PASS. */
	struct host_stdio stdio[3];
	struct passed_fd *passed;
	size_t passed_count;
};
