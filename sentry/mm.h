/* A guest's address space and its mappings, for the memory syscalls, exec, fork and /proc. The host does the
 * paging. */
#pragma once

#include <sys/mman.h>

#include "fs/file.h"
#include "platform/platform.h"
#include "sentry/paging.h"

struct container;
struct task;

enum vma_flag {
	VMA_SHARED = 1 << 0,
	VMA_MAY_WRITE = 1 << 1, /* mprotect may make it writable */
	VMA_NO_EXEC = 1 << 2,	/* but not executable */
	VMA_STACK = 1 << 3,
	VMA_LOCKED = 1 << 4,
	VMA_DONT_FORK = 1 << 5,
	VMA_WIPE_ON_FORK = 1 << 6,
	VMA_SEALED = 1 << 7,
	VMA_ALTERED = 1 << 8, /* private pages of a file that may have been written to */
	VMA_TRAMPOLINES = 1 << 9,
	VMA_REWRITTEN = 1 << 10,  /* some of its code takes the fast path, or it was found unfit to */
	VMA_DEFERRED = 1 << 13,	  /* the host has yet to map it: see mm_defer */
	VMA_NO_RESERVE = 1 << 14, /* and is to do so with MAP_NORESERVE */
	VMA_DONT_DUMP = 1 << 15,
	VMA_RESTORED = 1 << 16, /* some of its pages may come from a snapshot: see sentry/mm/restored.h */
};

struct vma {
	struct tree_node node; /* keyed by its start */
	uint64_t end;
	uint32_t flags;
	uint16_t prot;
	uint16_t policy;   /* mbind's */
	struct file *file; /* NULL for private anonymous memory */
	uint64_t offset;
	const struct rewritten
		*copy; /* of its code or its trampolines, which the host maps instead; or NULL */
};

static inline uint64_t vma_start(const struct vma *v)
{
	return v->node.key;
}

enum { AUXV_WORDS = 48 };

/* What exec sets and fork copies. */
struct mm_layout {
	uint64_t code_start, code_end, data_start, data_end, brk_start, brk, mmap_base, stack_start;
	uint64_t arg_start, arg_end, env_start, env_end;
	uint64_t key;	   /* is the same for those that are laid out alike, or 0: see space_new */
	uint64_t heap_end; /* of the slack, if that is past `brk` */
	uint64_t auxv[AUXV_WORDS];
};

/* Bytes for several ranges of an address space. Zeroed, there are none. */
struct mm_writes {
	struct buffer ranges; /* of struct iovec */
	struct buffer bytes;
};

void mm_writes_add(struct mm_writes *w, uint64_t addr, const void *bytes, size_t size);
bool mm_writes_failed(const struct mm_writes *w);
void mm_writes_free(struct mm_writes *w);

struct mm {
	int refs;
	uint64_t id;
	struct kernel *kernel;
	struct list kernel_link;
	struct space *space;
	struct mutex lock; /* held while the mappings change. To read them, the kernel lock is enough. */
	struct tree vmas;
	size_t vma_count;
	struct vma *last_found; /* or NULL. Most lookups are for the stack. */
	uint64_t mapped_bytes;
	struct mm_paging paging;
	struct mm_layout layout;
	struct file *exe;
	struct list aio_contexts;
	struct buffer restored; /* of struct restored_run */
	bool deferring;
	struct buffer deferred;
	struct mm_writes writes;   /* that wait for mm_commit */
	struct wait_queue readers; /* that wait for those */
	bool dumpable, has_forked;
	bool was_written; /* by mm_write */
	uint64_t traps;	  /* calls that did not take the fast path */
	uint64_t patches, heap_shrinks;
	uint32_t default_flags; /* VMA_LOCKED, after mlockall(MCL_FUTURE) */
	int barriers;		/* the MEMBARRIER_CMD_REGISTER_ commands that it has given */
};

/* Each may sleep. */
int mm_new(struct container *c, struct space_use use, struct mm **out);
int mm_fork(struct task *t, struct mm **out);

struct mm *mm_get(struct mm *mm);
void mm_put(struct mm *mm); /* the last may drop the kernel lock */
DEFINE_AUTO(mm);

/* The mapping that holds `addr`, or NULL. It is borrowed until the kernel lock is dropped. */
struct vma *mm_find(const struct mm *mm, uint64_t addr);

