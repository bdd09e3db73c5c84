/* seccomp(2): copies in a guest's own filter, and passes it to sentry/seccomp.c. */
#include "sentry/seccomp.h"

#include "common/heap.h"
#include "syscalls/syscalls.h"

#define FILTER_FLAGS                                                                            \
	(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG | SECCOMP_FILTER_FLAG_SPEC_ALLOW | \
	 SECCOMP_FILTER_FLAG_TSYNC_ESRCH)

static long add_filter(struct task *t, uint32_t flags, gaddr_t addr)
{
	const struct cred *cred = t->caller.cred;
	struct sock_fprog program;
	if (report_unknown_flags(t, flags, FILTER_FLAGS))
		return -EINVAL;
	if (copy_in(t, &program, addr, sizeof program))
		return -EFAULT;
	if (!program.len || program.len > BPF_MAXINSNS)
		return -EINVAL;
	if (!t->no_new_privs && !capable_in(cred, cred->ns, CAP_SYS_ADMIN))
		return -EACCES;
	if (!program.filter)
		return -EINVAL;
	AUTO_FREE struct sock_filter *code = kalloc_array(program.len, sizeof *code);
	int err = code ? copy_in(t, code, gaddr((uintptr_t)program.filter), program.len * sizeof *code)
		       : -ENOMEM;
	err = err ?: seccomp_attach(t, code, program.len, flags & SECCOMP_FILTER_FLAG_TSYNC);
	return err > 0 && flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : err;
}

static long action_available(struct task *t, gaddr_t addr)
{
	static const uint32_t actions[] = { SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD,
					    SECCOMP_RET_TRAP,	      SECCOMP_RET_ERRNO,
					    SECCOMP_RET_TRACE,	      SECCOMP_RET_LOG,
					    SECCOMP_RET_ALLOW };
	uint32_t action;
	if (copy_in(t, &action, addr, sizeof action))
		return -EFAULT;
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		if (actions[i] == action)
			return 0;
	return -EOPNOTSUPP;
}

long sys_seccomp(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 1);
	switch (arg_uint(a, 0)) {
	case SECCOMP_SET_MODE_STRICT:
		return flags || arg_ulong(a, 2) ? -EINVAL : seccomp_enter_strict(t);
	case SECCOMP_SET_MODE_FILTER:
		return add_filter(t, flags, arg_addr(a, 2));
	case SECCOMP_GET_ACTION_AVAIL:
		return flags ? -EINVAL : action_available(t, arg_addr(a, 2));
	default:
		report_unsupported(t, "seccomp operation", arg_uint(a, 0));
		return -EINVAL;
	}
}
