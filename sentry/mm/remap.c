/* Moves and resizes mappings, for mremap(2). */
#include "sentry/mm/restored.h"
#include "sentry/mm/vma.h"

struct remap {
	uint64_t from, size, to, new_size;
	bool keep_old;
};

static bool arguments_valid(const struct mm *mm, const struct remap *r, int flags)
{
	if (r->from % PAGE_BYTES || !r->new_size || r->new_size > USER_ADDRESS_END)
		return false;
	if (!(flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)))
		return true;
	if (!(flags & MREMAP_MAYMOVE) || r->to % PAGE_BYTES || (r->keep_old && r->size != r->new_size))
		return false;
	return mm_range_valid(mm, r->to, r->new_size) &&
	       (r->from + r->size <= r->to || r->to + r->new_size <= r->from);
}

/* Moves or grows the range, which lies within one mapping. A size of 0 makes a second view of it. */
static long move(struct task *t, const struct remap *r)
{
	struct mm *mm = t->mm;
	AUTO(vma) moved = vma_copy(mm_find(mm, r->from), r->from, r->new_size);
	if (!moved || mm->vma_count >= VMA_COUNT_MAX || vma_isolate(mm, r->from, r->from + r->size) ||
	    vma_isolate(mm, r->to, r->to + r->new_size))
		return -ENOMEM;
	long result;
	if (moved->flags & VMA_RESTORED) {
		result = mm_remap_restored(&t->caller, mm, moved, r->size, r->to, r->keep_old);
	} else {
		space_begin(mm->space);
		space_remap(mm->space, r->from, r->size, r->to, r->new_size, r->keep_old);
		result = space_commit(mm->space);
	}
	if (result >= 0) {
		if (!r->keep_old && r->size)
			vma_remove_range(mm, r->from, r->from + r->size);
		vma_insert(mm, steal(moved), r->to);
	}
	vma_merge_range(mm, r->from, r->from + r->size + 1);
	return result;
}

long mm_remap(struct task *t, uint64_t addr, uint64_t size, uint64_t new_size, int flags, uint64_t new_addr)
{
	struct mm *mm = t->mm;
	struct remap r = { addr, page_up(size), new_addr, page_up(new_size), flags & MREMAP_DONTUNMAP };
	if (!arguments_valid(mm, &r, flags))
		return -EINVAL;
	WITH_MUTEX(&mm->lock);
	if (flags & MREMAP_FIXED)
		mm_drop_slack(mm, r.to, r.new_size);
	const struct vma *v = mm_find(mm, addr);
	if (!v)
		return -EFAULT;
	if (v->flags & VMA_SEALED)
		return -EPERM;
	if (r.new_size < r.size) {
		int err = mm_range_valid(mm, addr, r.size)
				  ? mm_unmap_locked(mm, addr + r.new_size, addr + r.size)
				  : -EINVAL;
		if (err)
			return err;
		r.size = r.new_size;
	}
	bool must_move = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);
	if (r.size == r.new_size && !must_move)
		return (long)addr;
	if (!r.size && !(v->flags & VMA_SHARED))
		return -EINVAL;
	if (r.size > v->end - addr)
		return -EFAULT;
	int err = mm_may_grow(t, v, r.keep_old ? r.new_size : r.new_size - r.size);
	if (err)
		return err;

	if (flags & MREMAP_FIXED) {
		if (r.to < MAP_MIN_ADDR || vma_any_flagged(mm, r.to, r.to + r.new_size, VMA_SEALED))
			return -EPERM;
	} else if (!must_move && vma_range_free(mm, addr + r.size, r.new_size - r.size)) {
		r.to = addr;
	} else if (!must_move || r.to < MAP_MIN_ADDR || !vma_range_free(mm, r.to, r.new_size)) {
		r.to = flags & MREMAP_MAYMOVE ? mm_place(mm, r.new_size, PAGE_BYTES) : 0;
	}
	return r.to ? move(t, &r) : -ENOMEM;
}
