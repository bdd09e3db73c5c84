/* io_uring_register: the files, buffers and eventfd that a guest registers with a ring. A registered buffer
 * is only a range of addresses, and its pages are not pinned. */
#include <sys/mman.h>

#include "common/heap.h"
#include "fs/eventfd.h"
#include "fs/snapshot/snapshot.h"
#include "sentry/mm.h"
#include "syscalls/uring/ring.h"

enum { BUFFERS_MAX = 1 << 14, BUFFER_BYTES_MAX = 1 << 30, PROBE_MAX = 256 };

int ring_set_file(struct ring *ring, uint32_t file_index, struct file *f)
{
	bool chooses = file_index == IORING_FILE_INDEX_ALLOC;
	uint32_t index = file_index - 1;
	if (!ring->file_count)
		return chooses ? -ENFILE : -ENXIO;
	if (f && ring_of(f)) /* they could hold each other */
		return -EBADF;
	if (chooses) {
		while (ring->next_file < ring->file_count && ring->files[ring->next_file])
			ring->next_file++;
		index = ring->next_file;
	}
	if (index >= ring->file_count)
		return chooses ? -ENFILE : -EINVAL;
	AUTO(file) old = ring->files[index];
	ring->files[index] = f ? file_get(f) : NULL;
	if (!f)
		ring->next_file = MIN(ring->next_file, index);
	return chooses ? (int)index : 0;
}

long ring_update_files(struct task *t, struct ring *ring, uint32_t first, gaddr_t fds, uint32_t count)
{
	if (!ring->file_count)
		return -ENXIO;
	if (first > ring->file_count || count > ring->file_count - first)
		return -EINVAL;
	for (uint32_t done = 0; done < count; done++) {
		int fd, err = copy_in(t, &fd, gaddr_add(fds, done * sizeof fd), sizeof fd);
		AUTO(file) f = err ? NULL : fd_get(t, fd);
		if (!err && fd != IORING_REGISTER_FILES_SKIP)
			err = f || fd == -1 ? ring_set_file(ring, first + done + 1, f) : -EBADF;
		if (err)
			return done ? (long)done : err;
	}
	return count;
}

static int unregister_files(struct ring *ring)
{
	AUTO_FREE struct file **files = steal(ring->files);
	uint32_t count = ring->file_count;
	ring->file_count = ring->next_file = 0;
	for (uint32_t i = 0; i < count; i++)
		file_put(files[i]);
	return files ? 0 : -ENXIO;
}

/* With no descriptors, the table starts empty. */
static long register_files(struct task *t, struct ring *ring, gaddr_t fds, uint32_t count)
{
	if (ring->files)
		return -EBUSY;
	if (!count || count > (uint32_t)fd_limit(&t->caller))
		return count ? -EMFILE : -EINVAL;
	ring->files = kalloc_lasting(count * sizeof(struct file *));
	if (!ring->files)
		return -ENOMEM;
	ring->file_count = count;
	long done = fds.raw ? ring_update_files(t, ring, 0, fds, count) : count;
	if (done == count)
		return 0;
	unregister_files(ring);
	return done < 0 ? done : -EBADF;
}

static long register_buffers(struct task *t, struct ring *ring, gaddr_t addr, uint32_t count)
{
	if (!count || count > BUFFERS_MAX)
		return -EINVAL;
	AUTO_FREE struct abi_iovec *buffers = kalloc_lasting(count * sizeof *buffers);
	if (!buffers)
		return -ENOMEM;
	if (copy_in(t, buffers, addr, count * sizeof *buffers))
		return -EFAULT;
	for (const struct abi_iovec *b = buffers; b < buffers + count; b++)
		if (b->size > BUFFER_BYTES_MAX || !b->size != !b->base.raw ||
		    mm_span(t->mm, b->base, b->size, PROT_WRITE) < b->size)
			return -EFAULT;
	if (ring->buffers)
		return -EBUSY;
	ring->buffers = steal(buffers);
	ring->buffer_count = count;
	return 0;
}

static int unregister_buffers(struct ring *ring)
{
	AUTO_FREE struct abi_iovec *buffers = steal(ring->buffers);
	ring->buffer_count = 0;
	return buffers ? 0 : -ENXIO;
}

/* The newer form of both, which could also give tags. */
static long register_resources(struct task *t, struct ring *ring, bool files, gaddr_t arg, uint32_t size)
{
	struct io_uring_rsrc_register request;
	if (size != sizeof request)
		return -EINVAL;
	if (copy_in(t, &request, arg, sizeof request))
		return -EFAULT;
	if (report_unknown_flags(t, request.flags, files ? IORING_RSRC_REGISTER_SPARSE : 0) || request.tags ||
	    request.resv2 || (request.flags && request.data))
		return -EINVAL;
	return (files ? register_files : register_buffers)(t, ring, gaddr(request.data), request.nr);
}

static long update_files(struct task *t, struct ring *ring, gaddr_t arg, uint32_t count)
{
	struct io_uring_rsrc_update request;
	if (copy_in(t, &request, arg, sizeof request))
		return -EFAULT;
	return !count || request.resv
		       ? -EINVAL
		       : ring_update_files(t, ring, request.offset, gaddr(request.data), count);
}

