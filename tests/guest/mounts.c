/* Mounts, each test in a mount namespace of its own. */
#include <linux/magic.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "tests/guest/mounts.h"

enum { NR_STATMOUNT = 457, NR_LISTMOUNT, STATX_UNIQUE_MOUNT_ID = 0x4000 };

ROOT_TEST(a_mount_covers_a_directory_until_it_is_removed)
{
	isolate();
	OK(mkdir("dir", 0755));
	put_file("dir/under", "");
	mount_tmp("dir", 0, "mode=0711,uid=5");
	CHECK(!exists("dir/under") && status_at("dir").st_mode == (S_IFDIR | 0711) &&
	      status_at("dir").st_uid == 5);
	EQUAL(status_at("dir/..").st_ino, status_at(".").st_ino);
	FAILS(rmdir("dir"), EBUSY);
	FAILS(rename("dir", "other"), EBUSY);
	int fd = OK(creat("dir/open", 0644));
	FAILS(rename("dir/open", "out"), EXDEV);
	FAILS(umount("dir"), EBUSY);
	OK(umount2("dir", MNT_DETACH));
	EQUAL(write(fd, "x", 1), 1);
	CHECK(exists("dir/under"));
	FAILS(umount("dir"), EINVAL);
}

ROOT_TEST(mounting_gets_its_errors)
{
	isolate();
	put_file("file", "");
	FAILS(mount("", ".", "no-such-type", 0, NULL), ENODEV);
	FAILS(mount("x", "file", "tmpfs", 0, NULL), ENOTDIR);
	FAILS(mount("x", ".", "tmpfs", 0, "size=lots"), EINVAL);
	FAILS(mount(NULL, "file", NULL, MS_REMOUNT, NULL), EINVAL);
	FAILS(mount(NULL, ".", NULL, MS_SHARED | MS_SLAVE, NULL), EINVAL);
	AS_NOBODY(FAILS(mount("x", ".", "tmpfs", 0, NULL), EPERM); FAILS(umount("."), EPERM);
		  FAILS(chroot("."), EPERM));
}

ROOT_TEST(a_small_tmpfs_fills_and_empties)
{
	static char block[16384];
	struct statfs st;
	isolate();
	mount_tmp("small", 0, "size=8k,nr_inodes=2");
	int fd = OK(creat("small/a", 0644));
	EQUAL(write(fd, block, sizeof block), 8192);
	FAILS(write(fd, block, 1), ENOSPC);
	EQUAL(pwrite(fd, block, 100, 0), 100);
	FAILS(creat("small/b", 0644), ENOSPC);
	OK(ftruncate(fd, 0));
	OK(statfs("small", &st));
	CHECK(st.f_type == TMPFS_MAGIC && st.f_blocks == 2 && st.f_bfree == 2);
	OK(mount(NULL, "small", NULL, MS_REMOUNT, "size=16k"));
	EQUAL(pwrite(fd, block, sizeof block, 0), sizeof block);
}

ROOT_TEST(space_set_aside_past_the_end_counts_against_the_size)
{
	enum { SIZE = 64 << 10 };
	isolate();
	mount_tmp("small", 0, "size=64k");
	int fd = OK(open("small/file", O_CREAT | O_RDWR, 0644));
	OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, SIZE));
	FAILS(fallocate(fd, FALLOC_FL_KEEP_SIZE, SIZE, SIZE), ENOSPC);
	EQUAL(pwrite(fd, "x", 1, 0), 1);
}

ROOT_TEST(flags_restrict_a_mount)
{
	struct statvfs st;
	isolate();
	mount_tmp("m", MS_NOEXEC | MS_NODEV | MS_NOSYMFOLLOW, NULL);
	int fd = OK(creat("m/file", 0755));
	OK(mknod("m/null", S_IFCHR | 0666, makedev(1, 3)));
	OK(symlink("file", "m/link"));
	FAILS(access("m/file", X_OK), EACCES);
	FAILS(open("m/null", O_RDONLY), EACCES);
	FAILS(open("m/link", O_RDONLY), ELOOP);
	FAILS(mount(NULL, "m", NULL, MS_REMOUNT | MS_RDONLY, NULL), EBUSY);
	OK(close(fd));
	change("m", MS_REMOUNT | MS_RDONLY);
	OK(statvfs("m", &st));
	EQUAL(st.f_flag & (ST_RDONLY | ST_NOEXEC), ST_RDONLY);
	OK(open("m/null", O_WRONLY));
	FAILS(open("m/file", O_WRONLY), EROFS);
	FAILS(chmod("m/file", 0), EROFS);
	FAILS(unlink("m/missing"), EROFS);
	FAILS(mkdir("m/file", 0755), EEXIST);
}

