/* Adding and removing mappings: mmap and munmap. */
#include "fs/vfs.h"
#include "sentry/mm/vma.h"

#define HUGE_PAGE_BYTES (2UL << 20)
#define LOW_WINDOW_START (1UL << 30) /* MAP_32BIT's */
#define LOW_WINDOW_END (2UL << 30)
#define HOST_FLAGS (MAP_NORESERVE | MAP_POPULATE | MAP_STACK)

static bool is_data(const struct vma *v)
{
	return v->prot & PROT_WRITE && !(v->flags & (VMA_SHARED | VMA_STACK));
}

int mm_may_grow(struct task *t, const struct vma *v, uint64_t size)
{
	const struct rlimit *limits = t->process->rlimits;
	if (v->flags & VMA_LOCKED && !capable(t->caller.cred, CAP_IPC_LOCK) &&
	    vma_bytes(t->mm, 0, UINT64_MAX, VMA_LOCKED) + size > limits[RLIMIT_MEMLOCK].rlim_cur)
		return -EAGAIN;
	if (t->mm->mapped_bytes + size > limits[RLIMIT_AS].rlim_cur)
		return -ENOMEM;
	if (!is_data(v) || limits[RLIMIT_DATA].rlim_cur == RLIM_INFINITY)
		return 0;
	tree_for_each(other, &t->mm->vmas, struct vma, node)
		size += is_data(other) ? vma_size(other) : 0;
	return size > limits[RLIMIT_DATA].rlim_cur ? -ENOMEM : 0;
}

int mm_request_map(struct caller *c, struct mm *mm, const struct vma *v, int extra)
{
	bool shared = v->flags & VMA_SHARED;
	struct map_source source = { 0 };
	int err = v->file && !v->copy ? file_map(c, v->file, shared && v->flags & VMA_MAY_WRITE, &source) : 0;
	if (err)
		return err;
	int flags = extra | (shared ? MAP_SHARED : MAP_PRIVATE) | (v->flags & VMA_STACK ? MAP_NORESERVE : 0) |
		    (v->flags & VMA_LOCKED ? MAP_POPULATE : 0);
	struct space_file file = { source.fd, source.id, v->offset, source.lasting };
	if (v->copy)
		file = rewritten_file(v);
	space_map(mm->space, vma_start(v), vma_size(v), v->prot, flags, v->file || v->copy ? &file : NULL);
	return 0;
}

static int request_new_mapping(struct task *t, struct mm *mm, struct vma *v, int extra)
{
	const struct vma *room = mm_use_rewritten(t, mm, v);
	if (room)
		mm_request_map(&t->caller, mm, room, 0);
	return mm_request_map(&t->caller, mm, v, extra);
}

static int map_on_host(struct task *t, struct mm *mm, struct vma *v, int extra)
{
	if (mm->deferring) {
		struct vma *room = mm_use_rewritten(t, mm, v);
		if (room)
			room->flags |= VMA_DEFERRED;
		v->flags |= VMA_DEFERRED | (extra & MAP_NORESERVE ? VMA_NO_RESERVE : 0);
		return 0;
	}
	space_begin(mm->space);
	int err = request_new_mapping(t, mm, v, extra);
	long mapped = space_commit(mm->space);
	return err ?: (int)MIN(mapped, 0);
}

int mm_install(struct task *t, const struct vma *like, int extra)
{
	struct mm *mm = t->mm;
	uint64_t start = vma_start(like);
	if (mm->vma_count >= VMA_COUNT_MAX)
		return -ENOMEM;
	AUTO(vma) v = vma_copy(like, start, vma_size(like));
	if (!v || vma_isolate(mm, start, like->end))
		return -ENOMEM;
	int err = map_on_host(t, mm, v, extra);
	if (!err)
		vma_insert(mm, steal(v), start);
	return err;
}

uint64_t mm_place(const struct mm *mm, uint64_t size, uint64_t alignment)
{
	uint64_t padded = size + alignment - PAGE_BYTES;
	if (padded < size)
		return 0;
	uint64_t hole =
		vma_find_hole(mm, padded, mm->layout.mmap_base) ?: vma_find_hole(mm, padded, mm_top(mm));
	return align_up(hole, alignment);
}

static long choose_address(const struct mm *mm, const struct map_request *r, uint64_t size)
{
	if (r->flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) {
		if (!mm_range_valid(mm, r->addr, size))
			return -ENOMEM;
		if (r->addr % PAGE_BYTES)
			return -EINVAL;
		if (r->addr < MAP_MIN_ADDR || vma_any_flagged(mm, r->addr, r->addr + size, VMA_SEALED))
			return -EPERM;
		bool taken = r->flags & MAP_FIXED_NOREPLACE && !vma_range_free(mm, r->addr, size);
		return taken ? -EEXIST : (long)r->addr;
	}
	uint64_t hint = page_down(r->addr) ? MAX(page_down(r->addr), MAP_MIN_ADDR) : 0;
	bool low = r->flags & MAP_32BIT;
	if (hint && vma_range_free(mm, hint, size) && (!low || hint + size <= LOW_WINDOW_END))
		return (long)hint;
	if (low) {
		uint64_t hole = vma_find_hole(mm, size, LOW_WINDOW_END);
		return hole >= LOW_WINDOW_START ? (long)hole : -ENOMEM;
	}
	bool huge = !r->file && size % HUGE_PAGE_BYTES == 0; /* so that the host can use huge pages */
	return (long)mm_place(mm, size, huge ? HUGE_PAGE_BYTES : PAGE_BYTES) ?: -ENOMEM;
}

