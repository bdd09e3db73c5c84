/* A cursor over one or more guest buffers, for the handlers that transfer data. */
#pragma once

#include "sentry/task.h"

enum {
	IOV_COUNT_MAX = 1024,
	IOV_INLINE = 8,
	TRANSFER_MAX = 0x7ffff000, /* Linux's MAX_RW_COUNT */
};

struct abi_iovec {
	gaddr_t base;
	uint64_t size;
};

/* It points into itself, so do not copy it. Declare it as `AUTO_IOV iov = { 0 };`. */
struct iov {
	struct abi_iovec *next; /* what is left of the current buffer; the others follow it */
	size_t count;		/* buffers left */
	size_t size;		/* bytes left */
	struct abi_iovec *many, few[IOV_INLINE];
};

void iov_free(struct iov *iov);
#define AUTO_IOV __attribute__((cleanup(iov_free))) struct iov

/* One buffer. Returns 0, or -EFAULT if it is not in the user's half of the address space. */
int iov_single(struct iov *iov, gaddr_t base, size_t size);

/* The guest's array of `count` iovecs. Drops the kernel lock. Returns 0, -EINVAL, -EFAULT or -ENOMEM.
 * Like iov_single, it cuts the total to TRANSFER_MAX. */
int iov_import(struct task *t, struct iov *iov, gaddr_t array, uint64_t count);

/* How many of the next `size` bytes are mapped with `prot` (PROT_READ or PROT_WRITE). Ask this before
 * taking data that cannot be put back. Keeps the kernel lock. */
size_t iov_span(const struct task *t, const struct iov *iov, size_t size, int prot);

/* Each moves up to `size` bytes and uses them up. Drops the kernel lock. Returns how many it moved,
 * which is fewer after a fault or at the end. */
size_t iov_gather(struct task *t, struct iov *iov, void *to, size_t size);
size_t iov_scatter(struct task *t, struct iov *iov, const void *from, size_t size);

void iov_advance(struct iov *iov, size_t size);

/* Begins a transfer that freeze_conclude_transfer ends. It skips what was moved before a freeze. */
void iov_resume(struct task *t, struct iov *iov);

/* A kernel buffer for data on its way to or from the guest: on the stack if it is small. Declare it as
 * `BOUNCE(name);`. */
struct bounce {
	void *large;
	char small[PAGE_BYTES];
};

void *bounce_reserve(struct bounce *b, size_t size); /* once; NULL means ENOMEM */
void bounce_free(struct bounce *b);

#define BOUNCE(name)                                                             \
	struct bounce name __attribute__((uninitialized, cleanup(bounce_free))); \
	name.large = NULL
