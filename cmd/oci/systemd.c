/* Scopes. The one call that they need goes through busctl, which every systemd has. */
#include "cmd/oci/systemd.h"

#include <limits.h>
#include <unistd.h>

#include "cmd/host_path.h"
#include "cmd/oci/host_process.h"
#include "cmd/oci/log.h"

enum { CALL_TIMEOUT_SECONDS = 30, MOVE_TRIES = 10000, MOVE_PAUSE_US = 2000 };

/* "a-b.slice" lies in "a.slice", and "-.slice" is the root. */
static const char *slice_path(const char *slice, size_t stem)
{
	const char *path = "";
	for (size_t end = 1; end <= stem && strcmp(slice, "-.slice") != 0; end++)
		if (end == stem || slice[end] == '-')
			path = text_of("%s/%.*s.slice", path, (int)end, slice);
	return path;
}

json_t *systemd_scope_of(const char *cgroups_path)
{
	char *name = text_of("%s", cgroups_path);
	const char *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");
	slice = *slice ? slice : "system.slice";
	const char *suffix = strrchr(slice, '.') ?: "";
	if (!name || !*name || strpbrk(name, ":") || strchr(cgroups_path, '/') ||
	    strcmp(suffix, ".slice") != 0)
		fail("linux.cgroupsPath \"%s\" is not SLICE:PREFIX:NAME, as --systemd-cgroup needs",
		     cgroups_path);
	const char *unit = text_of("%s%s%s.scope", prefix, *prefix ? "-" : "", name);
	return json_pack("{ss ss ss}", "slice", slice, "unit", unit, "path",
			 text_of("%s/%s", slice_path(slice, suffix - slice), unit));
}

void systemd_scope_enter(const json_t *scope)
{
	if (!path_mode("/run/systemd/system", 0))
		return;
	const char *unit = field_required(scope, "unit");
	/* clang-format off */
	const char *argv[] = {
		"busctl", "--quiet", "call", "--", "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "replace",
		"6",
		"Slice", "s", field_required(scope, "slice"),
		"PIDs", "au", "1", text_of("%d", getpid()),
		"Delegate", "b", "true",
		"DefaultDependencies", "b", "false",
		"TasksMax", "t", "18446744073709551615",
		"CollectMode", "s", "inactive-or-failed",
		"0", NULL,
	};
	/* clang-format on */
	const char *fault = host_program_run(*argv, argv, (const char **)environ, "", CALL_TIMEOUT_SECONDS);
	if (fault)
		fail("systemd did not start %s: %s", unit, fault);
	/* The call only queues a job. */
	for (int tries = MOVE_TRIES; tries; tries--) {
		char *own = path_read("/proc/self/cgroup", PATH_MAX * 16, &(size_t){ 0 });
		bool moved = own && strstr(own, unit);
		free(own);
		if (moved)
			return;
		usleep(MOVE_PAUSE_US);
	}
	fail("systemd did not move the container into %s", unit);
}
