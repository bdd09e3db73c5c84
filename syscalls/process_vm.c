/* process_vm_readv and process_vm_writev: copies between the memory of two guest processes. */
#include "sentry/mm.h"
#include "syscalls/iovec.h"
#include "syscalls/syscalls.h"

/* Returns how many bytes moved between the two processes before a fault. */
static size_t move_bytes(struct task *t, struct mm *mm, struct iov *local, struct iov *remote, bool to_remote)
{
	char buffer[4 * PAGE_BYTES];
	size_t total = 0;
	while (local->size && remote->size && !t->caller.killed) {
		size_t step = MIN(MIN(sizeof buffer, local->size), remote->next->size), moved;
		if (to_remote)
			moved = mm_write(mm, remote->next->base, buffer, iov_gather(t, local, buffer, step));
		else
			moved = iov_scatter(t, local, buffer, mm_read(mm, buffer, remote->next->base, step));
		total += moved;
		if (moved < step || !step)
			break;
		iov_advance(remote, moved);
	}
	return total;
}

static long process_vm(struct task *t, const struct sysargs *a, bool to_remote)
{
	AUTO_IOV local = { 0 };
	AUTO_IOV remote = { 0 };
	if (report_unknown_flags(t, arg_ulong(a, 5), 0))
		return -EINVAL;
	int err = iov_import(t, &local, arg_addr(a, 1), arg_ulong(a, 2));
	if (!err && local.size)
		err = iov_import(t, &remote, arg_addr(a, 3), arg_ulong(a, 4));
	if (err || !remote.size)
		return err;
	struct task *target = task_find(t, arg_int(a, 0));
	if (!target || !target->mm)
		return -ESRCH;
	if (!task_may_inspect(t, target))
		return -EPERM;
	AUTO(mm) mm = mm_get(target->mm);
	return (long)move_bytes(t, mm, &local, &remote, to_remote) ?: -EFAULT;
}

long sys_process_vm_readv(struct task *t, const struct sysargs *a)
{
	return process_vm(t, a, false);
}

long sys_process_vm_writev(struct task *t, const struct sysargs *a)
{
	return process_vm(t, a, true);
}
