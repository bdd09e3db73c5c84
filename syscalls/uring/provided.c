/* The groups of buffers that a guest provides to an io_uring, by requests or in a ring of its own. */
#include <sys/mman.h>

#include "base/snapshot/snapshot.h"
#include "common/heap.h"
#include "sentry/mm.h"
#include "syscalls/uring/ring.h"

enum { BUFFER_IDS = 1 << 16 };

/* Buffers of one size that lie side by side, with ids that follow each other. */
struct buffer_run {
	struct list link;
	struct provided_buffer first;
	uint32_t count;
};

struct buffer_group {
	struct tree_node node; /* keyed by its id */
	struct list runs;
	gaddr_t ring; /* or 0 */
	uint16_t mask, head;
};

static struct buffer_group *find_group(const struct ring *ring, uint16_t id)
{
	return tree_entry(tree_find(&ring->buffer_groups, id), struct buffer_group, node);
}

static struct buffer_group *ensure_group(struct ring *ring, uint16_t id)
{
	struct buffer_group *group = find_group(ring, id);
	if (!group && (group = kalloc_lasting(sizeof *group)))
		tree_insert(&ring->buffer_groups, &group->node, id);
	return group;
}

static void free_group(struct ring *ring, struct buffer_group *group)
{
	list_for_each_safe(run, &group->runs, struct buffer_run, link)
		kfree(run);
	tree_remove(&ring->buffer_groups, &group->node);
	kfree(group);
}

void buffer_groups_free(struct ring *ring)
{
	for (struct buffer_group *group;
	     (group = tree_first(&ring->buffer_groups, struct buffer_group, node));)
		free_group(ring, group);
}

static struct buffer_run *run_new(struct provided_buffer first, uint32_t count)
{
	struct buffer_run *run = kalloc_lasting(sizeof *run);
	if (run)
		*run = (struct buffer_run){ .first = first, .count = count };
	return run;
}

long perform_provide(struct task *t, struct request *r)
{
	const struct io_uring_sqe *e = &r->sqe;
	uint32_t count = e->fd;
	if (!count || count > BUFFER_IDS || e->off >= BUFFER_IDS)
		return -E2BIG;
	if (e->off + count > BUFFER_IDS || e->rw_flags)
		return -EINVAL;
	if (e->addr > USER_ADDRESS_END || (uint64_t)count * e->len > USER_ADDRESS_END - e->addr)
		return -EFAULT;
	struct buffer_group *group = ensure_group(r->ring, e->buf_group);
	if (group && group->ring.raw)
		return -EINVAL;
	struct buffer_run *run =
		group ? run_new((struct provided_buffer){ gaddr(e->addr), e->len, e->off }, count) : NULL;
	if (!run)
		return -ENOMEM;
	list_append(&group->runs, &run->link);
	return 0;
}

static bool take_from_runs(struct buffer_group *group, struct provided_buffer *out)
{
	struct buffer_run *run = list_first(&group->runs, struct buffer_run, link);
	if (!run)
		return false;
	*out = run->first;
	run->first = (struct provided_buffer){ gaddr_add(out->base, out->size), out->size, out->id + 1 };
	if (!--run->count) {
		list_remove(&run->link);
		kfree(run);
	}
	return true;
}

long perform_unprovide(struct task *t, struct request *r)
{
	struct buffer_group *group = find_group(r->ring, r->sqe.buf_group);
	if (r->sqe.fd <= 0 || r->sqe.fd > BUFFER_IDS)
		return -EINVAL;
	if (!group || group->ring.raw)
		return group ? -EINVAL : -ENOENT;
	long count = 0;
	for (struct provided_buffer unwanted; count < r->sqe.fd && take_from_runs(group, &unwanted);)
		count++;
	return count;
}

