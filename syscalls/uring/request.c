/* The life of an io_uring request: its submission, its place in a chain, its waits and its completion. */
#include "common/heap.h"
#include "syscalls/uring/ring.h"

enum { REQUESTS_MAX = 1 << 17 }; /* of one ring */

#define LINK_FLAGS (IOSQE_IO_LINK | IOSQE_IO_HARDLINK)
#define ENTRY_FLAGS                                                                           \
	(IOSQE_FIXED_FILE | IOSQE_IO_DRAIN | LINK_FLAGS | IOSQE_ASYNC | IOSQE_BUFFER_SELECT | \
	 IOSQE_CQE_SKIP_SUCCESS)

static void stop_waiting(struct request *r)
{
	wait_remove(&r->entry);
	timer_stop(&r->timer);
	if (tree_linked(&r->count_node))
		tree_remove(&r->ring->counting_timeouts, &r->count_node);
}

static void settle(struct request *r, int32_t result)
{
	r->ended = true;
	r->result = result;
	r->fails_chain |= result < 0;
}

void request_end(struct request *r, int32_t result)
{
	stop_waiting(r);
	settle(r, result);
	task_work_queue(&r->work);
}

/* Marks a request as started. It may then be cancelled. */
static void begin(struct request *r)
{
	tree_insert(&r->ring->started, &r->node, r->sqe.user_data);
}

static void start_later(struct request *r)
{
	begin(r);
	task_work_queue(&r->work);
}

/* Whether a chain may start now, if none is held back before it. */
static bool may_start(const struct request *first)
{
	const struct ring *ring = first->ring;
	return !ring->chains_running || !(ring->draining || first->sqe.flags & IOSQE_IO_DRAIN);
}

static void count_chain(const struct request *first)
{
	first->ring->chains_running++;
	first->ring->draining = first->sqe.flags & IOSQE_IO_DRAIN;
}

static void start_drained(struct request *first)
{
	list_remove(&first->drain_link);
	count_chain(first);
	start_later(first);
}

static void end_chain(struct ring *ring)
{
	ring->chains_running--;
	for (struct request *first;
	     (first = list_first(&ring->drained, struct request, drain_link)) && may_start(first);)
		start_drained(first);
}

void requests_cancel_all(struct ring *ring)
{
	for (struct request *first; (first = list_first(&ring->drained, struct request, drain_link));)
		start_drained(first);
	ring->closed = true;
	tree_for_each(r, &ring->started, struct request, node)
		if (!r->running && !r->ended)
			request_end(r, -ECANCELED);
}

static void report(struct request *r)
{
	if (!r->silent && (r->fails_chain || !(r->sqe.flags & IOSQE_CQE_SKIP_SUCCESS)))
		ring_post(r->ring, r->sqe.user_data, r->result, r->result_flags);
	if (r->sqe.opcode != IORING_OP_TIMEOUT)
		timeouts_count_completion(r->ring);
}

/* May drop the kernel lock. */
static void request_free(struct request *r)
{
	struct ring *ring = r->ring;
	struct file *f = r->file;
	stop_waiting(r);
	list_remove(&r->work.link);
	if (tree_linked(&r->node))
		tree_remove(&ring->started, &r->node);
	buffer_free(&r->kept);
	kfree(r);
	ring->request_count--;
	file_put(f);
	ring_put(ring);
}

static void finish(struct request *r)
{
	struct request *timeout = r->timeout, *next = r->next;
	report(r);
	if (timeout) {
		timer_stop(&timeout->timer);
		if (!timeout->ended) /* which is no failure */
			timeout->result = -ECANCELED;
		report(timeout);
	}
	/* What a broken chain cancels breaks it again, even across a hard link. */
	if (next && r->fails_chain && (r->skipped || !(r->sqe.flags & IOSQE_IO_HARDLINK))) {
		next->skipped = true;
		next->silent = r->skipped ? r->silent : r->sqe.flags & IOSQE_CQE_SKIP_SUCCESS;
		if (!next->ended)
			settle(next, -ECANCELED);
	}
	if (next)
		start_later(next);
	else
		end_chain(r->ring);
	request_free(r);
	if (timeout)
		request_free(timeout);
}

static void wake(struct wait_entry *entry, uint32_t events)
{
	struct request *r = container_of(entry, struct request, entry);
	if (!poll_concerns(events, r->awaited | POLLERR | POLLHUP))
		return;
	r->woken = true;
	if (r->running)
		return;
	wait_remove(entry); /* or many requests on one file would each be woken by every other */
	task_work_queue(&r->work);
}

/* The file may have become ready while the kernel lock was dropped, before the request listened to it. */
long request_await(struct request *r, uint32_t events)
{
	if (!r->file->waiters)
		return -EAGAIN;
	bool listening = list_linked(&r->entry.link);
	r->awaited = events;
	if (listening)
		return REQUEST_PENDING;
	r->entry.wake = wake;
	wait_add(r->file->waiters, &r->entry);
	r->woken = r->sqe.opcode != IORING_OP_POLL_ADD &&
		   file_poll(&r->work.task->caller, r->file) & (events | POLLERR | POLLHUP);
	return REQUEST_PENDING;
}

bool request_post_more(struct request *r, int32_t result)
{
	if (ring_completions(r->ring) == r->ring->cq_entries)
		return false;
	ring_post(r->ring, r->sqe.user_data, result, r->result_flags | IORING_CQE_F_MORE);
	r->result_flags = 0;
	return true;
}

