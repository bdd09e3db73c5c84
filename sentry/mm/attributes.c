/* Changes the attributes of mapped ranges, for mprotect, madvise, mlock, mseal and msync. */
#include "fs/vfs.h"
#include "sentry/mm/restored.h"
#include "sentry/mm/vma.h"

/* Whole pages from an aligned address. Returns 0, -EINVAL, or `wrap_error` if the range wraps. */
static int range_end(uint64_t addr, uint64_t size, int wrap_error, uint64_t *end)
{
	*end = addr + page_up(size);
	if (addr % PAGE_BYTES)
		return -EINVAL;
	return size && *end <= addr ? wrap_error : 0;
}

static int change_flags(struct mm *mm, uint64_t start, uint64_t end, uint32_t set, uint32_t clear)
{
	if (vma_isolate(mm, start, end))
		return -ENOMEM;
	vma_for_each(v, mm, start, end)
		v->flags = (v->flags & ~clear) | set;
	vma_merge_range(mm, start, end);
	return 0;
}

static int advise_host(struct mm *mm, uint64_t start, uint64_t end, int advice)
{
	space_begin(mm->space);
	space_advise(mm->space, start, end - start, advice);
	return (int)space_commit(mm->space);
}

static int check_protection(struct task *t, const struct vma *v, int prot, uint64_t size)
{
	if (v->flags & VMA_SEALED)
		return -EPERM;
	if ((prot & PROT_WRITE && !(v->flags & VMA_MAY_WRITE)) ||
	    (prot & PROT_EXEC && v->flags & VMA_NO_EXEC) || mm_refuses_exec_gain(t, v->prot, prot))
		return -EACCES;
	/* As in Linux, only RLIMIT_DATA can refuse memory that is mapped already. */
	struct vma before = { .prot = v->prot, .flags = v->flags & ~VMA_LOCKED }, after = before;
	after.prot = prot;
	return mm_may_grow(t, &after, size) && !mm_may_grow(t, &before, size) ? -ENOMEM : 0;
}

int mm_protect(struct task *t, uint64_t addr, uint64_t size, int prot)
{
	struct mm *mm = t->mm;
	uint64_t end;
	int err = range_end(addr, size, -ENOMEM, &end);
	if (err || !size)
		return err;
	WITH_MUTEX(&mm->lock);
	if (prot & PROT_GROWSDOWN) {
		const struct vma *stack = vma_after(mm, addr);
		if (!stack || vma_start(stack) >= end)
			return -ENOMEM;
		if (!(stack->flags & VMA_STACK))
			return -EINVAL;
		addr = vma_start(stack);
	}
	prot &= PROT_READ | PROT_WRITE | PROT_EXEC;

	/* Linux changes what lies before the first hole or refusal. */
	uint64_t reached = vma_run_end(mm, addr, end);
	err = reached < end ? -ENOMEM : 0;
	bool changes = false;
	vma_for_each(v, mm, addr, reached) {
		uint64_t from = MAX(vma_start(v), addr);
		int refusal = check_protection(t, v, prot, MIN(v->end, end) - from);
		if (refusal) {
			reached = from;
			err = refusal;
			break;
		}
		changes |= v->prot != prot;
	}
	if (!changes || reached == addr)
		return err;
	if (vma_isolate(mm, addr, reached))
		return -ENOMEM;
	int failure = mm_change_host(mm, addr, reached - addr, prot);
	vma_for_each(v, mm, addr, failure ? addr : reached)
		vma_set_prot(v, prot);
	vma_merge_range(mm, addr, reached);
	return failure ?: err;
}

/* The advice that is understood. The host gets it too if `to_host`, and then judges each mapping. */
static const struct advice {
	bool known, to_host, discards;
	uint32_t set, clear;
} advices[] = {
	[MADV_NORMAL] = { true },
	[MADV_RANDOM] = { true },
	[MADV_SEQUENTIAL] = { true },
	[MADV_WILLNEED] = { true },
	[MADV_DONTDUMP] = { true, true, .set = VMA_DONT_DUMP },
	[MADV_DODUMP] = { true, true, .clear = VMA_DONT_DUMP },
	[MADV_COLD] = { true },
	[MADV_PAGEOUT] = { true },
	[MADV_REMOVE] = { true, .discards = true },
	[MADV_DONTNEED] = { true, true, .discards = true },
	[MADV_DONTNEED_LOCKED] = { true, true, .discards = true },
	[MADV_FREE] = { true, true, .discards = true },
	[MADV_HUGEPAGE] = { true, true },
	[MADV_NOHUGEPAGE] = { true, true },
	[MADV_POPULATE_READ] = { true, true },
	[MADV_POPULATE_WRITE] = { true, true },
	[MADV_DONTFORK] = { true, true, .set = VMA_DONT_FORK },
	[MADV_DOFORK] = { true, true, .clear = VMA_DONT_FORK },
	[MADV_WIPEONFORK] = { true, true, .set = VMA_WIPE_ON_FORK },
	[MADV_KEEPONFORK] = { true, true, .clear = VMA_WIPE_ON_FORK },
};

