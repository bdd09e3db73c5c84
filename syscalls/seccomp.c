/* seccomp(2): copies in a guest's own filter, and passes it to sentry/seccomp.c. */
#include "sentry/seccomp.h"

#include "common/heap.h"
#include "sentry/seccomp_listener.h"
#include "syscalls/syscalls.h"

#define FILTER_FLAGS                                                                            \
	(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG | SECCOMP_FILTER_FLAG_SPEC_ALLOW | \
	 SECCOMP_FILTER_FLAG_TSYNC_ESRCH | SECCOMP_FILTER_FLAG_NEW_LISTENER |                   \
	 SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)

/* A result above 0 could be a thread or a descriptor, so a listener rules out the first. */
static bool flags_conflict(uint32_t flags)
{
	if (!(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER))
		return flags & SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
	return flags & SECCOMP_FILTER_FLAG_TSYNC && !(flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH);
}

static int attach(struct task *t, const struct sock_filter *code, size_t length, uint32_t flags)
{
	int result = seccomp_attach(t, code, length, flags & SECCOMP_FILTER_FLAG_TSYNC);
	return result > 0 && flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : result;
}

static int attach_with_listener(struct task *t, const struct sock_filter *code, size_t length, uint32_t flags)
{
	if (seccomp_has_listener(t))
		return -EBUSY;
	AUTO(file) f = seccomp_listener_new(t, flags & SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
	int fd = f ? fd_table_reserve(&t->caller, t->files, 0) : -ENOMEM;
	if (fd < 0)
		return fd;
	int err = attach(t, code, length, flags);
	if (!err)
		t->seccomp->listener = seccomp_listener_attach(f);
	fd_table_fill(t->files, fd, err ? NULL : f, true);
	return err ?: fd;
}

static long add_filter(struct task *t, uint32_t flags, gaddr_t addr)
{
	const struct cred *cred = t->caller.cred;
	struct sock_fprog program;
	if (report_unknown_flags(t, flags, FILTER_FLAGS) || flags_conflict(flags))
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
	if (err)
		return err;
	if (flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)
		return attach_with_listener(t, code, program.len, flags);
	return attach(t, code, program.len, flags);
}

static long action_available(struct task *t, gaddr_t addr)
{
	static const uint32_t actions[] = { SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD,
					    SECCOMP_RET_TRAP,	      SECCOMP_RET_ERRNO,
					    SECCOMP_RET_TRACE,	      SECCOMP_RET_LOG,
					    SECCOMP_RET_ALLOW,	      SECCOMP_RET_USER_NOTIF };
	uint32_t action;
	if (copy_in(t, &action, addr, sizeof action))
		return -EFAULT;
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		if (actions[i] == action)
			return 0;
	return -EOPNOTSUPP;
}

static long give_notification_sizes(struct task *t, gaddr_t addr)
{
	const struct seccomp_notif_sizes sizes = { sizeof(struct seccomp_notif),
						   sizeof(struct seccomp_notif_resp),
						   sizeof(struct seccomp_data) };
	return copy_out(t, addr, &sizes, sizeof sizes);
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
	case SECCOMP_GET_NOTIF_SIZES:
		return flags ? -EINVAL : give_notification_sizes(t, arg_addr(a, 2));
	default:
		report_unsupported(t, "seccomp operation", arg_uint(a, 0));
		return -EINVAL;
	}
}