long buffer_ring_register(struct task *t, struct ring *ring, gaddr_t arg, bool add)
{
	struct io_uring_buf_reg request;
	if (copy_in(t, &request, arg, sizeof request))
		return -EFAULT;
	if (report_unknown_flags(t, request.pad, 0) || request.resv[0] || request.resv[1] || request.resv[2])
		return -EINVAL;
	struct buffer_group *group = find_group(ring, request.bgid);
	if (!add) {
		if (!group || !group->ring.raw)
			return group ? -EINVAL : -ENOENT;
		free_group(ring, group);
		return 0;
	}
	uint32_t entries = request.ring_entries;
	if (!request.ring_addr)
		return -EFAULT;
	if (request.ring_addr % PAGE_BYTES || !entries || entries & (entries - 1) || entries >= BUFFER_IDS)
		return -EINVAL;
	if (mm_span(t->mm, gaddr(request.ring_addr), entries * sizeof(struct io_uring_buf), PROT_READ) <
	    entries * sizeof(struct io_uring_buf))
		return -EFAULT;
	if (group && (group->ring.raw || !list_empty(&group->runs)))
		return -EEXIST;
	group = ensure_group(ring, request.bgid);
	if (!group)
		return -ENOMEM;
	group->ring = gaddr(request.ring_addr);
	group->mask = entries - 1;
	return 0;
}

/* Returns -EAGAIN if the group has changed while the kernel lock was dropped. */
static int take_from_ring(struct task *t, struct ring *ring, struct buffer_group seen,
			  struct provided_buffer *out)
{
	uint16_t tail;
	struct io_uring_buf entry;
	if (copy_in(t, &tail, gaddr_add(seen.ring, offsetof(struct io_uring_buf_ring, tail)), sizeof tail) ||
	    copy_in(t, &entry, gaddr_add(seen.ring, (seen.head & seen.mask) * sizeof entry), sizeof entry))
		return -EFAULT;
	struct buffer_group *group = find_group(ring, seen.node.key);
	if (!group || group->ring.raw != seen.ring.raw || group->head != seen.head)
		return -EAGAIN;
	if (tail == group->head)
		return -ENOBUFS;
	*out = (struct provided_buffer){ gaddr(entry.addr), entry.len, entry.bid, group->head++ };
	return 0;
}

int buffer_take(struct task *t, struct ring *ring, uint16_t id, struct provided_buffer *out)
{
	int err;
	do {
		struct buffer_group *group = find_group(ring, id);
		if (group && take_from_runs(group, out))
			return 0;
		if (!group || !group->ring.raw)
			return -ENOBUFS;
		err = take_from_ring(t, ring, *group, out);
	} while (err == -EAGAIN && !t->caller.killed);
	return err;
}

/* If another thread has taken from a ring since, the buffer goes in a run of its own, which is used first. */
void buffer_give_back(struct ring *ring, uint16_t id, const struct provided_buffer *buffer)
{
	struct buffer_group *group = find_group(ring, id);
	if (!group)
		return;
	if (group->ring.raw && group->head == (uint16_t)(buffer->position + 1)) {
		group->head--;
		return;
	}
	struct buffer_run *run = run_new(*buffer, 1);
	if (run)
		list_prepend(&group->runs, &run->link);
}

static void run_fields(struct snapshot *s, struct buffer_group *group, struct buffer_run *run)
{
	if (s->loading) {
		run = snapshot_made(s, run_new((struct provided_buffer){ 0 }, 0));
		list_append(&group->runs, &run->link);
	}
	SNAP(s, "base", run->first.base.raw);
	SNAP(s, "size", run->first.size);
	SNAP(s, "id", run->first.id);
	SNAP(s, "position", run->first.position);
	SNAP_WITHIN(s, "count", run->count, 1, BUFFER_IDS);
}

void buffer_groups_snapshot(struct snapshot *s, struct ring *ring)
{
	SNAP_TREE(s, "buffer_group", saved, &ring->buffer_groups, struct buffer_group, node) {
		uint16_t id = snap_up_to(s, "id", saved->node.key, UINT16_MAX);
		struct buffer_group *group = snapshot_made(s, ensure_group(ring, id));
		SNAP(s, "ring", group->ring.raw);
		SNAP(s, "mask", group->mask);
		SNAP(s, "head", group->head);
		SNAP_LIST(s, "run", run, &group->runs, struct buffer_run, link)
			run_fields(s, group, run);
	}
}
