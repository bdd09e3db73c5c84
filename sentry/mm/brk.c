/* Grows and shrinks the heap, for brk(2). malloc can do both for every block that it hands out. Once it has
 * been seen to, some of what it frees stays mapped as slack, which any other mapping may replace. */
#include "sentry/mm/vma.h"

enum { HEAP_SLACK_BYTES = 1 << 20, HEAP_SHRINKS_EXACT = 32 };

/* Whether a range is still as brk made it. */
static bool is_plain(const struct mm *mm, uint64_t start, uint64_t end)
{
	const struct vma *v = mm_find(mm, start);
	return v && v->end >= end && !v->file && v->prot == (PROT_READ | PROT_WRITE) &&
	       v->flags == VMA_MAY_WRITE;
}

void mm_drop_slack(struct mm *mm, uint64_t addr, uint64_t size)
{
	uint64_t start = page_up(mm->layout.brk), end = mm->layout.heap_end;
	if (start < end && addr < end && addr + size > start && !mm_unmap_locked(mm, start, end))
		mm->layout.heap_end = 0;
}

static int shrink_heap(struct mm *mm, uint64_t old_end, uint64_t end)
{
	uint64_t mapped_end = MAX(old_end, mm->layout.heap_end);
	bool keep = ++mm->heap_shrinks > HEAP_SHRINKS_EXACT && mapped_end - end <= HEAP_SLACK_BYTES &&
		    is_plain(mm, end, mapped_end);
	int err = keep ? 0 : mm_unmap_locked(mm, end, mapped_end);
	if (!err)
		mm->layout.heap_end = keep ? mapped_end : 0;
	return err;
}

static int grow_heap(struct task *t, uint64_t old_end, uint64_t end)
{
	struct mm *mm = t->mm;
	if (end <= mm->layout.heap_end && is_plain(mm, old_end, end) &&
	    context_zero(t->context, gaddr(old_end), end - old_end))
		return 0;
	mm_drop_slack(mm, old_end, end - old_end);
	struct vma v = { .node.key = old_end,
			 .end = end,
			 .prot = PROT_READ | PROT_WRITE,
			 .flags = VMA_MAY_WRITE | mm->default_flags };
	bool room = vma_range_free(mm, old_end, vma_size(&v) + PAGE_BYTES);
	return room ? mm_may_grow(t, &v, vma_size(&v)) ?: mm_install(t, &v, 0) : -ENOMEM;
}

void mm_brk_range(const struct mm *mm, uint64_t *low, uint64_t *high)
{
	const struct mm_layout *layout = &mm->layout;
	if (mm->heap_shrinks <= HEAP_SHRINKS_EXACT)
		return;
	uint64_t end = MAX(page_up(layout->brk), layout->heap_end);
	uint64_t start = MAX(layout->brk_start, end - MIN(end, HEAP_SLACK_BYTES));
	if (is_plain(mm, start, end)) {
		*low = start;
		*high = end;
	}
}

void mm_move_brk(struct mm *mm, uint64_t brk, uint64_t high)
{
	mm->layout.brk = brk;
	mm->layout.heap_end = high;
}

long mm_brk(struct task *t, uint64_t brk)
{
	struct mm *mm = t->mm;
	WITH_MUTEX(&mm->lock);
	uint64_t old_end = page_up(mm->layout.brk), end = page_up(brk);
	int err = brk < mm->layout.brk_start || brk > mm_top(mm) ? -ENOMEM : 0;
	if (!err && end != old_end)
		err = end < old_end ? shrink_heap(mm, old_end, end) : grow_heap(t, old_end, end);
	if (!err)
		mm->layout.brk = brk;
	return (long)mm->layout.brk;
}
