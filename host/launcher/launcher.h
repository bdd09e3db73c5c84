/* The launcher: it starts a sentry, serves its requests, and says how it ended. */
#pragma once

#include "common/loop.h"
#include "common/protocol/message.h"
#include "host/config/layout.h"
#include "host/helpers/group_probe.h"
#include "host/launcher/limit_monitor.h"
#include "host/launcher/terminal.h"
#include "host/network/netns.h"
#include "host/network/network.h"
#include "hostfilter/jail.h"
#include "sentry/kernel.h"

#define SAFE_JAIL_TIERS (1U << JAIL_NAMESPACES | 1U << JAIL_LANDLOCK)

/* For a sandbox whose containers come and go on a container engine's orders. */
struct engine {
	/* The sandbox's own grants, if each port that the guest listens on is to be published; or NULL. */
	struct network_grants *mirrors;
	const char *const *host_sockets; /* the absolute paths of those that guests may connect to */
	size_t host_socket_count;
	/* In the launcher: returns the connected socket that a MESSAGE_DIAL asks for, or a negative errno. */
	int (*dial)(const struct engine *engine, const struct message *request);
	/* In the launcher, just before its lockdown. */
	void (*started)(struct engine *engine, struct launcher *l);
	/* In the sentry, to its end. */
	void (*run)(const struct engine *engine, struct kernel *k, const struct view *view);
};

struct sandbox {
	struct engine *engine; /* in place of `process`, or NULL */
	struct layout layout;
	struct process_spec process; /* but for its callbacks */
	struct network_grants network;
	const struct netns *netns; /* in place of those grants, or NULL */
	const char *hostname;
	const char *platform; /* NULL for the default */
	unsigned jail_tiers;  /* a bit for each that will do; the strongest that works is used */
	int trace_fd;	      /* or -1 */
	uint64_t timeout_ns;  /* or 0 */
	struct limits limits; /* launcher_run fills in the defaults */
	bool quiet;	      /* notes are not wanted */
	struct guard_mark *marks;
	struct view_pin *pins;
	const char **lifted; /* protected files that it may write all the same */
	size_t pin_count, lifted_count;
	struct run_record *record; /* each is NULL unless something is to be reported */
	struct launcher_log *log;
	struct session *session; /* NULL unless changes are to be saved */
};

struct outcome {
	enum {
		OUTCOME_SENTRY_DIED, /* without a word; `wait_status` is its own */
		OUTCOME_ENDED,
		OUTCOME_TIMED_OUT,
		OUTCOME_FAILED,
	} kind;
	int wait_status;
	uint32_t discarded_writes; /* a bit for each implicit grant that was written to */
	bool layer_incomplete;
	bool git_failed;
	uint16_t unanswered_port; /* on the guest's loopback, or 0 */
	struct message_failure failure;
	enum jail_tier tier;
	struct consumption used;
};

struct launcher {
	const struct sandbox *sandbox;
	pid_t sentry; /* also the id of its process group, which holds every stub */
	struct watch requests, signals;
	int events;
	struct timer timeout;
	bool locked_down; /* from then on the sentry is not trusted, and the launcher has its own allowlist */
	bool timed_out, finished;
	bool stop_forwarded;
	pid_t guard_helper; /* or 0 */
	struct group_probe probe;
	struct terminal *terminal;
	struct outcome outcome;
	struct network_state network;
	struct limit_monitor monitor;
	struct {
		int queue; /* an inotify descriptor, or 0 */
		struct tree descriptors;
		size_t count;
	} watches;
	struct granted_file *granted_files; /* one for each part of the layout; or NULL */
	pid_t *stub_pids; /* a cache, indexed by the pids that stubs have in the jail; or NULL */
};

/* The host_feature bits that a sandbox needs. */
unsigned sandbox_features(const struct sandbox *sandbox);

/* Runs the sandbox to its end. When it returns no process of the sandbox is left, signals are blocked,
 * and the caller may be under the launcher's allowlist. */
struct outcome launcher_run(struct sandbox *sandbox);

/* Sends the sentry an event, without waiting. Returns 0, or -EAGAIN if the sentry is far behind. */
int launcher_announce(struct launcher *l, const struct message *event);

/* For the service that hears that the guest is about to run. */
void launcher_lock_down(struct launcher *l);
