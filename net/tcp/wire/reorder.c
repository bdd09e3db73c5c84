/* The queue of out-of-order bytes, as runs that join when the hole between them fills. */
#include "net/tcp/wire/reorder.h"

#include "common/heap.h"

enum { RUN_COST = 2048 }; /* what a run is charged beyond its bytes, as even one byte takes a chunk */

struct run {
	struct list link, recent_link;
	struct stream_buffer bytes;
};

static int64_t start_of(const struct run *run)
{
	return run->bytes.start;
}

static int64_t end_of(const struct run *run)
{
	return stream_buffer_end(&run->bytes);
}

static void discard(struct reorder *reorder, struct run *run)
{
	quota_refund(reorder->quota, RUN_COST + run->bytes.size);
	stream_buffer_clear(&run->bytes);
	list_remove(&run->link);
	list_remove(&run->recent_link);
	reorder->count--;
	kfree(run);
}

/* Ends a run that `to` has reached, and returns how many bytes `to` gained. */
static size_t absorb(struct reorder *reorder, struct stream_buffer *to, struct run *run)
{
	size_t size = run->bytes.size;
	stream_buffer_drop(&run->bytes, stream_buffer_end(to) - run->bytes.start);
	size_t gained = stream_buffer_move(to, &run->bytes, SIZE_MAX);
	quota_refund(reorder->quota, size);
	discard(reorder, run);
	return gained;
}

/* The run that has or ends at the position, or else a new one there. Most bytes go near the end. */
static struct run *run_at(struct reorder *reorder, int64_t at)
{
	struct list *after = &reorder->runs;
	for (; after->prev && after->prev != &reorder->runs; after = after->prev) {
		struct run *run = container_of(after->prev, struct run, link);
		if (end_of(run) < at)
			break;
		if (start_of(run) <= at)
			return run;
	}
	struct run *run = reorder->count < REORDER_RUNS_MAX ? kalloc(sizeof *run) : NULL;
	if (!run)
		return NULL;
	run->bytes.start = at;
	list_append(after, &run->link);
	reorder->quota->used += RUN_COST;
	reorder->count++;
	return run;
}

ssize_t reorder_add(struct reorder *reorder, int64_t at, struct reader bytes)
{
	struct quota *quota = reorder->quota;
	struct run *run = quota->used + RUN_COST + bytes.left <= quota->limit ? run_at(reorder, at) : NULL;
	if (!run)
		return -ENOBUFS;
	list_remove(&run->recent_link);
	list_prepend(&reorder->recent, &run->recent_link);
	if (!reader_skip(&bytes, end_of(run) - at))
		return 0;
	size_t added = stream_buffer_append(&run->bytes, bytes.next, bytes.left);
	quota->used += added;
	if (!run->bytes.size) {
		discard(reorder, run);
		return -ENOBUFS;
	}
	for (struct run *next;
	     (next = list_next(&reorder->runs, run, link)) && start_of(next) <= end_of(run);) {
		size_t gained = absorb(reorder, &run->bytes, next);
		quota->used += gained;
	}
	return added;
}

void reorder_drain(struct reorder *reorder, struct stream_buffer *stream)
{
	for (struct run *run; (run = list_first(&reorder->runs, struct run, link)) &&
			      run->bytes.start <= stream_buffer_end(stream);)
		absorb(reorder, stream, run);
}

size_t reorder_list(const struct reorder *reorder, struct span *out, size_t max)
{
	size_t count = 0;
	for (struct run *run = list_first(&reorder->recent, struct run, recent_link); run && count < max;
	     run = list_next(&reorder->recent, run, recent_link))
		out[count++] = (struct span){ start_of(run), end_of(run) };
	return count;
}

void reorder_clear(struct reorder *reorder)
{
	list_for_each_safe(run, &reorder->runs, struct run, link)
		discard(reorder, run);
}
