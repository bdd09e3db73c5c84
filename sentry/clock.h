/* The wall, monotonic and CPU clocks that a guest can name, for the time and timer syscalls. */
#pragma once

#include "sentry/task.h"

struct guest_clock {
	enum { CLOCK_OF_HOST, CLOCK_OF_PROCESS, CLOCK_OF_THREAD } kind;
	clockid_t host;
	struct task *task; /* whose CPU time, or whose process's; a reference */
	bool user_only;
};

/* Returns 0 or -EINVAL. Those for timers also refuse a clock that cannot be waited on. */
int guest_clock_open(struct task *t, clockid_t id, struct guest_clock *out);
int guest_clock_open_for_timer(struct task *t, clockid_t id, struct guest_clock *out);
void guest_clock_close(struct guest_clock *clock);
#define AUTO_CLOCK __attribute__((cleanup(guest_clock_close))) struct guest_clock

/* Reading a thread's clock may drop the kernel lock. */
uint64_t guest_clock_read(const struct guest_clock *clock);

/* A deadline by which to look again at a clock that has `left_ns` to go. */
uint64_t guest_clock_deadline(const struct guest_clock *clock, uint64_t left_ns);
