/* Checks the hooks of config.json, and runs them on the host or in the guest. */
#include "cmd/oci/hooks.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "cmd/fatal.h"
#include "cmd/oci/process.h"
#include "cmd/oci/request.h"
#include "host/file.h"

static const char *const kinds[] = { "prestart",       "createRuntime", "createContainer",
				     "startContainer", "poststart",	"poststop" };

struct hook {
	const char *path, **argv, **envp;
	int timeout_seconds;
};

static struct hook read_hook(const json_t *hook)
{
	struct hook h = { field_required(hook, "path"), field_strings(hook, "args"),
			  field_strings(hook, "env"), (int)field_within(hook, "timeout", 0, INT_MAX) };
	exit_on_error();
	if (*h.path != '/')
		fatal("the path of a hook must be absolute, not \"%s\"", h.path);
	return h;
}

void hooks_check(const json_t *config)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		field_for_each(hook, field_object(config, "hooks"), kinds[i])
			read_hook(hook);
}

/* As the container's first process would be, but for the hook's command and variables. */
static const char *run_in_guest(const struct record *r, const json_t *hook, const char *state)
{
	struct hook h = read_hook(hook);
	json_t *process = must_have(json_deep_copy(field(r->config, "process")));
	json_object_set(process, "args", *h.argv ? field(hook, "args") : json_pack("[s]", h.path));
	if (*h.envp)
		json_object_set(process, "env", field(hook, "env"));
	struct message request = { MESSAGE_EXEC, .control.id = r->id };
	struct process_spec *spec = &request.control.process;
	process_read(r->config, process, spec);
	if (strcmp(*spec->argv, h.path) != 0)
		spec->program = h.path;
	AUTO_FD in = memory_file(state, strlen(state));
	AUTO_FD out = memory_file("", 0);
	exit_on_error();
	AUTO_FD connection = container_connect(r);
	spec->stdio[0] = (struct host_stdio){ in, O_RDONLY };
	spec->stdio[1] = spec->stdio[2] = (struct host_stdio){ out, O_WRONLY };
	sentry_call(connection, request, text_of("exec in %s", r->id));

	bool late = !ppoll(&(struct pollfd){ connection, POLLIN }, 1,
			   h.timeout_seconds ? &(struct timespec){ h.timeout_seconds } : NULL, NULL);
	struct message end = late ? (struct message){ MESSAGE_ENDED } : client_receive(connection);
	if (end.type != MESSAGE_ENDED)
		return client_explain(&end, spec);
	return program_fault((uint16_t)end.ended.wait_status, late ? h.timeout_seconds : 0, out);
}

/* runc lets a hook with no variables of its own inherit them, and Docker's needs that. */
static const char *run_on_host(struct hook h, const char *state)
{
	const char *fault =
		host_program_run(h.path, *h.argv ? h.argv : (const char *[]){ h.path, NULL },
				 *h.envp ? h.envp : (const char **)environ, state, h.timeout_seconds);
	exit_on_error();
	return fault;
}

const char *hooks_run(const struct record *r, const char *kind, const char *status)
{
	int number = 0;
	field_for_each(hook, field_object(r->config, "hooks"), kind) {
		struct hook h = read_hook(hook);
		const char *state = json_line(record_state(r, status, strcmp(status, "stopped") != 0));
		const char *fault =
			strcmp(kind, "startContainer") ? run_on_host(h, state) : run_in_guest(r, hook, state);
		if (fault)
			return text_of("error running %s hook #%d: %s: %s", kind, number, h.path, fault);
		number++;
	}
	exit_on_error();
	return NULL;
}

/* The IPC and UTS namespaces are new ones, so that what a hook means for the container's spares the host's.
 */
void hooks_run_in_container(const struct record *r)
{
	if (!field_set(r->config, "hooks.createContainer"))
		return;
	AUTO_FD network = open(text_of("/proc/%d/ns/net", r->proxy.pid), O_RDONLY | O_CLOEXEC);
	if (network < 0 || setns(network, CLONE_NEWNET) ||
	    unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) || chdir(r->rootfs))
		fatal("cannot make the namespaces of the createContainer hooks: %m");
	const char *fault = hooks_run(r, "createContainer", "creating");
	if (fault)
		fatal("%s", fault);
}

json_t *hooks_kind_names(void)
{
	return json_strings(kinds, ARRAY_SIZE(kinds));
}
