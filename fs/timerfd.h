/* Timers that are read as files. Every function keeps the kernel lock. */
#pragma once

#include "fs/file.h"

/* Returns 0, -EINVAL or -EPERM for the clock, or -ENOMEM. */
int timerfd_new(struct caller *c, clockid_t clock, bool nonblock, struct file **out);

/* Each returns 0, or -EINVAL if `f` is no timer. `flags` are the TFD_TIMER_ ones. */
int timerfd_get(struct file *f, struct itimerspec *out);
int timerfd_arm(struct file *f, int flags, const struct itimerspec *want, struct itimerspec *old);
