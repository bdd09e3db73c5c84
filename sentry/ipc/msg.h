/* The operations on System V message queues, for syscalls/sysv_ipc.c. */
#pragma once

#include "sentry/ipc/object.h"

extern const struct ipc_kind msg_kind;

/* As msgsnd and msgrcv, where `addr` is that of the type and the text that follows it. Each may sleep. */
int msg_send(struct task *t, int id, gaddr_t addr, size_t size, int flags);
ssize_t msg_receive(struct task *t, int id, gaddr_t addr, size_t size, long type, int flags);