static int check_advice(const struct vma *v, int advice)
{
	bool frees = advices[advice].discards || advice == MADV_COLD || advice == MADV_PAGEOUT;
	if (v->flags & VMA_LOCKED && frees && advice != MADV_DONTNEED_LOCKED)
		return -EINVAL;
	if (v->flags & VMA_SEALED && advices[advice].discards && !v->file && !(v->prot & PROT_WRITE))
		return -EPERM;
	if (advice == MADV_WIPEONFORK && v->file)
		return -EINVAL;
	if (advice != MADV_REMOVE)
		return 0;
	if (!v->file)
		return -EINVAL;
	return v->flags & VMA_SHARED && v->flags & VMA_MAY_WRITE ? 0 : -EACCES;
}

/* Calls `act` on each part of a shared file that the range maps, with no lock held. */
static int for_shared_files(struct task *t, struct mm *mm, uint64_t addr, uint64_t end,
			    int (*act)(struct caller *c, struct file *f, off_t offset, off_t size))
{
	int err = 0;
	for (const struct vma *v; !err && (v = vma_after(mm, addr)) && MAX(vma_start(v), addr) < end;) {
		uint64_t from = MAX(vma_start(v), addr);
		addr = MIN(v->end, end);
		if (!(v->flags & VMA_SHARED))
			continue;
		AUTO(file) f = file_get(v->file);
		err = act(&t->caller, f, (off_t)(v->offset + from - vma_start(v)), (off_t)(addr - from));
	}
	return err;
}

