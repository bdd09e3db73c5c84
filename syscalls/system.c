/* The syscalls about the system as a whole, such as uname, sysinfo, getrandom and syslog. */
#include <stdio.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "sentry/usage.h"
#include "sentry/uts.h"
#include "syscalls/iovec.h"
#include "syscalls/syscalls.h"

long sys_uname(struct task *t, const struct sysargs *a)
{
	struct utsname name = {
		.sysname = "Linux", .release = LINUX_RELEASE, .version = LINUX_BUILD, .machine = MACHINE_NAME
	};
	memcpy(name.nodename, t->ns.uts->hostname, sizeof name.nodename);
	memcpy(name.domainname, t->ns.uts->domainname, sizeof name.domainname);
	if (t->personality & UNAME26)
		snprintf(name.release, sizeof name.release, "2.6.%d%s", 60 + LINUX_MINOR,
			 strchr(LINUX_RELEASE, '-'));
	if ((t->personality & PER_MASK) == PER_LINUX32)
		uts_name_set(name.machine, MACHINE_NAME_32, strlen(MACHINE_NAME_32));
	return copy_out(t, arg_addr(a, 0), &name, sizeof name);
}

static long set_name(struct task *t, const struct sysargs *a, char *name)
{
	char text[UTS_NAME_MAX];
	uint32_t size = arg_uint(a, 1);
	if (!capable_in(t->caller.cred, t->ns.uts->owner, CAP_SYS_ADMIN))
		return -EPERM;
	if (size > sizeof text)
		return -EINVAL;
	if (copy_in(t, text, arg_addr(a, 0), size))
		return -EFAULT;
	uts_name_set(name, text, size);
	return 0;
}

long sys_sethostname(struct task *t, const struct sysargs *a)
{
	return set_name(t, a, t->ns.uts->hostname);
}

long sys_setdomainname(struct task *t, const struct sysargs *a)
{
	return set_name(t, a, t->ns.uts->domainname);
}

long sys_sysinfo(struct task *t, const struct sysargs *a)
{
	struct memory_usage memory = memory_usage(t->kernel);
	struct load load = load_average(t);
	struct sysinfo info;
	size_t running;
	memset(&info, 0, sizeof info); /* it has holes */
	info.uptime = (long)howmany(uptime_ns(), NS_PER_SEC);
	memcpy(info.loads, load.averages, sizeof info.loads);
	info.totalram = memory.total;
	info.freeram = memory.free;
	info.sharedram = memory.files;
	info.procs = count_tasks(t->kernel, pid_home(t->caller.tid), &running);
	info.mem_unit = 1;
	return copy_out(t, arg_addr(a, 0), &info, sizeof info);
}

static long fill_randomly(struct task *t, struct iov *iov)
{
	long total = 0;
	while (iov->size && !(total && caller_should_yield(&t->caller))) {
		char bytes[4 * PAGE_BYTES] __attribute__((uninitialized));
		ssize_t made = host_getrandom(bytes, MIN(iov->size, sizeof bytes));
		if (made < 0)
			return total ?: made;
		size_t given = iov_scatter(t, iov, bytes, made);
		total += (long)given;
		if (given < (size_t)made)
			return total ?: -EFAULT;
	}
	return total;
}

/* The host's generator is ready long before a sandbox starts, so the flags make no difference. */
long sys_getrandom(struct task *t, const struct sysargs *a)
{
	uint32_t flags = arg_uint(a, 2);
	if (report_unknown_flags(t, flags, GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE) ||
	    (flags & GRND_RANDOM && flags & GRND_INSECURE))
		return -EINVAL;
	AUTO_IOV iov = { 0 };
	if (iov_single(&iov, arg_addr(a, 0), MIN(arg_ulong(a, 1), TRANSFER_MAX)))
		return -EFAULT;
	iov_resume(t, &iov);
	return freeze_conclude_transfer(t, fill_randomly(t, &iov));
}

long sys_personality(struct task *t, const struct sysargs *a)
{
	uint32_t old = t->personality, wanted = arg_uint(a, 0);
	if (wanted != UINT32_MAX) {
		report_unknown_flags(t, wanted, PER_MASK | UNAME26 | STICKY_TIMEOUTS | ADDR_NO_RANDOMIZE);
		t->personality = wanted;
	}
	return old;
}

enum log_action {
	LOG_CLOSE,
	LOG_OPEN,
	LOG_READ,
	LOG_READ_ALL,
	LOG_READ_CLEAR,
	LOG_CLEAR,
	LOG_CONSOLE_OFF,
	LOG_CONSOLE_ON,
	LOG_CONSOLE_LEVEL,
	LOG_SIZE_UNREAD,
	LOG_SIZE_BUFFER,
};

/* This kernel logs nothing, and the host's log is not the guest's to see. */
long sys_syslog(struct task *t, const struct sysargs *a)
{
	enum { LOG_BYTES = 128 * 1024, LOG_LEVEL_MAX = 8 };
	uint32_t action = arg_uint(a, 0);
	int size = arg_int(a, 2);
	if (action != LOG_READ_ALL && action != LOG_SIZE_BUFFER && !capable(t->caller.cred, CAP_SYSLOG))
		return -EPERM;
	bool reads = action >= LOG_READ && action <= LOG_READ_CLEAR;
	if (action > LOG_SIZE_BUFFER || (reads && (!arg_addr(a, 1).raw || size < 0)) ||
	    (action == LOG_CONSOLE_LEVEL && (size < 1 || size > LOG_LEVEL_MAX)))
		return -EINVAL;
	while (action == LOG_READ && size)
		if (caller_sleep(&t->caller, FOREVER))
			return -ERESTARTSYS;
	return action == LOG_SIZE_BUFFER ? LOG_BYTES : 0;
}
