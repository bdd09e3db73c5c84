/* User and group ids, capabilities, and what exec makes of them. */
#include <grp.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "tests/guest/proc_text.h"

#define BIT(cap) (1ULL << (cap))

static const char *uids(void)
{
	uid_t real, effective, saved;
	OK(getresuid(&real, &effective, &saved));
	EQUAL(getuid(), real);
	EQUAL(geteuid(), effective);
	return formatted("%d %d %d %d", real, effective, saved, setfsuid(-1));
}

static const char *gids(void)
{
	gid_t real, effective, saved;
	OK(getresgid(&real, &effective, &saved));
	EQUAL(getgid(), real);
	EQUAL(getegid(), effective);
	return formatted("%d %d %d %d", real, effective, saved, setfsgid(-1));
}

static long set_caps(uint32_t effective, uint32_t permitted, uint32_t inheritable)
{
	struct __user_cap_data_struct data[2] = { { effective, permitted, inheritable } };
	return syscall(SYS_capset, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3 }, data);
}

TEST(an_ordinary_user_cannot_become_another)
{
	give_up_root();
	uid_t other = getuid() + 1;
	FAILS(setuid(other), EPERM);
	FAILS(setreuid(-1, other), EPERM);
	FAILS(setresuid(-1, -1, other), EPERM);
	FAILS(setgid(getgid() + 1), EPERM);
	FAILS(setgroups(0, NULL), EPERM);
	FAILS(setuid(-1), EINVAL);
	setfsuid(other);
	EQUAL(setfsuid(-1), getuid());
	FAILS(getresuid(bad_address, bad_address, bad_address), EFAULT);
}

ROOT_TEST(setuid_as_root_is_for_good)
{
	OK(setgid(7));
	OK(setuid(5));
	SAME_STRING(uids(), "5 5 5 5");
	SAME_STRING(gids(), "7 7 7 7");
	EQUAL(own_caps("CapPrm"), 0);
	FAILS(setuid(0), EPERM);
	EQUAL(prctl(PR_GET_DUMPABLE), 0);
}

ROOT_TEST(an_ordinary_user_moves_among_three_ids)
{
	OK(setresgid(4, 5, 6));
	OK(setresuid(1, 2, 3));
	OK(setuid(3));
	SAME_STRING(uids(), "1 3 3 3");
	OK(setreuid(3, 1));
	SAME_STRING(uids(), "3 1 1 1");
	FAILS(setregid(6, -1), EPERM);
	OK(setregid(-1, 4));
	SAME_STRING(gids(), "4 4 6 4");
	EQUAL(setfsgid(6), 4);
	SAME_STRING(gids(), "4 4 6 6");
}

ROOT_TEST(effective_capabilities_follow_the_uids)
{
	uint64_t all = own_caps("CapEff");
	OK(seteuid(1));
	EQUAL(own_caps("CapEff"), 0);
	OK(seteuid(0));
	EQUAL(own_caps("CapEff"), all);
	EQUAL(setfsuid(1), 0);
	EQUAL(own_caps("CapEff") & (BIT(CAP_CHOWN) | BIT(CAP_SETUID)), BIT(CAP_SETUID));
	OK(prctl(PR_SET_KEEPCAPS, 1));
	OK(setuid(1));
	EQUAL(own_caps("CapPrm"), all);
}

ROOT_TEST(groups_come_back_sorted)
{
	gid_t groups[3] = { 9, 3, 5 };
	OK(setgroups(3, groups));
	EQUAL(getgroups(0, NULL), 3);
	FAILS(getgroups(2, groups), EINVAL);
	EQUAL(getgroups(3, groups), 3);
	CHECK(groups[0] == 3 && groups[1] == 5 && groups[2] == 9);
	SAME_STRING(field_of("/proc/self/status", "Groups"), "3 5 9 ");
	FAILS(syscall(SYS_setgroups, 65537, groups), EINVAL);
	FAILS(syscall(SYS_setgroups, 1, bad_address), EFAULT);
}

TEST(capget_names_its_version)
{
	struct __user_cap_header_struct header = { 0 };
	struct __user_cap_data_struct data[2];
	FAILS(syscall(SYS_capget, &header, data), EINVAL);
	EQUAL(header.version, _LINUX_CAPABILITY_VERSION_3);
	OK(syscall(SYS_capget, &header, data));
	EQUAL(data[0].effective | (uint64_t)data[1].effective << 32, own_caps("CapEff"));
	header.pid = -1;
	FAILS(syscall(SYS_capget, &header, data), EINVAL);
	header.pid = getppid();
	FAILS(syscall(SYS_capset, &header, data), EPERM);
}

