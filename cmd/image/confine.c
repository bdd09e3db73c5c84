/* Confines the jobs of sentry-image. A call that is not listed here fails with ENOSYS. */
#include "cmd/image/confine.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/error.h"
#include "host/path.h"
#include "hostfilter/jail.h"

static const int basic_calls[] = {
	SCMP_SYS(read),	    SCMP_SYS(pread64),	       SCMP_SYS(preadv2),    SCMP_SYS(write),
	SCMP_SYS(pwrite64), SCMP_SYS(pwritev2),	       SCMP_SYS(lseek),	     SCMP_SYS(ftruncate),
	SCMP_SYS(close),    SCMP_SYS(recvmsg),	       SCMP_SYS(brk),	     SCMP_SYS(mmap),
	SCMP_SYS(mremap),   SCMP_SYS(munmap),	       SCMP_SYS(madvise),    SCMP_SYS(mprotect),
	SCMP_SYS(futex),    SCMP_SYS(getrandom),       SCMP_SYS(getpid),     SCMP_SYS(clock_gettime),
	SCMP_SYS(rseq),	    SCMP_SYS(rt_sigaction),    SCMP_SYS(exit),	     SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(fstat),    SCMP_SYS(set_robust_list), SCMP_SYS(exit_group), SCMP_SYS(restart_syscall),
};

static const int network_calls[] = {
	SCMP_SYS(connect),	SCMP_SYS(sendto),      SCMP_SYS(sendmsg),    SCMP_SYS(sendmmsg),
	SCMP_SYS(recvfrom),	SCMP_SYS(getsockname), SCMP_SYS(getsockopt), SCMP_SYS(getpeername),
	SCMP_SYS(setsockopt),	SCMP_SYS(shutdown),    SCMP_SYS(poll),	     SCMP_SYS(ppoll),
	SCMP_SYS(writev),	SCMP_SYS(pipe),	       SCMP_SYS(pipe2),	     SCMP_SYS(eventfd2),
	SCMP_SYS(newfstatat),	SCMP_SYS(uname),       SCMP_SYS(getdents64), SCMP_SYS(clock_nanosleep),
	SCMP_SYS(gettimeofday), SCMP_SYS(time),	       SCMP_SYS(getuid),     SCMP_SYS(geteuid),
	SCMP_SYS(getgid),	SCMP_SYS(getegid),
};

static const char *const system_paths[] = {
	"/usr/lib",
	"/usr/lib64",
	"/usr/share/ca-certificates",
	"/lib",
	"/lib64",
	"/etc/ld.so.cache",
	"/etc/nsswitch.conf",
	"/etc/resolv.conf",
	"/etc/hosts",
	"/etc/host.conf",
	"/etc/gai.conf",
	"/etc/ssl/certs",
	"/etc/ssl/openssl.cnf",
	NULL,
};

static int allow_all(scmp_filter_ctx filter, const int *calls, size_t count)
{
	int err = 0;
	for (size_t i = 0; i < count && !err; i++)
		err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	return err;
}

static int allow_when(scmp_filter_ctx filter, int call, unsigned argument, uint32_t mask, uint32_t value)
{
	return seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1,
				SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

/* No Unix socket can reach the user's services, and no file can be opened for writing. */
static int allow_network(scmp_filter_ctx filter)
{
	enum { SOCKET_TYPE_MASK = 0xf };
	const struct {
		int call;
		unsigned argument;
		uint32_t mask, value;
	} forms[] = {
		{ SCMP_SYS(socket), 0, ~0U, AF_INET },
		{ SCMP_SYS(socket), 0, ~0U, AF_INET6 },
		{ SCMP_SYS(socketpair), 1, SOCKET_TYPE_MASK, SOCK_STREAM },
		{ SCMP_SYS(openat), 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY },
		{ SCMP_SYS(ioctl), 1, ~0U, FIONREAD },
		{ SCMP_SYS(ioctl), 1, ~0U, FIONBIO },
		{ SCMP_SYS(fcntl), 1, ~0U, F_SETFL },
		{ SCMP_SYS(fcntl), 1, ~0U, F_SETFD },
	};
	int err = allow_all(filter, network_calls, ARRAY_SIZE(network_calls));
	for (size_t i = 0; i < ARRAY_SIZE(forms) && !err; i++)
		err = allow_when(filter, forms[i].call, forms[i].argument, forms[i].mask, forms[i].value);
	return err;
}

static int apply_filter(bool network)
{
	scmp_filter_ctx filter = must_have(seccomp_init(SCMP_ACT_ERRNO(ENOSYS)));
	int err = allow_all(filter, basic_calls, ARRAY_SIZE(basic_calls));
	err = err ?: allow_when(filter, SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD);
	err = err ?: allow_when(filter, SCMP_SYS(fcntl), 1, ~0U, F_GETFL);
	if (!err && network)
		err = allow_network(filter);
	err = err ?: seccomp_load(filter);
	seccomp_release(filter);
	return err ? error_set("cannot apply a seccomp filter: %s", strerror(-err)) : 0;
}

/* The user's variables may hold secrets. */
static void wipe_variables(bool but_proxies)
{
	char **kept = environ;
	for (char **variable = environ; variable && *variable; variable++) {
		const char *proxy = strcasestr(*variable, "_proxy=");
		if (but_proxies && proxy && proxy < strchr(*variable, '='))
			*kept++ = *variable;
		else
			explicit_bzero(*variable, strlen(*variable));
	}
	if (kept)
		*kept = NULL;
}

int confine_offline(void)
{
	wipe_variables(false);
	return apply_filter(false);
}

static void add_readable(struct jail *jail, const char *const *paths)
{
	for (; *paths; paths++) {
		const char *source = realpath(*paths, NULL);
		if (source)
			*APPEND(jail->paths, jail->count) =
				(struct jail_path){ source, JAIL_READ, S_ISDIR(path_mode(source, 0)) };
	}
}

/* On a host with no Landlock it can read what the user can, and still write nothing. */
int confine_to_network(const char *const *readable)
{
	struct jail jail = { JAIL_LANDLOCK, .keeps_network = true };
	add_readable(&jail, system_paths);
	add_readable(&jail, readable);
	int err = jail_enter(&jail);
	if (err && err != -ENOSYS && err != -EOPNOTSUPP)
		return error_set("cannot %s: %s", jail.failed_step, strerror(-err));
	wipe_variables(true);
	return apply_filter(true);
}
