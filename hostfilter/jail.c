/* Entering the jail: namespaces and ids, then files, then capabilities. */
#include "hostfilter/jail.h"

#include <linux/capability.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "hostfilter/host.h"
#include "hostfilter/jail_steps.h"

#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/* The caller's ids in the namespace. Any will do but root's, and the one that unmapped owners show as. */
enum { JAILED_ID = 1000 };
enum { ID_MAP_BYTES_MAX = 4096 };

const char *jail_tier_name(enum jail_tier tier)
{
	static const char *const names[] = { "namespaces", "landlock", "none" };
	return names[tier];
}

static bool write_setting(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	bool written = write(fd, text, strlen(text)) >= 0;
	close(fd);
	return written;
}

static bool map_id(const char *map, unsigned *id)
{
	char line[32];
	snprintf(line, sizeof line, "%u %u 1", JAILED_ID, *id);
	*id = JAILED_ID;
	return write_setting(map, line);
}

/* Gives a child every id that this process has, which only the parent can do. */
static bool map_every_id(pid_t child, const char *map)
{
	char path[64], text[ID_MAP_BYTES_MAX] = "", line[64];
	snprintf(path, sizeof path, "/proc/self/%s", map);
	FILE *own = fopen(path, "re");
	if (!own)
		return false;
	for (size_t used = 0; used + sizeof line < sizeof text && fgets(line, sizeof line, own);) {
		char *rest;
		unsigned long first = strtoul(line, &rest, 10), count = strtoul(strrchr(rest, ' '), NULL, 10);
		used += snprintf(text + used, sizeof line, "%lu %lu %lu\n", first, first, count);
	}
	fclose(own);
	snprintf(path, sizeof path, "/proc/%d/%s", child, map);
	return write_setting(path, text);
}

static pid_t clone_into_namespaces(void)
{
	return HOST(clone, (long)(NAMESPACES | SIGCHLD), NULL, NULL, NULL, NULL);
}

/* The child waits at a pipe until its ids are mapped. */
static pid_t clone_with_every_id(void)
{
	int gate[2];
	if (pipe2(gate, O_CLOEXEC))
		return -errno;
	pid_t child = clone_into_namespaces();
	if (child > 0 && !(map_every_id(child, "uid_map") && map_every_id(child, "gid_map"))) {
		kill(child, SIGKILL);
		host_wait4(child, NULL, 0, NULL);
		child = -EPERM;
	}
	close(gate[1]);
	if (!child && read(gate[0], &(char){ 0 }, 1))
		_exit(EXIT_FAILURE);
	close(gate[0]);
	return child;
}

pid_t jail_fork(struct jail *jail)
{
	jail->uid = jail->caller_uid = geteuid();
	jail->gid = jail->caller_gid = getegid();
	if (jail->tier != JAIL_NAMESPACES)
		return host_result(fork());
	return jail->for_any_owner ? clone_with_every_id() : clone_into_namespaces();
}

static int enter_namespaces(struct jail *jail)
{
	if (!jail->for_any_owner &&
	    !(write_setting("/proc/self/setgroups", "deny") && map_id("/proc/self/uid_map", &jail->uid) &&
	      map_id("/proc/self/gid_map", &jail->gid)))
		return jail_failed(jail, "map ids in a user namespace");
	return jail_pivot(jail);
}

static int open_exactly(struct jail *jail, const struct jail_path *path, const char *name)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	int fd = HOST(openat2, (long)AT_FDCWD, name, &how, sizeof how);
	if (fd == -ENOSYS)
		fd = host_result(open(name, O_PATH | O_CLOEXEC));
	if (fd < 0) {
		jail->failed_step = "open a grant";
		jail->failed_path = path;
	}
	return fd;
}

int jail_open_source(struct jail *jail, const struct jail_path *path)
{
	return open_exactly(jail, path, path->source);
}

static int find_in_place(struct jail *jail, struct jail_path *path)
{
	if (path->directory) {
		path->place = (struct jail_place){ jail_open_source(jail, path), "." };
	} else {
		const char *name = strrchr(path->source, '/') + 1;
		char parent[PATH_MAX];
		snprintf(parent, sizeof parent, "%.*s", (int)(name - path->source), path->source);
		snprintf(path->place.name, sizeof path->place.name, "%s", name);
		path->place.dir = open_exactly(jail, path, parent);
	}
	return path->place.dir < 0 ? path->place.dir : 0;
}

static int find_all_in_place(struct jail *jail)
{
	int err = 0;
	for (size_t i = 0; i < jail->count && !err; i++)
		if (jail->paths[i].access != JAIL_HIDE)
			err = find_in_place(jail, &jail->paths[i]);
	return err;
}

static uint32_t capabilities_needed(const struct jail *jail)
{
	uint32_t needed = jail->sets_owners ? CAP_TO_MASK(CAP_CHOWN) : 0;
	if (jail->keeps_setid)
		needed |= CAP_TO_MASK(CAP_FSETID);
	for (size_t i = 0; i < jail->count && jail->for_any_owner; i++)
		needed |= CAP_TO_MASK(CAP_DAC_OVERRIDE) |
			  (jail->paths[i].access == JAIL_WRITE ? CAP_TO_MASK(CAP_FOWNER) : 0);
	return needed;
}

static int drop_capabilities(struct jail *jail)
{
	/* Only a privileged process may empty its bounding set. For others, no_new_privs makes it moot. */
	for (long cap = 0; !prctl(PR_CAPBSET_DROP, cap, 0L, 0L, 0L); cap++)
		continue;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	if (syscall(SYS_capget, &header, sets))
		return jail_failed(jail, "read capabilities");
	uint32_t kept = sets[0].permitted & capabilities_needed(jail);
	memset(sets, 0, sizeof sets);
	sets[0].effective = sets[0].permitted = kept;
	return syscall(SYS_capset, &header, sets) ? jail_failed(jail, "drop capabilities") : 0;
}

int jail_enter(struct jail *jail)
{
	/* When the host runs out of memory, let it take the sandbox first. This is only advice. */
	write_setting("/proc/self/oom_score_adj", "1000");

	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L))
		return jail_failed(jail, "set no_new_privs");
	int err = jail->tier == JAIL_NAMESPACES ? enter_namespaces(jail) : find_all_in_place(jail);
	if (err)
		return err;
	if (chdir("/"))
		return jail_failed(jail, "leave the working directory");
	if (jail->tier != JAIL_NONE)
		err = jail_landlock(jail);
	if (jail->tier == JAIL_NAMESPACES && (err == -ENOSYS || err == -EOPNOTSUPP))
		err = 0;
	return err ?: drop_capabilities(jail);
}
