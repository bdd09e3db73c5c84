/* Decodes the memory syscalls, such as mmap, mprotect, mlock and membarrier, for sentry/mm. */
#include <linux/membarrier.h>
#include <sys/sysmacros.h>

#include "fs/inode.h"
#include "sentry/lifecycle.h"
#include "sentry/mm.h"
#include "syscalls/iovec.h"
#include "syscalls/syscalls.h"
#include "syscalls/uring/ring.h"

enum { ABI_PROT_SEM = 8, ABI_MAP_ABOVE4G = 0x80, ABI_MEMBARRIER_CMD_GET_REGISTRATIONS = 1 << 9 };
#define MAP_PAGE_SIZES \
	(21 << MAP_HUGE_SHIFT | 30 << MAP_HUGE_SHIFT) /* MAP_UNINITIALIZED is one of these bits */
#define MAP_LEGACY_FLAGS                                                                                    \
	(MAP_SHARED | MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS | MAP_32BIT | MAP_GROWSDOWN | MAP_DENYWRITE | \
	 MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK |            \
	 MAP_HUGETLB | ABI_MAP_ABOVE4G | MAP_PAGE_SIZES)

static bool is_dev_zero(const struct file *f)
{
	return S_ISCHR(f->inode->mode) && f->inode->rdev == makedev(1, 5);
}

long sys_mmap(struct task *t, const struct sysargs *a)
{
	struct map_request r = { .addr = arg_ulong(a, 0),
				 .size = arg_ulong(a, 1),
				 .prot = arg_int(a, 2),
				 .flags = arg_int(a, 3),
				 .offset = arg_ulong(a, 5) };
	if (r.offset % PAGE_BYTES)
		return -EINVAL;
	AUTO(file) f = r.flags & MAP_ANONYMOUS ? NULL : fd_get(t, arg_int(a, 4));
	if (!f && !(r.flags & MAP_ANONYMOUS))
		return -EBADF;
	if (r.flags & MAP_HUGETLB) /* as on a host with none reserved */
		return f ? -EINVAL : -ENOMEM;
	int type = r.flags & MAP_TYPE;
	if (type != MAP_SHARED && type != MAP_PRIVATE && (type != MAP_SHARED_VALIDATE || !f))
		return -EINVAL;
	if (type == MAP_SHARED_VALIDATE && r.size && arg_ulong(a, 3) & ~(uint64_t)MAP_LEGACY_FLAGS)
		return -EOPNOTSUPP;
	if (r.flags & MAP_LOCKED && !t->process->rlimits[RLIMIT_MEMLOCK].rlim_cur &&
	    !capable(t->caller.cred, CAP_IPC_LOCK))
		return -EPERM;
	if (r.flags & ABI_MAP_ABOVE4G && !(r.flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) &&
	    r.addr <= UINT32_MAX)
		r.addr = 0;
	if (f && ring_of(f) && ring_place_mapping(ring_of(f), r.size, &r.offset))
		return -EINVAL;
	r.file = f;
	if (f && is_dev_zero(f) && f->readable) {
		r.file = NULL;
		r.never_writable = type != MAP_PRIVATE && !f->writable;
	}
	return r.never_writable && r.prot & PROT_WRITE ? -EACCES : mm_map(t, &r);
}

long sys_munmap(struct task *t, const struct sysargs *a)
{
	return mm_unmap(t, arg_ulong(a, 0), arg_ulong(a, 1));
}

long sys_brk(struct task *t, const struct sysargs *a)
{
	return mm_brk(t, arg_ulong(a, 0));
}

long sys_mprotect(struct task *t, const struct sysargs *a)
{
	if (arg_ulong(a, 2) & ~(uint64_t)(PROT_READ | PROT_WRITE | PROT_EXEC | ABI_PROT_SEM | PROT_GROWSDOWN))
		return -EINVAL;
	return mm_protect(t, arg_ulong(a, 0), arg_ulong(a, 1), arg_int(a, 2));
}

long sys_pkey_mprotect(struct task *t, const struct sysargs *a)
{
	return arg_int(a, 3) == -1 ? sys_mprotect(t, a) : -EINVAL;
}

long sys_mremap(struct task *t, const struct sysargs *a)
{
	if (report_unknown_flags(t, arg_ulong(a, 3), MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP))
		return -EINVAL;
	return mm_remap(t, arg_ulong(a, 0), arg_ulong(a, 1), arg_ulong(a, 2), arg_int(a, 3), arg_ulong(a, 4));
}

long sys_remap_file_pages(struct task *t, const struct sysargs *a)
{
	uint64_t addr = page_down(arg_ulong(a, 0)), size = page_down(arg_ulong(a, 1)), page = arg_ulong(a, 3);
	if (arg_ulong(a, 2) || addr + size <= addr || page > INT64_MAX / PAGE_BYTES)
		return -EINVAL;
	const struct vma *first = mm_find(t->mm, addr);
	if (!first || !(first->flags & VMA_SHARED))
		return -EINVAL;
	for (const struct vma *v = first; v->end < addr + size;) {
		v = mm_find(t->mm, v->end);
		if (!v || v->file != first->file || v->prot != first->prot || v->flags != first->flags)
			return -EINVAL;
	}
	AUTO(file) f = file_get(first->file);
	int flags = MAP_SHARED | MAP_FIXED | (first->flags & VMA_LOCKED ? MAP_LOCKED : 0);
	long mapped =
		mm_map(t, &(struct map_request){ addr, size, first->prot, flags, f, page * PAGE_BYTES });
	return MIN(mapped, 0);
}

