/* Requests to the sentry of a container that is on record. Each exits on an error. */
#pragma once

#include "cmd/oci/record.h"
#include "host/client/client.h"

/* A sandbox that another version of sentry-oci has started can still be listed, signalled and deleted, by way
 * of its proxy process. Only one that speaks this version's protocol takes requests. */
static inline bool container_takes_requests(const struct record *r)
{
	return r->protocol == PROTOCOL_VERSION;
}

/* Whether somebody has frozen its cgroup, or its sentry's, on the host. No request would be answered then. */
bool container_is_frozen(const struct record *r);

int container_connect(const struct record *r);
/* As client_call. It sends nothing if an error has been recorded. */
int64_t sentry_call(int connection, struct message request, const char *action);

/* Sends a request on a connection of its own, and returns the result. `verb` is for the message of an error.
 */
int64_t container_request(const struct record *r, struct message request, const char *verb);

/* For `create`, once a step has failed: if the sentry is dying or dead, fails with the likely cause. */
void container_need_sentry(const struct record *r);

enum status container_status(const struct record *r);

/* Tells the sentry of new limits. `resources` are in force in the cgroup, and the host may have narrowed a
 * cpuset among them. */
void container_update(const struct record *r, const json_t *resources, struct guest_limits limits);

/* The host pids of the sandbox's stubs, by the pids that they have in the jail. */
json_t *container_stubs(const struct record *r);
