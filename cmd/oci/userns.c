/* Makes, finds and enters the user namespaces of containers, for root and for ordinary users. */
#include "cmd/oci/userns.h"

#include <grp.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cmd/fatal.h"
#include "host/file.h"
#include "hostfilter/host.h"

enum { MAPPER_TIMEOUT_SECONDS = 30, RANGES_MAX = 340 };

struct id_kind {
	const char *key, *file, *mapper, *allotments;
};

static const struct id_kind uids = { "uidMappings", "uid_map", "newuidmap", "/etc/subuid" };
static const struct id_kind gids = { "gidMappings", "gid_map", "newgidmap", "/etc/subgid" };

struct id_range {
	int64_t inside, outside, size;
};

static struct id_range read_range(const json_t *range)
{
	struct id_range r = { field_within(range, "containerID", 0, UINT32_MAX),
			      field_within(range, "hostID", 0, UINT32_MAX),
			      field_within(range, "size", 1, UINT32_MAX) };
	exit_on_error();
	return r;
}

/* For more than their own id, an ordinary user needs the set-user-id programs of the shadow suite. */
static void write_map(pid_t pid, const json_t *mappings, const struct id_kind *kind, int64_t own_id)
{
	size_t count = json_array_size(field_array(mappings, kind->key));
	exit_on_error();
	if (!count || count > RANGES_MAX)
		fatal("a new user namespace needs from 1 to %d %s", RANGES_MAX, kind->key);
	json_t *command = json_pack("[ss]", kind->mapper, text_of("%d", pid));
	const char *lines = "";
	bool only_own = count == 1;
	field_for_each(item, mappings, kind->key) {
		struct id_range r = read_range(item);
		only_own &= r.outside == own_id && r.size == 1;
		lines = text_of("%s%ld %ld %ld\n", lines, r.inside, r.outside, r.size);
		json_array_extend(command, json_pack("[sss]", text_of("%ld", r.inside),
						     text_of("%ld", r.outside), text_of("%ld", r.size)));
	}
	if (geteuid() && !only_own) {
		const char *fault = host_program_run(kind->mapper, field_strings(command, ""),
						     (const char **)environ, "", MAPPER_TIMEOUT_SECONDS);
		if (fault)
			fatal("cannot apply %s: they need %s, and ids that %s allots to you: %s", kind->key,
			      kind->mapper, kind->allotments, fault);
		return;
	}
	if (geteuid() && kind == &gids)
		host_file_write(text_of("/proc/%d/setgroups", pid), "deny");
	if (!host_file_write(text_of("/proc/%d/%s", pid, kind->file), lines))
		fatal("cannot apply %s: %m; the ranges must not overlap, and their host ids must exist",
		      kind->key);
}

static int open_namespace_of(pid_t pid)
{
	int userns = open(text_of("/proc/%d/ns/user", pid), O_RDONLY | O_CLOEXEC);
	if (userns < 0)
		fatal("cannot open the user namespace of process %d: %m", pid);
	return userns;
}

/* Only a process outside can write the maps, and only through one inside: a child that waits at a pipe. */
int userns_make(const json_t *mappings)
{
	int gate[2];
	if (pipe2(gate, O_CLOEXEC))
		fatal("cannot make a pipe: %m");
	pid_t child = HOST(clone, (long)(CLONE_NEWUSER | SIGCHLD), NULL, NULL, NULL, NULL);
	if (child < 0)
		fatal("cannot make a user namespace: %s; the host must allow them", strerror(-child));
	if (!child) {
		close(gate[1]);
		_exit(read(gate[0], &(char){ 0 }, 1) != 0);
	}
	write_map(child, mappings, &uids, geteuid());
	write_map(child, mappings, &gids, getegid());
	int userns = open_namespace_of(child);
	close(gate[0]);
	close(gate[1]);
	waitpid(child, NULL, 0);
	return userns;
}

/* A child makes it there, and puts it into the table of descriptors that the two share. */
int userns_make_network(int userns)
{
	int status, network = fcntl(userns, F_DUPFD_CLOEXEC, 0);
	pid_t child = HOST(clone, (long)(CLONE_FILES | SIGCHLD), NULL, NULL, NULL, NULL);
	if (!child) {
		bool made = !setns(userns, CLONE_NEWUSER) && !unshare(CLONE_NEWNET);
		int own = made ? open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC) : -1;
		int error = own < 0 || dup3(own, network, O_CLOEXEC) < 0 ? errno : 0;
		close(own);
		_exit(error);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
		fatal("cannot start a process to make a network namespace");
	if (status)
		fatal("cannot make a network namespace: %s", strerror(WEXITSTATUS(status)));
	return network;
}

