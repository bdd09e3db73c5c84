/* Gathers the host's part of several memory calls into one batch. A mapping that a later one replaces never
 * reaches the host, and one that a warm space has already is not made again. */
#include "sentry/mm/vma.h"

struct deferred_change {
	uint64_t addr, size;
	int prot;		/* or -1, to unmap */
	struct space_file file; /* to map there, unless its id is 0 */
};

void mm_defer(struct mm *mm)
{
	mm->deferring = true;
}

static void request_change(struct mm *mm, struct deferred_change change)
{
	if (change.file.id)
		space_map(mm->space, change.addr, change.size, change.prot, MAP_PRIVATE, &change.file);
	else if (change.prot < 0)
		space_unmap(mm->space, change.addr, change.size);
	else
		space_protect(mm->space, change.addr, change.size, change.prot);
}

int mm_change_host(struct mm *mm, uint64_t addr, uint64_t size, int prot)
{
	const struct deferred_change change = { addr, size, prot };
	if (mm->deferring) {
		buffer_append(&mm->deferred, &change, sizeof change);
		return 0;
	}
	space_begin(mm->space);
	request_change(mm, change);
	return (int)space_commit(mm->space);
}

void mm_defer_map(struct mm *mm, uint64_t addr, uint64_t size, const struct space_file *file)
{
	const struct deferred_change change = { addr, size, PROT_READ, *file };
	buffer_append(&mm->deferred, &change, sizeof change);
}

void mm_writes_add(struct mm_writes *w, uint64_t addr, const void *bytes, size_t size)
{
	buffer_append(&w->ranges, &(struct iovec){ (void *)addr, size }, sizeof(struct iovec));
	buffer_append(&w->bytes, bytes, size);
}

bool mm_writes_failed(const struct mm_writes *w)
{
	return w->ranges.failed || w->bytes.failed;
}

void mm_writes_free(struct mm_writes *w)
{
	buffer_free(&w->ranges);
	buffer_free(&w->bytes);
}

int mm_fill(struct mm *mm, uint64_t addr, const void *bytes, size_t size)
{
	if (!mm->deferring)
		return mm_write(mm, gaddr(addr), bytes, size) == size ? 0 : -EFAULT;
	mm_writes_add(&mm->writes, addr, bytes, size);
	return 0;
}

static int write_deferred(struct mm *mm)
{
	struct iovec *ranges = (struct iovec *)mm->writes.ranges.data;
	char *bytes = mm->writes.bytes.data;
	if (mm_writes_failed(&mm->writes))
		return -ENOMEM;
	for (size_t left = mm->writes.ranges.size / sizeof *ranges, count; left; left -= count) {
		size_t size = 0;
		for (count = 0; count < MIN(left, IOV_MAX); count++)
			size += ranges[count].iov_len;
		if (space_copy(mm->space, true, bytes, ranges, count) != size)
			return -EFAULT;
		bytes += size;
		ranges += count;
	}
	return 0;
}

static int request_deferred(struct task *t, struct mm *mm)
{
	int err = mm->deferred.failed ? -ENOMEM : 0;
	struct deferred_change change;
	for (struct reader r = reader_over(mm->deferred.data, mm->deferred.size);
	     reader_copy(&r, &change, sizeof change);)
		request_change(mm, change);
	buffer_free(&mm->deferred);
	tree_for_each(v, &mm->vmas, struct vma, node) {
		if (v->flags & VMA_DEFERRED)
			err = err
				      ?: mm_request_map(&t->caller, mm, v,
							v->flags & VMA_NO_RESERVE ? MAP_NORESERVE : 0);
		v->flags &= ~(VMA_DEFERRED | VMA_NO_RESERVE);
	}
	return err;
}

int mm_commit(struct task *t)
{
	struct mm *mm = t->mm;
	if (!mm->deferring && !space_has_unclaimed(mm->space))
		return 0;
	WITH_MUTEX(&mm->lock);
	mm->deferring = false;
	space_begin(mm->space);
	int err = request_deferred(t, mm);
	space_drop_unclaimed(mm->space);
	long result = space_commit(mm->space);
	vma_merge_range(mm, 0, mm_top(mm));
	err = err ?: (int)MIN(result, 0) ?: write_deferred(mm);
	mm_writes_free(&mm->writes);
	wait_wake(&mm->readers, 0);
	return err;
}
