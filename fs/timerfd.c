/* Timers that are read as files. One that has expired is not started again until somebody looks at it,
 * so a short interval costs nothing while it is ignored. */
#include "fs/timerfd.h"

#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "common/heap.h"
#include "common/loop.h"
#include "fs/snapshot/snapshot.h"

#define ABI_TFD_IOC_SET_TICKS _IOW('T', 0, uint64_t)

#define NEVER ((int64_t)FOREVER)

struct timerfd {
	clockid_t clock;
	int flags;
	/* The deadline of the first expiry that `ticks` does not count, or NEVER. A time on the wall clock
	 * can lie before the monotonic clock's zero. */
	int64_t next;
	uint64_t interval_ns, ticks;
	struct timer timer;
	struct wait_queue waiters;
};

static void count_expiries(struct timerfd *tfd)
{
	int64_t now = (int64_t)monotonic_now();
	if (now < tfd->next)
		return;
	uint64_t late_ns = now - tfd->next, interval_ns = tfd->interval_ns;
	tfd->ticks += interval_ns ? 1 + late_ns / interval_ns : 1;
	tfd->next = interval_ns ? (int64_t)ns_add(now, interval_ns - late_ns % interval_ns) : NEVER;
}

static void on_expiry(struct timer *timer)
{
	struct timerfd *tfd = container_of(timer, struct timerfd, timer);
	count_expiries(tfd);
	wait_wake(&tfd->waiters, POLLIN);
}

static void clear_and_restart(struct timerfd *tfd)
{
	tfd->ticks = 0;
	if (tfd->next < NEVER)
		timer_start(&tfd->timer, MAX(tfd->next, 0));
	else
		timer_stop(&tfd->timer);
}

static ssize_t timerfd_read(struct caller *c, struct file *f, struct io *io)
{
	struct timerfd *tfd = f->data;
	if (io->size < sizeof tfd->ticks)
		return -EINVAL;
	for (count_expiries(tfd); !tfd->ticks; count_expiries(tfd)) {
		int err = io_wait(c, &tfd->waiters, io->nonblock);
		if (err)
			return err;
	}
	memcpy(io->buf, &tfd->ticks, sizeof tfd->ticks);
	clear_and_restart(tfd);
	return sizeof tfd->ticks;
}

static uint32_t timerfd_poll(struct caller *c, struct file *f)
{
	struct timerfd *tfd = f->data;
	count_expiries(tfd);
	return tfd->ticks ? POLLIN : 0;
}

static long timerfd_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	struct timerfd *tfd = f->data;
	uint64_t ticks;
	if (request != ABI_TFD_IOC_SET_TICKS)
		return -ENOTTY;
	if (caller_copy_in(c, &ticks, arg, sizeof ticks))
		return -EFAULT;
	if (!ticks)
		return -EINVAL;
	tfd->ticks = ticks;
	wait_wake(&tfd->waiters, POLLIN);
	return 0;
}

static struct itimerspec setting(struct timerfd *tfd)
{
	count_expiries(tfd);
	uint64_t left_ns = tfd->next < NEVER ? ns_until(tfd->next, monotonic_now()) ?: 1 : 0;
	return (struct itimerspec){ timespec_from_ns(tfd->interval_ns), timespec_from_ns(left_ns) };
}

static void timerfd_describe(struct caller *c, struct file *f, struct buffer *out)
{
	struct timerfd *tfd = f->data;
	struct itimerspec now = setting(tfd);
	buffer_printf(out, "clockid: %d\nticks: %lu\nsettime flags: 0%o\n", tfd->clock, tfd->ticks,
		      tfd->flags);
	buffer_printf(out, "it_value: (%ld, %ld)\nit_interval: (%ld, %ld)\n", now.it_value.tv_sec,
		      now.it_value.tv_nsec, now.it_interval.tv_sec, now.it_interval.tv_nsec);
}

static void timerfd_release(struct file *f)
{
	struct timerfd *tfd = f->data;
	timer_stop(&tfd->timer);
	kfree(tfd);
}

