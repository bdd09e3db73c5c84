/* The contexts of Linux's native asynchronous I/O: queues of completions, which belong to an address
 * space. As with Linux's buffered I/O, a read or a write is over before io_submit returns; only a poll
 * stays in flight. */
#pragma once

#include <linux/aio_abi.h>

#include "sentry/mm.h"

enum { AIO_EVENTS_MAX = 65536 }; /* Linux's fs.aio-max-nr, here for each address space */

struct aio_context;

/* What a request's completion says, and whom else it tells. */
struct aio_request {
	struct io_event event;
	struct file *eventfd; /* or NULL */
};

/* Each may sleep. The id is the address of a page of zeroes, which libaio looks at before it calls. */
int aio_setup(struct task *t, uint32_t capacity, uint64_t *id);
int aio_destroy(struct task *t, uint64_t id);
void aio_destroy_all(struct mm *mm);

struct aio_context *aio_context_find(struct mm *mm, uint64_t id); /* a new reference, or NULL */
void aio_context_put(struct aio_context *context);
DEFINE_AUTO(aio_context);

/* Takes a place in the queue, or returns false. One of the next three must follow. */
bool aio_reserve(struct aio_context *context);
void aio_unreserve(struct aio_context *context);
void aio_complete(struct aio_context *context, struct aio_request request, long result);
/* Takes its own references. Returns 0, or an errno that leaves the place taken. */
int aio_poll(struct caller *c, struct aio_context *context, struct aio_request request, struct file *f,
	     uint32_t events);

/* Ends the poll whose control block is at `iocb`. Returns whether there was one. */
bool aio_cancel(struct aio_context *context, gaddr_t iocb);

/* io_getevents, once the arguments have been checked. Returns a count, -EINTR, -EFAULT or -EINVAL. */
long aio_get_events(struct task *t, struct aio_context *context, size_t min, size_t max, gaddr_t events,
		    uint64_t deadline);