ROOT_TEST(a_read_updates_the_access_time_as_the_mount_says)
{
	const struct {
		unsigned long flag;
		bool first, second;
	} cases[] = { { MS_NOATIME }, { MS_RELATIME, true }, { MS_STRICTATIME, true, true } };
	isolate();
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		mount_tmp("m", cases[i].flag, NULL);
		put_file("m/file", "x");
		for (int round = 0; round < 2; round++) {
			time_t stamp = round ? status_at("m/file").st_ctime + 1000 : 1;
			OK(utimensat(AT_FDCWD, "m/file", (struct timespec[]){ { stamp }, { 2 } }, 0));
			text_of("m/file");
			EQUAL(status_at("m/file").st_atime != stamp,
			      round ? cases[i].second : cases[i].first);
		}
	}
}

ROOT_TEST(a_bind_mount_has_its_own_flags_and_children)
{
	isolate();
	OK(mkdir("from", 0755));
	mount_tmp("from/inner", 0, NULL);
	put_file("from/inner/file", "text");
	bind("from", "plain", 0);
	bind("from", "deep", MS_REC);
	CHECK(!exists("plain/inner/file") && exists("deep/inner/file"));
	change("plain", MS_REMOUNT | MS_BIND | MS_RDONLY);
	FAILS(creat("plain/new", 0644), EROFS);
	put_file("from/new", "");
	OK(mount("from/inner/file", "plain/new", NULL, MS_BIND, NULL));
	SAME_STRING(text_of("plain/new"), "text");
	change("from/inner", MS_UNBINDABLE);
	FAILS(mount("from/inner", "deep", NULL, MS_BIND, NULL), EINVAL);
}

ROOT_TEST(dot_dot_does_not_leave_a_bind_mount_for_a_directory_moved_out_of_it)
{
	isolate();
	OK(mkdir("from", 0755));
	OK(mkdir("from/dir", 0755));
	bind("from", "to", 0);
	int dir = OK(open("to/dir", O_PATH));
	OK(rename("from/dir", "outside"));
	FAILS(openat(dir, "..", O_PATH), ENOENT);
}

ROOT_TEST(a_mount_moves_but_not_into_itself)
{
	isolate();
	mount_tmp("from", 0, NULL);
	OK(mkdir("from/dir", 0755));
	OK(mkdir("to", 0755));
	FAILS(mount("from", "from/dir", NULL, MS_MOVE, NULL), ELOOP);
	OK(mount("from", "to", NULL, MS_MOVE, NULL));
	CHECK(exists("to/dir") && !exists("from/dir"));
}

ROOT_TEST(an_unused_mount_expires_at_the_second_asking)
{
	isolate();
	mount_tmp("m", 0, NULL);
	FAILS(umount2("m", MNT_EXPIRE), EAGAIN);
	CHECK(exists("m"));
	FAILS(umount2("m", MNT_EXPIRE), EAGAIN);
	OK(umount2("m", MNT_EXPIRE));
}

ROOT_TEST(mounts_reach_peers_and_slaves_but_not_masters)
{
	isolate();
	mount_tmp("first", 0, NULL);
	change("first", MS_SHARED);
	bind("first", "peer", 0);
	bind("first", "slave", 0);
	change("slave", MS_SLAVE);
	mount_tmp("peer/down", 0, NULL);
	put_file("peer/down/file", "");
	CHECK(exists("first/down/file") && exists("slave/down/file"));
	mount_tmp("slave/up", 0, NULL);
	put_file("slave/up/file", "");
	CHECK(!exists("first/up/file"));
	OK(umount("first/down"));
	CHECK(!exists("peer/down/file") && !exists("slave/down/file"));
}