/* How many of the `size` bytes from `addr` on are mapped with `prot`: PROT_READ or PROT_WRITE. */
size_t mm_span(const struct mm *mm, gaddr_t addr, size_t size, int prot);

/* Each drops the kernel lock, and returns how many bytes it moved before a fault. */
size_t mm_read(struct mm *mm, void *to, gaddr_t from, size_t size);
size_t mm_write(struct mm *mm, gaddr_t to, const void *from, size_t size);

/* mmap's arguments. */
struct map_request {
	uint64_t addr, size;
	int prot, flags;
	struct file *file;
	uint64_t offset;
	bool never_writable;
};

/* As the syscalls, in t's address space. Each may sleep. */
long mm_map(struct task *t, const struct map_request *request);
int mm_unmap(struct task *t, uint64_t addr, uint64_t size);
long mm_brk(struct task *t, uint64_t brk);
long mm_remap(struct task *t, uint64_t addr, uint64_t size, uint64_t new_size, int flags, uint64_t new_addr);
int mm_protect(struct task *t, uint64_t addr, uint64_t size, int prot);
int mm_advise(struct task *t, struct mm *mm, uint64_t addr, uint64_t size, int advice);
int mm_sync(struct task *t, uint64_t addr, uint64_t size, int flags);
int mm_mincore(struct task *t, uint64_t addr, uint64_t size, gaddr_t vector);
int mm_set_policy(struct task *t, uint64_t addr, uint64_t size, int policy);
int mm_seal(struct task *t, uint64_t addr, uint64_t size);
int mm_lock(struct task *t, uint64_t addr, uint64_t size, bool lock, bool fault_in);
int mm_lock_all(struct task *t, int flags); /* 0 unlocks */

/* Between these, what mm_map, mm_load, mm_brk, mm_protect and mm_unmap do waits to reach the host in one
 * batch. The address space must have one thread, which must not run meanwhile, and a mapping may replace only
 * one of the same batch. Committing may sleep, and if it fails the address space is unfit to run. It also
 * unmaps what a warm space has left over, so it must follow exec. */
void mm_defer(struct mm *mm);
int mm_commit(struct task *t);

/* Writes now, or between those as the batch ends. May sleep. Returns 0 or -EFAULT. */
int mm_fill(struct mm *mm, uint64_t addr, const void *bytes, size_t size);

/* If the break can move with no change to the mappings, the first says how far. The second moves it so. Each
 * keeps the kernel lock. */
void mm_brk_range(const struct mm *mm, uint64_t *low, uint64_t *high);
void mm_move_brk(struct mm *mm, uint64_t brk, uint64_t high);

/* How far `addr` lies below a stack that may grow down to it, or 0. Keeps the kernel lock. */
uint64_t mm_stack_gap(const struct task *t, uint64_t addr);

/* Extends such a stack, and says whether it did. May sleep. */
bool mm_grow_stack(struct task *t, uint64_t addr);

/* For a debugger: writes to private memory whatever its protection. May sleep. Returns 0 or -EIO. */
int mm_poke(struct mm *mm, gaddr_t to, const void *from, size_t size);

/* As space_compare_exchange, but -EFAULT for a word that cannot be written. May sleep. */
long mm_compare_exchange(struct mm *mm, gaddr_t word, uint32_t expected, uint32_t desired);

/* The task has made calls that cost a signal, the last from `ip`. May rewrite that code, and so sleep. */
void mm_note_traps(struct task *t, uint64_t ip, unsigned traps);

/* Whether the instruction at `ip` is on the way from rewritten code to the stub. May drop the kernel lock. */
bool mm_leads_to_fast_path(struct mm *mm, uint64_t ip);

/* The caller_ops function of that name. */
void mm_remap_inode(struct caller *c, struct inode *inode);

/* For exec, which has a new address space to itself, after mm_defer or between space_begin and space_commit.
 * A request must have a place already: mm_place finds one for `size` bytes, or gives 0. */
int mm_load(struct task *t, struct mm *mm, const struct map_request *request);
uint64_t mm_place(const struct mm *mm, uint64_t size, uint64_t alignment);
void mm_set_exe(struct mm *mm, struct file *exe); /* which then cannot be written */
uint64_t mm_top(const struct mm *mm);
