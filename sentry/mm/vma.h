/* The list of an address space's mappings. Changing it takes mm->lock.
 * The vma_ functions change nothing on the host. */
#pragma once

#include "platform/platform.h"
#include "sentry/mm.h"
#include "sentry/task.h"

enum {
	MAP_MIN_ADDR = 0x10000,
	VMA_COUNT_MAX = 60000, /* the rest of the host's 65530 are for the stub */
};

/* The first mapping that ends after `addr`, and the one after `v`. */
struct vma *vma_after(const struct mm *mm, uint64_t addr);
struct vma *vma_next(const struct vma *v);

/* Visits the mappings that overlap a range. */
#define vma_for_each(v, mm, start, end) \
	for (struct vma *v = vma_after(mm, start); v && vma_start(v) < (end); v = vma_next(v))

/* The part [start, start + size) of `like`, which may reach past it, in no list. NULL for ENOMEM. */
struct vma *vma_copy(const struct vma *like, uint64_t start, uint64_t size);
void vma_put(struct vma *v); /* may drop the kernel lock */
DEFINE_AUTO(vma);

/* Splits the mappings that straddle either end, so that what follows cannot fail. Returns 0 or -ENOMEM. */
int vma_isolate(struct mm *mm, uint64_t start, uint64_t end);

/* Each takes a range that has been isolated, and may drop the kernel lock. Inserting replaces what was
 * there, and takes `v` over. */
void vma_remove_range(struct mm *mm, uint64_t start, uint64_t end);
void vma_insert(struct mm *mm, struct vma *v, uint64_t start);

/* Joins neighbours that are alike, in and next to a range. */
void vma_merge_range(struct mm *mm, uint64_t start, uint64_t end);

/* Where the unbroken run of mappings from `start` stops: `end` at most, and `start` if there is none. */
uint64_t vma_run_end(const struct mm *mm, uint64_t start, uint64_t end);

bool vma_range_free(const struct mm *mm, uint64_t start, uint64_t size); /* and within the guest's range */
bool vma_any_flagged(const struct mm *mm, uint64_t start, uint64_t end, uint32_t flags);

/* How much of a range is mapped with all of these flags. */
uint64_t vma_bytes(const struct mm *mm, uint64_t start, uint64_t end, uint32_t flags);

/* The highest free range that ends at or below `ceiling`, or 0. */
uint64_t vma_find_hole(const struct mm *mm, uint64_t size, uint64_t ceiling);

/* Whether RLIMIT_AS, RLIMIT_DATA and RLIMIT_MEMLOCK allow `size` more bytes like `v`: 0 or an errno. */
int mm_may_grow(struct task *t, const struct vma *v, uint64_t size);

/* Asks the stub to map `v`, inside a batch. `extra` holds further MAP_ flags. */
int mm_request_map(struct caller *c, struct mm *mm, const struct vma *v, int extra);

/* Has `v` stand for a rewritten copy of its code, if there is one and room for it. Returns the mapping of its
 * trampolines, which the host must then map too; or NULL. */
struct vma *mm_use_rewritten(struct task *t, struct mm *mm, struct vma *v);

/* What the host maps for a `v` that has a copy. */
struct space_file rewritten_file(const struct vma *v);

/* Protects a range on the host, or with a `prot` of -1 unmaps it: now, unless that is deferred. */
int mm_change_host(struct mm *mm, uint64_t addr, uint64_t size, int prot);

/* Has the deferred batch map a file, privately and read-only. */
void mm_defer_map(struct mm *mm, uint64_t addr, uint64_t size, const struct space_file *file);

/* The task has made a call from `ip` by a trap, and no such copy will help. May sleep. */
void mm_patch_if_hot(struct task *t, uint64_t ip, unsigned traps);

/* An address space with no mappings, which takes the space over even if it fails. */
int mm_wrap(struct kernel *k, struct space *space, struct mm **out);

/* Each needs mm->lock, and may sleep. Installing maps a copy of `like` where it says, over what is there.
 * The slack past the break is dropped if it overlaps the range. */
int mm_install(struct task *t, const struct vma *like, int extra);
int mm_unmap_locked(struct mm *mm, uint64_t start, uint64_t end);
void mm_drop_slack(struct mm *mm, uint64_t addr, uint64_t size);

static inline uint64_t vma_size(const struct vma *v)
{
	return v->end - vma_start(v);
}

static inline void vma_set_prot(struct vma *v, int prot)
{
	v->prot = prot;
	if (v->file && prot & PROT_WRITE && !(v->flags & VMA_SHARED))
		v->flags |= VMA_ALTERED;
}

/* Whether PR_SET_MDWE forbids memory that has the protection `old` to get `prot`. */
static inline bool mm_refuses_exec_gain(const struct task *t, int old, int prot)
{
	return t->process->refuses_exec_gain && prot & PROT_EXEC && (prot & PROT_WRITE || !(old & PROT_EXEC));
}

static inline bool mm_range_valid(const struct mm *mm, uint64_t start, uint64_t size)
{
	return size <= mm_top(mm) && start <= mm_top(mm) - size;
}
