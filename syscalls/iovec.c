/* Imports the guest's iovec arrays and copies through them, for the read, write and socket calls. */
#include "syscalls/iovec.h"

#include "common/heap.h"
#include "platform/platform.h"
#include "sentry/mm.h"

enum { BATCH_MAX = 64 };

static bool in_user_half(gaddr_t base, uint64_t size)
{
	return size <= USER_ADDRESS_END && base.raw <= USER_ADDRESS_END - size;
}

void iov_free(struct iov *iov)
{
	kfree(iov->many);
}

int iov_single(struct iov *iov, gaddr_t base, size_t size)
{
	if (!in_user_half(base, size))
		return -EFAULT;
	iov->size = MIN(size, TRANSFER_MAX);
	iov->few[0] = (struct abi_iovec){ base, iov->size };
	iov->next = iov->few;
	iov->count = 1;
	return 0;
}

int iov_import(struct task *t, struct iov *iov, gaddr_t array, uint64_t count)
{
	if (count > IOV_COUNT_MAX)
		return -EINVAL;
	if (count > IOV_INLINE && !(iov->many = kalloc_raw(count * sizeof *iov->many)))
		return -ENOMEM;
	struct abi_iovec *parts = iov->many ?: iov->few;
	if (copy_in(t, parts, array, count * sizeof *parts))
		return -EFAULT;
	for (size_t i = 0; i < count; i++)
		if ((ssize_t)parts[i].size < 0)
			return -EINVAL;

	iov->next = parts;
	iov->count = iov->size = 0;
	for (size_t i = 0; i < count; i++) {
		struct abi_iovec part = parts[i];
		if (!in_user_half(part.base, count == 1 ? MIN(part.size, TRANSFER_MAX) : part.size))
			return -EFAULT;
		part.size = MIN(part.size, TRANSFER_MAX - iov->size);
		iov->size += part.size;
		if (part.size)
			parts[iov->count++] = part;
	}
	return 0;
}

size_t iov_span(const struct task *t, const struct iov *iov, size_t size, int prot)
{
	size_t done = 0;
	for (size_t i = 0; i < iov->count && done < size; i++) {
		size_t want = MIN(iov->next[i].size, size - done);
		size_t gap = MIN(want, mm_stack_gap(t, iov->next[i].base.raw)); /* the copy will fill it */
		size_t mapped = gap + mm_span(t->mm, gaddr_add(iov->next[i].base, gap), want - gap, prot);
		done += mapped;
		if (mapped < want)
			break;
	}
	return done;
}

void iov_advance(struct iov *iov, size_t size)
{
	while (size && iov->size) {
		size_t step = MIN(size, iov->next->size);
		iov->next->base = gaddr_add(iov->next->base, step);
		iov->next->size -= step;
		iov->size -= step;
		size -= step;
		if (!iov->next->size) {
			iov->next++;
			iov->count--;
		}
	}
}

/* One host call, for as many of the next `*size` bytes as it can take; *size becomes that number. */
static size_t copy_batch(struct task *t, const struct iov *iov, char *buf, size_t *size, bool to_guest)
{
	struct caller *c = &t->caller;
	if (*size <= iov->next->size)
		return to_guest ? c->ops->write(c, iov->next->base, buf, *size)
				: c->ops->read(c, buf, iov->next->base, *size);
	struct iovec ranges[BATCH_MAX];
	size_t count = 0, total = 0;
	for (; count < BATCH_MAX && total < *size; total += ranges[count++].iov_len)
		ranges[count] = (struct iovec){ (void *)iov->next[count].base.raw,
						MIN(iov->next[count].size, *size - total) };
	*size = total;
	return space_copy(t->mm->space, to_guest, buf, ranges, count);
}

static size_t iov_copy(struct task *t, struct iov *iov, char *buf, size_t size, bool to_guest)
{
	size_t done = 0;
	for (size_t step; (step = MIN(size - done, iov->size));) {
		size_t moved = copy_batch(t, iov, buf + done, &step, to_guest);
		iov_advance(iov, moved);
		done += moved;
		if (moved < step && !mm_grow_stack(t, iov->next->base.raw))
			break;
	}
	return done;
}

size_t iov_gather(struct task *t, struct iov *iov, void *to, size_t size)
{
	return iov_copy(t, iov, to, size, false);
}

size_t iov_scatter(struct task *t, struct iov *iov, const void *from, size_t size)
{
	return iov_copy(t, iov, (char *)from, size, true);
}

void *bounce_reserve(struct bounce *b, size_t size)
{
	return size <= sizeof b->small ? b->small : (b->large = kalloc_raw(size));
}

void bounce_free(struct bounce *b)
{
	kfree(b->large);
}

void iov_resume(struct task *t, struct iov *iov)
{
	t->caller.cut_short = false;
	if (t->caller.transferred)
		iov_advance(iov, MIN(t->caller.transferred, iov->size));
}