/* Applies the rules of v->file to the mapping, and makes sure that the file has something to map. That
 * can take a copy-up, so it comes before any lock. */
static int check_file(struct task *t, struct vma *v, uint64_t size)
{
	struct file *f = v->file;
	bool shared = v->flags & VMA_SHARED;
	if (v->offset > INT64_MAX - size)
		return -EOVERFLOW;
	if (!f->readable || (shared && v->prot & PROT_WRITE && !f->writable))
		return -EACCES;
	if (file_mount_flags(f) & MS_NOEXEC)
		v->flags |= VMA_NO_EXEC;
	if (v->prot & PROT_EXEC && v->flags & VMA_NO_EXEC)
		return -EPERM;
	if (shared && (!f->writable || inode_write_sealed(f->inode))) {
		if (v->prot & PROT_WRITE)
			return -EPERM;
		v->flags &= ~VMA_MAY_WRITE;
	}
	struct map_source source;
	return file_map(&t->caller, f, shared && v->flags & VMA_MAY_WRITE, &source);
}

static struct vma describe(const struct map_request *r)
{
	struct vma v = { .node.key = r->addr,
			 .end = r->addr + r->size,
			 .flags = (r->never_writable ? 0 : VMA_MAY_WRITE) |
				  (r->flags & MAP_SHARED ? VMA_SHARED : 0) |
				  (r->flags & MAP_GROWSDOWN ? VMA_STACK : 0) |
				  (r->flags & MAP_LOCKED ? VMA_LOCKED : 0),
			 .file = r->file,
			 .offset = r->file ? r->offset : 0 };
	vma_set_prot(&v, r->prot & (PROT_READ | PROT_WRITE | PROT_EXEC));
	return v;
}

long mm_map(struct task *t, const struct map_request *r)
{
	struct mm *mm = t->mm;
	uint64_t size = page_up(r->size);
	if (!r->size)
		return -EINVAL;
	if (!size || size > mm_top(mm))
		return -ENOMEM;
	if (mm_refuses_exec_gain(t, r->prot, r->prot))
		return -EACCES;
	struct vma v = describe(r);
	v.flags |= mm->default_flags;
	if (v.flags & VMA_STACK && (v.file || v.flags & VMA_SHARED))
		return -EINVAL;

	AUTO(file) zeroes = NULL;
	if (!v.file && v.flags & VMA_SHARED) {
		if (vfs_open_unlinked(&t->caller, "dev/zero", (off_t)size, &zeroes))
			return -ENOMEM;
		v.file = zeroes;
	}
	int err = v.file ? check_file(t, &v, size) : 0;
	if (err)
		return err;

	WITH_MUTEX(&mm->lock);
	mm_drop_slack(mm, r->addr, size);
	long addr = choose_address(mm, r, size);
	if (addr < 0)
		return addr;
	v.node.key = addr;
	v.end = addr + size;
	err = mm_may_grow(t, &v, size - vma_bytes(mm, addr, v.end, 0))
		      ?: mm_install(t, &v, r->flags & HOST_FLAGS);
	return err ?: addr;
}

int mm_load(struct task *t, struct mm *mm, const struct map_request *r)
{
	if (!mm_range_valid(mm, r->addr, r->size))
		return -ENOMEM;
	if (r->addr < MAP_MIN_ADDR)
		return -EPERM;
	struct vma like = describe(r);
	AUTO(vma) v = vma_copy(&like, r->addr, r->size);
	if (!v || vma_isolate(mm, r->addr, v->end))
		return -ENOMEM;
	int err = (mm->deferring ? map_on_host : request_new_mapping)(t, mm, v, r->flags & HOST_FLAGS);
	if (!err)
		vma_insert(mm, steal(v), r->addr);
	return err;
}

int mm_unmap_locked(struct mm *mm, uint64_t start, uint64_t end)
{
	if (vma_range_free(mm, start, end - start))
		return 0;
	if (vma_any_flagged(mm, start, end, VMA_SEALED))
		return -EPERM;
	if (vma_isolate(mm, start, end))
		return -ENOMEM;
	paging_before_release(mm, end - start);
	bool never_mapped = mm->deferring && vma_bytes(mm, start, end, VMA_DEFERRED) == end - start;
	int err = never_mapped ? 0 : mm_change_host(mm, start, end - start, -1);
	if (!err)
		vma_remove_range(mm, start, end);
	return err;
}

int mm_unmap(struct task *t, uint64_t addr, uint64_t size)
{
	if (addr % PAGE_BYTES || !size || addr > USER_ADDRESS_END || size > USER_ADDRESS_END - addr)
		return -EINVAL;
	WITH_MUTEX(&t->mm->lock);
	mm_drop_slack(t->mm, addr, size);
	uint64_t top = mm_top(t->mm);
	return mm_unmap_locked(t->mm, MIN(addr, top), MIN(addr + page_up(size), top));
}
