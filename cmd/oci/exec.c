/* The command `exec`: it starts one more process in a container, with a proxy process of its own. */
#include <unistd.h>

#include "cmd/fatal.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/console.h"
#include "cmd/oci/descriptors.h"
#include "cmd/oci/log.h"
#include "cmd/oci/process.h"
#include "cmd/oci/proxy.h"
#include "cmd/oci/request.h"
#include "cmd/oci/tuning.h"

enum { EXIT_EXEC_FAILED = 255 }; /* as under runc, to tell it from the statuses of most programs */
enum { PAUSE_CHECK_US = 50000 };

static void append_all(json_t *object, const char *key, struct words words)
{
	json_t *array = field_array(object, key) ?: json_array();
	json_array_extend(array, json_strings(words.list, words.count));
	json_object_set(object, key, array);
}

/* As under runc, what the flags leave out stays as the container has it. */
static json_t *user_from(const struct arguments *a, const json_t *process)
{
	json_t *user = field_object(process, "user") ?: json_object();
	char *gid = a->user ? text_of("%s", a->user) : NULL;
	const char *uid = strsep(&gid, ":");
	if (uid)
		json_object_set_new(user, "uid", json_integer(argument_number("--user", uid, false)));
	if (gid)
		json_object_set_new(user, "gid", json_integer(argument_number("--user", gid, false)));
	json_t *groups = field_array(user, "additionalGids") ?: json_array();
	for (size_t i = 0; i < a->groups.count; i++)
		json_array_append_new(
			groups, json_integer(argument_number("--additional-gids", a->groups.list[i], false)));
	json_object_set(user, "additionalGids", groups);
	return user;
}

/* The container's first process, as the flags change it. */
static json_t *process_from_flags(const struct arguments *a, const struct record *r)
{
	json_t *process = field_object(r->config, "process");
	if (a->operands.count < 2)
		fatal("exec needs a command, or --process");
	json_object_set_new(process, "args", json_strings(a->operands.list + 1, a->operands.count - 1));
	json_object_set_new(process, "terminal", json_boolean(a->tty));
	append_all(process, "env", a->env);
	if (a->cwd)
		json_object_set_new(process, "cwd", json_lossy(a->cwd));
	json_object_set(process, "user", user_from(a, process));
	if (a->no_new_privs)
		json_object_set_new(process, "noNewPrivileges", json_true());
	json_t *capabilities = field_object(process, "capabilities") ?: json_object();
	json_object_set(process, "capabilities", capabilities);
	append_all(capabilities, "bounding", a->caps);
	append_all(capabilities, "effective", a->caps);
	append_all(capabilities, "permitted", a->caps);
	if (field_set(capabilities, "inheritable")) /* as under runc, that set itself never grows */
		append_all(capabilities, "ambient", a->caps);
	return process;
}

static void await_resumption(const struct arguments *a, const struct record *r)
{
	while (container_status(r) == STATUS_PAUSED) {
		if (!a->ignore_paused)
			fatal("cannot exec in a paused container: %s is %s; resume it, or add "
			      "--ignore-paused",
			      r->id, container_is_frozen(r) ? "frozen" : "paused");
		usleep(PAUSE_CHECK_US);
	}
}

int command_exec(const struct arguments *a)
{
	fatal_configure(EXIT_EXEC_FAILED, log_error);
	struct record r = record_load(a->root, *a->operands.list);
	json_t *process = a->process ? json_read(a->process) : process_from_flags(a, &r);
	exit_on_error();
	if (!field_set(process, "rlimits")) /* Docker sends none */
		json_object_set(process, "rlimits", field_array(r.config, "process.rlimits"));
	struct message request = { MESSAGE_EXEC, .control.id = r.id };
	struct process_spec *spec = &request.control.process;
	process_read(r.config, process, spec);
	tuning_read_exec_affinity(r.config, process, &spec->tuning);
	descriptors_find(a, 0, spec);
	if (spec->listener_count)
		fatal("a listening socket is not supported for exec; pass it to create or run");
	await_resumption(a, &r);
	struct proxy proxy = {
		.terminal = console_choose_streams(a, process, a->detach, spec->stdio),
		.connection = container_connect(&r),
		.detached = a->detach || field_true(process, "terminal"),
		.process = spec,
	};
	if (!a->detach)
		proxy_hold_signals();
	sentry_call(proxy.connection, request, text_of("exec in %s", r.id));
	descriptors_close_passed(spec);

	pid_t pid = proxy_fork();
	if (!pid) {
		proxy_settle(&proxy);
		proxy_run(&proxy);
	}
	close(proxy.connection);
	close(proxy.terminal);
	proxy_announce(a, pid, "setns");
	return a->detach ? 0 : proxy_wait(pid);
}
