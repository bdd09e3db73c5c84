/* Making a restricted io_uring. */
#include "hostfilter/ring.h"

#include "hostfilter/host.h"

/* The last of these came with multishot polls, in Linux 5.13. */
#define NEEDED_FEATURES (IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS)

#define OPERATION(name, kind, reason) #name, name, kind, reason

/* None takes an address: with one, and MSG_FASTOPEN, a send would be a connect. */
const struct ring_operation ring_operations[] = {
	{ OPERATION(IORING_OP_POLL_ADD, RING_EVENTS, "the event loop waits for a descriptor") },
	{ OPERATION(IORING_OP_POLL_REMOVE, RING_EVENTS, "and stops waiting") },
	{ OPERATION(IORING_OP_READ, RING_PACKETS, "frames from the network") },
	{ OPERATION(IORING_OP_WRITEV, RING_PACKETS, "frames to the network") },
	{ 0 },
};

/* Debian's liburing does not export its wrappers for restricting and enabling. */
static int ring_register(const struct io_uring *ring, long what, const void *items, long count)
{
	return HOST(io_uring_register, (long)ring->ring_fd, what, items, count);
}

static int restrict_ring(const struct io_uring *ring, enum ring_kind kind)
{
	struct io_uring_restriction rules[sizeof ring_operations / sizeof *ring_operations] = {
		{ IORING_RESTRICTION_SQE_FLAGS_REQUIRED,
		  .sqe_flags = kind == RING_PACKETS ? IOSQE_FIXED_FILE : 0 },
	};
	long count = 1;
	for (const struct ring_operation *operation = ring_operations; operation->name; operation++)
		if (operation->kind == kind)
			rules[count++] = (struct io_uring_restriction){ IORING_RESTRICTION_SQE_OP,
									.sqe_op = operation->opcode };
	return ring_register(ring, IORING_REGISTER_RESTRICTIONS, rules, count);
}

int ring_open(struct io_uring *ring, enum ring_kind kind, unsigned entries, int fd)
{
	struct io_uring_params params = { .flags = IORING_SETUP_R_DISABLED };
	int err = io_uring_queue_init_params(entries, ring, &params);
	if (err)
		return err;
	if (NEEDED_FEATURES & ~params.features)
		err = -EOPNOTSUPP;
	else if (kind == RING_PACKETS)
		err = ring_register(ring, IORING_REGISTER_FILES, &fd, 1);
	err = err ?: restrict_ring(ring, kind) ?: ring_register(ring, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
	if (err)
		io_uring_queue_exit(ring);
	return err;
}
