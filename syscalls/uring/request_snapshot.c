/* Saves the io_uring requests that are under way, chain by chain, and takes them up again in a restore. No
 * task is performing one meanwhile, and no timeout fires. */
#include "sentry/snapshot/snapshot.h"
#include "syscalls/uring/ring.h"

/* Returns `r`, or a new request when loading. */
static struct request *request_fields(struct snapshot *s, struct ring *ring, struct task *t,
				      struct request *r)
{
	if (s->loading)
		r = snapshot_made(s, request_new(t, ring));
	SNAP_ABI(s, "entry", r->sqe);
	SNAP(s, "ended", r->ended);
	SNAP(s, "fails_chain", r->fails_chain);
	SNAP(s, "skipped", r->skipped);
	SNAP(s, "silent", r->silent);
	SNAP(s, "cancelled", r->cancelled);
	SNAP(s, "result", r->result);
	SNAP(s, "result_flags", r->result_flags);
	SNAP_HOLD(s, "file", file, r->file);
	SNAP(s, "timeout_ns", r->timeout_ns);
	SNAP(s, "progress", r->progress);
	SNAP(s, "arguments_kept", r->arguments_kept);
	snapshot_buffer(s, "arguments", &r->kept);
	r->operation = operation_find(r->sqe.opcode);
	snap_check(s, r->operation || r->ended, "entry");
	return r;
}

/* A request of a chain, with its linked timeout. */
static struct request *link_fields(struct snapshot *s, struct ring *ring, struct task *t, struct request *r)
{
	r = request_fields(s, ring, t, r);
	SNAP_IF(s, "timeout", r->timeout) {
		snap_check(s, !r->timeout, "timeout");
		r->timeout = request_fields(s, ring, t, r->timeout);
		r->timeout->timed = r;
	}
	return r;
}

/* Returns the first request. */
static struct request *chain_fields(struct snapshot *s, struct ring *ring, struct request *first)
{
	struct task *t = snap_need(s, "task", task, first->work.task);
	snap_check(s, t->context && !t->exited, "task");
	first = link_fields(s, ring, t, first);
	struct request *last = first;
	SNAP_EACH(s, "next", struct request, r, first->next, r->next) {
		last->next = link_fields(s, ring, t, r);
		last = last->next;
	}
	return first;
}

static void timer_fields(struct snapshot *s, const char *name, struct request *r)
{
	SNAP_IF(s, name, r && timer_running(&r->timer)) {
		snap_check(s, r && !r->ended, name);
		uint64_t deadline = snap_number(s, "deadline", r->timer.node.key);
		if (!s->loading)
			continue;
		timeout_start(r);
		if (!(r->sqe.timeout_flags & IORING_TIMEOUT_ABS))
			timer_start(&r->timer, deadline);
	}
}

/* Listens to the request's file again, and returns whether there is still nothing to do. A connection to the
 * outside is reset by a restore, so the file is asked anew. */
static bool await_again(struct request *r, uint32_t events)
{
	if (r->ended || !r->file || request_await(r, events) != REQUEST_PENDING)
		return false;
	return !(file_poll(&r->work.task->caller, r->file) & (events | POLLERR | POLLHUP));
}

/* What the first request of a started chain waits for. One that waits for nothing is performed. */
static void wait_fields(struct snapshot *s, struct ring *ring, struct request *r)
{
	bool is_timeout = r->sqe.opcode == IORING_OP_TIMEOUT;
	timer_fields(s, "timer", is_timeout ? r : NULL);
	timer_fields(s, "linked_timer", r->timeout);
	bool counts = tree_linked(&r->count_node);
	uint64_t left = snap_up_to(s, "completions_left", counts ? r->count_node.key - ring->completed : 0,
				   UINT32_MAX);
	bool listens = list_linked(&r->entry.link) && !r->woken;
	uint32_t awaited = snap_up_to(s, "awaited", listens ? r->awaited : 0, UINT32_MAX);
	if (!s->loading)
		return;
	snap_check(s, !left || timer_running(&r->timer), "completions_left");
	snap_check(s, !awaited || !is_timeout, "awaited");
	if (left)
		tree_insert(&ring->counting_timeouts, &r->count_node, ring->completed + left);
	if (timer_running(&r->timer) || (awaited && await_again(r, awaited)))
		task_work_park(&r->work);
	else
		task_work_queue(&r->work);
}

void ring_snapshot_requests(struct snapshot *s, struct ring *ring)
{
	SNAP(s, "draining", ring->draining);
	SNAP_TREE(s, "started", saved, &ring->started, struct request, node) {
		struct request *first = chain_fields(s, ring, saved);
		if (s->loading) {
			tree_insert(&ring->started, &first->node, first->sqe.user_data);
			ring->chains_running++;
		}
		wait_fields(s, ring, first);
	}
	SNAP_LIST(s, "held_back", saved, &ring->drained, struct request, drain_link) {
		struct request *first = chain_fields(s, ring, saved);
		if (s->loading) {
			list_append(&ring->drained, &first->drain_link);
			task_work_park(&first->work);
		}
	}
}
