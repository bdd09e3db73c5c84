/* User notification for the guest's seccomp filters: one guest answers the syscalls of another. */
#pragma once

#include <linux/seccomp.h>

#include "sentry/task.h"

/* Shared by one filter and one open file, and freed when both have gone. */
struct seccomp_listener;

/* Makes the open file of a listener that no filter has yet. NULL means ENOMEM. With `wait_killable`, only a
 * fatal signal interrupts a call that the supervisor has received. */
struct file *seccomp_listener_new(struct task *t, bool wait_killable);

/* A filter takes the listener of such a file, and later lets it go. The second accepts NULL. */
struct seccomp_listener *seccomp_listener_attach(struct file *f);
void seccomp_listener_detach(struct seccomp_listener *listener);

/* Its file, borrowed, or NULL if that has been closed. Accepts NULL. */
struct file *seccomp_listener_file(const struct seccomp_listener *listener);

/* Saves which listener a filter has, if any. A load passes NULL, and gets one that is attached, or NULL. */
struct snapshot;
struct seccomp_listener *seccomp_listener_snapshot(struct snapshot *s, struct seccomp_listener *listener);

/* Waits for the supervisor's answer. Returns whether the call is to run; if not, its result is in t->regs. */
bool seccomp_listener_ask(struct task *t, struct seccomp_listener *listener, const struct seccomp_data *call);