long sys_madvise(struct task *t, const struct sysargs *a)
{
	return mm_advise(t, t->mm, arg_ulong(a, 0), arg_ulong(a, 1), arg_int(a, 2));
}

long sys_process_madvise(struct task *t, const struct sysargs *a)
{
	AUTO_IOV ranges = { 0 };
	int advice = arg_int(a, 3);
	if (report_unknown_flags(t, arg_uint(a, 4), 0))
		return -EINVAL;
	int err = iov_import(t, &ranges, arg_addr(a, 1), arg_ulong(a, 2));
	AUTO(file) f = fd_get(t, arg_int(a, 0));
	const struct pid *pid = f ? pidfd_pid(f) : NULL;
	if (err || !pid)
		return err ?: -EBADF;
	if (!pid->task || !pid->task->mm)
		return -ESRCH;
	if (!task_may_inspect(t, pid->task))
		return -EACCES;
	AUTO(mm) mm = mm_get(pid->task->mm);
	if (mm != t->mm && advice != MADV_COLD && advice != MADV_PAGEOUT && advice != MADV_WILLNEED)
		return -EINVAL;
	if (mm != t->mm && !capable(t->caller.cred, CAP_SYS_NICE))
		return -EPERM;
	size_t total = ranges.size;
	while (ranges.size && !(err = mm_advise(t, mm, ranges.next->base.raw, ranges.next->size, advice)))
		iov_advance(&ranges, ranges.next->size);
	return (long)(total - ranges.size) ?: err;
}

long sys_msync(struct task *t, const struct sysargs *a)
{
	int flags = arg_int(a, 2);
	if (report_unknown_flags(t, arg_uint(a, 2), MS_ASYNC | MS_INVALIDATE | MS_SYNC) ||
	    (flags & MS_ASYNC && flags & MS_SYNC))
		return -EINVAL;
	return mm_sync(t, arg_ulong(a, 0), arg_ulong(a, 1), flags);
}

long sys_mincore(struct task *t, const struct sysargs *a)
{
	return mm_mincore(t, arg_ulong(a, 0), arg_ulong(a, 1), arg_addr(a, 2));
}

long sys_mseal(struct task *t, const struct sysargs *a)
{
	return report_unknown_flags(t, arg_ulong(a, 2), 0) ? -EINVAL
							   : mm_seal(t, arg_ulong(a, 0), arg_ulong(a, 1));
}

long sys_mlock(struct task *t, const struct sysargs *a)
{
	return mm_lock(t, arg_ulong(a, 0), arg_ulong(a, 1), true, true);
}

long sys_mlock2(struct task *t, const struct sysargs *a)
{
	if (report_unknown_flags(t, arg_uint(a, 2), MLOCK_ONFAULT))
		return -EINVAL;
	return mm_lock(t, arg_ulong(a, 0), arg_ulong(a, 1), true, !arg_uint(a, 2));
}

long sys_munlock(struct task *t, const struct sysargs *a)
{
	return mm_lock(t, arg_ulong(a, 0), arg_ulong(a, 1), false, false);
}

long sys_mlockall(struct task *t, const struct sysargs *a)
{
	int flags = arg_int(a, 0);
	if (report_unknown_flags(t, arg_uint(a, 0), MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) ||
	    !(flags & ~MCL_ONFAULT))
		return -EINVAL;
	return mm_lock_all(t, flags);
}

long sys_munlockall(struct task *t, const struct sysargs *a)
{
	return mm_lock_all(t, 0);
}

long sys_membarrier(struct task *t, const struct sysargs *a)
{
	enum {
		BARRIERS = MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_GLOBAL_EXPEDITED |
			   MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
		REGISTRATIONS = (BARRIERS & ~MEMBARRIER_CMD_GLOBAL) << 1, /* each follows its barrier */
		GLOBAL = MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_GLOBAL_EXPEDITED,
	};
	int command = arg_int(a, 0);
	if (command == ABI_MEMBARRIER_CMD_GET_REGISTRATIONS && !arg_uint(a, 1))
		return t->mm->barriers;
	if (arg_uint(a, 1) || command & (command - 1) || command & ~(BARRIERS | REGISTRATIONS))
		return -EINVAL;
	if (command == MEMBARRIER_CMD_QUERY)
		return BARRIERS | REGISTRATIONS | ABI_MEMBARRIER_CMD_GET_REGISTRATIONS;
	if (command & REGISTRATIONS) {
		t->mm->barriers |= command;
		return 0;
	}
	if (!(command & GLOBAL) && !(t->mm->barriers & command << 1))
		return -EPERM;
	return tasks_barrier(t, command & GLOBAL ? NULL : t->mm);
}
