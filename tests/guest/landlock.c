/* Landlock: a guest confines itself. */
#include <linux/landlock.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

#define RIGHT(name) LANDLOCK_ACCESS_FS_##name
enum { TRUNCATE = 1 << 14, IOCTL_DEV = 1 << 15, BIND = 1, CONNECT = 2, ABSTRACT_SOCKETS = 1, SIGNALS = 2 };

static int ruleset(uint64_t on_paths, uint64_t on_ports, uint64_t scopes)
{
	if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 6)
		test_skip("the host has no Landlock of version 6");
	const uint64_t handled[] = { on_paths, on_ports, scopes };
	return OK(syscall(SYS_landlock_create_ruleset, handled, sizeof handled, 0));
}

static long allow_fd(int set, int fd, uint64_t rights)
{
	return syscall(SYS_landlock_add_rule, set, 1, &(struct landlock_path_beneath_attr){ rights, fd }, 0);
}

static long allow(int set, const char *path, uint64_t rights)
{
	int fd = OK(open(path, O_PATH));
	long result = allow_fd(set, fd, rights);
	close(fd);
	return result;
}

static void enforce(int set)
{
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(syscall(SYS_landlock_restrict_self, set, 0));
}

/* Restrictions are for good, so they go in a child. */
#define CONFINED(set, ...) EQUAL(wait_for(SPAWN(enforce(set); __VA_ARGS__)), 0)

static pid_t start_reader_of_out(void)
{
	return SPAWN(FAILS(open("out/file", O_RDONLY), EACCES));
}

static pid_t start_sleeper(void)
{
	return SPAWN(pause());
}

static void make_two_folders(void)
{
	OK(mkdir("in", 0755));
	OK(mkdir("out", 0755));
	close(file_with("in/file", "in"));
	close(file_with("out/file", "out"));
}

TEST(bad_rulesets_and_rules_are_refused)
{
	int set = ruleset(RIGHT(READ_FILE) | RIGHT(READ_DIR), 0, 0);
	FAILS(syscall(SYS_landlock_create_ruleset, &(uint64_t){ 0 }, 8, 0), ENOMSG);
	FAILS(syscall(SYS_landlock_create_ruleset, &(uint64_t){ 1ULL << 63 }, 8, 0), EINVAL);
	FAILS(syscall(SYS_landlock_create_ruleset, &(uint64_t){ 1 }, 4, 0), EINVAL);
	FAILS(syscall(SYS_landlock_create_ruleset, NULL, 8, 0), EFAULT);
	close(file_with("file", ""));
	FAILS(allow(set, ".", 0), ENOMSG);
	FAILS(allow(set, ".", RIGHT(EXECUTE)), EINVAL);
	FAILS(allow(set, "file", RIGHT(READ_DIR)), EINVAL);
	FAILS(allow_fd(set, pipe_with(0).in, RIGHT(READ_FILE)), EBADFD);
	FAILS(allow(pipe_with(0).out, ".", RIGHT(READ_FILE)), EBADFD);
	give_up_root();
	FAILS(syscall(SYS_landlock_restrict_self, set, 0), EPERM);
}

TEST(files_are_reached_only_beneath_a_rule)
{
	make_two_folders();
	OK(symlink("../out/file", "in/link"));
	close(OK(open("/etc/passwd", O_RDONLY)));
	const uint64_t rights = RIGHT(READ_FILE) | RIGHT(WRITE_FILE) | RIGHT(READ_DIR);
	int set = ruleset(rights, 0, 0), before = OK(open("out/file", O_RDONLY));
	OK(allow(set, "in", rights));
	CONFINED(set, {
		OK(open("in/file", O_RDWR));
		OK(open("in", O_RDONLY));
		OK(open("out/file", O_PATH));
		FAILS(open("out/file", O_RDONLY), EACCES);
		FAILS(open("out/file", O_WRONLY), EACCES);
		FAILS(open("out", O_RDONLY), EACCES);
		FAILS(open("in/link", O_RDONLY), EACCES);
		FAILS(open("/etc/passwd", O_RDONLY), EACCES);
		FAILS(open(formatted("/proc/self/fd/%d", before), O_RDONLY), EACCES);
		OK(open(formatted("/proc/self/fd/%d", pipe_with(0).in), O_RDONLY));
		SAME_STRING(got(before), "out");
		EQUAL(wait_for(start_reader_of_out()), 0);
	});
}

