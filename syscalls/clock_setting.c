/* Setting the clocks. They are the host's, so the guest may only ask, even with CAP_SYS_TIME. */
#include <sys/timex.h>

#include "sentry/clock.h"
#include "syscalls/syscalls.h"

long sys_settimeofday(struct task *t, const struct sysargs *a)
{
	struct timeval time = { 0 };
	if (arg_ulong(a, 0) && copy_in(t, &time, arg_addr(a, 0), sizeof time))
		return -EFAULT;
	return timeval_valid(time) ? -EPERM : -EINVAL;
}

long sys_clock_settime(struct task *t, const struct sysargs *a)
{
	uint64_t ns;
	if (arg_int(a, 0) > CLOCK_REALTIME)
		return -EINVAL;
	return copy_timespec_in(t, &ns, arg_addr(a, 1)) ?: -EPERM;
}

/* The host's NTP state is hidden: the guest is shown a clock that nobody has adjusted. */
static long adjust(struct task *t, clockid_t id, gaddr_t addr)
{
	enum { ERROR_LIMIT_US = 16000000, TOLERANCE = 500 << 16, TICK_US = 10000 };
	AUTO_CLOCK clock = { 0 };
	struct timex state;
	if (copy_in(t, &state, addr, sizeof state))
		return -EFAULT;
	if (id != CLOCK_REALTIME)
		return guest_clock_open(t, id, &clock) ?: -EOPNOTSUPP;
	if (state.modes && state.modes != ADJ_OFFSET_SS_READ)
		return -EPERM;
	state = (struct timex){ .modes = state.modes,
				.maxerror = ERROR_LIMIT_US,
				.esterror = ERROR_LIMIT_US,
				.status = STA_UNSYNC,
				.constant = 2,
				.precision = 1,
				.tolerance = TOLERANCE,
				.time = timeval_from_ns(clock_now(CLOCK_REALTIME)),
				.tick = TICK_US };
	return copy_out(t, addr, &state, sizeof state) ?: TIME_ERROR;
}

long sys_adjtimex(struct task *t, const struct sysargs *a)
{
	return adjust(t, CLOCK_REALTIME, arg_addr(a, 0));
}

long sys_clock_adjtime(struct task *t, const struct sysargs *a)
{
	return adjust(t, arg_int(a, 0), arg_addr(a, 1));
}
