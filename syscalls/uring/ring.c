/* Makes an io_uring's shared memory and its file, takes submissions from it, and posts completions to it. */
#include "syscalls/uring/ring.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "common/heap.h"
#include "fs/eventfd.h"
#include "fs/snapshot/snapshot.h"

enum { ENTRIES_MAX = 32768, COMPLETIONS_MAX = 2 * ENTRIES_MAX };

#define FEATURES                                                                                             \
	(IORING_FEAT_SINGLE_MMAP | IORING_FEAT_NODROP | IORING_FEAT_SUBMIT_STABLE | IORING_FEAT_RW_CUR_POS | \
	 IORING_FEAT_FAST_POLL | IORING_FEAT_POLL_32BITS | IORING_FEAT_SQPOLL_NONFIXED |                     \
	 IORING_FEAT_EXT_ARG | IORING_FEAT_CQE_SKIP | IORING_FEAT_LINKED_FILE | IORING_FEAT_CUR_PERSONALITY)

struct overflowed {
	struct list link;
	struct io_uring_cqe completion;
};

/* With IORING_SETUP_SQE128 and _CQE32, each entry takes two places. */
static size_t entry_places(const struct ring *ring)
{
	return ring->flags & IORING_SETUP_SQE128 ? 2 : 1;
}

static size_t completion_places(const struct ring *ring)
{
	return ring->flags & IORING_SETUP_CQE32 ? 2 : 1;
}

bool ring_take_entry(struct ring *ring, struct io_uring_sqe *out)
{
	struct ring_header *shared = ring->shared;
	if (ring->sq_head == atomic_load(&shared->sq_tail))
		return false;
	uint32_t index = ring->sq_head++ & (ring->sq_entries - 1);
	if (ring->array_offset)
		index = atomic_load((_Atomic uint32_t *)((char *)shared + ring->array_offset) + index);
	const struct io_uring_sqe *entries =
		(const struct io_uring_sqe *)((char *)shared + ring->entries_offset);
	if (index < ring->sq_entries)
		*out = entries[index * entry_places(ring)];
	else
		shared->sq_dropped++;
	atomic_store(&shared->sq_head, ring->sq_head);
	return index < ring->sq_entries;
}

static uint32_t queued(const struct ring *ring)
{
	uint32_t count = ring->cq_tail - atomic_load(&ring->shared->cq_head);
	return MIN(count, ring->cq_entries);
}

static void append(struct ring *ring, const struct io_uring_cqe *completion)
{
	size_t index = ring->cq_tail++ & (ring->cq_entries - 1);
	ring->shared->completions[index * completion_places(ring)] = *completion;
	atomic_store(&ring->shared->cq_tail, ring->cq_tail);
}

uint32_t ring_completions(struct ring *ring)
{
	list_for_each_safe(o, &ring->overflow, struct overflowed, link) {
		if (queued(ring) == ring->cq_entries)
			break;
		append(ring, &o->completion);
		list_remove(&o->link);
		kfree(o);
		if (list_empty(&ring->overflow))
			ring->shared->sq_flags &= ~IORING_SQ_CQ_OVERFLOW;
	}
	return queued(ring);
}

static void keep_overflow(struct ring *ring, const struct io_uring_cqe *completion)
{
	struct overflowed *o = kalloc_lasting(sizeof *o);
	if (!o) {
		ring->shared->cq_overflow++;
		return;
	}
	o->completion = *completion;
	list_append(&ring->overflow, &o->link);
	ring->shared->sq_flags |= IORING_SQ_CQ_OVERFLOW;
}

void ring_post(struct ring *ring, uint64_t user_data, int32_t result, uint32_t flags)
{
	const struct io_uring_cqe completion = { user_data, result, flags };
	bool room = ring_completions(ring) < ring->cq_entries && list_empty(&ring->overflow);
	if (room)
		append(ring, &completion);
	else
		keep_overflow(ring, &completion);
	wait_wake(&ring->waiters, POLL_READABLE);
	if (ring->eventfd && !(ring->shared->cq_flags & IORING_CQ_EVENTFD_DISABLED))
		eventfd_signal(ring->eventfd);
}