TEST(each_change_to_a_folder_has_its_right)
{
	make_two_folders();
	OK(mkdir("out/folder", 0755));
	const uint64_t rights = RIGHT(MAKE_REG) | RIGHT(MAKE_DIR) | RIGHT(MAKE_SYM) | RIGHT(MAKE_FIFO) |
				RIGHT(REMOVE_FILE) | RIGHT(REMOVE_DIR);
	int set = ruleset(rights, 0, 0);
	OK(allow(set, "in", rights & ~RIGHT(MAKE_FIFO)));
	CONFINED(set, {
		FAILS(creat("out/new", 0644), EACCES);
		FAILS(mkdir("out/new", 0755), EACCES);
		FAILS(symlink("x", "out/new"), EACCES);
		FAILS(link("out/file", "out/new"), EACCES);
		FAILS(rename("out/file", "out/new"), EACCES);
		FAILS(unlink("out/file"), EACCES);
		FAILS(unlink("out/missing"), ENOENT);
		FAILS(rmdir("out/folder"), EACCES);
		FAILS(mkfifo("in/fifo", 0644), EACCES);
		OK(mkdir("in/folder", 0755));
		OK(rename("in/file", "in/new"));
		FAILS(rename("in/new", "in/folder/new"), EXDEV);
		OK(unlink("in/new"));
		OK(rmdir("in/folder"));
	});
}

TEST(a_file_cannot_gain_rights_by_moving)
{
	make_two_folders();
	const uint64_t moving = RIGHT(REFER) | RIGHT(MAKE_REG) | RIGHT(REMOVE_FILE);
	int set = ruleset(moving | RIGHT(READ_FILE), 0, 0);
	OK(allow(set, "in", moving | RIGHT(READ_FILE)));
	OK(allow(set, "out", moving));
	CONFINED(set, {
		FAILS(rename("out/file", "in/new"), EXDEV);
		FAILS(link("out/file", "in/new"), EXDEV);
		FAILS(renameat2(AT_FDCWD, "in/file", AT_FDCWD, "out/file", RENAME_EXCHANGE), EXDEV);
		OK(rename("in/file", "out/new"));
	});
}

TEST(truncation_and_ioctls_go_by_the_time_of_the_open)
{
	int set = ruleset(TRUNCATE | IOCTL_DEV, 0, 0), before = file_with("file", "text");
	CONFINED(set, {
		FAILS(truncate("file", 0), EACCES);
		FAILS(open("file", O_RDONLY | O_TRUNC), EACCES);
		FAILS(ftruncate(OK(open("file", O_RDWR)), 0), EACCES);
		OK(ftruncate(before, 0));
		int device = OK(open("/dev/null", O_RDWR));
		FAILS(ioctl(device, TIOCGWINSZ, &(struct winsize){ 0 }), EACCES);
		OK(ioctl(device, FIOCLEX));
	});
}

TEST(running_a_program_takes_a_right)
{
	CONFINED(ruleset(RIGHT(EXECUTE), 0, 0), FAILS(execl("/bin/true", "true", NULL), EACCES));
}

TEST(every_layer_must_agree)
{
	make_two_folders();
	int narrow = ruleset(RIGHT(READ_FILE), 0, 0), wide = ruleset(RIGHT(READ_FILE), 0, 0);
	OK(allow(narrow, "in", RIGHT(READ_FILE)));
	OK(allow(wide, "/", RIGHT(READ_FILE)));
	CONFINED(narrow, {
		OK(allow(narrow, "out", RIGHT(READ_FILE))); /* too late */
		for (int layers = 1; layers < 16; layers++)
			enforce(wide);
		FAILS(syscall(SYS_landlock_restrict_self, wide, 0), E2BIG);
		OK(open("in/file", O_RDONLY));
		FAILS(open("out/file", O_RDONLY), EACCES);
	});
}

