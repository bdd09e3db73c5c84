/* Grows a stack downwards when the guest, or one of its syscalls, touches the memory below it. */
#include "sentry/mm/vma.h"

#define GUARD_BYTES (1UL << 20)
#define STEP_MAX_BYTES (1UL << 20) /* a smaller stack doubles */

static uint64_t floor_of(const struct task *t, const struct vma *stack)
{
	const struct vma *below = tree_entry(tree_prev(&stack->node), struct vma, node);
	uint64_t floor = below ? below->end + (below->prot ? GUARD_BYTES : 0) : MAP_MIN_ADDR;
	uint64_t limit = page_down(t->process->rlimits[RLIMIT_STACK].rlim_cur);
	return MAX(floor, stack->end - MIN(limit, stack->end));
}

uint64_t mm_stack_gap(const struct task *t, uint64_t addr)
{
	const struct vma *stack = vma_after(t->mm, addr);
	bool reaches =
		stack && stack->flags & VMA_STACK && addr < vma_start(stack) && addr >= floor_of(t, stack);
	return reaches ? vma_start(stack) - addr : 0;
}

bool mm_grow_stack(struct task *t, uint64_t addr)
{
	WITH_MUTEX(&t->mm->lock);
	if (!mm_stack_gap(t, addr))
		return false;
	const struct vma *stack = vma_after(t->mm, addr);
	struct vma more = *stack;
	more.end = vma_start(stack);
	uint64_t step = MIN(MIN(vma_size(stack), STEP_MAX_BYTES), more.end - floor_of(t, stack));
	more.node.key = MIN(page_down(addr), more.end - step);
	return !mm_may_grow(t, &more, vma_size(&more)) && !mm_install(t, &more, 0);
}