void ring_put(struct ring *ring)
{
	if (!ring || --ring->refs)
		return;
	ring_unregister_all(ring);
	list_for_each_safe(o, &ring->overflow, struct overflowed, link)
		kfree(o);
	if (ring->shared)
		munmap(ring->shared, ring->memory_size);
	if (ring->memory_fd >= 0)
		host_close(ring->memory_fd);
	quota_refund(&heap_quota, ring->memory_size);
	pid_put(ring->issuer);
	kfree(ring);
}

DEFINE_AUTO(ring);

static uint32_t ring_poll(struct caller *c, struct file *f)
{
	const struct ring *ring = f->data;
	bool full = ring->shared->sq_tail - ring->sq_head == ring->sq_entries;
	return (full ? 0 : POLL_WRITABLE) |
	       (queued(ring) || !list_empty(&ring->overflow) ? POLL_READABLE : 0);
}

static int ring_map(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	const struct ring *ring = f->data;
	*out = (struct map_source){ ring->memory_fd, ring->memory_id };
	return 0;
}

static void ring_release(struct file *f)
{
	requests_cancel_all(f->data);
	ring_put(f->data);
}

static const struct file_ops ring_ops = {
	.poll = ring_poll, .map = ring_map, .release = ring_release, .anon_name = "[io_uring]"
};

struct ring *ring_of(const struct file *f)
{
	return f->ops == &ring_ops ? f->data : NULL;
}

int ring_place_mapping(const struct ring *ring, uint64_t size, uint64_t *offset)
{
	if (*offset == IORING_OFF_SQES) {
		*offset = ring->entries_offset;
		return size <= ring->memory_size - ring->entries_offset ? 0 : -EINVAL;
	}
	bool known = *offset == IORING_OFF_SQ_RING || *offset == IORING_OFF_CQ_RING;
	*offset = 0;
	return known && size <= ring->entries_offset ? 0 : -EINVAL;
}

/* Rounds up to a power of two. Gives 0 for a count that is refused. */
static uint32_t choose_size(uint32_t wanted, uint32_t max, uint32_t flags)
{
	if (!wanted || (wanted > max && !(flags & IORING_SETUP_CLAMP)))
		return 0;
	uint32_t size = 1;
	while (size < MIN(wanted, max))
		size *= 2;
	return size;
}

static int make_memory(struct ring *ring)
{
	size_t end = sizeof *ring->shared +
		     ring->cq_entries * completion_places(ring) * sizeof(struct io_uring_cqe);
	ring->array_offset = ring->flags & ABI_SETUP_NO_SQARRAY ? 0 : end;
	ring->entries_offset = page_up(end + ring->sq_entries * sizeof(uint32_t));
	size_t size = page_up(ring->entries_offset +
			      ring->sq_entries * entry_places(ring) * sizeof(struct io_uring_sqe));
	if (!heap_can_keep(size) || !quota_try_charge(&heap_quota, size))
		return -ENOMEM;
	ring->memory_size = size;
	ring->memory_id = unique_id();
	ring->memory_fd = host_memfd_create("io_uring");
	if (ring->memory_fd < 0 || host_ftruncate(ring->memory_fd, (off_t)size))
		return -ENOMEM;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->memory_fd, 0);
	if (memory == MAP_FAILED)
		return -ENOMEM;
	ring->shared = memory;
	ring->shared->sq_entries = ring->sq_entries;
	ring->shared->cq_entries = ring->cq_entries;
	ring->shared->sq_mask = ring->sq_entries - 1;
	ring->shared->cq_mask = ring->cq_entries - 1;
	/* No thread polls the queue, so the guest is always told to wake it. */
	ring->shared->sq_flags = ring->flags & IORING_SETUP_SQPOLL ? IORING_SQ_NEED_WAKEUP : 0;
	return 0;
}

