/* Turns the parameters of `exec` into the request that starts the process. */
#include <stdio.h>

#include "cmd/box/server/server.h"
#include "common/protocol/codec.h"

static void *allocate(struct request *r, size_t count, size_t size)
{
	return must_have(codec_storage_add(&r->storage, count * size));
}

static const char *join(struct request *r, const char *first, char separator, const char *second)
{
	char *text = allocate(r, strlen(first) + strlen(second) + 2, 1);
	sprintf(text, "%s%c%s", first, separator, second);
	return text;
}

static const char **read_argv(struct request *r)
{
	const json_t *words = param(r, "argv");
	const char **argv = allocate(r, json_array_size(words) + 1, sizeof *argv);
	if (!json_array_size(words))
		error_set("\"argv\" must be an array that is not empty");
	for (size_t i = 0; i < json_array_size(words); i++)
		argv[i] = request_keep_text(r, "argv", json_array_get(words, i));
	return argv;
}

static bool is_replaced(const json_t *env, const char *variable)
{
	const json_t *value = json_object_getn(env, variable, strcspn(variable, "="));
	return value && !json_is_null(value);
}

/* With `lacks_home`, the sentry replaces the last variable with the home of another user. */
static void read_environment(struct request *r, struct process_spec *spec)
{
	json_t *env = param(r, "env"), *value;
	if (env && !json_is_object(env))
		error_set("\"env\" must be an object");
	size_t count = 0;
	while (spec->envp[count])
		count++;
	const char **envp = allocate(r, count + json_object_size(env) + 1, sizeof *envp), **next = envp;
	const char *name, *home = NULL;
	for (const char **variable = spec->envp; *variable; variable++) {
		if (is_replaced(env, *variable))
			continue;
		if (param(r, "user") && !strncmp(*variable, "HOME=", strlen("HOME=")))
			home = *variable;
		else
			*next++ = *variable;
	}
	json_object_foreach(env, name, value) {
		if (!*name || strchr(name, '='))
			error_set("\"%.64s\" cannot name a variable", name);
		if (!json_is_null(value))
			*next++ = join(r, name, '=', request_keep_text(r, name, value));
	}
	*next = home;
	spec->envp = envp;
	spec->lacks_home = home;
}

/* A path that began at a directory would lead out of the jail's root. */
static struct passed_fd read_inherited(json_t *described, int fd)
{
	int flags = fcntl(fd, F_GETFL), number = 0, access = flags & (O_ACCMODE | O_NONBLOCK),
	    console = false;
	json_int_t terminal = 0;
	struct statx status;
	if (json_unpack(described, "{si s?i s?b s?I!}", "number", &number, "flags", &access, "console",
			&console, "terminal", &terminal) ||
	    number < PASSED_KEEPER)
		error_set("each item of \"inherit\" must be {\"number\": N}");
	if (flags & O_PATH || host_statx(fd, "", &status) || S_ISDIR(status.stx_mode))
		error_set("a command can inherit neither a directory nor a bare path");
	flags = (flags & ~(O_ACCMODE | O_NONBLOCK)) | (access & (O_ACCMODE | O_NONBLOCK));
	return (struct passed_fd){ number, { fd, flags, console, (unsigned)terminal } };
}

static void read_descriptors(struct request *r, struct process_spec *spec)
{
	const json_t *inherit = param(r, "inherit");
	if ((inherit && !json_is_array(inherit)) || json_array_size(inherit) != r->fd_count) {
		error_set("\"inherit\" must be an array with an item for each of the request's descriptors");
		return;
	}
	if (inherit && (param_flag(r, "stdin") || param_flag(r, "detach")))
		error_set("\"inherit\" goes with neither \"stdin\" nor \"detach\"");
	spec->passed = allocate(r, r->fd_count, sizeof *spec->passed);
	spec->passed_count = r->fd_count;
	for (size_t i = 0; i < r->fd_count; i++) {
		spec->passed[i] = read_inherited(json_array_get(inherit, i), r->fds[i]);
		for (size_t j = 0; j < i; j++)
			if (spec->passed[j].number == spec->passed[i].number)
				error_set("\"inherit\" has the number %d twice", spec->passed[i].number);
	}
}

struct message command_spec(struct request *r)
{
	struct message m = { MESSAGE_EXEC, .wants_reply = true,
			     .control = { "", .process = r->box->launcher->sandbox->process } };
	struct process_spec *spec = &m.control.process;
	spec->argv = read_argv(r);
	read_environment(r, spec);
	read_descriptors(r, spec);
	const char *cwd = param_text(r, "cwd", spec->cwd);
	spec->cwd = *cwd == '/' ? cwd : join(r, spec->cwd, '/', cwd);
	m.control.user = param_string(r, "user");
	m.control.timeout_ns = param_timeout_ns(r, 1);
	m.control.lends_streams = !param_flag(r, "detach");
	param_flag(r, "stdin");
	return m;
}
