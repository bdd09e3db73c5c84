/* What Docker's default profile blocks, and what runc calls, for --record-seccomp. */
#include "host/seccomp/docker.h"

#include <sched.h>
#include <sys/personality.h>
#include <sys/socket.h>

#include "host/alloc.h"

#define NAMESPACE_FLAGS                                                                               \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
	 CLONE_NEWNET)
#define PERSONALITY_QUERY 0xffffffff

/* Each list has a space on both sides of every name. This one is of moby/profiles in May 2026. */
/* clang-format off */
static const char blocked[] =
	" _sysctl acct add_key afs_syscall bpf clock_settime create_module delete_module fanotify_init"
	" file_getattr file_setattr finit_module fsconfig fsmount fsopen fspick get_kernel_syms get_mempolicy"
	" getpmsg init_module io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp kexec_file_load"
	" kexec_load keyctl lookup_dcookie lsm_get_self_attr lsm_list_modules lsm_set_self_attr mbind"
	" migrate_pages mount mount_setattr move_mount move_pages nfsservctl open_by_handle_at open_tree"
	" open_tree_attr perf_event_open pidfd_getfd pivot_root process_madvise putpmsg query_module quotactl"
	" quotactl_fd reboot request_key security set_mempolicy set_mempolicy_home_node setdomainname"
	" sethostname setns settimeofday swapoff swapon sysfs syslog tuxcall umount2 unshare uprobe uselib"
	" userfaultfd ustat vhangup vserver ";

static const char needed[] =
	/* runc 1.1 to 1.4, from loading the profile to the exec. Without noNewPrivileges it loads it early. */
	" capget capset chdir close close_range epoll_ctl execve faccessat2 fchown fcntl fstat fstatfs getcwd"
	" getdents64 getpid getppid newfstatat openat openat2 prctl prlimit64 read setgid setgroups setuid"
	" statx write"
	/* Go's runtime, meanwhile. */
	" epoll_pwait exit_group futex gettid mmap rt_sigreturn sched_yield tgkill"
	/* The vDSO, on a host whose clock it cannot read. */
	" clock_getres clock_gettime getcpu getrandom gettimeofday time"
	/* The host, when a paused container goes on. */
	" restart_syscall ";
/* clang-format on */

static bool is_among(const char *names, unsigned number)
{
	return syscall_table[number].name && strstr(names, text_of(" %s ", syscall_table[number].name));
}

bool docker_blocks(unsigned number)
{
	return is_among(blocked, number);
}

bool container_needs(unsigned number)
{
	return is_among(needed, number);
}

static json_t *allow_if(const char *name, const char *comparison, json_int_t value)
{
	return json_pack("{s[s] ss s[{si sI ss}]}", "names", name, "action", "SCMP_ACT_ALLOW", "args",
			 "index", 0, "value", value, "op", comparison);
}

struct profile *docker_argument_rules(void)
{
	static const uint32_t personalities[] = { PER_LINUX, PER_LINUX32, UNAME26, UNAME26 | PER_LINUX32,
						  PERSONALITY_QUERY };
	/* A rule can test an argument only once, so it takes three to leave out two families. */
	json_t *rules = json_pack("[o o o o {s[s] ss si}]", allow_if("socket", "SCMP_CMP_LT", AF_ALG),
				  allow_if("socket", "SCMP_CMP_EQ", AF_NFC),
				  allow_if("socket", "SCMP_CMP_GT", AF_VSOCK),
				  allow_if("clone", "SCMP_CMP_MASKED_EQ", NAMESPACE_FLAGS), "names", "clone3",
				  "action", "SCMP_ACT_ERRNO", "errnoRet", ENOSYS);
	for (size_t i = 0; i < ARRAY_SIZE(personalities); i++)
		json_array_append_new(rules, allow_if("personality", "SCMP_CMP_EQ", personalities[i]));
	return profile_read(json_pack("{ss so}", "defaultAction", "SCMP_ACT_ERRNO", "syscalls", rules),
			    PROFILE_DOCKER);
}
