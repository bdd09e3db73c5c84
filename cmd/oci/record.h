/* What is kept on disk about a container, in ROOT/ID/sentry.json.
 *
 * The record names each thing before it is made, or else the thing dies with the process that is making it;
 * so whenever that is killed, `delete` can clean up. It is replaced in one step, and never after `create`.
 * It holds no status: that is asked of the host and the sentry each time, and so cannot be stale. */
#pragma once

#include "host/cgroup/container.h"
#include "host/process.h"

/* The file that names the owner of a pod, and is its lock: see pod.h. */
#define POD_NAME "pod"

/* The staging area, which lies beside the record of that owner. Format 1 fixes this name. */
#define STAGING_NAME "shelf"
enum { STAGING_MODE = 0711 }; /* a sentry may run as another user; the directory above is closed */

struct record {
	const char *root, *id;
	const char *bundle, *rootfs, *created;
	const char *sandbox; /* the id of its sandbox's owner when it was created */
	int protocol;	/* the version that its sentry speaks; 0 if that is from before there were versions */
	json_t *config; /* the parts of config.json that are needed later */
	struct cgroup *cgroup;
	struct host_process creator; /* until it has finished */
	struct host_process proxy, sentry;
};

/* Takes the id, and makes its directory. Fails if it is taken, or is not a safe name. */
struct record record_claim(const char *root, const char *id);
void record_save(const struct record *r);

/* The first returns false if there is none, and the second fails. */
bool record_find(const char *root, const char *id, struct record *out);
struct record record_load(const char *root, const char *id);

/* In the order of their ids. */
struct record *records_load_all(const char *root, size_t *count);

/* Also what a crash in record_claim has left. */
void record_remove(const char *root, const char *id);

/* A path in a container's directory, and in the one that has its control socket. */
char *record_path(const char *root, const char *id, const char *name);
char *record_sandbox_path(const struct record *r, const char *name);

/* The OCI state, for hooks and for `state`. */
json_t *record_state(const struct record *r, const char *status, bool has_pid);

static inline bool record_is_first(const struct record *r)
{
	return !strcmp(r->sandbox, r->id);
}

static inline bool record_shares_sandbox(const struct record *r, const struct record *other)
{
	return r->sentry.pid == other->sentry.pid && r->sentry.start_ticks == other->sentry.start_ticks;
}
