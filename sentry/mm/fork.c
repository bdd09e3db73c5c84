/* Copies an address space, for fork. A host fork of the stub does that exactly, but the new stub needs a
 * thread and a filter, and has to be killed afterwards. For a small process, such as a shell, it is several
 * times quicker to take a space from the pool, map the same things, and copy what the process has written. */
#include "common/heap.h"
#include "sentry/mm/vma.h"

enum { SMALL_VMA_COUNT = 100, SMALL_BYTES = 1280 << 10, BATCH_PAGES = 32 };

static bool has_own_pages(const struct vma *v)
{
	return v->flags & VMA_ALTERED || !(v->file || v->flags & VMA_TRAMPOLINES);
}

static bool suits_pool(const struct mm *mm)
{
	if (mm->refs > 1 || mm->vma_count > SMALL_VMA_COUNT) /* another thread could write meanwhile */
		return false;
	uint64_t bytes = 0;
	const struct file *program = NULL;
	tree_for_each(v, &mm->vmas, struct vma, node) {
		if (v->prot & PROT_EXEC && v->file)
			program = v->file;
		/* Pages that were never written go on showing changes to their file. A program has none. */
		bool may_change = v->file && v->file != program;
		if (v->flags & VMA_WIPE_ON_FORK ||
		    (has_own_pages(v) && (!v->prot || may_change || v->flags & VMA_REWRITTEN)))
			return false;
		bytes += has_own_pages(v) ? vma_size(v) : 0;
	}
	return bytes <= SMALL_BYTES;
}

static int inherit(const struct mm *parent, struct mm *mm)
{
	mm->layout = parent->layout;
	mm->dumpable = parent->dumpable;
	mm->barriers = parent->barriers;
	mm->patches = parent->patches;
	mm_set_exe(mm, parent->exe);
	if (parent->restored.size)
		buffer_append(&mm->restored, parent->restored.data, parent->restored.size);
	if (mm->restored.failed)
		return -ENOMEM;
	tree_for_each(v, &parent->vmas, struct vma, node) {
		if (v->flags & VMA_DONT_FORK)
			continue;
		struct vma *copy = vma_copy(v, vma_start(v), vma_size(v));
		if (!copy)
			return -ENOMEM;
		copy->flags &= ~VMA_LOCKED;
		vma_insert(mm, copy, vma_start(v));
	}
	return 0;
}

/* Pages that were patched are mapped as they were before. */
static int request_mapping(struct task *t, struct mm *mm, struct vma *v)
{
	if (!v->copy)
		v->flags &= ~VMA_REWRITTEN;
	if (!v->copy && v->flags & VMA_TRAMPOLINES) {
		v->prot = PROT_NONE;
		return 0;
	}
	struct vma writable = *v;
	writable.prot |= has_own_pages(v) ? PROT_WRITE : 0;
	return mm_request_map(&t->caller, mm, &writable, 0);
}

static int map_all(struct task *t, struct mm *mm)
{
	int err = 0;
	space_begin(mm->space);
	tree_for_each(v, &mm->vmas, struct vma, node)
		err = err ?: request_mapping(t, mm, v);
	space_drop_unclaimed(mm->space);
	return space_commit(mm->space) < 0 ? -ENOMEM : err;
}

static bool is_blank(const char *page)
{
	return !page[0] && !memcmp(page, page + 1, PAGE_BYTES - 1);
}

/* Pages that are read with one host call, and written with another. */
struct batch {
	struct iovec pages[BATCH_PAGES];
	bool anonymous[BATCH_PAGES];
	size_t count;
	char bytes[BATCH_PAGES * PAGE_BYTES];
};

/* Joins the pages that follow each other, since the host takes longer over a range than over a page. */
static bool move_pages(struct mm *mm, bool to_guest, struct batch *b)
{
	struct iovec ranges[BATCH_PAGES] __attribute__((uninitialized));
	size_t count = 0;
	for (const struct iovec *page = b->pages; page < b->pages + b->count; page++) {
		if (count && (char *)page[-1].iov_base + PAGE_BYTES == page->iov_base)
			ranges[count - 1].iov_len += PAGE_BYTES;
		else
			ranges[count++] = *page;
	}
	return space_copy(mm->space, to_guest, b->bytes, ranges, count) == b->count * PAGE_BYTES;
}

/* Zero pages of fresh memory are not written. */
static bool copy_batch(struct mm *parent, struct mm *mm, struct batch *b)
{
	if (!move_pages(parent, false, b))
		return false;
	size_t kept = 0;
	for (size_t i = 0; i < b->count; i++) {
		const char *page = b->bytes + i * PAGE_BYTES;
		if (b->anonymous[i] && is_blank(page))
			continue;
		if (kept < i)
			memcpy(b->bytes + kept * PAGE_BYTES, page, PAGE_BYTES);
		b->pages[kept++] = b->pages[i];
	}
	b->count = kept;
	bool copied = move_pages(mm, true, b);
	b->count = 0;
	return copied;
}

static int copy_all(struct mm *parent, struct mm *mm)
{
	AUTO_FREE struct batch *b = kalloc_raw(sizeof *b);
	if (!b)
		return -ENOMEM;
	b->count = 0;
	tree_for_each(v, &mm->vmas, struct vma, node) {
		for (uint64_t at = vma_start(v); has_own_pages(v) && at < v->end; at += PAGE_BYTES) {
			b->anonymous[b->count] = !v->file;
			b->pages[b->count++] = (struct iovec){ (void *)at, PAGE_BYTES };
			if (b->count == BATCH_PAGES && !copy_batch(parent, mm, b))
				return -ENOMEM;
		}
	}
	return copy_batch(parent, mm, b) ? 0 : -ENOMEM;
}

static int protect_all(struct mm *mm)
{
	space_begin(mm->space);
	tree_for_each(v, &mm->vmas, struct vma, node)
		if (has_own_pages(v) && !(v->prot & PROT_WRITE))
			space_protect(mm->space, vma_start(v), vma_size(v), v->prot);
	return (int)space_commit(mm->space);
}

static int fork_from_pool(struct task *t, struct mm **out)
{
	AUTO(mm) mm = NULL;
	/* A fork keeps other mappings warm than a start of the same program does. */
	const struct space_use use = { ~(t->mm->layout.key ?: t->mm->id), t->mm->has_forked };
	int err = mm_new(t->container, use, &mm);
	t->mm->has_forked = true;
	if (err)
		return err;
	mutex_lock(&mm->lock);
	err = inherit(t->mm, mm) ?: map_all(t, mm) ?: copy_all(t->mm, mm) ?: protect_all(mm);
	mutex_unlock(&mm->lock);
	if (!err)
		*out = steal(mm);
	return err;
}

int mm_fork(struct task *t, struct mm **out)
{
	struct mm *parent = t->mm;
	AUTO(mm) mm = NULL;
	WITH_MUTEX(&parent->lock);
	if (space_pool_ready(t->container->pool) && suits_pool(parent) && !fork_from_pool(t, out))
		return 0;
	struct space *space;
	int err = space_fork(parent->space, &space) ?: mm_wrap(t->kernel, space, &mm) ?: inherit(parent, mm);
	if (!err)
		*out = steal(mm);
	return err;
}
