/* Finds the pages that only an address space has, and keeps those from a snapshot acting like the others. */
#include "sentry/mm/restored.h"

#include <sys/mman.h>

#include "base/launcher.h"
#include "base/snapshot/snapshot.h"

enum { RUNS_MAX = 16384 }; /* each may take two of the host's mappings */

static struct restored_run *runs_of(const struct mm *mm)
{
	return (struct restored_run *)mm->restored.data;
}

static size_t run_count(const struct mm *mm)
{
	return mm->restored.size / sizeof(struct restored_run);
}

/* The index of the first run that ends after `addr`. */
static size_t run_after(const struct mm *mm, uint64_t addr)
{
	size_t low = 0, high = run_count(mm);
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (runs_of(mm)[middle].end > addr)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Where the launcher cannot tell, any page may have been written. */
static void load_window(struct page_reader *r, uint64_t start)
{
	uint64_t count = MIN((r->limit - start) / PAGE_BYTES, PAGE_WINDOW_PAGES);
	struct message m = { MESSAGE_PAGES, .pages = { start, count, space_host_pid(r->mm->space) } };
	static_assert(sizeof m.pages.written == sizeof r->written, "a reply holds a window");
	if (launcher_ask(&m))
		memset(r->written, 0xff, sizeof r->written);
	else
		memcpy(r->written, m.pages.written, sizeof r->written);
	r->window_start = start;
	r->window_end = start + count * PAGE_BYTES;
}

static bool is_own(struct page_reader *r, const struct vma *v, uint64_t addr)
{
	if (v->flags & VMA_TRAMPOLINES || (v->flags & VMA_REWRITTEN && v->flags & VMA_ALTERED))
		return true;
	if (addr < r->window_start || addr >= r->window_end)
		load_window(r, addr);
	uint64_t page = (addr - r->window_start) / PAGE_BYTES;
	if (r->written[page / 8] >> page % 8 & 1)
		return true;
	size_t index = v->flags & VMA_RESTORED ? run_after(r->mm, addr) : SIZE_MAX;
	return index < run_count(r->mm) && runs_of(r->mm)[index].start <= addr;
}

static int protect(struct mm *mm, uint64_t start, uint64_t size, int prot)
{
	space_begin(mm->space);
	space_protect(mm->space, start, size, prot);
	return (int)MIN(space_commit(mm->space), 0);
}

/* A page past the end of its file cannot be read, and has nothing to keep. */
static int visit_span(struct page_reader *r, const struct vma *v, uint64_t start, size_t size,
		      page_visitor *visit, void *context)
{
	int err = v->prot ? 0 : protect(r->mm, start, size, PROT_READ);
	size_t got = err ? 0 : page_down(mm_read(r->mm, r->bytes, gaddr(start), size));
	if (!v->prot)
		err = protect(r->mm, start, size, PROT_NONE) ?: err;
	if (!err && got < size && !v->file)
		err = -EFAULT;
	for (size_t from = 0, to; from < got && !err; from = to + PAGE_BYTES) {
		for (to = from; to < got && (v->file || !bytes_are_zero(r->bytes + to, PAGE_BYTES));)
			to += PAGE_BYTES;
		if (to > from)
			err = visit(context, start + from, r->bytes + from, to - from);
	}
	return err;
}

int page_reader_visit(struct page_reader *r, const struct vma *v, page_visitor *visit, void *context)
{
	if (v->flags & VMA_SHARED || (v->file && !(v->flags & VMA_ALTERED)))
		return 0;
	r->bytes = r->bytes ?: kalloc_raw(OWN_PAGES_BYTES);
	int err = r->bytes ? 0 : -ENOMEM;
	for (uint64_t start = vma_start(v), end; start < v->end && !err;
	     start = MAX(end, start + PAGE_BYTES)) {
		for (end = start; end < v->end && end - start < OWN_PAGES_BYTES && is_own(r, v, end);)
			end += PAGE_BYTES;
		if (end > start)
			err = visit_span(r, v, start, end - start, visit, context);
	}
	return err;
}

void page_reader_free(struct page_reader *r)
{
	kfree(steal(r->bytes));
}

void mm_request_advice(struct mm *mm, const struct vma *v)
{
	if (v->flags & VMA_DONT_FORK)
		space_advise(mm->space, vma_start(v), vma_size(v), MADV_DONTFORK);
	if (v->flags & VMA_WIPE_ON_FORK)
		space_advise(mm->space, vma_start(v), vma_size(v), MADV_WIPEONFORK);
}

/* A description of part of a mapping, which holds no references. */
static struct vma part_of(const struct vma *v, uint64_t start, uint64_t end)
{
	struct vma part = *v;
	part.offset += v->file ? start - vma_start(v) : 0;
	part.node.key = start;
	part.end = end;
	return part;
}

/* Maps it as mmap first did, with `extra_prot` besides its own. */
static int map_afresh(struct caller *c, struct mm *mm, struct vma v, int extra_prot)
{
	v.prot |= extra_prot;
	space_begin(mm->space);
	int err = mm_request_map(c, mm, &v, 0);
	mm_request_advice(mm, &v);
	long mapped = space_commit(mm->space);
	return err ?: (int)MIN(mapped, 0);
}

/* Forgets a part of one run. Returns false if that would take one more run than there is room for. */
static bool cut_run(struct mm *mm, size_t index, uint64_t start, uint64_t end)
{
	struct restored_run run = runs_of(mm)[index];
	size_t later = (run_count(mm) - index - 1) * sizeof run;
	if (run.start < start && end < run.end) {
		if (run_count(mm) >= RUNS_MAX || !buffer_extend(&mm->restored, sizeof run))
			return false;
		memmove(runs_of(mm) + index + 2, runs_of(mm) + index + 1, later);
		runs_of(mm)[index].end = start;
		runs_of(mm)[index + 1] = (struct restored_run){ end, run.end };
	} else if (run.start < start) {
		runs_of(mm)[index].end = start;
	} else if (end < run.end) {
		runs_of(mm)[index].start = end;
	} else {
		memmove(runs_of(mm) + index, runs_of(mm) + index + 1, later);
		mm->restored.size -= sizeof run;
	}
	return true;
}

static int write_zeroes(struct mm *mm, const struct vma *part)
{
	static const char zeroes[PAGE_BYTES];
	for (uint64_t at = vma_start(part); at < part->end; at += PAGE_BYTES)
		if (mm_write(mm, gaddr(at), zeroes, PAGE_BYTES) != PAGE_BYTES)
			return -ENOMEM;
	return 0;
}

/* Dropping a page would only bring the snapshot's back. */
static int discard_run(struct caller *c, struct mm *mm, size_t index, struct vma part)
{
	bool forgotten = cut_run(mm, index, vma_start(&part), part.end);
	bool can_write = !part.file && part.prot & PROT_WRITE;
	return forgotten || !can_write ? map_afresh(c, mm, part, 0) : write_zeroes(mm, &part);
}

/* Turns it into the host's anonymous memory, with the same bytes. */
static int copy_run(struct caller *c, struct mm *mm, size_t index, struct vma part)
{
	AUTO_FREE char *bytes = kalloc_raw(OWN_PAGES_BYTES);
	int err = bytes ? protect(mm, vma_start(&part), vma_size(&part), part.prot | PROT_READ) : -ENOMEM;
	for (uint64_t at = vma_start(&part); at < part.end && !err; at += OWN_PAGES_BYTES) {
		size_t size = MIN(part.end - at, OWN_PAGES_BYTES);
		err = mm_read(mm, bytes, gaddr(at), size) == size
			      ? map_afresh(c, mm, part_of(&part, at, at + size), PROT_WRITE)
			      : -EFAULT;
		if (!err && mm_write(mm, gaddr(at), bytes, size) != size)
			err = -ENOMEM;
	}
	if (!err)
		cut_run(mm, index, vma_start(&part), part.end);
	return protect(mm, vma_start(&part), vma_size(&part), part.prot) ?: err;
}

static int for_restored_parts(struct caller *c, struct mm *mm, uint64_t start, uint64_t end,
			      int (*act)(struct caller *c, struct mm *mm, size_t index, struct vma part))
{
	int err = 0;
	vma_for_each(v, mm, start, end) {
		for (uint64_t at = vma_start(v); v->flags & VMA_RESTORED && at < v->end && !err;) {
			size_t index = run_after(mm, at);
			if (index == run_count(mm) || runs_of(mm)[index].start >= v->end)
				break;
			struct vma part = part_of(v, MAX(at, runs_of(mm)[index].start),
						  MIN(v->end, runs_of(mm)[index].end));
			at = part.end;
			err = act(c, mm, index, part);
		}
	}
	return err;
}

int mm_advise_restored(struct caller *c, struct mm *mm, uint64_t start, uint64_t end, int advice)
{
	if (advice == MADV_FREE) {
		vma_for_each(v, mm, start, end)
			if (v->file)
				return -EINVAL;
		advice = MADV_DONTNEED;
	}
	int err = advice == MADV_WIPEONFORK ? for_restored_parts(c, mm, start, end, copy_run) : 0;
	if (err)
		return err;
	space_begin(mm->space);
	space_advise(mm->space, start, end - start, advice);
	err = (int)space_commit(mm->space);
	bool discards = advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED;
	return (discards ? for_restored_parts(c, mm, start, end, discard_run) : 0) ?: err;
}

struct move {
	struct mm *mm;
	uint64_t distance;
};

static int write_moved(void *context, uint64_t addr, const char *bytes, size_t size)
{
	const struct move *move = context;
	return mm_write(move->mm, gaddr(addr + move->distance), bytes, size) == size ? 0 : -ENOMEM;
}

/* The host moves only one of its mappings at a time, and would grow this one into the rest of the snapshot.
 */
long mm_remap_restored(struct caller *c, struct mm *mm, struct vma *moved, uint64_t size, uint64_t to,
		       bool keep_old)
{
	uint64_t from = vma_start(moved);
	if (to == from)
		return map_afresh(c, mm, part_of(moved, from + size, moved->end), 0) ?: (long)to;
	struct vma source = part_of(moved, from, from + size), target = *moved;
	target.node.key = to;
	target.end = to + vma_size(moved);
	struct page_reader reader = { mm, from + size };
	int err = map_afresh(c, mm, target, PROT_WRITE);
	err = err ?: page_reader_visit(&reader, &source, write_moved, &(struct move){ mm, to - from });
	page_reader_free(&reader);
	err = err ?: protect(mm, to, vma_size(moved), moved->prot);
	if (!err && keep_old)
		err = map_afresh(c, mm, source, 0);
	if (err || !keep_old) {
		space_begin(mm->space);
		space_unmap(mm->space, err ? to : from, err ? vma_size(moved) : size);
		space_commit(mm->space);
	}
	moved->flags &= ~VMA_RESTORED;
	return err ?: (long)to;
}
