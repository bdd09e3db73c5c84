/* Signal-driven I/O: O_ASYNC, F_SETOWN and F_SETSIG. It listens on f->waiters, so a type of file needs to
 * do nothing for it. Every function keeps the kernel lock, and returns 0 or a negative errno. */
#pragma once

#include "sentry/task.h"

int sigio_set_owner(struct task *t, struct file *f, struct f_owner_ex owner);
struct f_owner_ex sigio_owner(const struct task *t, const struct file *f);

/* The same, for an owner that is spelled as a process, or as the negative of a group. */
int sigio_set_owner_id(struct task *t, struct file *f, int id);
int sigio_owner_id(const struct task *t, const struct file *f);

int sigio_set_signal(struct file *f, uint32_t signo);

/* Turns O_ASYNC on or off; `fd` is what the signals will name. -ENOTTY if the file cannot signal. */
int sigio_enable(struct task *t, struct file *f, int fd, bool on);

/* Before a lease or F_NOTIFY: makes the caller the owner, unless there is one. */
int sigio_subscribe(struct task *t, struct file *f, int fd);
