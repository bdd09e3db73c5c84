/* Keeps an address space's mappings (VMAs) in a tree, and splits and merges them for sentry/mm. A node's
 * weight is the size of the hole below it. */
#include "sentry/mm/vma.h"

#include "common/heap.h"
#include "fs/cacheable.h"
#include "fs/union/union.h"

static struct vma *vma_of(struct tree_node *node)
{
	return tree_entry(node, struct vma, node);
}

struct vma *vma_next(const struct vma *v)
{
	return vma_of(tree_next(&v->node));
}

/* The last mapping that starts at or below `addr`. */
static struct vma *vma_at_most(const struct mm *mm, uint64_t addr)
{
	struct vma *v = mm->last_found;
	if (v && addr >= vma_start(v) && addr < v->end)
		return v;
	return ((struct mm *)mm)->last_found = vma_of(tree_at_most(&mm->vmas, addr));
}

struct vma *vma_after(const struct mm *mm, uint64_t addr)
{
	struct vma *v = vma_at_most(mm, addr);
	if (!v)
		return tree_first(&mm->vmas, struct vma, node);
	return v->end > addr ? v : vma_next(v);
}

struct vma *mm_find(const struct mm *mm, uint64_t addr)
{
	struct vma *v = vma_at_most(mm, addr);
	return v && v->end > addr ? v : NULL;
}

static void count_mapping(const struct vma *v, int delta)
{
	if (!(v->flags & VMA_SHARED))
		return;
	for (const struct file *f = v->file; f; f = union_written_file(f))
		inode_count_mapping(f->inode, v->flags & VMA_MAY_WRITE, delta);
}

struct vma *vma_copy(const struct vma *like, uint64_t start, uint64_t size)
{
	struct vma *v = kalloc(sizeof *v);
	if (!v)
		return NULL;
	*v = (struct vma){ .node.key = start,
			   .end = start + size,
			   .prot = like->prot,
			   .flags = like->flags,
			   .policy = like->policy,
			   .copy = like->copy };
	if (like->file || like->copy)
		v->offset = like->offset + (start - vma_start(like));
	if (like->file) {
		v->file = file_get(like->file);
		v->file->mapping_refs++;
		count_mapping(v, +1);
	}
	return v;
}

void vma_put(struct vma *v)
{
	if (!v)
		return;
	count_mapping(v, -1);
	if (v->file)
		v->file->mapping_refs--;
	file_put(v->file);
	kfree(v);
}

static void measure_hole(struct vma *v)
{
	if (!v)
		return;
	const struct vma *below = vma_of(tree_prev(&v->node));
	uint64_t floor = MAX(below ? below->end : 0, MAP_MIN_ADDR);
	tree_set_weight(&v->node, vma_start(v) - MIN(vma_start(v), floor));
}

static void link_vma(struct mm *mm, struct vma *v)
{
	tree_insert(&mm->vmas, &v->node, vma_start(v));
	mm->vma_count++;
	mm->mapped_bytes += vma_size(v);
	mm->paging.mapped_peak_bytes = MAX(mm->paging.mapped_peak_bytes, mm->mapped_bytes);
	measure_hole(v);
	measure_hole(vma_next(v));
}

static void unlink_vma(struct mm *mm, struct vma *v)
{
	struct vma *next = vma_next(v);
	tree_remove(&mm->vmas, &v->node);
	mm->vma_count--;
	mm->last_found = NULL;
	mm->mapped_bytes -= vma_size(v);
	measure_hole(next);
}

static int split(struct mm *mm, uint64_t addr)
{
	struct vma *v = mm_find(mm, addr);
	if (!v || vma_start(v) == addr)
		return 0;
	struct vma *upper = mm->vma_count < VMA_COUNT_MAX ? vma_copy(v, addr, v->end - addr) : NULL;
	if (!upper)
		return -ENOMEM;
	v->end = addr;
	mm->mapped_bytes -= vma_size(upper);
	link_vma(mm, upper);
	return 0;
}

int vma_isolate(struct mm *mm, uint64_t start, uint64_t end)
{
	return split(mm, start) ?: split(mm, end);
}

void vma_remove_range(struct mm *mm, uint64_t start, uint64_t end)
{
	for (struct vma *v; (v = vma_after(mm, start)) && vma_start(v) < end;) {
		unlink_vma(mm, v);
		vma_put(v);
	}
}

void vma_insert(struct mm *mm, struct vma *v, uint64_t start)
{
	v->end = start + vma_size(v);
	v->node.key = start;
	vma_remove_range(mm, start, v->end);
	link_vma(mm, v);
	vma_merge_range(mm, start, v->end);
}

static bool continues(const struct vma *v, const struct vma *next)
{
	return v->end == vma_start(next) && v->prot == next->prot && v->flags == next->flags &&
	       v->policy == next->policy && v->file == next->file && v->copy == next->copy &&
	       ((!v->file && !v->copy) || v->offset + vma_size(v) == next->offset);
}

void vma_merge_range(struct mm *mm, uint64_t start, uint64_t end)
{
	vma_for_each(v, mm, start ? start - 1 : 0, end) {
		for (struct vma *next; (next = vma_next(v)) && continues(v, next);) {
			v->end = next->end;
			mm->mapped_bytes += vma_size(next);
			unlink_vma(mm, next);
			vma_put(next); /* v holds the same file, so the lock stays */
		}
	}
}

uint64_t vma_run_end(const struct mm *mm, uint64_t start, uint64_t end)
{
	uint64_t reached = start;
	for (const struct vma *v = vma_after(mm, start); v && vma_start(v) <= reached && reached < end;
	     v = vma_next(v))
		reached = v->end;
	return MIN(reached, end);
}

bool vma_range_free(const struct mm *mm, uint64_t start, uint64_t size)
{
	const struct vma *v = vma_after(mm, start);
	return mm_range_valid(mm, start, size) && (!v || vma_start(v) >= start + size);
}

bool vma_any_flagged(const struct mm *mm, uint64_t start, uint64_t end, uint32_t flags)
{
	vma_for_each(v, mm, start, end)
		if (v->flags & flags)
			return true;
	return false;
}

uint64_t vma_bytes(const struct mm *mm, uint64_t start, uint64_t end, uint32_t flags)
{
	uint64_t bytes = 0;
	vma_for_each(v, mm, start, end)
		if ((v->flags & flags) == flags)
			bytes += MIN(v->end, end) - MAX(vma_start(v), start);
	return bytes;
}

uint64_t vma_find_hole(const struct mm *mm, uint64_t size, uint64_t ceiling)
{
	if (size > ceiling - MAP_MIN_ADDR)
		return 0;
	if (vma_range_free(mm, ceiling - size, size))
		return ceiling - size;
	const struct vma *above = vma_of(tree_last_heavy(&mm->vmas, ceiling - 1, size));
	return above ? vma_start(above) - size : 0;
}
