/* The launcher: the trusted process that starts a sentry, serves its requests, and says how it ended. */
#pragma once

#include "common/loop.h"
#include "common/protocol/message.h"
#include "host/config/layout.h"
#include "host/launcher/job.h"
#include "host/launcher/limit_monitor.h"
#include "host/network/network.h"
#include "host/network/shared_sockets.h"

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
	bool saved, save_failed;  /* for --snapshot */
	uint16_t unanswered_port; /* on the guest's loopback, or 0 */
	struct message_failure failure;
	enum jail_tier tier;
	struct consumption used;
};

struct launcher {
	struct sandbox *sandbox;
	pid_t sentry; /* also the id of its process group, which holds every stub */
	struct watch requests;
	int events;
	struct timer timeout;
	bool locked_down; /* from then on the sentry is not trusted, and the launcher has its own allowlist */
	bool timed_out, finished;
	bool halt_asked;    /* by launcher_halt, and not for a limit */
	pid_t guard_helper; /* or 0 */
	struct watch
		connection; /* to the sentry, as the client of the first process; unless there is an engine */
	struct watch control;
	size_t member_count; /* of the proxy processes that keep an engine's sandbox alive */
	struct job job;
	struct outcome outcome;
	struct network_state network;
	struct shared_sockets shared_sockets;
	struct limit_monitor monitor;
	struct {
		int queue; /* an inotify descriptor, or 0 */
		struct tree descriptors;
		size_t count;
	} watches;
	bool outranks_sentry;		    /* it is root, and the sentry may change only root's own files */
	struct granted_file *granted_files; /* one for each part of the layout; or NULL */
	pid_t *stub_pids; /* a cache, indexed by the pids that stubs have in the jail; or NULL */
};

/* What takes the place of the first process in a box. Each is called once for each jail tier that is tried.
 */
struct box_hooks {
	void (*start)(struct box_hooks *hooks, struct launcher *l); /* after the sentry's fork */
	void (*finish)(struct box_hooks *hooks);		    /* before the sentry is reaped */
	/* The service for MESSAGE_COMMANDS. */
	int64_t (*commands)(struct box_hooks *hooks, const struct message *request, struct message *reply);
};

/* Runs the sandbox to its end, in a fork that calls `sentry`. When it returns no process of the sandbox is
 * left, signals are blocked, and the caller may be under the launcher's allowlist. It returns -1 for an error
 * of its own; how the sentry fared is in *outcome. */
int launcher_run(struct sandbox *sandbox, sentry_main *sentry, struct outcome *outcome);

/* Sends the sentry an event, without waiting. Returns 0, or -EAGAIN if the sentry is far behind. */
int launcher_announce(struct launcher *l, const struct message *event);

/* Serves the requests that the sentry has sent so far, within a bound. */
void launcher_catch_up(struct launcher *l);

/* Ends the sandbox in good order: its changes are saved. */
void launcher_halt(struct launcher *l);

/* For the service that hears that the guest is about to run. */
void launcher_lock_down(struct launcher *l);