ROOT_TEST(a_new_namespace_shares_only_what_is_shared)
{
	isolate();
	mount_tmp("shared", 0, NULL);
	change("shared", MS_SHARED);
	EQUAL(wait_for(SPAWN(OK(unshare(CLONE_NEWNS)); mount_tmp("own", 0, NULL); put_file("own/file", "");
			     mount_tmp("shared/m", 0, NULL); put_file("shared/m/file", ""))),
	      0);
	CHECK(!exists("own/file") && exists("shared/m/file"));
}

ROOT_TEST(a_user_namespace_cannot_undo_what_it_inherits)
{
	isolate();
	mount_tmp("m", MS_NOEXEC, NULL);
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS))
		test_skip("no user namespace here");
	FAILS(umount("m"), EINVAL);
	FAILS(mount(NULL, "m", NULL, MS_REMOUNT | MS_BIND, NULL), EPERM);
	FAILS(mount(".", "m", NULL, MS_BIND, NULL), EINVAL);
}

ROOT_TEST(a_locked_mount_is_not_left_out_of_a_copy_as_unbindable)
{
	isolate();
	OK(mkdir("tree", 0755));
	OK(mkdir("copy", 0755));
	mount_tmp("tree/cover", 0, NULL);
	OK(unshare(CLONE_NEWUSER | CLONE_NEWNS));
	change("tree/cover", MS_UNBINDABLE);
	FAILS(mount("tree", "copy", NULL, MS_BIND | MS_REC, NULL), EPERM);
}

ROOT_TEST(chroot_bounds_names_but_leaves_the_working_directory)
{
	char name[256];
	OK(mkdir("jail", 0755));
	put_file("jail/file", "inside");
	OK(chroot("jail"));
	SAME_STRING(text_of("/../file"), "inside");
	OK(syscall(SYS_getcwd, name, sizeof name));
	CHECK(!strncmp(name, "(unreachable)/", 14));
}

ROOT_TEST(pivot_root_swaps_the_root_and_the_old_one_can_go)
{
	isolate();
	mount_tmp("new", 0, NULL);
	put_file("new/file", "inside");
	OK(mkdir("new/dir", 0755));
	FAILS(syscall(SYS_pivot_root, "new/dir", "new/dir"), EINVAL);
	FAILS(syscall(SYS_pivot_root, "/", "new"), EBUSY);
	OK(chdir("new"));
	OK(syscall(SYS_pivot_root, ".", "."));
	OK(umount2(".", MNT_DETACH));
	SAME_STRING(text_of("/../file"), "inside");
	CHECK(!exists("/proc"));
}

ROOT_TEST(mountinfo_escapes_names)
{
	isolate();
	mount_tmp("a b", MS_NOSUID, NULL);
	CHECK(strstr(text_of("/proc/self/mountinfo"), "/top/a\\040b rw,nosuid,relatime - tmpfs scratch rw"));
}

