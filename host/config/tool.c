/* For --tool: follows a program through its symlinks and #! lines to the installations that it needs. */
#include "host/config/tool.h"

#include <fcntl.h>
#include <unistd.h>

#include "host/config/checkout.h"
#include "host/error.h"
#include "host/path.h"

enum { HOPS_MAX = 16, SCRIPT_LINE_BYTES = 256 };

struct search {
	struct tools *tools;
	const struct account *caller;
	struct environment *env;
	const char *project; /* one that lies in a system directory, and is no part of the system; or NULL */
};

bool tool_is_virtualenv(const char *directory)
{
	return path_has(directory, "pyvenv.cfg");
}

static bool is_rustup_proxy(const char *program)
{
	const char *directory = path_parent(program);
	return path_has(directory, "rustup") &&
	       (!strcmp(basename(path_parent(directory)), ".cargo") || getenv("CARGO_HOME"));
}

static bool is_pyenv_root(const char *directory)
{
	return path_has(directory, "shims") && path_has(directory, "versions");
}

bool tool_is_managed(const char *program)
{
	return is_rustup_proxy(program) || is_pyenv_root(path_join(program, "../.."));
}

static bool is_program(const char *path)
{
	return S_ISREG(path_mode(path, 0)) && !access(path, X_OK);
}

static const char *find_command(const char *name)
{
	for (char *rest = text_of("%s", getenv("PATH") ?: ""), *directory; (directory = strsep(&rest, ":"));)
		if (is_program(path_join(path_absolute(directory), name)))
			return path_join(path_absolute(directory), name);
	return NULL;
}

static bool is_system(const struct search *s, const char *path)
{
	static const char *const system[] = {
		"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"
	};
	if ((s->project && path_below(path, s->project)) || tool_is_virtualenv(path) ||
	    tool_is_virtualenv(path_join(path, "../..")))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(system); i++)
		if (path_below(path, system[i]))
			return true;
	return false;
}

static bool is_visible(const struct search *s, const char *path)
{
	if (is_system(s, path))
		return true;
	for (size_t i = 0; i < s->tools->paths.count; i++)
		if (path_below(path, s->tools->paths.list[i]))
			return true;
	return false;
}

static void grant(const struct search *s, const char *path)
{
	const char *real = realpath(path, NULL);
	if (real && account_home_is_within(s->caller, real))
		error_set("--tool will not grant %s, which holds the home directory; name a program in it",
			  path);
	else if (real && !is_visible(s, path))
		*APPEND(s->tools->paths.list, s->tools->paths.count) = path;
}

static void put_on_path(const struct search *s, const char *directory)
{
	s->tools->search_path = text_of("%s%s:", s->tools->search_path ?: "", directory);
}

/* Such a directory has a bin, but also the user's own data or credentials. */
static bool is_personal(const struct search *s, const char *root)
{
	const char *real = realpath(root, NULL);
	if (!real || account_home_is_within(s->caller, real))
		return true;
	return !strcmp(basename(real), ".local") || !strcmp(basename(real), ".cargo") ||
	       path_has(root, "bin/rustup") || (path_has(root, ".git") && !path_has(root, "libexec"));
}

/* The installation that a program lies in, or NULL if it stands alone. */
static const char *root_of(const struct search *s, const char *program)
{
	const char *directory = path_parent(program), *above = path_parent(directory),
		   *name = basename(directory);
	if (!strcmp(name, "bin") || !strcmp(name, "sbin") || !strcmp(name, "shims"))
		return is_personal(s, above) || !strcmp(above, "/opt") ? NULL : above;
	return !strcmp(above, "/opt") ? directory : NULL;
}

