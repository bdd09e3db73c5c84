/* Hooks. */
#include "cmd/oci/hooks.h"

#include <limits.h>
#include <unistd.h>

#include "cmd/oci/log.h"

static const char *const kinds[] = { "prestart", "createRuntime", "poststart", "poststop" };

struct hook {
	const char *path, **argv, **envp;
	int timeout_seconds;
};

static struct hook read_hook(const json_t *hook)
{
	struct hook h = { field_required(hook, "path"), field_strings(hook, "args"),
			  field_strings(hook, "env"), (int)field_within(hook, "timeout", 0, INT_MAX) };
	if (*h.path != '/')
		fail("the path of a hook must be absolute, not \"%s\"", h.path);
	return h;
}

void hooks_check(const json_t *config)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		field_for_each(hook, field_object(config, "hooks"), kinds[i])
			read_hook(hook);
}

const char *hooks_run(const struct record *r, const char *kind, const char *status)
{
	field_for_each(hook, field_object(r->config, "hooks"), kind) {
		struct hook h = read_hook(hook);
		const char *state = json_line(record_state(r, status, strcmp(status, "stopped") != 0));
		/* runc lets a hook with no variables of its own inherit them, and Docker's needs that. */
		const char *fault =
			host_program_run(h.path, *h.argv ? h.argv : (const char *[]){ h.path, NULL },
					 *h.envp ? h.envp : (const char **)environ, state, h.timeout_seconds);
		if (fault)
			return text_of("the %s hook %s failed: %s", kind, h.path, fault);
	}
	return NULL;
}

json_t *hooks_kind_names(void)
{
	return json_strings(kinds, ARRAY_SIZE(kinds));
}
