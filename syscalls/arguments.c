/* Copies in the extensible structs and the timeouts that many syscall handlers take. */
#include "syscalls/syscalls.h"

int copy_struct_in(struct task *t, void *to, size_t size, size_t least, gaddr_t from, size_t guest_size)
{
	char whole[PAGE_BYTES] = { 0 };
	if (guest_size < least)
		return -EINVAL;
	if (guest_size > sizeof whole)
		return -E2BIG;
	if (copy_in(t, whole, from, guest_size))
		return -EFAULT;
	for (size_t i = size; i < guest_size; i++)
		if (whole[i])
			return -E2BIG;
	memcpy(to, whole, size);
	return 0;
}

int copy_timeout_in(struct task *t, uint64_t *ns, gaddr_t from)
{
	*ns = FOREVER;
	return from.raw ? copy_timespec_in(t, ns, from) : 0;
}

int copy_deadline_in(struct task *t, uint64_t *deadline, clockid_t clock, gaddr_t from)
{
	int err = copy_timeout_in(t, deadline, from);
	if (!err && from.raw)
		*deadline = deadline_at(clock, *deadline);
	return err;
}