ROOT_TEST(a_file_system_is_configured_mounted_and_moved_by_descriptor)
{
	struct statfs st;
	isolate();
	FAILS(fsopen("no-such-type", 0), ENODEV);
	int setup = OK(fsopen("tmpfs", 0));
	OK(fsconfig(setup, FSCONFIG_SET_STRING, "size", "8k", 0));
	FAILS(fsmount(setup, 0, 0), EINVAL);
	OK(fsconfig(setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
	int root = OK(fsmount(setup, 0, MOUNT_ATTR_NOEXEC));
	OK(mkdirat(root, "made-before", 0755));
	OK(mkdir("m", 0755));
	OK(move_mount(root, "", AT_FDCWD, "m", MOVE_MOUNT_F_EMPTY_PATH));
	OK(statfs("m/made-before", &st));
	CHECK(st.f_blocks == 2 && st.f_flags & ST_NOEXEC);
	setup = OK(fspick(AT_FDCWD, "m", 0));
	OK(fsconfig(setup, FSCONFIG_SET_FLAG, "ro", NULL, 0));
	OK(fsconfig(setup, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0));
	FAILS(rmdir("m/made-before"), EROFS);
}

ROOT_TEST(a_tree_is_cloned_and_restricted_before_it_is_attached)
{
	isolate();
	mount_tmp("from", 0, NULL);
	mount_tmp("from/inner", 0, NULL);
	int tree = OK(open_tree(AT_FDCWD, "from", OPEN_TREE_CLONE | AT_RECURSIVE));
	struct mount_attr attr = { .attr_set = MOUNT_ATTR_RDONLY };
	OK(mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr));
	OK(mkdir("to", 0755));
	OK(move_mount(tree, "", AT_FDCWD, "to", MOVE_MOUNT_F_EMPTY_PATH));
	put_file("from/inner/file", "");
	FAILS(unlink("to/inner/file"), EROFS);
}

ROOT_TEST(mounts_are_listed_and_described_by_id)
{
	enum { ASK_FOR_POINT = 0x10, POINT_OFFSET_AT = 108, STRINGS_AT = 512 };
	struct statx st;
	uint64_t ids[4];
	uint32_t answer[1024];
	isolate();
	mount_tmp("only", 0, NULL);
	OK(statx(AT_FDCWD, ".", 0, STATX_UNIQUE_MOUNT_ID, &st));
	uint64_t request[3] = { sizeof request, st.stx_mnt_id };
	long count = syscall(NR_LISTMOUNT, request, ids, 4, 0);
	if (count < 0 && errno == ENOSYS)
		test_skip("the host is too old");
	EQUAL(count, 1);
	request[1] = ids[0];
	request[2] = ASK_FOR_POINT;
	FAILS(syscall(NR_STATMOUNT, request, answer, STRINGS_AT, 0), EOVERFLOW);
	OK(syscall(NR_STATMOUNT, request, answer, sizeof answer, 0));
	SAME_STRING(strrchr((char *)answer + STRINGS_AT + answer[POINT_OFFSET_AT / sizeof *answer], '/'),
		    "/only");
}

TEST(sysfs_names_the_types)
{
	char name[64];
	long index = syscall(SYS_sysfs, 1, "tmpfs");
	if (index < 0 && errno == ENOSYS)
		test_skip("the host lacks it");
	OK(syscall(SYS_sysfs, 2, index, name));
	SAME_STRING(name, "tmpfs");
	FAILS(syscall(SYS_sysfs, 2, OK(syscall(SYS_sysfs, 3)), name), EINVAL);
}

ROOT_TEST(a_shared_mount_bound_inside_itself_gets_no_copy)
{
	isolate();
	change(".", MS_SHARED);
	bind(".", "inside", 0);
	change("inside", MS_SLAVE);
	OK(umount("inside"));
}

ROOT_TEST(a_mount_goes_beneath_another_or_joins_its_group)
{
	enum { MOVE_BENEATH = 0x200 };
	isolate();
	mount_tmp("upper", 0, NULL);
	mount_tmp("lower", 0, NULL);
	put_file("lower/file", "");
	if (move_mount(AT_FDCWD, "lower", AT_FDCWD, "upper", MOVE_BENEATH))
		test_skip("the host is too old");
	CHECK(!exists("upper/file"));
	OK(umount("upper"));
	CHECK(exists("upper/file"));
	bind("upper", "peer", 0);
	change("upper", MS_SHARED);
	OK(move_mount(AT_FDCWD, "upper", AT_FDCWD, "peer", MOVE_MOUNT_SET_GROUP));
	mount_tmp("upper/m", 0, NULL);
	EQUAL(status_at("peer/m").st_dev, status_at("upper/m").st_dev);
}

ROOT_TEST(a_propagated_mount_comes_and_goes_beneath_one_that_is_there)
{
	isolate();
	mount_tmp("first", 0, NULL);
	change("first", MS_SHARED);
	bind("first", "slave", 0);
	change("slave", MS_SLAVE);
	mount_tmp("slave/m", 0, NULL);
	put_file("slave/m/own", "");
	mount_tmp("first/m", 0, NULL);
	CHECK(exists("slave/m/own"));
	OK(umount("first/m"));
	OK(umount("slave/m"));
	FAILS(umount("slave/m"), EINVAL);
}

ROOT_TEST(mountinfo_names_the_place_of_a_mount_whose_source_is_removed)
{
	isolate();
	OK(mkdir("source", 0755));
	bind("source", "place", 0);
	OK(rmdir("source"));
	CHECK(strstr(text_of("/proc/self/mountinfo"), "/top/place rw"));
}

/* A search of all mounts for each group, and again for each child, would outlast the timeout. */
TEST_NEEDING(an_unmount_passes_down_a_long_chain_of_slaves, NEEDS_ROOT | NEEDS_SANDBOX)
{
	enum { COUNT = 1500 };
	char name[32], last[16] = "head";
	isolate();
	mount_tmp("head", 0, NULL);
	for (int i = 0; i < COUNT; i++) {
		snprintf(name, sizeof name, "head/%d", i);
		mount_tmp(name, 0, NULL);
	}
	change("head", MS_SHARED);
	for (int i = 0; i < COUNT; i++, strcpy(last, name)) {
		snprintf(name, sizeof name, "%d", i);
		bind(last, name, 0);
		change(name, MS_SLAVE);
		change(name, MS_SHARED);
	}
	mount_tmp("head/late", 0, NULL);
	put_file("head/late/file", "");
	snprintf(name, sizeof name, "%s/late/file", last);
	CHECK(exists(name));
	OK(umount2("head", MNT_DETACH));
	CHECK(!exists(name));
}

ROOT_TEST(epoll_reports_each_change_to_the_table_once)
{
	isolate();
	int epoll = OK(epoll_create1(0));
	struct epoll_event event = { EPOLLPRI };
	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, OK(open("/proc/self/mountinfo", O_RDONLY)), &event));
	EQUAL(epoll_wait(epoll, &event, 1, 0), 0);
	mount_tmp("dir", 0, NULL);
	EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
	EQUAL(event.events, EPOLLPRI | EPOLLERR);
	EQUAL(epoll_wait(epoll, &event, 1, 0), 0);
}