static int punch_hole(struct caller *c, struct file *f, off_t offset, off_t size)
{
	return file_allocate(c, f, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

static int apply_advice(struct task *t, struct mm *mm, uint64_t addr, uint64_t end, int advice)
{
	const struct advice *kind = &advices[advice];
	WITH_MUTEX(&mm->lock);
	vma_for_each(v, mm, addr, end) {
		int err = check_advice(v, advice);
		if (err)
			return err;
	}
	if (!kind->to_host || addr >= end)
		return 0;
	if (vma_isolate(mm, addr, end))
		return -ENOMEM;
	if (kind->discards)
		paging_before_release(mm, end - addr);
	int err = vma_any_flagged(mm, addr, end, VMA_RESTORED)
			  ? mm_advise_restored(&t->caller, mm, addr, end, advice)
			  : advise_host(mm, addr, end, advice);
	bool taken = !err || err == -ENOMEM; /* the host skips holes, and then reports them */
	change_flags(mm, addr, end, taken ? kind->set : 0, taken ? kind->clear : 0);
	return err;
}

int mm_advise(struct task *t, struct mm *mm, uint64_t addr, uint64_t size, int advice)
{
	uint64_t end;
	if ((size_t)advice >= ARRAY_SIZE(advices) || !advices[advice].known) {
		report_unsupported(t, "advice", advice);
		return -EINVAL;
	}
	int err = range_end(addr, size, -EINVAL, &end)
			  ?: apply_advice(t, mm, addr, MIN(end, mm_top(mm)), advice);
	if (!err && advice == MADV_REMOVE)
		err = for_shared_files(t, mm, addr, end, punch_hole);
	return err ?: vma_run_end(mm, addr, end) < end ? -ENOMEM : 0;
}

static int sync_file(struct caller *c, struct file *f, off_t offset, off_t size)
{
	return f->writable ? file_sync(c, f, true) : 0;
}

int mm_sync(struct task *t, uint64_t addr, uint64_t size, int flags)
{
	uint64_t end;
	int err = range_end(addr, size, -ENOMEM, &end);
	if (!err && flags & MS_INVALIDATE && vma_any_flagged(t->mm, addr, end, VMA_LOCKED))
		err = -EBUSY;
	if (!err && flags & MS_SYNC)
		err = for_shared_files(t, t->mm, addr, end, sync_file);
	return err ?: vma_run_end(t->mm, addr, end) < end ? -ENOMEM : 0;
}

int mm_mincore(struct task *t, uint64_t addr, uint64_t size, gaddr_t vector)
{
	struct mm *mm = t->mm;
	uint64_t end;
	WITH_MUTEX(&mm->lock);
	int err = range_end(addr, size, -ENOMEM, &end) ?: vma_run_end(mm, addr, end) < end ? -ENOMEM : 0;
	if (err || !size)
		return err;
	if (!mm_range_valid(mm, vector.raw, (end - addr) / PAGE_BYTES))
		return -EFAULT;
	space_begin(mm->space);
	space_mincore(mm->space, addr, end - addr, vector);
	return (int)space_commit(mm->space);
}

int mm_seal(struct task *t, uint64_t addr, uint64_t size)
{
	uint64_t end;
	int err = range_end(addr, size, -EINVAL, &end);
	if (err || !size)
		return err;
	WITH_MUTEX(&t->mm->lock);
	return vma_run_end(t->mm, addr, end) < end ? -ENOMEM : change_flags(t->mm, addr, end, VMA_SEALED, 0);
}

int mm_set_policy(struct task *t, uint64_t addr, uint64_t size, int policy)
{
	uint64_t end;
	int err = range_end(addr, size, -EINVAL, &end);
	if (err || !size)
		return err;
	WITH_MUTEX(&t->mm->lock);
	if (vma_run_end(t->mm, addr, end) < end)
		return -EFAULT;
	if (vma_isolate(t->mm, addr, end))
		return -ENOMEM;
	vma_for_each(v, t->mm, addr, end)
		v->policy = policy;
	vma_merge_range(t->mm, addr, end);
	return 0;
}

static void populate(struct mm *mm, uint64_t start, uint64_t end)
{
	space_begin(mm->space);
	vma_for_each(v, mm, start, end) {
		uint64_t from = MAX(vma_start(v), start);
		bool own = v->prot & PROT_WRITE && !(v->flags & VMA_SHARED);
		if (v->prot)
			space_advise(mm->space, from, MIN(v->end, end) - from,
				     own ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
	}
	space_commit(mm->space); /* a page that cannot be had now will fault later, as it would have */
}

/* Whether the address space may have this many bytes locked. */
static int check_lock_limit(struct task *t, uint64_t total)
{
	uint64_t limit = t->process->rlimits[RLIMIT_MEMLOCK].rlim_cur;
	if (capable(t->caller.cred, CAP_IPC_LOCK))
		return 0;
	if (!limit)
		return -EPERM;
	return total > limit ? -ENOMEM : 0;
}

int mm_lock(struct task *t, uint64_t addr, uint64_t size, bool lock, bool fault_in)
{
	struct mm *mm = t->mm;
	uint64_t start = page_down(addr), end = start + page_up(size + (addr - start));
	WITH_MUTEX(&mm->lock);
	uint64_t elsewhere = vma_bytes(mm, 0, UINT64_MAX, VMA_LOCKED) - vma_bytes(mm, start, end, VMA_LOCKED);
	int err = lock ? check_lock_limit(t, elsewhere + (end - start)) : 0;
	if (err || end < start)
		return err ?: -EINVAL;
	uint64_t reached = vma_run_end(mm, start, end);
	err = change_flags(mm, start, reached, lock ? VMA_LOCKED : 0, VMA_LOCKED);
	if (err || reached < end)
		return -ENOMEM;
	if (fault_in && start < end)
		populate(mm, start, end);
	return 0;
}

int mm_lock_all(struct task *t, int flags)
{
	struct mm *mm = t->mm;
	WITH_MUTEX(&mm->lock);
	/* A stack is mapped ahead of its use, so it does not count. */
	uint64_t total = 0;
	tree_for_each(v, &mm->vmas, struct vma, node)
		total += flags & MCL_CURRENT && !(v->flags & VMA_STACK) ? vma_size(v) : 0;
	int err = flags ? check_lock_limit(t, total) : 0;
	if (err)
		return err;
	mm->default_flags = flags & MCL_FUTURE ? VMA_LOCKED : 0;
	if (!flags || flags & MCL_CURRENT)
		change_flags(mm, 0, mm_top(mm), flags ? VMA_LOCKED : 0, VMA_LOCKED);
	if (flags & MCL_CURRENT && !(flags & MCL_ONFAULT))
		populate(mm, 0, mm_top(mm));
	return 0;
}
