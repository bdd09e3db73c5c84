/* Builds the guest's environment from -e, --env-file and the defaults. */
#include "host/config/environment.h"

#include <search.h>
#include <unistd.h>

#include "host/alloc.h"
#include "host/config/settings.h"

#define PLAIN_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define TERM_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-._"

struct index_entry {
	const char *name; /* it ends at a NUL or an = */
	size_t position;
};

static int compare_names(const void *a, const void *b)
{
	const char *x = ((const struct index_entry *)a)->name, *y = ((const struct index_entry *)b)->name;
	size_t x_length = strcspn(x, "="), y_length = strcspn(y, "=");
	return memcmp(x, y, MIN(x_length, y_length)) ?: (x_length > y_length) - (x_length < y_length);
}

static const struct index_entry *find(const struct environment *env, const char *name)
{
	struct index_entry **found = tfind(&(struct index_entry){ name }, &env->index, compare_names);
	return found ? *found : NULL;
}

static void append(struct environment *env, char *variable)
{
	struct index_entry *entry = must_have(malloc(sizeof *entry));
	*entry = (struct index_entry){ variable, env->count };
	must_have(tsearch(entry, &env->index, compare_names));
	env->variables = array_grow(env->variables, env->count + 1, sizeof(char *));
	env->variables[env->count++] = variable;
	env->variables[env->count] = NULL;
}

/* Unlike getenv, it does not go through every variable each time. It copies none: the sentry inherits this
 * memory, and wipes only the originals. */
static const char *host_value(const char *name)
{
	static struct environment host;
	if (!host.count)
		for (char **variable = environ; *variable; variable++)
			if (strchr(*variable, '=') && !find(&host, *variable))
				append(&host, *variable);
	return environment_get(&host, name);
}

bool environment_set(struct environment *env, const char *setting)
{
	size_t length = strcspn(setting, "=");
	const char *value = setting[length] ? setting + length + 1 : host_value(setting);
	if (!length || !value)
		return length;
	char *variable = text_of("%.*s=%s", (int)length, setting, value);
	const struct index_entry *known = find(env, setting);
	if (known)
		env->variables[known->position] = variable;
	else
		append(env, variable);
	return true;
}

const char *environment_get(const struct environment *env, const char *name)
{
	const struct index_entry *known = find(env, name);
	return known ? env->variables[known->position] + strlen(name) + 1 : NULL;
}

void environment_set_default(struct environment *env, const char *name, const char *value)
{
	if (value && !environment_get(env, name))
		environment_set(env, text_of("%s=%s", name, value));
}

void environment_complete(struct environment *env, const char *home)
{
	const char *term = getenv("TERM");
	environment_set_default(env, "PATH", PLAIN_PATH);
	environment_set_default(env, "HOME", home);
	environment_set_default(env, "TERM",
				term && *term && !term[strspn(term, TERM_CHARACTERS)] ? term : "dumb");
	environment_set_default(env, "LANG", "C.UTF-8");
	environment_set_default(env, "TZ", getenv("TZ"));
}

static void take_variable(void *env, const char *setting)
{
	environment_set(env, setting);
}

int environment_load(struct environment *env, const char *path)
{
	return settings_read(&(struct settings_reader){ "--env-file", take_variable, env }, path);
}