static const struct file_ops timerfd_ops = {
	.read = timerfd_read,
	.poll = timerfd_poll,
	.ioctl = timerfd_ioctl,
	.seek = file_seek_nowhere,
	.describe = timerfd_describe,
	.release = timerfd_release,
	.anon_name = "[timerfd]",
};

/* The clock that an alarm clock reads like. */
static clockid_t base_clock(clockid_t clock)
{
	return clock == CLOCK_REALTIME_ALARM   ? CLOCK_REALTIME
	       : clock == CLOCK_BOOTTIME_ALARM ? CLOCK_BOOTTIME
					       : clock;
}

int timerfd_new(struct caller *c, clockid_t clock, bool nonblock, struct file **out)
{
	clockid_t base = base_clock(clock);
	if (base != CLOCK_MONOTONIC && base != CLOCK_REALTIME && base != CLOCK_BOOTTIME)
		return -EINVAL;
	if (base != clock && !capable(c->cred, CAP_WAKE_ALARM))
		return -EPERM;
	AUTO_FREE struct timerfd *tfd = kalloc(sizeof *tfd);
	*out = tfd ? file_new_anon(c, &timerfd_ops, 0600, O_RDWR | (nonblock ? O_NONBLOCK : 0)) : NULL;
	if (!*out)
		return -ENOMEM;
	*tfd = (struct timerfd){ .clock = clock, .next = NEVER, .timer.fire = on_expiry };
	(*out)->waiters = &tfd->waiters;
	(*out)->data = steal(tfd);
	return 0;
}

int timerfd_get(struct file *f, struct itimerspec *out)
{
	if (f->ops != &timerfd_ops)
		return -EINVAL;
	*out = setting(f->data);
	return 0;
}

/* Unlike deadline_at, keeps a time in the past, which the intervals since then are counted from. */
static int64_t deadline_of(clockid_t clock, uint64_t when_ns)
{
	uint64_t late_ns = clock == CLOCK_MONOTONIC ? 0 : ns_until(clock_now(clock), when_ns);
	return (int64_t)(deadline_at(clock, when_ns) - late_ns);
}

int timerfd_arm(struct file *f, int flags, const struct itimerspec *want, struct itimerspec *old)
{
	if (timerfd_get(f, old))
		return -EINVAL;
	struct timerfd *tfd = f->data;
	uint64_t value_ns = timespec_to_ns(want->it_value);
	if (!value_ns)
		tfd->next = NEVER;
	else if (flags & TFD_TIMER_ABSTIME)
		tfd->next = deadline_of(base_clock(tfd->clock), value_ns);
	else
		tfd->next = (int64_t)deadline_after(value_ns);
	tfd->flags = flags;
	tfd->interval_ns = timespec_to_ns(want->it_interval);
	clear_and_restart(tfd);
	return 0;
}

/* A time that was set on the wall clock is saved as that, since the monotonic clock may come to differ. */
static void *snapshot_timerfd(struct snapshot *s, void *object)
{
	struct file *f = object;
	clockid_t clock = (clockid_t)snap_up_to(s, "clock", ((struct timerfd *)f->data)->clock, INT_MAX);
	if (s->loading)
		snapshot_try(s, timerfd_new(s->caller, clock, false, &f), "make a timer");
	struct timerfd *tfd = f->data;
	SNAP(s, "settime_flags", tfd->flags);
	SNAP_WITHIN(s, "interval_ns", tfd->interval_ns, 0, FOREVER);
	SNAP(s, "ticks", tfd->ticks);
	bool on_wall = tfd->flags & TFD_TIMER_ABSTIME && base_clock(clock) == CLOCK_REALTIME;
	int64_t lead = on_wall ? (int64_t)(clock_now(CLOCK_REALTIME) - monotonic_now()) : 0;
	SNAP_IF(s, "armed", tfd->next < NEVER) {
		int64_t expiry = (int64_t)snap_up_to(s, "expiry_ns", MAX(tfd->next + lead, 0), FOREVER);
		if (s->loading)
			tfd->next = expiry - lead;
	}
	if (s->loading && !tfd->ticks)
		clear_and_restart(tfd);
	return f;
}

SNAPSHOT_TYPE(file, timerfd, &timerfd_ops, snapshot_timerfd);
