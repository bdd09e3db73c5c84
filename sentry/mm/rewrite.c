/* Copies of libc and the loader whose syscalls take the platform's fast path. Once a sandbox has made enough
 * calls to pay for one, it is mapped in place of the file's code, with its trampolines just below the file.
 * This is only for speed: the filter still guards every syscall instruction. */
#include "platform/rewrite.h"
#include "common/heap.h"
#include "fs/dentry.h"
#include "fs/inode.h"
#include "sentry/mm/vma.h"

enum { COPIES_MAX = 8, TEXT_MAX_BYTES = 4 << 20, TRAPS_TO_COPY = 250, TRAPS_TO_SWITCH = 40 };
enum { TRAMPOLINES_BYTES = 4 * PAGE_BYTES, PIECE_BYTES = 128 << 10 };

struct rewritten {
	struct list link;
	struct inode *inode;
	struct timespec ctime;
	uint64_t offset, size; /* of the code, in the file */
	int fd;		       /* the trampolines, then the code; -1 until it is ready, or if it failed */
	uint64_t id;
};

static bool maps_file_named(const struct vma *v, const char *prefix)
{
	return v && v->file && v->file->path.dentry &&
	       !strncmp(v->file->path.dentry->name, prefix, strlen(prefix));
}

static bool is_pristine_libc(const struct vma *v)
{
	return v->prot == (PROT_READ | PROT_EXEC) && v->flags == VMA_MAY_WRITE &&
	       (maps_file_named(v, "libc.so") || maps_file_named(v, "ld-")) &&
	       v->offset + vma_size(v) <= TEXT_MAX_BYTES;
}

/* Anything but exec, the loader or the code itself may be an emulator, which could not follow a jump to the
 * stub. */
static bool will_run_natively(const struct task *t, const struct mm *mm, const struct vma *v)
{
	const struct vma *caller = mm_find(mm, t->regs.ip);
	return mm != t->mm || caller == v || maps_file_named(caller, "ld-");
}

static struct rewritten *find_copy(const struct kernel *k, const struct vma *v, size_t *count)
{
	const struct inode *inode = v->file->inode;
	list_for_each(copy, &k->rewritten, struct rewritten, link) {
		if (copy->inode == inode && copy->offset == v->offset && copy->size == vma_size(v) &&
		    !memcmp(&copy->ctime, &inode->ctime, sizeof inode->ctime))
			return copy;
		++*count;
	}
	return NULL;
}

/* Goes a piece at a time, since fresh memory for all of it would cost more than the rest of the work. */
static bool write_copy(struct task *t, struct file *f, const struct rewritten *copy, int fd)
{
	AUTO_FREE uint8_t *bytes = kalloc(TRAMPOLINES_BYTES + PIECE_BYTES);
	if (!bytes)
		return false;
	struct rewriter r = { bytes + TRAMPOLINES_BYTES, bytes, .trampolines_size = TRAMPOLINES_BYTES };
	for (uint64_t done = 0; done < copy->size; done += PIECE_BYTES) {
		size_t wanted = MIN(copy->size - done, PIECE_BYTES);
		ssize_t got = file_read(&t->caller, f, r.text, wanted, (off_t)(copy->offset + done));
		if (got <= 0 || page_up(got) != wanted)
			return false;
		r.text_size = got;
		r.distance = (int64_t)(TRAMPOLINES_BYTES + copy->offset + done);
		rewrite_all(&r);
		if (UNLOCKED(host_pwrite(fd, r.text, got, (off_t)(TRAMPOLINES_BYTES + done), 0)) != got)
			return false;
	}
	return host_pwrite(fd, bytes, TRAMPOLINES_BYTES, 0, 0) == TRAMPOLINES_BYTES;
}

static void make_copy(struct task *t, const struct vma *v)
{
	AUTO(file) f = file_get(v->file);
	struct rewritten *copy = kalloc(sizeof *copy);
	if (!copy)
		return;
	*copy = (struct rewritten){ .inode = inode_get(f->inode),
				    .ctime = f->inode->ctime,
				    .offset = v->offset,
				    .size = vma_size(v),
				    .fd = -1,
				    .id = unique_id() };
	list_append(&t->kernel->rewritten, &copy->link);
	int fd = host_memfd_create("sentry-libc");
	if (fd >= 0 && write_copy(t, f, copy, fd))
		copy->fd = fd;
	else if (fd >= 0)
		host_close(fd);
}

/* The room is taken as the code is mapped, even if there is no copy yet, since later it would be gone. */
static struct vma *find_room(struct mm *mm, uint64_t start)
{
	if (start >= MAP_MIN_ADDR && vma_range_free(mm, start, TRAMPOLINES_BYTES)) {
		struct vma *room =
			vma_copy(&(struct vma){ .flags = VMA_TRAMPOLINES }, start, TRAMPOLINES_BYTES);
		if (room)
			vma_insert(mm, room, start);
	}
	struct vma *room = mm_find(mm, start);
	bool fits = room && vma_start(room) == start && vma_size(room) == TRAMPOLINES_BYTES;
	return fits && room->flags == VMA_TRAMPOLINES && !room->prot ? room : NULL;
}

struct vma *mm_use_rewritten(struct task *t, struct mm *mm, struct vma *v)
{
	if (!platform_info(mm->kernel->platform)->has_fast_path || t->tracee.tracer || !is_pristine_libc(v) ||
	    !will_run_natively(t, mm, v))
		return NULL;
	size_t count = 0;
	const struct rewritten *copy = find_copy(mm->kernel, v, &count);
	struct vma *room = find_room(mm, vma_start(v) - v->offset - TRAMPOLINES_BYTES);
	if (!room || !copy || copy->fd < 0)
		return NULL;
	room->prot = v->prot;
	room->copy = v->copy = copy;
	v->flags |= VMA_REWRITTEN;
	return room;
}

struct space_file rewritten_file(const struct vma *v)
{
	uint64_t offset = v->file ? TRAMPOLINES_BYTES + v->offset - v->copy->offset : v->offset;
	return (struct space_file){ v->copy->fd, v->copy->id, offset, .lasting = true };
}

/* Threads may be running the old code. The new has an instruction wherever that had one. */
static void switch_to_copy(struct task *t, uint64_t ip)
{
	struct mm *mm = t->mm;
	WITH_MUTEX(&mm->lock);
	struct vma *v = mm_find(mm, ip);
	if (!v || !is_pristine_libc(v))
		return;
	const struct vma *room = mm_use_rewritten(t, mm, v);
	v->flags |= VMA_REWRITTEN; /* if there was no room, there will be none next time */
	if (!room)
		return;
	space_begin(mm->space);
	mm_request_map(&t->caller, mm, room, 0);
	mm_request_map(&t->caller, mm, v, 0);
	space_commit(mm->space);
}

void mm_note_traps(struct task *t, uint64_t ip, unsigned traps)
{
	struct kernel *k = t->kernel;
	t->mm->traps += traps;
	k->traps += traps;
	if (k->traps < TRAPS_TO_COPY || !platform_info(k->platform)->has_fast_path)
		return;
	const struct vma *v = mm_find(t->mm, ip);
	if (!v || !is_pristine_libc(v)) {
		mm_patch_if_hot(t, ip, traps);
		return;
	}
	size_t count = 0;
	const struct rewritten *copy = find_copy(k, v, &count);
	if (!copy && count < COPIES_MAX)
		make_copy(t, v);
	else if (copy && copy->fd >= 0 && t->mm->traps >= TRAPS_TO_SWITCH)
		switch_to_copy(t, ip);
}
