/* Tries each host feature that a sandbox can use, and prints what it finds, for --doctor. */
#include "cmd/run/doctor.h"

#include <linux/io_uring.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "host/cgroup/cgroup.h"
#include "host/config/platform.h"
#include "host/error.h"
#include "host/file.h"
#include "host/launcher/disk.h"
#include "hostfilter/host.h"
#include "hostfilter/jail.h"

enum { TRIAL_MEMORY_BYTES = 64 << 20 };

/* `remedy` is NULL if nothing is missing. */
static void print_finding(const char *subject, const char *finding, const char *remedy)
{
	printf("%-17s%s\n", text_of("%s:", subject), finding);
	if (remedy)
		printf("%-17sto get it: %s\n", "", remedy);
}

static bool sysctl_is(const char *name, const char *line)
{
	return !strcmp(host_file_text("/proc/sys", name).text, line);
}

/* Returns 0 or an errno. */
static int try_jail(enum jail_tier tier)
{
	struct jail jail = { .tier = tier };
	int status = 0;
	pid_t child = jail_fork(&jail);
	if (!child)
		_exit(-jail_enter(&jail));
	if (child < 0)
		return -child;
	waitpid(child, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static const char *remedy_for_namespaces(void)
{
	if (sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1\n"))
		return "give sentry-run an AppArmor profile with \"userns,\", or sysctl "
		       "kernel.apparmor_restrict_unprivileged_userns=0";
	if (sysctl_is("kernel/unprivileged_userns_clone", "0\n"))
		return "sysctl kernel.unprivileged_userns_clone=1";
	if (sysctl_is("user/max_user_namespaces", "0\n"))
		return "sysctl user.max_user_namespaces=16384";
	return "in a container, start it with a seccomp and an AppArmor profile that allow user namespaces "
	       "and mounts";
}

static bool examine_jail(void)
{
	int namespaces = try_jail(JAIL_NAMESPACES), landlock = try_jail(JAIL_LANDLOCK);
	long abi = HOST(landlock_create_ruleset, NULL, 0L, (long)LANDLOCK_CREATE_RULESET_VERSION);
	const char *tier = "none, so a sandbox starts only with --jail none";
	if (!namespaces)
		tier = "namespaces";
	else if (!landlock)
		tier = "landlock, the weaker tier";
	print_finding("jail", tier, NULL);
	print_finding("  namespaces", namespaces ? text_of("no (%s)", strerror(namespaces)) : "yes",
		      namespaces ? remedy_for_namespaces() : NULL);
	print_finding("  landlock",
		      landlock ? text_of("no (%s)", strerror(landlock)) : text_of("yes, ABI %ld", abi),
		      landlock ? "use Linux 5.13 or later, with landlock in the lsm= boot parameter" : NULL);
	return !namespaces || !landlock;
}

static void examine_cgroup(enum controller controller, const char *subject, uint64_t limit,
			   const char *without)
{
	struct cgroup group = cgroup_find_place(controller, text_of("sentry-%d-trial", getpid()));
	if (cgroup_try_limit(&group, controller, limit))
		print_finding(subject,
			      text_of("yes, v%d in %s", group.unified ? 2 : 1, group.directories->base),
			      NULL);
	else
		print_finding(subject, text_of("no, so %s", without),
			      "run as root, or with cgroup v2 under systemd-run --user --scope -p "
			      "TasksMax=infinity");
	if (cgroup_remove(&group))
		error_take();
}

static void examine_io_uring(void)
{
	int ring = (int)HOST(io_uring_setup, 1L, &(struct io_uring_params){ 0 });
	if (ring >= 0)
		close(ring);
	print_finding("io_uring", ring >= 0 ? "yes" : text_of("no (%s), so ppoll serves", strerror(-ring)),
		      ring >= 0 ? NULL
				: "sysctl kernel.io_uring_disabled=0; in a container, allow io_uring in its "
				  "seccomp profile");
}

static void examine_disk(void)
{
	const char *path = NULL;
	AUTO_FD dir = disk_directory_open(&path);
	if (dir >= 0)
		print_finding("disk", text_of("yes, in %s", path), NULL);
	else
		print_finding("disk", "no, so all that the guest writes counts against --memory",
			      "set TMPDIR to a writable directory on a local disk, or give --disk-dir");
}

bool doctor_examine(void)
{
	struct utsname host;
	uname(&host);
	signal(SIGCHLD, SIG_DFL);
	print_finding("host", text_of("%s %s, %s", host.sysname, host.release, host.machine), NULL);
	const char *reason, *platform = platform_choose(&reason);
	if (!strcmp(platform, "seccomp"))
		print_finding("platform", platform, NULL);
	else
		print_finding("platform",
			      text_of("%s, which is slower than seccomp, because %s", platform, reason),
			      "run where no other seccomp listener or filter is in the way");
	bool jailed = examine_jail();
	examine_cgroup(CONTROLLER_MEMORY, "cgroup (memory)", TRIAL_MEMORY_BYTES, "--memory is best effort");
	examine_cgroup(CONTROLLER_CPU, "cgroup (cpu)", CPU_PERIOD_US,
		       "a fraction of --cpus is kept by pausing");
	examine_io_uring();
	examine_disk();
	return jailed;
}
