/* The io_uring requests that wait, for a file or for a time, and those that cancel or change others. */
#include "syscalls/uring/ring.h"

enum { ABI_TIMEOUT_MULTISHOT = 1 << 6, ABI_CANCEL_USER_DATA = 1 << 4, ABI_CANCEL_OP = 1 << 5 };

#define FROZEN_RETRY_NS (10 * NS_PER_MS)
#define CANCEL_FLAGS                                                                  \
	(IORING_ASYNC_CANCEL_ALL | IORING_ASYNC_CANCEL_FD | IORING_ASYNC_CANCEL_ANY | \
	 IORING_ASYNC_CANCEL_FD_FIXED | ABI_CANCEL_USER_DATA | ABI_CANCEL_OP)

long perform_poll(struct task *t, struct request *r)
{
	if (r->sqe.len & ~IORING_POLL_ADD_MULTI || r->sqe.addr || r->sqe.off)
		return -EINVAL;
	uint32_t wanted = r->sqe.poll32_events | POLLERR | POLLHUP | POLLRDHUP;
	int32_t events = (int32_t)(file_poll(&t->caller, r->file) & wanted);
	if (events && (!r->sqe.len || !r->file->waiters || !request_post_more(r, events)))
		return events;
	return r->file->waiters ? request_await(r, wanted) : -EINVAL;
}

/* Returns 0, or -EALREADY if it is under way. That one ends as soon as it would have to wait. */
static int cancel(struct request *r)
{
	r->cancelled = true;
	if (r->running)
		return -EALREADY;
	request_end(r, -ECANCELED);
	return 0;
}

static clockid_t clock_of(uint32_t flags)
{
	if (flags & IORING_TIMEOUT_REALTIME)
		return CLOCK_REALTIME;
	return flags & IORING_TIMEOUT_BOOTTIME ? CLOCK_BOOTTIME : CLOCK_MONOTONIC;
}

static int read_time(struct task *t, struct request *r, uint64_t addr)
{
	struct timespec time;
	if (copy_in(t, &time, gaddr(addr), sizeof time))
		return -EFAULT;
	if (time.tv_sec < 0 || time.tv_nsec < 0)
		return -EINVAL;
	r->timeout_ns = ns_add(timespec_to_ns((struct timespec){ time.tv_sec }), time.tv_nsec);
	return 0;
}

int prepare_timeout(struct task *t, struct request *r)
{
	uint32_t flags = r->sqe.timeout_flags;
	if (r->sqe.len != 1 || r->sqe.buf_index || (r->sqe.opcode == IORING_OP_LINK_TIMEOUT && r->sqe.off) ||
	    report_unknown_flags(t, flags,
				 IORING_TIMEOUT_ABS | IORING_TIMEOUT_CLOCK_MASK |
					 IORING_TIMEOUT_ETIME_SUCCESS | ABI_TIMEOUT_MULTISHOT))
		return -EINVAL;
	if ((flags & IORING_TIMEOUT_CLOCK_MASK) == IORING_TIMEOUT_CLOCK_MASK ||
	    (flags & ABI_TIMEOUT_MULTISHOT && flags & IORING_TIMEOUT_ABS))
		return -EINVAL;
	return read_time(t, r, r->sqe.addr);
}

static void expire(struct timer *timer)
{
	struct request *r = container_of(timer, struct request, timer);
	if (r->work.task->kernel->freezer.active) { /* a snapshot must find the ring standing still */
		timer_start(timer, deadline_after(FROZEN_RETRY_NS));
		return;
	}
	if (r->timed) {
		r->ended = true;
		r->result = r->timed->ended ? -ECANCELED : cancel(r->timed) ?: -ETIME;
		return;
	}
	r->ring->timeouts_fired++;
	if (r->sqe.timeout_flags & ABI_TIMEOUT_MULTISHOT && ++r->progress != r->sqe.off &&
	    request_post_more(r, -ETIME)) {
		timer_start(timer, deadline_after(MAX(r->timeout_ns, NS_PER_US * 50)));
		return;
	}
	request_end(r, -ETIME);
	r->fails_chain = !(r->sqe.timeout_flags & IORING_TIMEOUT_ETIME_SUCCESS);
}

void timeout_start(struct request *r)
{
	uint32_t flags = r->sqe.timeout_flags;
	r->timer.fire = expire;
	timer_start(&r->timer, flags & IORING_TIMEOUT_ABS ? deadline_at(clock_of(flags), r->timeout_ns)
							  : deadline_after(r->timeout_ns));
}

long perform_timeout(struct task *t, struct request *r)
{
	uint32_t count = r->sqe.timeout_flags & ABI_TIMEOUT_MULTISHOT ? 0 : r->sqe.off;
	if (count)
		tree_insert(&r->ring->counting_timeouts, &r->count_node, r->ring->completed + count);
	timeout_start(r);
	return REQUEST_PENDING;
}

void timeouts_count_completion(struct ring *ring)
{
	ring->completed++;
	for (struct request *r; (r = tree_first(&ring->counting_timeouts, struct request, count_node)) &&
				r->count_node.key <= ring->completed;) {
		ring->timeouts_fired++;
		request_end(r, 0);
	}
}