/* The tools that keep what they manage somewhere else. */
static void add_managed(const struct search *s, const char *program)
{
	const char *directory = path_parent(program), *above = path_parent(directory),
		   *home = s->caller->home;
	if (is_rustup_proxy(program)) {
		const char *toolchains = path_absolute(getenv("RUSTUP_HOME") ?: path_join(home, ".rustup"));
		grant(s, directory);
		grant(s, toolchains);
		environment_set_default(s->env, "RUSTUP_HOME", toolchains);
		environment_set_default(s->env, "RUSTUP_TOOLCHAIN", getenv("RUSTUP_TOOLCHAIN"));
	} else if (is_pyenv_root(above)) {
		environment_set_default(s->env, "PYENV_ROOT", above);
		environment_set_default(s->env, "PYENV_VERSION", getenv("PYENV_VERSION"));
	} else if (!strcmp(basename(program), "uv") || !strcmp(basename(program), "uvx")) {
		grant(s, path_join(home, ".local/share/uv/python"));
	} else if (tool_is_virtualenv(above)) {
		environment_set_default(s->env, "VIRTUAL_ENV", above);
	}
}

/* What its #! line runs, or NULL. One that env finds must be on the guest's PATH too. */
static const char *interpreter_of(const struct search *s, const char *program)
{
	char *line = path_read(program, SCRIPT_LINE_BYTES, &(size_t){ 0 }), *rest;
	if (!line || strncmp(line, "#!", 2) != 0)
		return NULL;
	*strchrnul(line, '\n') = '\0';
	const char *word = strtok_r(line + 2, " \t", &rest);
	if (!word || strcmp(basename(word), "env") != 0)
		return word && *word == '/' ? word : NULL;
	while ((word = strtok_r(NULL, " \t", &rest)) && *word == '-')
		continue;
	const char *found = word ? find_command(word) : NULL;
	if (found && !is_visible(s, found))
		put_on_path(s, path_parent(found));
	return found;
}

/* A virtualenv's python may be a copy, and then only this file names the installation behind it. */
static const char *base_of_virtualenv(const char *program)
{
	char *settings = path_read(path_join(program, "../../pyvenv.cfg"), PAGE_BYTES, &(size_t){ 0 });
	char *home = settings ? strstr(settings, "home = /") : NULL;
	if (!home)
		return NULL;
	*strchrnul(home, '\n') = '\0';
	return path_join(home + strlen("home = "), "python3");
}

static void add_program(const struct search *s, const char *program)
{
	for (int hops = 0; program && is_program(program) && hops < HOPS_MAX; hops++) {
		const char *target = path_link_target(program);
		if (!is_visible(s, program) || tool_is_managed(program)) {
			add_managed(s, program);
			grant(s, root_of(s, program) ?: program);
		}
		if (target)
			program = path_join(path_parent(program), target);
		else
			program = interpreter_of(s, program) ?: base_of_virtualenv(program);
	}
}

static int add_directory(const struct search *s, const char *root)
{
	if (is_personal(s, root) && !tool_is_virtualenv(root))
		return error_set(
			"--tool will not grant %s, which holds more than an installation; name a program in "
			"it, or use --ro",
			root);
	if (path_has(root, "shims"))
		put_on_path(s, path_join(root, "shims"));
	put_on_path(s, path_has(root, "bin") ? path_join(root, "bin") : root);
	add_program(s, path_join(root, "bin/python"));
	grant(s, root);
	return error_status();
}

int tools_add(struct tools *tools, const char *name, const struct account *caller, struct environment *env)
{
	const struct search s = { tools, caller, env, project_in_system(path_absolute(".")) };
	const char *path = (strchr(name, '/') ? NULL : find_command(name)) ?: path_absolute(name);
	if (S_ISDIR(path_mode(path, 0)))
		return add_directory(&s, path);
	if (!is_program(path))
		return error_set("--tool \"%s\" is not a program on PATH; name one, or give the path of its "
				 "installation",
				 name);
	/* A symlink granted by itself becomes a file, which cannot find the installation around it. */
	const char *real = realpath(path, NULL);
	if (!root_of(&s, path) && real && !strcmp(basename(real), basename(path)) && root_of(&s, real))
		path = real;
	if (!path_below(path, "/usr/bin")) /* which would come before the other tools */
		put_on_path(&s, path_parent(path));
	add_program(&s, path);
	return error_status();
}

bool tools_provide(const struct tools *tools, const char *directory)
{
	return strstr(text_of(":%s", tools->search_path ?: ""), text_of(":%s:", directory));
}

void tools_extend_path(const struct tools *tools, struct environment *env)
{
	if (tools->search_path)
		environment_set(env, text_of("PATH=%s%s", tools->search_path, environment_get(env, "PATH")));
}
