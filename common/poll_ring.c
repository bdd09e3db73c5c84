/* Watches over io_uring, where a turn costs what has changed and not what is watched.
 *
 * A poll belongs to the thread that submits it, so only the loop touches the ring. */
#include "common/poll_ring.h"

#include "common/heap.h"
#include "hostfilter/ring.h"

enum { RING_ENTRIES = 256, RETRY_MS = 10 };

struct poll_ring {
	struct io_uring ring;
	struct list unwanted; /* polls that the host has yet to be asked to end */
};

/* Lasts until the host has said its last about the poll, which can be after the watch is freed. */
struct poll_request {
	struct watch *watch; /* NULL once it is withdrawn */
	struct list link;
};

bool loop_use_ring(void)
{
	AUTO_FREE struct poll_ring *polls = kalloc(sizeof *polls);
	if (polls && !ring_open(&polls->ring, RING_EVENTS, RING_ENTRIES, -1))
		loop.poll_ring = steal(polls);
	return loop.poll_ring;
}

void poll_ring_withdraw(struct watch *watch)
{
	struct poll_request *request = steal(watch->request);
	if (!request)
		return;
	request->watch = NULL;
	list_append(&loop.poll_ring->unwanted, &request->link);
}

static struct io_uring_sqe *next_entry(struct io_uring *ring)
{
	if (!io_uring_sq_space_left(ring))
		io_uring_submit(ring);
	return io_uring_get_sqe(ring);
}

static bool prepare_removals(struct poll_ring *polls)
{
	list_for_each_safe(request, &polls->unwanted, struct poll_request, link) {
		struct io_uring_sqe *entry = next_entry(&polls->ring);
		if (!entry)
			return false;
		io_uring_prep_poll_remove(entry, (uintptr_t)request);
		io_uring_sqe_set_data(entry, NULL);
		list_remove(&request->link);
	}
	return true;
}

void poll_ring_end_withdrawn(void)
{
	if (loop.poll_ring && prepare_removals(loop.poll_ring))
		io_uring_submit(&loop.poll_ring->ring);
}

static bool prepare_polls(struct poll_ring *polls)
{
	list_for_each_safe(watch, &loop.watches, struct watch, link) {
		AUTO_FREE struct poll_request *request = kalloc(sizeof *request);
		struct io_uring_sqe *entry = request ? next_entry(&polls->ring) : NULL;
		if (!entry)
			return false;
		if (watch->half_closed)
			io_uring_prep_poll_multishot(entry, watch->fd, watch->events);
		else
			io_uring_prep_poll_add(entry, watch->fd, watch->events);
		io_uring_sqe_set_data(entry, request);
		request->watch = watch;
		watch->request = steal(request);
		list_remove(&watch->link);
	}
	return true;
}

/* Unlike ppoll, the ring reports POLLRDHUP unasked, and would do so at once each time that it was asked
 * again. A multishot poll reports it once, and goes on waiting. */
static void complete(struct poll_request *request, int result, bool last)
{
	struct watch *watch = request->watch;
	if (last) {
		list_remove(&request->link);
		kfree(request);
	}
	if (!watch)
		return;
	if (last)
		watch->request = NULL;
	uint32_t events = result == -EBADF ? POLLNVAL : MAX(result, 0) & (watch->events | POLLHUP | POLLERR);
	if (events) {
		watch_cancel(watch);
		watch_fire(watch, events);
	} else if (last) {
		watch->half_closed = true;
		list_append(&loop.watches, &watch->link);
	}
}

void poll_ring_run_once(uint64_t deadline)
{
	struct poll_ring *polls = loop.poll_ring;
	struct io_uring *ring = &polls->ring;
	bool prepared = prepare_removals(polls) && prepare_polls(polls);
	if (io_uring_submit(ring) < 0 || !prepared || io_uring_sq_ready(ring))
		deadline = MIN(deadline, deadline_after(RETRY_MS * NS_PER_MS));

	struct timespec left = timespec_from_ns(ns_until(deadline, monotonic_now()));
	struct __kernel_timespec timeout = { left.tv_sec, left.tv_nsec };
	struct io_uring_cqe *done;
	loop_begin_sleep(deadline);
	io_uring_wait_cqes(ring, &done, 1, deadline < FOREVER ? &timeout : NULL, (sigset_t *)&loop.blocked);
	loop_end_sleep();

	for (unsigned count = io_uring_cq_ready(ring); count && !io_uring_peek_cqe(ring, &done); count--) {
		if (io_uring_cqe_get_data(done))
			complete(io_uring_cqe_get_data(done), done->res, !(done->flags & IORING_CQE_F_MORE));
		io_uring_cqe_seen(ring, done);
	}
}
