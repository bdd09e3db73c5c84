/* Keeps the completion queues and pending polls behind io_setup, io_submit and io_getevents. */
#include "sentry/aio.h"

#include "common/heap.h"
#include "common/loop.h"
#include "fs/eventfd.h"
#include "sentry/snapshot/snapshot.h"
#include "sentry/task.h"

enum {
	RING_MIN = 128, /* Linux gives at least a page of events, and programs use them */
};

struct aio_context {
	int refs;
	uint64_t id;
	struct list link; /* in its address space, until it is destroyed */
	struct mm *mm;
	uint32_t asked, capacity, taken; /* places; `taken` by requests and by completions not yet read */
	uint32_t first, count;
	struct list polls, spent; /* a finished poll only has its files left to put */
	struct mutex reading;
	struct wait_queue waiters;
	struct io_event ring[];
};

struct aio_poll {
	struct list link;
	struct aio_context *context;
	struct aio_request request;
	struct file *file;
	uint32_t events;
	struct wait_entry entry;
	struct timer check; /* a wake-up may not complete it directly: that wakes other queues */
};

static void put_spent(struct aio_context *context)
{
	for (struct aio_poll *poll; (poll = list_first(&context->spent, struct aio_poll, link));) {
		list_remove(&poll->link);
		file_put(poll->file);
		file_put(poll->request.eventfd);
		kfree(poll);
	}
}

void aio_context_put(struct aio_context *context)
{
	if (!context)
		return;
	put_spent(context);
	if (!--context->refs)
		kfree(context);
}

struct aio_context *aio_context_find(struct mm *mm, uint64_t id)
{
	list_for_each(context, &mm->aio_contexts, struct aio_context, link) {
		if (context->id == id) {
			context->refs++;
			return context;
		}
	}
	return NULL;
}

int aio_setup(struct task *t, uint32_t capacity, uint64_t *id)
{
	uint64_t total = capacity;
	list_for_each(other, &t->mm->aio_contexts, struct aio_context, link)
		total += other->asked;
	if (total > AIO_EVENTS_MAX)
		return -EAGAIN;
	uint32_t places = MAX(2 * capacity, RING_MIN);
	AUTO_FREE struct aio_context *context = kalloc(sizeof *context + places * sizeof *context->ring);
	if (!context)
		return -ENOMEM;
	long addr = mm_map(t, &(struct map_request){ .size = PAGE_BYTES,
						     .prot = PROT_READ | PROT_WRITE,
						     .flags = MAP_PRIVATE | MAP_ANONYMOUS });
	if (addr < 0)
		return (int)addr;
	*context = (struct aio_context){
		.refs = 1, .id = addr, .mm = t->mm, .asked = capacity, .capacity = places
	};
	*id = addr;
	list_append(&t->mm->aio_contexts, &steal(context)->link);
	return 0;
}

bool aio_reserve(struct aio_context *context)
{
	if (context->taken == context->capacity)
		return false;
	context->taken++;
	return true;
}

void aio_unreserve(struct aio_context *context)
{
	context->taken--;
}

void aio_complete(struct aio_context *context, struct aio_request request, long result)
{
	request.event.res = result;
	context->ring[(context->first + context->count++) % context->capacity] = request.event;
	wait_wake(&context->waiters, POLLIN);
	if (request.eventfd)
		eventfd_signal(request.eventfd);
}

static void finish_poll(struct aio_poll *poll, uint32_t events)
{
	wait_remove(&poll->entry);
	timer_stop(&poll->check);
	list_remove(&poll->link);
	list_append(&poll->context->spent, &poll->link);
	aio_complete(poll->context, poll->request, events);
}

/* Polls in the name of any task that uses the address space. */
static void check_poll(struct timer *timer)
{
	struct aio_poll *poll = container_of(timer, struct aio_poll, check);
	struct mm *mm = poll->context->mm;
	list_for_each(t, &mm->kernel->tasks, struct task, kernel_link) {
		if (t->mm != mm)
			continue;
		uint32_t events = file_poll(&t->caller, poll->file) & poll->events;
		if (events)
			finish_poll(poll, events);
		return;
	}
}

static void on_change(struct wait_entry *entry, uint32_t events)
{
	struct aio_poll *poll = container_of(entry, struct aio_poll, entry);
	if (poll_concerns(events, poll->events))
		timer_start(&poll->check, 0);
}

