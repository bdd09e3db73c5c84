/* Copies to and from guest memory for the kernel, and keeps such copies out of the stub's own pages. */
#include "platform/internal.h"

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
