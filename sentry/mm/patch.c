/* Patches a busy syscall instruction outside libc, as in a static or a Go program, to take the fast path. A
 * patched copy of its page is mapped over it, which other threads see whole or not at all. */
#include "common/heap.h"
#include "platform/rewrite.h"
#include "sentry/mm/vma.h"

/* Traps are sampled at this rate, so the site that traps most is the likeliest to be patched. */
enum { TRAPS_PER_TRY = 61, PATCHES_MAX = 64 };
enum { PATCH_BYTES = 2 * PAGE_BYTES, REACH_BYTES = 1 << 30 };

/* Returns a memfd of a page of trampolines for `below`, and then the page of code; or -1. */
static int write_patch(struct mm *mm, uint64_t ip, uint64_t below)
{
	AUTO_FREE uint8_t *bytes = kalloc_raw(PATCH_BYTES);
	if (!bytes || mm_read(mm, bytes + PAGE_BYTES, gaddr(page_down(ip)), PAGE_BYTES) != PAGE_BYTES)
		return -1;
	struct rewriter r = { bytes + PAGE_BYTES, bytes, PAGE_BYTES, PAGE_BYTES,
			      .distance = (int64_t)(page_down(ip) - below) };
	int fd = rewrite_one(&r, ip % PAGE_BYTES) ? host_memfd_create("sentry-patch") : -1;
	if (fd < 0 || host_pwrite(fd, bytes, PATCH_BYTES, 0, 0) == PATCH_BYTES)
		return fd;
	host_close(fd);
	return -1;
}

static long map_page(struct mm *mm, uint64_t addr, const struct space_file *file)
{
	space_begin(mm->space);
	space_map(mm->space, addr, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, file);
	return space_commit(mm->space);
}

void mm_patch_if_hot(struct task *t, uint64_t ip, unsigned traps)
{
	struct mm *mm = t->mm;
	if (mm->traps % TRAPS_PER_TRY >= traps || mm->patches >= PATCHES_MAX || t->tracee.tracer)
		return;
	WITH_MUTEX(&mm->lock);
	struct vma *v = mm_find(mm, ip);
	if (!v || !v->file || v->prot != (PROT_READ | PROT_EXEC) || v->flags & (VMA_SHARED | VMA_ALTERED))
		return;
	uint64_t below = vma_find_hole(mm, PAGE_BYTES, vma_start(v));
	if (!below || ip - below > REACH_BYTES || mm->vma_count + 3 * PATCHES_MAX > VMA_COUNT_MAX)
		return;
	const struct vma like = { .prot = v->prot, .flags = VMA_TRAMPOLINES };
	AUTO(vma) room = vma_copy(&like, below, PAGE_BYTES);
	struct space_file file = { room ? write_patch(mm, ip, below) : -1, unique_id() };
	if (file.fd < 0)
		return;
	mm->patches++;
	if (map_page(mm, below, &file) >= 0) {
		v->flags |= VMA_REWRITTEN;
		vma_insert(mm, steal(room), below);
		file.offset = PAGE_BYTES;
		map_page(mm, page_down(ip), &file);
	}
	host_close(file.fd);
}

static bool has_flag(const struct mm *mm, uint64_t addr, uint32_t flag)
{
	return vma_any_flagged(mm, addr, addr + 1, flag);
}

bool mm_leads_to_fast_path(struct mm *mm, uint64_t ip)
{
	uint8_t code[JUMP_BYTES];
	if (has_flag(mm, ip, VMA_REWRITTEN) && mm_read(mm, code, gaddr(ip), sizeof code) == sizeof code)
		ip = rewrite_jump_target(code, ip);
	return has_flag(mm, ip, VMA_TRAMPOLINES);
}