static long register_eventfd(struct task *t, struct ring *ring, gaddr_t arg)
{
	int fd;
	if (copy_in(t, &fd, arg, sizeof fd))
		return -EFAULT;
	AUTO(file) f = fd_get(t, fd);
	if (ring->eventfd)
		return -EBUSY;
	if (!f || !file_is_eventfd(f))
		return f ? -EINVAL : -EBADF;
	ring->eventfd = steal(f);
	return 0;
}

static int unregister_eventfd(struct ring *ring)
{
	AUTO(file) f = steal(ring->eventfd);
	return f ? 0 : -ENXIO;
}

static long probe(struct task *t, gaddr_t arg, uint32_t count)
{
	if (!arg.raw || count > PROBE_MAX)
		return -EINVAL;
	struct io_uring_probe_op list[OPERATION_COUNT] = { 0 };
	const struct io_uring_probe header = { OPERATION_COUNT - 1, MIN(count, OPERATION_COUNT) };
	for (uint8_t i = 0; i < header.ops_len; i++)
		list[i] = (struct io_uring_probe_op){ i, .flags = operation_find(i) ? IO_URING_OP_SUPPORTED
										    : 0 };
	return copy_out(t, arg, &header, sizeof header)
		       ?: copy_out(t, gaddr_add(arg, sizeof header), list, header.ops_len * sizeof *list);
}

static int enable(struct task *t, struct ring *ring)
{
	if (!(ring->flags & IORING_SETUP_R_DISABLED))
		return -EBADFD;
	ring->flags &= ~IORING_SETUP_R_DISABLED;
	if (ring->flags & IORING_SETUP_SINGLE_ISSUER)
		ring->issuer = pid_get(t->caller.tid);
	return 0;
}

long ring_register(struct task *t, struct ring *ring, uint32_t opcode, gaddr_t arg, uint32_t count)
{
	bool bare = !arg.raw && !count;
	switch (opcode) {
	case IORING_REGISTER_BUFFERS:
		return arg.raw ? register_buffers(t, ring, arg, count) : -EFAULT;
	case IORING_UNREGISTER_BUFFERS:
		return bare ? unregister_buffers(ring) : -EINVAL;
	case IORING_REGISTER_FILES:
		return arg.raw ? register_files(t, ring, arg, count) : -EFAULT;
	case IORING_UNREGISTER_FILES:
		return bare ? unregister_files(ring) : -EINVAL;
	case IORING_REGISTER_FILES2:
	case IORING_REGISTER_BUFFERS2:
		return register_resources(t, ring, opcode == IORING_REGISTER_FILES2, arg, count);
	case IORING_REGISTER_FILES_UPDATE:
		return update_files(t, ring, arg, count);
	case IORING_REGISTER_EVENTFD:
		return count == 1 ? register_eventfd(t, ring, arg) : -EINVAL;
	case IORING_UNREGISTER_EVENTFD:
		return bare ? unregister_eventfd(ring) : -EINVAL;
	case IORING_REGISTER_PROBE:
		return probe(t, arg, count);
	case IORING_REGISTER_ENABLE_RINGS:
		return bare ? enable(t, ring) : -EINVAL;
	case IORING_REGISTER_PBUF_RING:
	case IORING_UNREGISTER_PBUF_RING:
		return count == 1 ? buffer_ring_register(t, ring, arg, opcode == IORING_REGISTER_PBUF_RING)
				  : -EINVAL;
	default:
		report_unsupported(t, "io_uring registration", opcode);
		return -EINVAL;
	}
}

void ring_unregister_all(struct ring *ring)
{
	unregister_files(ring);
	unregister_buffers(ring);
	unregister_eventfd(ring);
	buffer_groups_free(ring);
}

void ring_snapshot_registered(struct snapshot *s, struct ring *ring)
{
	SNAP_WITHIN(s, "file_count", ring->file_count, 0, FD_COUNT_MAX);
	if (s->loading && ring->file_count)
		ring->files = snapshot_made(s, kalloc(ring->file_count * sizeof(struct file *)));
	for (uint32_t i = 0; i < ring->file_count; i++) {
		SNAP_HOLD(s, "file", file, ring->files[i]);
		snap_check(s, !ring->files[i] || !ring_of(ring->files[i]), "file");
	}
	SNAP_WITHIN(s, "buffer_count", ring->buffer_count, 0, BUFFERS_MAX);
	if (s->loading && ring->buffer_count)
		ring->buffers = snapshot_made(s, kalloc(ring->buffer_count * sizeof *ring->buffers));
	for (uint32_t i = 0; i < ring->buffer_count; i++) {
		SNAP(s, "buffer_base", ring->buffers[i].base.raw);
		SNAP_WITHIN(s, "buffer_size", ring->buffers[i].size, 0, BUFFER_BYTES_MAX);
	}
	SNAP_HOLD(s, "eventfd", file, ring->eventfd);
	snap_check(s, !ring->eventfd || file_is_eventfd(ring->eventfd), "eventfd");
}
