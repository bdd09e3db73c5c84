/* kcmp: whether two tasks share a kernel object. */
#include <linux/kcmp.h>

#include "base/core.h"
#include "fs/epoll.h"
#include "fs/mount.h"
#include "sentry/ipc/sem.h"
#include "sentry/mm.h"
#include "syscalls/syscalls.h"

/* An object gets its place in the order when it is first compared. Unlike an address, that tells the guest
 * nothing of the heap, and lasts through a snapshot. */
static uint64_t settle(uint64_t *rank)
{
	*rank = *rank ?: unique_id();
	return *rank;
}

/* A task that has exited has none of these objects, which counts as 0. */
static uint64_t rank_of(const struct task *t, int type)
{
	switch (type) {
	case KCMP_VM:
		return t->mm ? t->mm->id : 0;
	case KCMP_FILES:
		return t->files ? settle(fd_table_rank(t->files)) : 0;
	case KCMP_FS:
		return t->fs ? settle(&t->fs->rank) : 0;
	case KCMP_SIGHAND:
		return t->process->sighand ? settle(&t->process->sighand->rank) : 0;
	case KCMP_IO: /* in Linux too, a task has no I/O context until it sets a priority */
		return t->sched.io_context;
	default:
		return sem_undo_id(t);
	}
}

static long compare(uint64_t first, uint64_t second)
{
	if (first == second)
		return 0;
	return first < second ? 1 : 2;
}

static long compare_files(struct file *first, struct file *second)
{
	return compare(settle(&first->rank), settle(&second->rank));
}

static struct file *file_of(const struct task *owner, uint64_t fd)
{
	return owner->files ? fd_table_peek(owner->files, (int)fd) : NULL;
}

static long compare_watched(struct file *f, const struct task *owner, struct kcmp_epoll_slot slot)
{
	struct file *epoll = file_of(owner, slot.efd);
	if (!f || !epoll)
		return -EBADF;
	if (!file_is_epoll(epoll))
		return -EINVAL;
	struct file *watched = epoll_target(epoll, (int)slot.tfd, slot.toff);
	return watched ? compare_files(f, watched) : -ENOENT;
}

long sys_kcmp(struct task *t, const struct sysargs *a)
{
	int type = arg_int(a, 2);
	struct kcmp_epoll_slot slot;
	if (type == KCMP_EPOLL_TFD && copy_in(t, &slot, arg_addr(a, 4), sizeof slot))
		return -EFAULT;
	const struct task *one = task_find(t, arg_int(a, 0)), *other = task_find(t, arg_int(a, 1));
	if (!one || !other)
		return -ESRCH;
	if (!task_may_inspect(t, one) || !task_may_inspect(t, other))
		return -EPERM;
	struct file *f = file_of(one, arg_ulong(a, 3)), *other_f = file_of(other, arg_ulong(a, 4));
	switch (type) {
	case KCMP_FILE:
		return f && other_f ? compare_files(f, other_f) : -EBADF;
	case KCMP_VM ... KCMP_SYSVSEM:
		return compare(rank_of(one, type), rank_of(other, type));
	case KCMP_EPOLL_TFD:
		return compare_watched(f, other, slot);
	default:
		report_unsupported(t, "kcmp type", (uint32_t)type);
		return -EINVAL;
	}
}
