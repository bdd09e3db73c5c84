/* Finds out whether this host would give the stubs a seccomp listener. */
#include "host/config/platform.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "hostfilter/host.h"

static _Noreturn void try_listener(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	long listener = HOST(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
			     &(struct sock_fprog){ 1, &allow });
	_exit(listener < 0 ? (int)-listener : 0);
}

static int listener_error(void)
{
	/* With no filter above us, only the flag can be refused, and that comes before the bad pointer. */
	if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_DISABLED) {
		long err = HOST(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, NULL);
		return err == -EFAULT ? 0 : (int)-err;
	}
	int status = 0;
	pid_t pid = vfork();
	if (!pid)
		try_listener();
	if (pid > 0)
		host_wait4(pid, &status, 0, NULL);
	return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

const char *platform_choose(const char **reason)
{
	int err = listener_error();
	*reason = err == EBUSY ? "another supervisor holds this process's seccomp listener"
			       : "this host gives no seccomp listener";
	return err ? "ptrace" : "seccomp";
}
