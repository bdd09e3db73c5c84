/* without FEATURE[,FEATURE...] COMMAND...: runs a command as if the host lacked those features. */
#include <err.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Newer than Debian 12's headers. */
enum { NR_FCHMODAT2 = 452, MEMFD_EXEC = 0x10 };
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)

#define IS(argument, value)                              \
	{                                                \
		argument, SCMP_CMP_MASKED_EQ, ~0U, value \
	}
#define HAS(argument, flag)                              \
	{                                                \
		argument, SCMP_CMP_MASKED_EQ, flag, flag \
	}

static const struct mask {
	const char *feature;
	int call;
	uint32_t action;
	struct scmp_arg_cmp when;
} masks[] = {
	/* What a container, a security module or a setting refuses. */
	{ "userns", SYS_clone, SCMP_ACT_ERRNO(EPERM), HAS(0, CLONE_NEWUSER) },
	{ "mounts", SYS_mount, SCMP_ACT_ERRNO(EACCES) }, /* inside a user namespace, as on Ubuntu 24.04 */
	{ "io_uring", SYS_io_uring_setup, SCMP_ACT_ERRNO(EPERM) },
	{ "process_vm", SYS_process_vm_readv, SCMP_ACT_ERRNO(EPERM) },
	{ "process_vm", SYS_process_vm_writev, SCMP_ACT_ERRNO(EPERM) },
	{ "ptrace", SYS_ptrace, SCMP_ACT_ERRNO(EPERM) },
	{ "pivot_root", SYS_pivot_root, SCMP_ACT_KILL_PROCESS }, /* as a systemd unit's filter may */
	{ "listener", SYS_acct, SCMP_ACT_NOTIFY },		 /* another supervisor has it */

	/* What an older host, or one built without it, does not know. */
	{ "seccomp", SYS_seccomp, SCMP_ACT_ERRNO(ENOSYS) },
	{ "notify", SYS_seccomp, SCMP_ACT_ERRNO(EINVAL), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) },
	{ "ring_restrictions", SYS_io_uring_register, SCMP_ACT_ERRNO(EINVAL) },
	{ "mount_setattr", SYS_mount_setattr, SCMP_ACT_ERRNO(ENOSYS) },
	{ "landlock", SYS_landlock_create_ruleset, SCMP_ACT_ERRNO(ENOSYS) },
	{ "populate", SYS_madvise, SCMP_ACT_ERRNO(EINVAL), IS(2, MADV_POPULATE_READ) },
	{ "populate", SYS_madvise, SCMP_ACT_ERRNO(EINVAL), IS(2, MADV_POPULATE_WRITE) },
	{ "memfd_exec", SYS_memfd_create, SCMP_ACT_ERRNO(EINVAL), HAS(1, MEMFD_EXEC) },
	{ "nowait", SYS_preadv2, SCMP_ACT_ERRNO(EOPNOTSUPP), HAS(5, RWF_NOWAIT) },
	{ "nowait", SYS_pwritev2, SCMP_ACT_ERRNO(EOPNOTSUPP), HAS(5, RWF_NOWAIT) },
	{ "sync_wake_up", SYS_ioctl, SCMP_ACT_ERRNO(EINVAL), IS(1, NOTIF_SET_FLAGS) },
	{ "fchmodat2", NR_FCHMODAT2, SCMP_ACT_ERRNO(ENOSYS) },
};

static void take_away(scmp_filter_ctx filter, const char *feature)
{
	bool known = false;
	for (const struct mask *mask = masks; mask < masks + sizeof masks / sizeof *masks; mask++) {
		if (strcmp(mask->feature, feature) != 0)
			continue;
		known = true;
		if (seccomp_rule_add_array(filter, mask->action, mask->call, !!mask->when.op, &mask->when))
			errx(2, "cannot mask %s", feature);
	}
	if (!known)
		errx(2, "no feature is named %s", feature);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: without FEATURE[,FEATURE...] COMMAND...");
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	bool listen = strstr(argv[1], "listener");
	for (const char *feature; (feature = strsep(&argv[1], ","));)
		take_away(filter, feature);
	if (seccomp_load(filter) || (listen && dup(seccomp_notify_fd(filter)) < 0))
		errx(2, "cannot load the filter");
	execvp(argv[2], argv + 2);
	err(2, "%s", argv[2]);
}