ROOT_TEST(mounts_cannot_be_changed)
{
	OK(unshare(CLONE_NEWNS));
	OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	CONFINED(ruleset(RIGHT(READ_FILE), 0, 0), FAILS(mount("none", ".", "tmpfs", 0, NULL), EPERM));
}

TEST(tcp_ports_need_rules)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } }, any_port = address;
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), set = ruleset(0, BIND | CONNECT, 0);
	OK(bind(listener, &address, sizeof address));
	OK(getsockname(listener, &address, &(socklen_t){ sizeof address }));
	OK(listen(listener, 4));
	CONFINED(set, FAILS(connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address), EACCES));
	OK(syscall(SYS_landlock_add_rule, set, 2, (uint64_t[]){ CONNECT, ntohs(address.sin_port) }, 0));
	CONFINED(set, {
		OK(connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address));
		FAILS(bind(socket(AF_INET, SOCK_STREAM, 0), &any_port, sizeof any_port), EACCES);
		OK(bind(socket(AF_INET, SOCK_DGRAM, 0), &any_port, sizeof any_port));
	});
}

TEST(a_domain_cannot_reach_outside_its_scopes)
{
	struct sockaddr_un name = { AF_UNIX };
	socklen_t size = sizeof name;
	int listener = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	OK(bind(listener, &name, sizeof name.sun_family));
	OK(getsockname(listener, &name, &size));
	OK(listen(listener, 4));
	CONFINED(ruleset(0, 0, ABSTRACT_SOCKETS | SIGNALS), {
		FAILS(connect(socket(AF_UNIX, SOCK_STREAM, 0), &name, size), EPERM);
		FAILS(kill(getppid(), 0), EPERM);
		FAILS(ptrace(PTRACE_SEIZE, getppid(), 0, 0), EPERM);
		pid_t child = start_sleeper();
		OK(kill(child, SIGKILL));
		EQUAL(wait_for(child), 128 + SIGKILL);
	});
}

SANDBOX_TEST(no_security_module_labels_a_process)
{
	enum { NR_GET_SELF_ATTR = 459, NR_SET_SELF_ATTR, ATTR_CURRENT = 100 };
	uint64_t context[4] = { 110, 0, sizeof context };
	uint32_t size = sizeof context;
	FAILS(syscall(NR_GET_SELF_ATTR, 0, context, &size, 0), EINVAL);
	FAILS(syscall(NR_GET_SELF_ATTR, ATTR_CURRENT, context, &size, 0), EOPNOTSUPP);
	EQUAL(size, 0);
	FAILS(syscall(NR_SET_SELF_ATTR, ATTR_CURRENT, context, 8, 0), EINVAL);
	FAILS(syscall(NR_SET_SELF_ATTR, ATTR_CURRENT, context, sizeof context, 0), EOPNOTSUPP);
	SAME_STRING(got(OK(open("/sys/kernel/security/lsm", O_RDONLY))), "capability,landlock");
}

/* This is what bubblewrap's --disable-userns does. */
TEST(a_user_namespace_limits_those_below_it)
{
	char map[32];
	snprintf(map, sizeof map, "0 %u 1", geteuid());
	gid_t gid = getegid();
	if (unshare(CLONE_NEWUSER))
		test_skip("there are no user namespaces");
	put(OK(open("/proc/self/setgroups", O_WRONLY)), "deny");
	put(OK(open("/proc/self/uid_map", O_WRONLY)), map);
	snprintf(map, sizeof map, "0 %u 1", gid);
	put(OK(open("/proc/self/gid_map", O_WRONLY)), map);
	int limit = open("/proc/sys/user/max_user_namespaces", O_WRONLY);
	if (limit < 0 && errno == EROFS)
		test_skip("/proc/sys is read-only");
	put(OK(limit), "1");
	pid_t holder = SPAWN_ASLEEP(OK(unshare(CLONE_NEWUSER)); pause());
	FAILS(unshare(CLONE_NEWUSER), ENOSPC);
	OK(kill(holder, SIGKILL));
}
