/* Asks systemd for a container's scope. The calls go through busctl, which every systemd has. */
#include "host/cgroup/systemd.h"

#include <unistd.h>

#include "host/error.h"
#include "host/file.h"
#include "host/path.h"
#include "host/process.h"

#define SYSTEMD_MARK "/run/systemd/system"
#define UNLIMITED "18446744073709551615"
enum { CALL_TIMEOUT_SECONDS = 30, MOVE_TRIES = 10000, END_TRIES = 1000, PAUSE_US = 2000 };

/* "a-b.slice" lies in "a.slice", and "-.slice" is the root. */
static const char *slice_path(const char *slice, size_t stem)
{
	const char *path = "";
	for (size_t end = 1; end <= stem && strcmp(slice, "-.slice") != 0; end++)
		if (end == stem || slice[end] == '-')
			path = text_of("%s/%.*s.slice", path, (int)end, slice);
	return path;
}

/* Root of an engine's user namespace is an ordinary user to the system, and does not own its files. */
static bool needs_user_manager(void)
{
	struct stat status;
	return !stat(SYSTEMD_MARK, &status) && status.st_uid != geteuid();
}

static const char **busctl(bool for_user, const char *verb, json_t *words)
{
	json_t *command = json_pack("[sssssss]", "busctl", for_user ? "--user" : "--system", verb, "--",
				    "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
				    "org.freedesktop.systemd1.Manager");
	json_array_extend(command, words);
	return field_strings(command, "");
}

/* busctl prints it as: s "PATH" */
static const char *user_manager_cgroup(void)
{
	const char **argv = busctl(true, "get-property", json_pack("[s]", "ControlGroup"));
	AUTO_FD out = memory_file("", 0);
	const char *fault =
		host_program_run_into(out, *argv, argv, (const char **)environ, "", CALL_TIMEOUT_SECONDS);
	struct file_text answer = { 0 };
	if (!fault && pread(out, answer.text, sizeof answer.text - 1, 0) < 0)
		fault = text_of("%m");
	const char *quoted = strchr(answer.text, '"');
	const char *path =
		fault || !quoted ? NULL : json_string_value(json_loads(quoted, JSON_DECODE_ANY, NULL));
	if (!path)
		error_set(
			"cannot reach this user's systemd: %s; log in with a session that has D-Bus, or use "
			"the cgroupfs driver",
			fault ?: answer.text);
	return path;
}

json_t *systemd_scope_of(const char *cgroups_path)
{
	char *name = text_of("%s", cgroups_path);
	const char *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");
	bool for_user = needs_user_manager();
	if (!*slice)
		slice = for_user ? "user.slice" : "system.slice";
	const char *suffix = strrchr(slice, '.') ?: "";
	if (!name || !*name || strpbrk(name, ":") || strchr(cgroups_path, '/') ||
	    strcmp(suffix, ".slice") != 0) {
		error_set("linux.cgroupsPath \"%s\" is not SLICE:PREFIX:NAME, as --systemd-cgroup needs",
			  cgroups_path);
		return NULL;
	}
	const char *unit = text_of("%s%s%s.scope", prefix, *prefix ? "-" : "", name);
	const char *top = for_user ? user_manager_cgroup() : "";
	if (!top)
		return NULL;
	return json_pack("{ss ss sb ss}", "slice", slice, "unit", unit, "user", for_user, "path",
			 text_of("%s%s/%s", top, slice_path(slice, suffix - slice), unit));
}

static bool systemd_runs(void)
{
	return path_mode(SYSTEMD_MARK, 0);
}

/* Calls a method of the manager. Takes its name, its signature and its arguments. */
static int call(const json_t *scope, json_t *words)
{
	const char *unit = field_required(scope, "unit");
	const char **argv = busctl(field_true(scope, "user"), "call", words);
	const char *fault = host_program_run(*argv, argv, (const char **)environ, "", CALL_TIMEOUT_SECONDS);
	return fault ? error_set("systemd did not set up %s: %s", unit, fault) : error_status();
}

int systemd_scope_limit(const json_t *scope, const struct setting *settings)
{
	static const struct {
		const char *file, *property;
	} copied[] = { { "cpu.weight", "CPUWeight" }, { "cpu.shares", "CPUShares" },
		       { "io.weight", "IOWeight" },   { "memory.low", "MemoryLow" },
		       { "memory.min", "MemoryMin" }, { "memory.max", "MemoryMax" } };
	if (!scope || !systemd_runs())
		return 0;
	const char *unit = field_required(scope, "unit");
	for (const struct setting *s = settings; s->file; s++) {
		const char *value = strcmp(s->value, "max") ? s->value : UNLIMITED;
		for (size_t i = 0; i < ARRAY_SIZE(copied) && !error_status(); i++)
			if (!strcmp(s->file, copied[i].file))
				call(scope, json_pack("[ssssssss]", "SetUnitProperties", "sba(sv)", unit,
						      "true", "1", copied[i].property, "t", value));
	}
	return error_status();
}

int systemd_scope_enter(const json_t *scope)
{
	if (!scope || !systemd_runs())
		return 0;
	const char *unit = field_required(scope, "unit");
	/* clang-format off */
	const char *words[] = {
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "replace",
		"6",
		"Slice", "s", field_required(scope, "slice"),
		"PIDs", "au", "1", text_of("%d", getpid()),
		"Delegate", "b", "true",
		"DefaultDependencies", "b", "false",
		"TasksMax", "t", UNLIMITED,
		"CollectMode", "s", "inactive-or-failed",
		"0",
	};
	/* clang-format on */
	if (call(scope, json_strings(words, ARRAY_SIZE(words))))
		return -1;
	/* The call only queues a job. */
	for (int tries = MOVE_TRIES; tries; tries--) {
		if (strstr(host_file_text("/proc/self", "cgroup").text, unit))
			return 0;
		usleep(PAUSE_US);
	}
	return error_set("systemd did not move the container into %s", unit);
}

/* In version 2 systemd learns from a file in the directory that the scope is empty. If the directory went
 * first, the unit would stay for good, and its name could not be used again. */
void systemd_scope_remove(const char *directory, bool unified)
{
	if (!unified || !systemd_runs()) {
		rmdir(directory);
		return;
	}
	for (int tries = END_TRIES; tries && path_mode(directory, 0); tries--)
		usleep(PAUSE_US);
}
