/* Creates and frees address spaces, and reads and writes their memory for the rest of the kernel. */
#include "common/heap.h"
#include "fs/inode.h"
#include "sentry/aio.h"
#include "sentry/lifecycle.h"
#include "sentry/mm/vma.h"

static void space_died(void *owner)
{
	struct mm *mm = owner;
	list_for_each(t, &mm->kernel->tasks, struct task, kernel_link)
		if (t->mm == mm)
			process_kill(t->process, SIGKILL);
}

int mm_wrap(struct kernel *k, struct space *space, struct mm **out)
{
	struct mm *mm = kalloc(sizeof *mm);
	if (!mm) {
		space_release(space);
		return -ENOMEM;
	}
	*mm = (struct mm){ .refs = 1, .id = unique_id(), .kernel = k, .space = space };
	list_append(&k->mms, &mm->kernel_link);
	space_set_owner(space, space_died, mm);
	*out = mm;
	return 0;
}

int mm_new(struct container *c, struct space_use use, struct mm **out)
{
	struct space *space;
	return space_new(c->pool, use, &space) ?: mm_wrap(c->kernel, space, out);
}

void mm_set_exe(struct mm *mm, struct file *exe)
{
	if (exe && !inode_deny_write(exe->inode))
		mm->exe = file_get(exe);
}

struct mm *mm_get(struct mm *mm)
{
	mm->refs++;
	return mm;
}

void mm_put(struct mm *mm)
{
	if (!mm || --mm->refs)
		return;
	list_remove(&mm->kernel_link);
	aio_destroy_all(mm);
	space_release(mm->space);
	vma_remove_range(mm, 0, UINT64_MAX);
	if (mm->exe)
		inode_allow_write(mm->exe->inode);
	file_put(mm->exe);
	buffer_free(&mm->restored);
	buffer_free(&mm->deferred);
	mm_writes_free(&mm->writes);
	kfree(mm);
}

uint64_t mm_top(const struct mm *mm)
{
	return platform_info(mm->kernel->platform)->top;
}

size_t mm_span(const struct mm *mm, gaddr_t addr, size_t size, int prot)
{
	const struct platform_info *info = platform_info(mm->kernel->platform);
	if (prot == PROT_READ && addr.raw - info->vdso < info->vdso_size)
		return MIN(size, info->vdso + info->vdso_size - addr.raw);
	int enough = prot == PROT_READ ? PROT_READ | PROT_WRITE | PROT_EXEC : prot;
	uint64_t reached = addr.raw;
	for (const struct vma *v = mm_find(mm, reached); v && vma_start(v) <= reached && v->prot & enough;
	     v = vma_next(v)) {
		reached = v->end;
		if (reached - addr.raw >= size)
			return size;
	}
	return reached - addr.raw;
}

/* Another task may look at a process that is still in its exec. */
static void await_contents(struct mm *mm)
{
	while (mm->writes.ranges.size)
		wait_uninterruptible(&mm->readers);
}

size_t mm_read(struct mm *mm, void *to, gaddr_t from, size_t size)
{
	await_contents(mm);
	return space_read(mm->space, to, from, size);
}

size_t mm_write(struct mm *mm, gaddr_t to, const void *from, size_t size)
{
	await_contents(mm);
	mm->was_written = true;
	return space_write(mm->space, to, from, size);
}

static long protect_page(struct mm *mm, uint64_t page, int prot)
{
	space_begin(mm->space);
	space_protect(mm->space, page, PAGE_BYTES, prot);
	return space_commit(mm->space);
}

/* `size` stays within one page. */
static bool poke_page(struct mm *mm, gaddr_t to, const void *from, size_t size)
{
	struct vma *v = mm_find(mm, to.raw);
	if (v && (v->file || v->flags & VMA_TRAMPOLINES) && !(v->flags & VMA_SHARED))
		v->flags |= VMA_ALTERED;
	if (v && v->prot & PROT_WRITE)
		return mm_write(mm, to, from, size) == size;
	if (!v || v->flags & VMA_SHARED || protect_page(mm, page_down(to.raw), v->prot | PROT_WRITE))
		return false;
	bool written = mm_write(mm, to, from, size) == size;
	return !protect_page(mm, page_down(to.raw), v->prot) && written;
}

int mm_poke(struct mm *mm, gaddr_t to, const void *from, size_t size)
{
	await_contents(mm);
	WITH_MUTEX(&mm->lock);
	for (size_t done = 0, step; done < size; done += step) {
		step = MIN(size - done, PAGE_BYTES - (to.raw + done) % PAGE_BYTES);
		if (!poke_page(mm, gaddr_add(to, done), (const char *)from + done, step))
			return -EIO;
	}
	return 0;
}

long mm_compare_exchange(struct mm *mm, gaddr_t word, uint32_t expected, uint32_t desired)
{
	WITH_MUTEX(&mm->lock);
	uint32_t seen;
	if (mm_span(mm, word, sizeof seen, PROT_WRITE) != sizeof seen ||
	    mm_read(mm, &seen, word, sizeof seen) != sizeof seen)
		return -EFAULT;
	return seen == expected ? space_compare_exchange(mm->space, word, expected, desired) : seen;
}

static void remap_in(struct caller *c, struct mm *mm, const struct inode *inode)
{
	WITH_MUTEX(&mm->lock);
	tree_for_each(v, &mm->vmas, struct vma, node) {
		if (!(v->flags & VMA_SHARED) || v->file->inode != inode)
			continue;
		space_begin(mm->space);
		int err = mm_request_map(c, mm, v, 0);
		if (v->flags & VMA_DONT_FORK)
			space_advise(mm->space, vma_start(v), vma_size(v), MADV_DONTFORK);
		if (space_commit(mm->space) < 0 || err) /* it would go on seeing stale data */
			space_died(mm);
	}
}

void mm_remap_inode(struct caller *c, struct inode *inode)
{
	struct list *mms = &task_of(c)->kernel->mms;
	for (struct mm *mm = mm_get(list_first(mms, struct mm, kernel_link)), *next; mm; mm = next) {
		remap_in(c, mm, inode);
		next = list_next(mms, mm, kernel_link);
		if (next)
			mm_get(next);
		mm_put(mm);
	}
}