static struct request *find_started(const struct ring *ring, uint64_t user_data, uint8_t opcode)
{
	tree_for_each_at(r, &ring->started, user_data, struct request, node)
		if (r->sqe.opcode == opcode && !r->ended)
			return r;
	return NULL;
}

static struct request *find_linked_timeout(const struct ring *ring, uint64_t user_data)
{
	tree_for_each(r, &ring->started, struct request, node)
		if (r->timeout && r->timeout->sqe.user_data == user_data && timer_running(&r->timeout->timer))
			return r->timeout;
	return NULL;
}

int prepare_removal(struct task *t, struct request *r)
{
	if (r->sqe.opcode == IORING_OP_POLL_REMOVE)
		return report_unknown_flags(t, r->sqe.len,
					    IORING_POLL_UPDATE_EVENTS | IORING_POLL_UPDATE_USER_DATA |
						    IORING_POLL_ADD_MULTI)
			       ? -EINVAL
			       : 0;
	uint32_t flags = r->sqe.timeout_flags;
	uint32_t known = flags & IORING_TIMEOUT_UPDATE ? IORING_TIMEOUT_UPDATE_MASK | IORING_TIMEOUT_ABS : 0;
	if (r->sqe.len || report_unknown_flags(t, flags, known))
		return -EINVAL;
	return flags ? read_time(t, r, r->sqe.addr2) : 0;
}

static void update_poll(struct request *target, const struct io_uring_sqe *update)
{
	if (update->len & IORING_POLL_UPDATE_EVENTS)
		target->sqe.poll32_events = update->poll32_events;
	if (update->len & IORING_POLL_UPDATE_USER_DATA) {
		target->sqe.user_data = update->off;
		tree_remove(&target->ring->started, &target->node);
		tree_insert(&target->ring->started, &target->node, update->off);
	}
	target->woken = true;
	task_work_queue(&target->work);
}

static void update_timeout(struct request *target, const struct request *update)
{
	target->sqe.timeout_flags &= ~IORING_TIMEOUT_ABS;
	target->sqe.timeout_flags |= update->sqe.timeout_flags & IORING_TIMEOUT_ABS;
	target->timeout_ns = update->timeout_ns;
	if (timer_running(&target->timer))
		timeout_start(target);
}

/* IORING_OP_POLL_REMOVE and IORING_OP_TIMEOUT_REMOVE, each of which can change its target instead. */
long perform_removal(struct task *t, struct request *r)
{
	bool of_poll = r->sqe.opcode == IORING_OP_POLL_REMOVE;
	struct request *target;
	if (of_poll)
		target = find_started(r->ring, r->sqe.addr, IORING_OP_POLL_ADD);
	else if (r->sqe.timeout_flags & IORING_LINK_TIMEOUT_UPDATE)
		target = find_linked_timeout(r->ring, r->sqe.addr);
	else
		target = find_started(r->ring, r->sqe.addr, IORING_OP_TIMEOUT);
	if (!target)
		return -ENOENT;
	if (!(of_poll ? r->sqe.len : r->sqe.timeout_flags))
		return cancel(target);
	if (of_poll)
		update_poll(target, &r->sqe);
	else
		update_timeout(target, r);
	return 0;
}

static bool goes_by_user_data(uint32_t flags)
{
	return flags & ABI_CANCEL_USER_DATA ||
	       !(flags & (IORING_ASYNC_CANCEL_FD | IORING_ASYNC_CANCEL_ANY | ABI_CANCEL_OP));
}

static bool matches(const struct request *r, const struct request *canceller, const struct file *f)
{
	uint32_t flags = canceller->sqe.cancel_flags;
	return r != canceller && !r->ended && (!f || r->file == f) &&
	       (!(flags & ABI_CANCEL_OP) || r->sqe.opcode == canceller->sqe.len);
}

long perform_cancel(struct task *t, struct request *r)
{
	const struct ring *ring = r->ring;
	uint32_t flags = r->sqe.cancel_flags, index = r->sqe.fd;
	if (report_unknown_flags(t, flags, CANCEL_FLAGS) ||
	    (flags & IORING_ASYNC_CANCEL_ANY && flags & (IORING_ASYNC_CANCEL_FD | ABI_CANCEL_OP)))
		return -EINVAL;
	const struct file *f = NULL;
	if (flags & IORING_ASYNC_CANCEL_FD) {
		if (!(flags & IORING_ASYNC_CANCEL_FD_FIXED))
			f = fd_table_peek(t->files, r->sqe.fd);
		else if (index < ring->file_count)
			f = ring->files[index];
		if (!f)
			return -EBADF;
	}
	bool all = flags & (IORING_ASYNC_CANCEL_ALL | IORING_ASYNC_CANCEL_ANY),
	     keyed = goes_by_user_data(flags);
	long count = 0;
	for (struct tree_node *node = tree_at_least(&ring->started, keyed ? r->sqe.addr : 0);
	     node && (!keyed || node->key == r->sqe.addr); node = tree_next(node)) {
		struct request *other = container_of(node, struct request, node);
		if (!matches(other, r, f))
			continue;
		int err = cancel(other);
		if (!all)
			return err;
		count++;
	}
	return all ? count : -ENOENT;
}
