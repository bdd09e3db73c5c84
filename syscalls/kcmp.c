/* kcmp: whether two tasks share a kernel object. */
#include <linux/kcmp.h>

#include "fs/epoll.h"
#include "syscalls/syscalls.h"

/* Objects are ordered by a keyed scramble of their addresses, which tells the guest nothing of the heap. */
static uint64_t rank(const struct kernel *k, const void *object)
{
	uint64_t value = (uintptr_t)object ^ k->kcmp_key[0];
	value *= k->kcmp_key[1] | 1;
	return (value ^ value >> 32) * (k->kcmp_key[1] | 1);
}

static long compare(struct kernel *k, const void *first, const void *second)
{
	if (!k->kcmp_key[1])
		host_getrandom(k->kcmp_key, sizeof k->kcmp_key);
	return first == second ? 0 : rank(k, first) < rank(k, second) ? 1 : 2;
}

static struct file *file_of(const struct task *owner, uint64_t fd)
{
	return owner->files ? fd_table_peek(owner->files, (int)fd) : NULL;
}

static long compare_watched(struct kernel *k, const struct file *f, const struct task *owner,
			    struct kcmp_epoll_slot slot)
{
	struct file *epoll = file_of(owner, slot.efd);
	if (!f || !epoll)
		return -EBADF;
	if (!file_is_epoll(epoll))
		return -EINVAL;
	const struct file *watched = epoll_target(epoll, (int)slot.tfd, slot.toff);
	return watched ? compare(k, f, watched) : -ENOENT;
}

long sys_kcmp(struct task *t, const struct sysargs *a)
{
	struct kernel *k = t->kernel;
	int type = arg_int(a, 2);
	struct kcmp_epoll_slot slot;
	if (type == KCMP_EPOLL_TFD && copy_in(t, &slot, arg_addr(a, 4), sizeof slot))
		return -EFAULT;
	const struct task *one = task_find(t, arg_int(a, 0)), *other = task_find(t, arg_int(a, 1));
	if (!one || !other)
		return -ESRCH;
	if (!task_may_inspect(t, one) || !task_may_inspect(t, other))
		return -EPERM;
	const struct file *f = file_of(one, arg_ulong(a, 3)), *other_f = file_of(other, arg_ulong(a, 4));
	switch (type) {
	case KCMP_FILE:
		return f && other_f ? compare(k, f, other_f) : -EBADF;
	case KCMP_VM:
		return compare(k, one->mm, other->mm);
	case KCMP_FILES:
		return compare(k, one->files, other->files);
	case KCMP_FS:
		return compare(k, one->fs, other->fs);
	case KCMP_SIGHAND:
		return compare(k, one->process->sighand, other->process->sighand);
	case KCMP_IO: /* in Linux too, a task has no I/O context until it sets a priority */
		return compare(k, (void *)one->sched.io_context, (void *)other->sched.io_context);
	case KCMP_SYSVSEM:
		return compare(k, one->sem_undo, other->sem_undo);
	case KCMP_EPOLL_TFD:
		return compare_watched(k, f, other, slot);
	default:
		report_unsupported(t, "kcmp type", (uint32_t)type);
		return -EINVAL;
	}
}