static int find_file(struct task *t, struct request *r)
{
	const struct ring *ring = r->ring;
	uint32_t index = r->sqe.fd;
	if (r->file || !r->operation->needs_file)
		return 0;
	if (!(r->sqe.flags & IOSQE_FIXED_FILE))
		r->file = fd_get(t, r->sqe.fd);
	else if (index < ring->file_count && ring->files[index])
		r->file = file_get(ring->files[index]);
	return r->file ? 0 : -EBADF;
}

/* Performs a request, and says whether it is over. */
static bool advance(struct task *t, struct request *r)
{
	if (r->timeout && !r->timeout->ended && !timer_running(&r->timeout->timer))
		timeout_start(r->timeout);
	r->running = true;
	r->woken = false;
	long result = find_file(t, r) ?: request_perform(t, r);
	if (result == REQUEST_PENDING && request_keep_arguments(t, r))
		result = -ENOMEM;
	r->running = false;
	if (result == REQUEST_PENDING && (r->cancelled || r->ring->closed))
		result = -ECANCELED;
	if (result == REQUEST_PENDING)
		return false;
	bool interrupted = result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
	settle(r, interrupted ? -EINTR : (int32_t)result);
	return true;
}

static void run(struct task_work *work)
{
	struct request *r = container_of(work, struct request, work);
	if (list_linked(&r->drain_link)) { /* only an abandoned one runs out of its turn */
		list_remove(&r->drain_link);
		r->ring->chains_running++;
	}
	if (!r->ended && (work->task->works.abandoned || r->ring->closed))
		settle(r, -ECANCELED);
	if (r->ended || advance(work->task, r))
		finish(r);
	else if (r->woken)
		task_work_queue(work);
	else
		task_work_park(work);
}

static int check_entry(struct task *t, struct request *r, const struct request *previous)
{
	const struct io_uring_sqe *sqe = &r->sqe;
	if (!r->operation) {
		report_unsupported(t, "io_uring operation", sqe->opcode);
		return -EINVAL;
	}
	if (report_unknown_flags(t, sqe->flags, ENTRY_FLAGS) || sqe->personality ||
	    (sqe->ioprio && !r->operation->takes_ioprio))
		return -EINVAL;
	if (r->ring->flags & IORING_SETUP_IOPOLL && !r->operation->suits_iopoll)
		return -EINVAL;
	if (sqe->flags & IOSQE_BUFFER_SELECT && !r->operation->selects_buffer)
		return -EOPNOTSUPP;
	if (sqe->opcode == IORING_OP_LINK_TIMEOUT && (!previous || previous->timeout))
		return -EINVAL;
	return r->operation->prepare ? r->operation->prepare(t, r) : 0;
}

struct request *request_new(struct task *t, struct ring *ring)
{
	struct request *r = ring->request_count < REQUESTS_MAX ? kalloc_lasting(sizeof *r) : NULL;
	if (!r)
		return NULL;
	r->work = (struct task_work){ .task = t, .run = run };
	r->ring = ring;
	ring->refs++;
	ring->request_count++;
	return r;
}

static struct request *take_request(struct task *t, struct ring *ring, int *err)
{
	struct request *r = request_new(t, ring);
	if (!r) {
		*err = -EAGAIN;
		return NULL;
	}
	if (!ring_take_entry(ring, &r->sqe)) {
		request_free(r);
		return NULL;
	}
	r->operation = operation_find(r->sqe.opcode);
	return r;
}

struct chain {
	struct request *first, *last;
	bool broken; /* one of its entries is bad, so none is performed */
};

static void start_chain(struct task *t, struct chain chain)
{
	struct request *first = chain.first;
	struct ring *ring = first->ring;
	if (chain.broken) {
		first->skipped = true;
		if (!first->ended)
			settle(first, -ECANCELED);
	}
	bool held_back = !list_empty(&ring->drained) || !may_start(first);
	if (held_back && !first->ended && request_keep_arguments(t, first))
		settle(first, -ENOMEM);
	if (list_empty(&ring->drained) && may_start(first)) {
		count_chain(first);
		begin(first);
		run(&first->work);
		return;
	}
	list_append(&ring->drained, &first->drain_link);
	task_work_park(&first->work);
}

/* Returns false if the entry is bad. */
static bool extend_chain(struct task *t, struct chain *chain, struct request *r)
{
	int err = check_entry(t, r, chain->last);
	if (!err && chain->first)
		err = request_keep_arguments(t, r);
	if (err) {
		settle(r, err);
		chain->broken = true;
	}
	if (!chain->first) {
		chain->first = chain->last = r;
	} else if (r->sqe.opcode == IORING_OP_LINK_TIMEOUT && !err) {
		chain->last->timeout = r;
		r->timed = chain->last;
	} else {
		chain->first->sqe.flags |= r->sqe.flags & IOSQE_IO_DRAIN;
		chain->last = chain->last->next = r;
	}
	return !err;
}

long requests_submit(struct task *t, struct ring *ring, uint32_t count)
{
	struct chain chain = { 0 };
	uint32_t taken = 0;
	int err = 0;
	for (struct request *r; taken < count && (r = take_request(t, ring, &err));) {
		taken++;
		bool good = extend_chain(t, &chain, r);
		if (r->sqe.flags & LINK_FLAGS)
			continue;
		start_chain(t, chain);
		chain = (struct chain){ 0 };
		if (!good && !(ring->flags & IORING_SETUP_SUBMIT_ALL))
			break;
		if (taken % 64 == 0)
			UNLOCKED(0); /* some operations never drop the lock by themselves */
	}
	if (chain.first)
		start_chain(t, chain);
	return taken ? (long)taken : err;
}
