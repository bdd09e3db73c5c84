/* Decodes the System V shared memory, semaphore and message syscalls for sentry/ipc. */
#include "common/heap.h"
#include "sentry/ipc/msg.h"
#include "sentry/ipc/namespace.h"
#include "sentry/ipc/sem.h"
#include "sentry/ipc/shm.h"
#include "syscalls/syscalls.h"

long sys_shmget(struct task *t, const struct sysargs *a)
{
	struct ipc_table *table = &t->ns.ipc->segments;
	key_t key = arg_int(a, 0);
	int flags = arg_int(a, 2);
	if (flags & SHM_HUGETLB && (key == IPC_PRIVATE || flags & IPC_CREAT)) {
		report_unsupported(t, "flags", SHM_HUGETLB);
		return -ENOMEM; /* as when no huge page is reserved */
	}
	return ipc_get(t, table, key, arg_ulong(a, 1), flags);
}

long sys_shmat(struct task *t, const struct sysargs *a)
{
	return shm_attach(t, arg_int(a, 0), arg_ulong(a, 1), arg_int(a, 2));
}

long sys_shmdt(struct task *t, const struct sysargs *a)
{
	return shm_detach(t, arg_ulong(a, 0));
}

long sys_shmctl(struct task *t, const struct sysargs *a)
{
	return shm_control(t, arg_int(a, 0), arg_int(a, 1), arg_addr(a, 2));
}

long sys_semget(struct task *t, const struct sysargs *a)
{
	int count = arg_int(a, 1);
	if (count < 0 || count > t->ns.ipc->set_size_max)
		return -EINVAL;
	return ipc_get(t, &t->ns.ipc->semaphores, arg_int(a, 0), count, arg_int(a, 2));
}

static long operate(struct task *t, const struct sysargs *a, gaddr_t timeout_addr)
{
	uint32_t count = arg_uint(a, 2);
	struct timespec timeout = { 0 };
	if (timeout_addr.raw && copy_in(t, &timeout, timeout_addr, sizeof timeout))
		return -EFAULT;
	if (count > (uint32_t)t->ns.ipc->operations_max)
		return -E2BIG;
	if (!count)
		return -EINVAL;
	AUTO_FREE struct sembuf *ops = kalloc_array(count, sizeof *ops);
	if (!ops)
		return -ENOMEM;
	if (copy_in(t, ops, arg_addr(a, 1), count * sizeof *ops))
		return -EFAULT;
	if (!timespec_valid(timeout))
		return -EINVAL;
	return sem_operate(t, arg_int(a, 0), ops, count,
			   timeout_addr.raw ? caller_deadline(&t->caller, timespec_to_ns(timeout)) : FOREVER);
}

long sys_semop(struct task *t, const struct sysargs *a)
{
	return operate(t, a, gaddr(0));
}

long sys_semtimedop(struct task *t, const struct sysargs *a)
{
	return operate(t, a, arg_addr(a, 3));
}

long sys_semctl(struct task *t, const struct sysargs *a)
{
	return sem_control(t, arg_int(a, 0), arg_int(a, 1), arg_int(a, 2), arg_ulong(a, 3));
}

long sys_msgget(struct task *t, const struct sysargs *a)
{
	return ipc_get(t, &t->ns.ipc->queues, arg_int(a, 0), 0, arg_int(a, 1));
}

long sys_msgsnd(struct task *t, const struct sysargs *a)
{
	return msg_send(t, arg_int(a, 0), arg_addr(a, 1), arg_ulong(a, 2), arg_int(a, 3));
}

long sys_msgrcv(struct task *t, const struct sysargs *a)
{
	return msg_receive(t, arg_int(a, 0), arg_addr(a, 1), arg_ulong(a, 2), arg_long(a, 3), arg_int(a, 4));
}

long sys_msgctl(struct task *t, const struct sysargs *a)
{
	return ipc_control(t, &t->ns.ipc->queues, arg_int(a, 0), arg_int(a, 1), arg_addr(a, 2));
}