ROOT_TEST(another_namespace_is_listed_by_its_id)
{
	uint64_t ids[1000], request[4] = { sizeof request, UINT64_MAX };
	isolate();
	if (ioctl(OK(open("/proc/self/ns/mnt", O_RDONLY)), _IOR(0xb7, 5, uint64_t), &request[3]))
		test_skip("it needs Linux 6.11");
	isolate();
	long before = OK(syscall(NR_LISTMOUNT, request, ids, 1000, 0));
	mount_tmp("more", 0, NULL);
	EQUAL(syscall(NR_LISTMOUNT, request, ids, 1000, 0), before);
	request[1] = ids[0];
	OK(syscall(NR_STATMOUNT, request, ids, sizeof ids, 0));
	request[3] = 0;
	FAILS(syscall(NR_STATMOUNT, request, ids, sizeof ids, 0), ENOENT);
}

ROOT_TEST(a_bad_option_is_refused_as_it_is_set)
{
	int setup = fsopen("tmpfs", 0);
	if (setup < 0)
		test_skip("no mounting here");
	FAILS(fsconfig(setup, FSCONFIG_SET_FLAG, "no-such-option", NULL, 0), EINVAL);
	FAILS(fsconfig(setup, FSCONFIG_SET_STRING, "size", "lots", 0), EINVAL);
	FAILS(fsconfig(setup, FSCONFIG_SET_FD, "size", NULL, setup), EINVAL);
	OK(fsconfig(setup, FSCONFIG_SET_FD, "sync", NULL, setup));
	OK(fsconfig(setup, FSCONFIG_SET_STRING, "size", "1m", 0));
	OK(fsconfig(setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
}

ROOT_TEST(statmount_gives_the_options_one_by_one)
{
	enum { ASK_FOR_ARRAY = 0x400, MASK_AT = 2, COUNT_AT = 32, ARRAY_AT, STRINGS_AT = 512 };
	uint32_t answer[1024];
	struct statx status;
	isolate();
	mount_tmp("dir", 0, "size=8k,mode=700");
	OK(statx(AT_FDCWD, "dir", 0, STATX_UNIQUE_MOUNT_ID, &status));
	uint64_t request[3] = { sizeof request, status.stx_mnt_id, ASK_FOR_ARRAY };
	if (syscall(NR_STATMOUNT, request, answer, sizeof answer, 0) || answer[MASK_AT] != ASK_FOR_ARRAY)
		test_skip("it needs Linux 6.13");
	const char *first = (char *)answer + STRINGS_AT + answer[ARRAY_AT];
	CHECK(answer[COUNT_AT] >= 2);
	SAME_STRING(first, "size=8k");
	SAME_STRING(first + sizeof "size=8k", "mode=700");
}
