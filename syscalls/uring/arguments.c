/* A guest may reuse what an entry points to, such as a path or an array of iovecs, as soon as the entry is
 * submitted. So for a request that has to wait, those bytes are kept, and the handler that performs it reads
 * them in place of the guest's memory. */
#include <linux/limits.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "common/heap.h"
#include "sentry/mm.h"
#include "syscalls/socket.h"
#include "syscalls/uring/ring.h"

/* The bytes follow it. */
struct kept_range {
	uint64_t start, size;
};

/* Keeps as much as can be read, and returns where it is; the handler finds any fault for itself. */
static struct reader keep(struct task *t, struct request *r, uint64_t start, size_t size, bool is_string)
{
	struct kept_range range = { start };
	size_t at = r->kept.size;
	r->kept.failed |= !heap_can_keep(size);
	char *place = start ? buffer_extend(&r->kept, sizeof range + size) : NULL;
	if (!place)
		return (struct reader){ 0 };
	char *bytes = place + sizeof range;
	range.size = mm_read(t->mm, bytes, gaddr(start), size);
	if (is_string)
		range.size = MIN(range.size, strnlen(bytes, range.size) + 1);
	memcpy(place, &range, sizeof range);
	r->kept.size = at + sizeof range + range.size;
	return reader_over(bytes, range.size);
}

static void keep_vector(struct task *t, struct request *r, uint64_t start, uint64_t count)
{
	keep(t, r, start, MIN(count, IOV_COUNT_MAX) * sizeof(struct abi_iovec), false);
}

static void keep_address(struct task *t, struct request *r, uint64_t start, uint64_t size)
{
	keep(t, r, start, MIN(size, sizeof(struct sockaddr_storage)), false);
}

static void keep_message(struct task *t, struct request *r)
{
	struct abi_msghdr header;
	struct reader bytes = keep(t, r, r->sqe.addr, sizeof header, false);
	if (!reader_copy(&bytes, &header, sizeof header))
		return;
	keep_vector(t, r, header.iov.raw, header.iov_count);
	if (r->sqe.opcode == IORING_OP_SENDMSG)
		keep_address(t, r, header.name.raw, (uint32_t)header.name_size);
}

int request_keep_arguments(struct task *t, struct request *r)
{
	const struct io_uring_sqe *sqe = &r->sqe;
	enum argument_shape shape = r->arguments_kept ? SHAPE_NONE : r->operation->shape;
	r->arguments_kept = true;
	if (shape == SHAPE_PATH || shape == SHAPE_TWO_PATHS || shape == SHAPE_OPEN_HOW)
		keep(t, r, sqe->addr, PATH_MAX, true);
	if (shape == SHAPE_TWO_PATHS)
		keep(t, r, sqe->addr2, PATH_MAX, true);
	else if (shape == SHAPE_OPEN_HOW)
		keep(t, r, sqe->addr2, MIN(sqe->len, PAGE_BYTES), false);
	else if (shape == SHAPE_VECTOR)
		keep_vector(t, r, sqe->addr, sqe->len);
	else if (shape == SHAPE_MESSAGE)
		keep_message(t, r);
	else if (shape == SHAPE_ADDRESS)
		keep_address(t, r, sqe->addr, sqe->addr2);
	else if (shape == SHAPE_SEND_ADDRESS)
		keep_address(t, r, sqe->addr2, sqe->addr_len);
	else if (shape == SHAPE_EPOLL_EVENT)
		keep(t, r, sqe->addr, sizeof(struct epoll_event), false);
	return r->kept.failed ? -ENOMEM : 0;
}

/* A string is read in steps that may run past its end, and what lies there is of no concern. */
static size_t read_kept(struct caller *c, void *to, gaddr_t from, size_t size)
{
	const struct request *r = container_of(c->ops, struct request, caller_ops);
	enum argument_shape shape = r->operation->shape;
	bool has_strings = shape == SHAPE_PATH || shape == SHAPE_TWO_PATHS || shape == SHAPE_OPEN_HOW;
	struct reader rest = reader_over(r->kept.data, r->kept.size), bytes;
	for (struct kept_range range;
	     reader_copy(&rest, &range, sizeof range) && reader_slice(&rest, range.size, &bytes);) {
		uint64_t offset = from.raw - range.start;
		if (offset >= range.size || (size > range.size - offset && !has_strings))
			continue;
		memset(to, 0, size);
		memcpy(to, bytes.next + offset, MIN(size, range.size - offset));
		return size;
	}
	return mm_read(task_of(c)->mm, to, from, size);
}

/* A task's own write may wait until its call returns, but a completion is seen at once. */
static size_t write_now(struct caller *c, gaddr_t to, const void *from, size_t size)
{
	return mm_write(task_of(c)->mm, to, from, size);
}

long request_perform(struct task *t, struct request *r)
{
	const struct caller_ops *usual = t->caller.ops;
	r->caller_ops = *usual;
	r->caller_ops.read = read_kept;
	r->caller_ops.write = write_now;
	t->caller.ops = &r->caller_ops;
	long result = r->operation->perform(t, r);
	t->caller.ops = usual;
	return result;
}