static void need_mapped(const json_t *mappings, const struct id_kind *kind, int64_t id)
{
	field_for_each(item, mappings, kind->key) {
		struct id_range r = read_range(item);
		if (id >= r.inside && id < r.inside + r.size)
			return;
	}
	if (field_set(mappings, kind->key))
		fatal("process.user has the id %ld, which linux.%s lacks", id, kind->key);
}

json_t *userns_own_mappings(void)
{
	return json_pack("{s[{si sI si}] s[{si sI si}]}", uids.key, "containerID", 0, "hostID",
			 (json_int_t)geteuid(), "size", 1, gids.key, "containerID", 0, "hostID",
			 (json_int_t)getegid(), "size", 1);
}

static int make_for(const struct bundle *b, const json_t *mappings)
{
	need_mapped(mappings, &uids, b->process.uid);
	need_mapped(mappings, &gids, b->process.gid);
	return userns_make(mappings);
}

static int open_by_path(const char *path)
{
	int userns = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (userns < 0)
		fatal("cannot open the user namespace \"%s\": %m", path);
	if (ioctl(userns, NS_GET_NSTYPE) != CLONE_NEWUSER)
		fatal("\"%s\" is not a user namespace", path);
	return userns;
}

/* The one that a sandbox's jail was made in. */
static int open_around_jail(const struct record *r)
{
	AUTO_FD jail = open_namespace_of(r->sentry.pid);
	int userns = ioctl(jail, NS_GET_PARENT);
	if (userns < 0)
		fatal("cannot find the user namespace of %s: %m", r->sandbox);
	return userns;
}

static int open_wanted(const struct bundle *b, const struct record *r)
{
	const json_t *on_linux = field_object(b->config, "linux");
	if (b->user_path && *b->user_path)
		return open_by_path(b->user_path);
	if (b->user_path)
		return make_for(b, on_linux);
	if (field_set(on_linux, uids.key) || field_set(on_linux, gids.key))
		fatal("linux.uidMappings and linux.gidMappings need a user namespace in linux.namespaces");
	if (!geteuid())
		return open_namespace_of(getpid());
	return r->sentry.pid ? open_around_jail(r) : make_for(b, userns_own_mappings());
}

int userns_open(const struct bundle *b, const struct record *r)
{
	int wanted = open_wanted(b, r);
	AUTO_FD shared = r->sentry.pid ? open_around_jail(r) : -1;
	if (shared >= 0 && !same_open_file(wanted, shared))
		fatal("cannot join the network of %s without its user namespace: the two would share a "
		      "sentry",
		      r->sandbox);
	AUTO_FD own = open_namespace_of(getpid());
	if (!same_open_file(wanted, own))
		return wanted;
	close(wanted);
	return -1;
}

void userns_enter(int *userns)
{
	if (*userns < 0)
		return;
	if (setns(*userns, CLONE_NEWUSER))
		fatal("cannot enter the container's user namespace: %m");
	close(*userns);
	*userns = -1;
}

void userns_enter_as_member(int *userns)
{
	if (*userns >= 0) /* root's groups are not for the container */
		setgroups(0, NULL);
	userns_enter(userns);
	/* An id that is not mapped reads as 65534, which may be another's. Only a mapped one can be set. */
	struct stat own;
	AUTO_FD probe = memory_file("", 0);
	bool mapped = !fstat(probe, &own) && !fchown(probe, own.st_uid, own.st_gid);
	if (!mapped && (setresgid(0, 0, 0) || setresuid(0, 0, 0)))
		fatal("cannot become root in the container's user namespace: %m; map the ids 0");
	prctl(PR_SET_DUMPABLE, 1L); /* or it could not map the ids of its jail */
}

static void borrow_power(const struct record *r)
{
	if (!geteuid())
		return;
	int userns = open_namespace_of(r->proxy.pid);
	userns_enter(&userns);
	if (unshare(CLONE_NEWNS))
		fatal("cannot make a mount namespace: %m");
}

bool userns_fork(const struct record *r)
{
	int status;
	pid_t child = fork();
	if (!child) {
		borrow_power(r);
		return true;
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		fatal("cannot fork: %m");
	if (WIFSIGNALED(status))
		fatal("cannot set up %s: a child was killed by signal %d", r->id, WTERMSIG(status));
	if (status)
		exit(EXIT_FAILURE); /* it has said why */
	return false;
}