ROOT_TEST(capabilities_only_shrink)
{
	OK(set_caps(BIT(CAP_SETPCAP), BIT(CAP_SETPCAP) | BIT(CAP_KILL), 0));
	FAILS(set_caps(0, BIT(CAP_CHOWN), 0), EPERM);
	FAILS(set_caps(BIT(CAP_KILL), BIT(CAP_SETPCAP), 0), EPERM);
	EQUAL(prctl(PR_CAPBSET_READ, CAP_KILL), 1);
	OK(prctl(PR_CAPBSET_DROP, CAP_KILL));
	EQUAL(prctl(PR_CAPBSET_READ, CAP_KILL), 0);
	FAILS(set_caps(0, BIT(CAP_KILL), BIT(CAP_KILL)), EPERM);
	FAILS(prctl(PR_CAPBSET_READ, 64), EINVAL);
}

ROOT_TEST(a_locked_securebit_stays)
{
	const int bits = SECBIT_NO_SETUID_FIXUP | SECBIT_NO_SETUID_FIXUP_LOCKED;
	OK(prctl(PR_SET_SECUREBITS, bits));
	FAILS(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP_LOCKED), EPERM);
	FAILS(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), EPERM);
	EQUAL(prctl(PR_GET_SECUREBITS), bits);
	OK(setuid(1));
	CHECK(own_caps("CapEff"));
}

/* Makes ./cat, which belongs to root. */
static void copy_cat(mode_t mode)
{
	struct statvfs status;
	OK(statvfs(".", &status));
	if (status.f_flag & (ST_NOSUID | ST_NOEXEC) || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0))
		test_skip("set-uid programs do not work here");
	int from = OK(open("/bin/cat", O_RDONLY)), to = OK(creat("cat", 0700));
	while (OK(sendfile(to, from, NULL, 1 << 20)))
		continue;
	OK(fchmod(to, mode));
	OK(close(to));
	OK(close(creat("status", 0600)));
	OK(chmod("status", 0666));
}

static const char *after_exec(const char *field)
{
	EQUAL(wait_for(SPAWN(OK(dup2(open("status", O_WRONLY | O_TRUNC), 1));
			     OK(execl("./cat", "cat", "/proc/self/status", NULL)))),
	      0);
	return field_of("status", field);
}

ROOT_TEST(a_set_uid_program_runs_as_its_owner)
{
	copy_cat(06755);
	become(5);
	SAME_STRING(after_exec("Uid"), "5\t0\t0\t0");
	SAME_STRING(after_exec("Gid"), "5\t0\t0\t0");
	EQUAL(strtoull(after_exec("CapEff"), NULL, 16), own_caps("CapBnd"));
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	SAME_STRING(after_exec("Uid"), "5\t5\t5\t5");
	SAME_STRING(after_exec("CapPrm"), "0000000000000000");
}

ROOT_TEST(only_ambient_capabilities_survive_exec)
{
	copy_cat(0755);
	OK(prctl(PR_SET_KEEPCAPS, 1));
	become(5);
	FAILS(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0), EPERM);
	OK(set_caps(0, BIT(CAP_KILL) | BIT(CAP_CHOWN), BIT(CAP_KILL)));
	OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
	EQUAL(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_KILL, 0, 0), 1);
	EQUAL(strtoull(after_exec("CapEff"), NULL, 16), BIT(CAP_KILL));
	OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0));
	EQUAL(strtoull(after_exec("CapEff"), NULL, 16), 0);
}

ROOT_TEST(root_is_ordinary_under_noroot)
{
	copy_cat(0755);
	OK(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT));
	SAME_STRING(after_exec("CapPrm"), "0000000000000000");
}

ROOT_TEST(a_file_can_grant_capabilities)
{
	struct vfs_cap_data caps = { VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE,
				     { { .permitted = BIT(CAP_KILL) } } };
	copy_cat(0755);
	if (setxattr("cat", "security.capability", &caps, sizeof caps, 0))
		test_skip("no file capabilities here");
	EQUAL(wait_for(SPAWN(become(5); EQUAL(strtoull(after_exec("CapEff"), NULL, 16), BIT(CAP_KILL)))), 0);
	OK(prctl(PR_CAPBSET_DROP, CAP_KILL));
	become(5);
	FAILS(execl("./cat", "cat", "/nonexistent", NULL), EPERM);
}

ROOT_TEST(changing_no_id_keeps_the_one_for_files)
{
	syscall(SYS_setfsuid, 1000);
	OK(setresuid(-1, -1, -1));
	EQUAL(syscall(SYS_setfsuid, -1), 1000);
}