static void describe(const struct ring *ring, struct io_uring_params *params)
{
#define AT(field) offsetof(struct ring_header, field)
	params->sq_entries = ring->sq_entries;
	params->cq_entries = ring->cq_entries;
	params->features = FEATURES;
	params->sq_off =
		(struct io_sqring_offsets){ AT(sq_head),  AT(sq_tail),	  AT(sq_mask),	     AT(sq_entries),
					    AT(sq_flags), AT(sq_dropped), ring->array_offset };
	params->cq_off =
		(struct io_cqring_offsets){ AT(cq_head),     AT(cq_tail),     AT(cq_mask), AT(cq_entries),
					    AT(cq_overflow), AT(completions), AT(cq_flags) };
#undef AT
}

int ring_create(struct task *t, uint32_t entries, struct io_uring_params *params, struct file **out)
{
	uint32_t flags = params->flags, sq_entries = choose_size(entries, ENTRIES_MAX, flags);
	uint32_t cq_entries = flags & IORING_SETUP_CQSIZE
				      ? choose_size(params->cq_entries, COMPLETIONS_MAX, flags)
				      : 2 * sq_entries;
	if (!sq_entries || cq_entries < sq_entries)
		return -EINVAL;
	AUTO(ring) ring = kalloc(sizeof *ring);
	if (!ring)
		return -ENOMEM;
	*ring = (struct ring){ 1, flags, .memory_fd = -1, .sq_entries = sq_entries,
			       .cq_entries = cq_entries };
	if (flags & IORING_SETUP_SINGLE_ISSUER && !(flags & IORING_SETUP_R_DISABLED))
		ring->issuer = pid_get(t->caller.tid);
	if (make_memory(ring) || !(*out = file_new_anon(&t->caller, &ring_ops, 0600, O_RDWR)))
		return -ENOMEM;
	describe(ring, params);
	(*out)->waiters = &ring->waiters;
	(*out)->data = steal(ring);
	return 0;
}

static void overflow_fields(struct snapshot *s, struct ring *ring)
{
	SNAP_LIST(s, "overflowed", o, &ring->overflow, struct overflowed, link) {
		struct io_uring_cqe completion = o ? o->completion : (struct io_uring_cqe){ 0 };
		SNAP_ABI(s, "completion", completion);
		if (s->loading)
			keep_overflow(ring, &completion);
	}
}

/* The guest has been told the offsets within the memory, so a restore must lay it out the same. */
static void *snapshot_ring(struct snapshot *s, void *object)
{
	struct file *f = object;
	const struct ring *saved = SAVED(s, f->data);
	struct io_uring_params params = { .flags = snap_up_to(s, "setup_flags", saved->flags, UINT32_MAX) };
	uint32_t entries = snap_up_to(s, "sq_entries", saved->sq_entries, ENTRIES_MAX);
	params.cq_entries = snap_up_to(s, "cq_entries", saved->cq_entries, COMPLETIONS_MAX);
	if (s->loading)
		snapshot_try(s, ring_create(task_of(s->caller), entries, &params, &f), "make an io_uring");
	struct ring *ring = f->data;
	uint64_t array_offset = snap_number(s, "array_offset", ring->array_offset);
	snap_check(s, array_offset == ring->array_offset, "array_offset");
	snapshot_fixed(s, "memory", ring->shared, ring->memory_size);
	SNAP(s, "sq_head", ring->sq_head);
	SNAP(s, "cq_tail", ring->cq_tail);
	SNAP(s, "timeouts_fired", ring->timeouts_fired);
	SNAP_HOLD(s, "issuer", pid, ring->issuer);
	overflow_fields(s, ring);
	buffer_groups_snapshot(s, ring);
	return f;
}

static void link_ring(struct snapshot *s, void *object)
{
	ring_snapshot_registered(s, ring_of(object));
}

static void finish_ring(struct snapshot *s, void *object)
{
	ring_snapshot_requests(s, ring_of(object));
}

SNAPSHOT_TYPE(file, io_uring, &ring_ops, snapshot_ring, link_ring, finish_ring);
