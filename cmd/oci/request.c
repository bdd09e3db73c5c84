/* Finds a container's sandbox from its record, and asks it through host/client/. */
#include "cmd/oci/request.h"

#include "cmd/fatal.h"
#include "cmd/oci/pod.h"
#include "host/file.h"
#include "host/proc.h"

bool container_is_frozen(const struct record *r)
{
	struct record owner;
	if (cgroup_is_frozen(r->cgroup))
		return true;
	return !record_is_first(r) && record_find(r->root, pod_owner(r), &owner) &&
	       cgroup_is_frozen(owner.cgroup);
}

int container_connect(const struct record *r)
{
	if (container_is_frozen(r))
		fatal("the container %s is paused: its cgroup, or its pod's, is frozen", r->id);
	if (!container_takes_requests(r))
		fatal("another version of sentry-oci has started %s; use that version, or delete it and "
		      "create it anew",
		      r->id);
	int connection = client_connect(record_sandbox_path(r, ""), 0);
	exit_on_error();
	return connection;
}

int64_t sentry_call(int connection, struct message request, const char *action)
{
	exit_on_error();
	int64_t result = client_call(connection, request, action);
	exit_on_error();
	return result;
}

int64_t container_request(const struct record *r, struct message request, const char *verb)
{
	AUTO_FD connection = container_connect(r);
	request.control.id = r->id;
	return sentry_call(connection, request, text_of("%s %s", verb, r->id));
}

void container_need_sentry(const struct record *r)
{
	enum { EXIT_SECONDS = 3 }; /* its connections and namespaces go before it does */
	host_process_await(r->sentry, EXIT_SECONDS);
	if (host_process_lives(r->sentry))
		return;
	if (cgroup_oom_kills(r->cgroup))
		fatal("cannot create %s: the sentry was killed for lack of memory; raise the memory limit",
		      r->id);
	fatal("cannot create %s: the sentry died; unless it was killed, please report it", r->id);
}

enum status container_status(const struct record *r)
{
	if (r->creator.pid)
		return host_process_lives(r->creator) ? STATUS_CREATING : STATUS_STOPPED;
	if (!host_process_lives(r->proxy))
		return STATUS_STOPPED;
	if (container_is_frozen(r))
		return STATUS_PAUSED;
	if (!container_takes_requests(r))
		return STATUS_RUNNING;
	AUTO_FD connection = container_connect(r);
	struct message answer =
		client_exchange(connection, (struct message){ MESSAGE_STATUS, .control.id = r->id });
	if (client_heard_status(&answer))
		return STATUS_STOPPED;
	if (answer.type != MESSAGE_REPLY)
		fatal("cannot learn the state of %s: %s", r->id, client_explain(&answer, NULL));
	return MIN((uint64_t)answer.result, STATUS_STOPPED);
}

void container_update(const struct record *r, const json_t *resources, struct guest_limits limits)
{
	struct message request = { MESSAGE_UPDATE, .control.limits = limits };
	if (field_set(resources, "cpu.cpus"))
		sched_getaffinity(r->proxy.pid, sizeof request.control.cpus, &request.control.cpus);
	container_request(r, request, "update");
}

/* Every stub is a child of the sentry's first thread, so the sentry cannot name any other process. */
json_t *container_stubs(const struct record *r)
{
	json_t *stubs = json_object();
	size_t count;
	pid_t *children = proc_children_of(r->sentry.pid, &count);
	if (!host_process_lives(r->sentry))
		count = 0;
	for (size_t i = 0; i < count; i++) {
		struct file_text status = proc_text_of(children[i], "status");
		uint64_t jailed_pid = proc_field(&status, "\nNSpid:");
		if (jailed_pid)
			json_object_set_new(stubs, text_of("%lu", jailed_pid), json_integer(children[i]));
	}
	free(children);
	return stubs;
}
