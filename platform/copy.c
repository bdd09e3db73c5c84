/* Copies to and from guest memory for the kernel, and keeps such copies out of the stub's own pages. */
#include "platform/internal.h"

#include <sys/mman.h>

/* The part of a range that is the guest's, and not the stub's. */
static struct iovec guest_part(const struct space *s, gaddr_t addr, size_t size)
{
	uint64_t top = s->platform->info.top;
	return (struct iovec){ (void *)addr.raw, addr.raw < top && s->pid ? MIN(size, top - addr.raw) : 0 };
}

/* The guest may also read the vDSO, and so may pass the kernel a pointer into it. */
static struct iovec readable_part(const struct space *s, gaddr_t addr, size_t size)
{
	const struct platform_info *info = &s->platform->info;
	if (addr.raw - info->vdso < info->vdso_size && s->pid)
		return (struct iovec){ (void *)addr.raw, MIN(size, info->vdso + info->vdso_size - addr.raw) };
	return guest_part(s, addr, size);
}

/* The stub itself takes the page faults of a long read. If the sentry took the one that passes a cgroup's
 * limit, its copy would keep the killed stub's memory in use, and the host would kill a second process.
 * Returns false if the stub has died of it: its last threads may still be there to copy into. */
static bool prefault_long_fill(struct space *s, struct iovec range)
{
	enum { LONG_FILL_BYTES = 4 << 20 };
	uint64_t start = (uintptr_t)range.iov_base;
	if (start != s->fill_end)
		s->fill_start = start;
	s->fill_end = start + range.iov_len;
	if (!range.iov_len || s->fill_end - s->fill_start < LONG_FILL_BYTES)
		return true;
	space_begin(s);
	space_advise(s, page_down(start), page_up(s->fill_end) - page_down(start), MADV_POPULATE_WRITE);
	space_commit(s);
	return !s->killed;
}

size_t space_copy(struct space *s, bool to_guest, void *buf, struct iovec *ranges, size_t count)
{
	struct iovec local = { buf, 0 };
	size_t used = 0;
	for (bool whole = true; whole && used < count; used++) {
		struct iovec asked = ranges[used];
		ranges[used] = (to_guest ? guest_part : readable_part)(s, gaddr((uintptr_t)asked.iov_base),
								       asked.iov_len);
		local.iov_len += ranges[used].iov_len;
		whole = ranges[used].iov_len == asked.iov_len;
	}
	if (to_guest && used && !prefault_long_fill(s, ranges[0]))
		return 0;
	pid_t pid = s->pid;
	ssize_t done = local.iov_len ? UNLOCKED(host_process_vm_copy(pid, to_guest, local, ranges, used)) : 0;
	return copy_forbidden(done) ? mapper_copy(s, to_guest, buf, ranges, used) : (size_t)MAX(done, 0);
}

size_t space_read(struct space *s, void *to, gaddr_t from, size_t size)
{
	return space_copy(s, false, to, &(struct iovec){ (void *)from.raw, size }, 1);
}

size_t space_write(struct space *s, gaddr_t to, const void *from, size_t size)
{
	return space_copy(s, true, (void *)from, &(struct iovec){ (void *)to.raw, size }, 1);
}