int aio_poll(struct caller *c, struct aio_context *context, struct aio_request request, struct file *f,
	     uint32_t events)
{
	events |= POLLERR | POLLHUP;
	uint32_t ready = file_poll(c, f) & events;
	if (ready) {
		aio_complete(context, request, ready);
		return 0;
	}
	if (!f->waiters || !list_linked(&context->link))
		return -EINVAL;
	struct aio_poll *poll = kalloc(sizeof *poll);
	if (!poll)
		return -EAGAIN;
	*poll = (struct aio_poll){ .context = context,
				   .request = request,
				   .file = file_get(f),
				   .events = events,
				   .entry.wake = on_change,
				   .check.fire = check_poll };
	if (request.eventfd)
		file_get(request.eventfd);
	list_append(&context->polls, &poll->link);
	wait_add(f->waiters, &poll->entry);
	return 0;
}

bool aio_cancel(struct aio_context *context, gaddr_t iocb)
{
	list_for_each(poll, &context->polls, struct aio_poll, link) {
		if (poll->request.event.obj == iocb.raw) {
			finish_poll(poll, 0);
			return true;
		}
	}
	return false;
}

static void tear_down(struct aio_context *context)
{
	list_remove(&context->link);
	list_for_each_safe(poll, &context->polls, struct aio_poll, link)
		finish_poll(poll, 0);
	wait_wake(&context->waiters, 0);
	aio_context_put(context);
}

int aio_destroy(struct task *t, uint64_t id)
{
	AUTO(aio_context) context = aio_context_find(t->mm, id);
	if (!context)
		return -EINVAL;
	tear_down(context);
	mm_unmap(t, id, PAGE_BYTES);
	return 0;
}

void aio_destroy_all(struct mm *mm)
{
	for (struct aio_context *context;
	     (context = list_first(&mm->aio_contexts, struct aio_context, link));)
		tear_down(context);
}

/* Moves the completions that lie side by side at the front of the ring. Returns how many, or -EFAULT. */
static long read_some(struct task *t, struct aio_context *context, size_t max, gaddr_t to)
{
	WITH_MUTEX(&context->reading);
	uint32_t count = MIN(max, MIN(context->count, context->capacity - context->first));
	if (copy_out(t, to, &context->ring[context->first], count * sizeof *context->ring))
		return -EFAULT;
	context->first = (context->first + count) % context->capacity;
	context->count -= count;
	context->taken -= count;
	return count;
}

long aio_get_events(struct task *t, struct aio_context *context, size_t min, size_t max, gaddr_t events,
		    uint64_t deadline)
{
	size_t done = t->freeze.items;
	long step = 0;
	while (done < max && step >= 0) {
		if (!list_linked(&context->link))
			step = -EINVAL;
		else if (context->count)
			step = read_some(t, context, max - done,
					 gaddr_add(events, done * sizeof *context->ring));
		else if (done < min)
			step = wait_until(&t->caller, &context->waiters, deadline);
		else
			break;
		done += MAX(step, 0);
	}
	if (freeze_has_cut_short(t))
		return freeze_suspend_at(t, done);
	return done || step == -ETIMEDOUT ? (long)done : step;
}

static void poll_fields(struct snapshot *s, struct aio_context *context, const struct aio_poll *poll)
{
	struct aio_request request = poll ? poll->request : (struct aio_request){ 0 };
	SNAP_ABI(s, "event", request.event);
	request.eventfd = snap_ref(s, "eventfd", file, request.eventfd);
	struct file *f = snap_need(s, "file", file, poll->file);
	uint32_t events = snap_up_to(s, "events", poll->events, UINT32_MAX);
	snap_check(s, (!request.eventfd || file_is_eventfd(request.eventfd)) && aio_reserve(context), "poll");
	if (s->loading)
		snapshot_try(s, aio_poll(s->caller, context, request, f, events), "poll a file");
}

void aio_snapshot(struct snapshot *s, struct mm *mm)
{
	SNAP_LIST(s, "aio_context", saved, &mm->aio_contexts, struct aio_context, link) {
		uint32_t asked = snap_up_to(s, "asked", saved->asked, AIO_EVENTS_MAX),
			 places = MAX(2 * asked, RING_MIN);
		struct aio_context *context = saved;
		if (s->loading) {
			context = snapshot_made(s, kalloc(sizeof *context + places * sizeof *context->ring));
			*context = (struct aio_context){
				.refs = 1, .mm = mm, .asked = asked, .capacity = places
			};
			list_append(&mm->aio_contexts, &context->link);
		}
		SNAP(s, "id", context->id);
		SNAP_COUNT(s, "completion", i, context->count) {
			snap_check(s, aio_reserve(context), "completion");
			SNAP_ABI(s, "event", context->ring[(context->first + i) % context->capacity]);
			context->count += s->loading;
		}
		SNAP_LIST(s, "poll", poll, &context->polls, struct aio_poll, link)
			poll_fields(s, context, poll);
	}
}
