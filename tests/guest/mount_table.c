/* The table of mounts in /proc, and propagation at scale and across user namespaces. */
#include <poll.h>
#include <sys/epoll.h>

#include "tests/guest/mounts.h"

static int pending_changes(int fd)
{
	struct pollfd wanted = { fd, POLLPRI };
	OK(poll(&wanted, 1, 0));
	return wanted.revents;
}

ROOT_TEST(the_table_of_mounts_can_be_polled)
{
	isolate();
	int fd = OK(open("/proc/self/mountinfo", O_RDONLY));
	EQUAL(pending_changes(fd), 0);
	mount_tmp("dir", 0, NULL);
	EQUAL(pending_changes(fd), POLLPRI | POLLERR);
	EQUAL(pending_changes(fd), 0);
	change("dir", MS_REMOUNT | MS_BIND | MS_RDONLY);
	EQUAL(pending_changes(fd), POLLPRI | POLLERR);
	int queue = OK(epoll_create1(0));
	struct epoll_event event = { EPOLLIN | EPOLLET };
	OK(epoll_ctl(queue, EPOLL_CTL_ADD, fd, &event));
	EQUAL(epoll_wait(queue, &event, 1, 0), 1);
	EQUAL(epoll_wait(queue, &event, 1, 0), 0);
	pid_t child = SPAWN(OK(umount("dir")));
	EQUAL(epoll_wait(queue, &event, 1, -1), 1);
	EQUAL(wait_for(child), 0);
}

ROOT_TEST(the_table_of_mounts_shows_options)
{
	isolate();
	mount_tmp("dir", MS_SYNCHRONOUS, "gid=6,mode=711,size=1m,nr_inodes=50");
	CHECK(strstr(text_of("/proc/self/mountinfo"),
		     "scratch rw,sync,size=1024k,nr_inodes=50,mode=711,gid=6"));
	OK(mount(NULL, "dir", NULL, MS_REMOUNT, "size=2m"));
	CHECK(strstr(text_of("/proc/self/mounts"),
		     "tmpfs rw,relatime,size=2048k,nr_inodes=50,mode=711,gid=6"));
	int setup = OK(fspick(AT_FDCWD, "dir", 0));
	OK(fsconfig(setup, FSCONFIG_SET_FLAG, "lazytime", NULL, 0));
	OK(fsconfig(setup, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0));
	CHECK(strstr(text_of("/proc/self/mountinfo"), "scratch rw,lazytime,size=2048k"));
	OK(mount("pts", "dir", "devpts", 0, "gid=5,mode=620,ptmxmode=666"));
	CHECK(strstr(text_of("/proc/self/mountinfo"), "devpts pts rw,gid=5,mode=620,ptmxmode=666"));
}

static void make_peers(int count)
{
	mount_tmp("0", 0, NULL);
	OK(mkdir("0/point", 0755));
	change("0", MS_SHARED);
	for (int i = 1; i < count; i++)
		bind("0", formatted("%d", i), 0);
}

/* A search of every peer for each mount would outlast the timeout. */
TEST_NEEDING(many_peers_are_detached_at_once, NEEDS_ROOT | NEEDS_SANDBOX)
{
	isolate();
	mount_tmp("tree", 0, NULL);
	OK(chdir("tree"));
	make_peers(4900);
	bind("0", "../outside", 0);
	mount_tmp("0/point", 0, NULL);
	put_file("4899/point/file", "");
	OK(chdir(".."));
	CHECK(exists("outside/point/file"));
	OK(umount2("tree", MNT_DETACH));
	CHECK(!exists("outside/point/file"));
}

TEST_NEEDING(propagation_stays_within_the_limit_of_a_namespace, NEEDS_ROOT | NEEDS_SANDBOX)
{
	isolate();
	make_peers(4000);
	mount_tmp("0/point", 0, NULL);
	FAILS(mount("scratch", "0/point", "tmpfs", 0, NULL), ENOSPC);
}

ROOT_TEST(a_less_privileged_namespace_gets_locked_copies_and_hears_of_unmounts)
{
	int to_child[2], to_parent[2];
	char byte;
	isolate();
	mount_tmp("shared", 0, NULL);
	change("shared", MS_SHARED);
	mount_tmp("shared/early", 0, NULL);
	mount_tmp("shared/early/inner", 0, NULL);
	put_file("shared/early/file", "");
	mount_tmp("tree", 0, NULL);
	mount_tmp("tree/inner", 0, NULL);
	change("tree", MS_REMOUNT | MS_BIND | MS_RDONLY);
	OK(pipe(to_child));
	OK(pipe(to_parent));
	pid_t child = SPAWN(OK(unshare(CLONE_NEWUSER | CLONE_NEWNS)); OK(write(to_parent[1], "", 1));
			    OK(read(to_child[0], &byte, 1)); CHECK(!exists("shared/early/file"));
			    FAILS(mount(NULL, "shared/new", NULL, MS_REMOUNT | MS_BIND, NULL), EPERM);
			    FAILS(umount("shared/new/inner"), EINVAL); OK(umount2("shared/new", MNT_DETACH)));
	OK(close(to_parent[1]));
	OK(read(to_parent[0], &byte, 1));
	bind("tree", "shared/new", MS_REC);
	OK(umount2("shared/early", MNT_DETACH));
	OK(write(to_child[1], "", 1));
	EQUAL(wait_for(child), 0);
}
