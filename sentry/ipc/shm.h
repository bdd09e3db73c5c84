/* The operations on System V shared memory, for syscalls/sysv_ipc.c. */
#pragma once

#include "sentry/ipc/object.h"

extern const struct ipc_kind shm_kind;

/* As shmat, shmdt and shmctl. Each may sleep. */
long shm_attach(struct task *t, int id, uint64_t addr, int flags);
int shm_detach(struct task *t, uint64_t addr);
long shm_control(struct task *t, int id, int command, gaddr_t addr);
