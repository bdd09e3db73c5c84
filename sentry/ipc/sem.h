/* The operations on System V semaphores, for syscalls/sysv_ipc.c. */
#pragma once

#include "sentry/ipc/object.h"

extern const struct ipc_kind sem_kind;

/* As semtimedop, once the operations are copied in. May sleep. */
int sem_operate(struct task *t, int id, const struct sembuf *ops, size_t count, uint64_t deadline);

/* As semctl, where `arg` is the union semun. May drop the kernel lock. */
long sem_control(struct task *t, int id, int number, int command, uint64_t arg);

uint64_t sem_undo_id(const struct task *t); /* the same for tasks that share their adjustments; or 0 */
