/* A list of variables. */
#include "cmd/environment.h"

#include "cmd/say.h"
#include "cmd/settings.h"

#define PLAIN_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define TERM_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-._"

static size_t index_of(const struct environment *env, const char *name, size_t length)
{
	size_t i = 0;
	while (i < env->count &&
	       (strncmp(env->variables[i], name, length) != 0 || env->variables[i][length] != '='))
		i++;
	return i;
}

bool environment_set(struct environment *env, const char *setting)
{
	size_t length = strcspn(setting, "=");
	const char *value = setting[length] ? setting + length + 1 : getenv(setting);
	if (!length || !value)
		return length;
	size_t at = index_of(env, setting, length);
	if (at == env->count) {
		env->variables = must_have(reallocarray(env->variables, ++env->count + 1, sizeof(char *)));
		env->variables[env->count] = NULL;
	}
	env->variables[at] = text_of("%.*s=%s", (int)length, setting, value);
	return true;
}

const char *environment_get(const struct environment *env, const char *name)
{
	size_t length = strlen(name), at = index_of(env, name, length);
	return at < env->count ? env->variables[at] + length + 1 : NULL;
}

static void set_default(struct environment *env, const char *name, const char *value)
{
	if (!environment_get(env, name))
		environment_set(env, text_of("%s=%s", name, value));
}

void environment_complete(struct environment *env, const char *home)
{
	const char *term = getenv("TERM");
	set_default(env, "PATH", PLAIN_PATH);
	set_default(env, "HOME", home);
	set_default(env, "TERM", term && *term && !term[strspn(term, TERM_CHARACTERS)] ? term : "dumb");
	set_default(env, "LANG", "C.UTF-8");
}

static void take_variable(void *env, const char *setting)
{
	environment_set(env, setting);
}

void environment_load(struct environment *env, const char *path)
{
	settings_read(&(struct settings_reader){ "--env-file", take_variable, env }, path);
}
