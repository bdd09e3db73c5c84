/* io_uring for guests. The rings are memory that the sentry shares with the guest, and no request reaches a
 * ring of the host's. The task that submits a request also performs it: at once if it can, and otherwise as
 * task work when its file is ready. I/O on regular files is therefore over when io_uring_enter returns.
 *
 * The guest can rewrite the shared memory at any time, so the sentry keeps its own copy of each index that it
 * advances, and copies each entry once. */
#pragma once

#include <linux/io_uring.h>

#include "common/loop.h"
#include "syscalls/iovec.h"
#include "syscalls/syscalls.h"

enum { ABI_SETUP_NO_SQARRAY = 1 << 16 };

/* The start of the shared memory. The array of the submission queue follows the completions. */
struct ring_header {
	_Atomic uint32_t sq_head, sq_tail, cq_head, cq_tail;
	uint32_t sq_mask, cq_mask, sq_entries, cq_entries;
	_Atomic uint32_t sq_dropped, sq_flags, cq_flags, cq_overflow;
	_Alignas(64) struct io_uring_cqe completions[];
};

struct ring {
	int refs;	    /* its file and each request hold one */
	uint32_t flags;	    /* IORING_SETUP_ */
	struct pid *issuer; /* with IORING_SETUP_SINGLE_ISSUER */

	int memory_fd;
	uint64_t memory_id;
	size_t memory_size, array_offset, entries_offset;
	struct ring_header *shared;
	uint32_t sq_entries, cq_entries, sq_head, cq_tail;

	struct list overflow; /* completions for which the queue had no room */
	struct wait_queue waiters;
	uint64_t timeouts_fired;

	struct tree started; /* requests, by their user data */
	struct list drained; /* the first requests of chains that IOSQE_IO_DRAIN holds back */
	size_t request_count, chains_running;
	bool draining, closed;
	uint64_t completed;	       /* requests that were no timeouts */
	struct tree counting_timeouts; /* by the value of `completed` that ends each */

	/* What has been registered. */
	struct file **files, *eventfd;
	uint32_t file_count, next_file;
	struct abi_iovec *buffers;
	uint32_t buffer_count;
	struct tree buffer_groups;
};

/* ring.c */
int ring_create(struct task *t, uint32_t entries, struct io_uring_params *params, struct file **out);
struct ring *ring_of(const struct file *f); /* NULL for another kind of file */
void ring_put(struct ring *ring);	    /* the last may drop the kernel lock */

/* Turns the offset that a guest gives to mmap into one in the ring's memory. Returns 0 or -EINVAL. */
int ring_place_mapping(const struct ring *ring, uint64_t size, uint64_t *offset);

/* Each keeps the kernel lock. Taking returns false if there is no entry, or it is no valid one. */
bool ring_take_entry(struct ring *ring, struct io_uring_sqe *out);
void ring_post(struct ring *ring, uint64_t user_data, int32_t result, uint32_t flags);
uint32_t ring_completions(struct ring *ring); /* that the guest can take; it first moves up any overflow */

struct operation;

struct request {
	struct io_uring_sqe sqe;
	const struct operation *operation;
	struct ring *ring;
	struct task_work work;
	struct tree_node node;
	struct list drain_link;
	struct request *next;		 /* in its chain */
	struct request *timeout, *timed; /* its linked timeout; or, of that, the request which it limits */
	bool running, ended;	   /* with `ended`, its result is settled, and it is not performed again */
	bool fails_chain, skipped; /* the rest of its chain is not to run; it is itself part of such a rest */
	bool silent;		   /* it is skipped after a request that was to report only its failure */
	bool woken, cancelled;	   /* while it was running */
	uint32_t awaited;	   /* POLL bits */
	int32_t result;
	uint32_t result_flags;

	struct file *file;
	struct wait_entry entry;
	struct timer timer;
	struct tree_node count_node;
	uint64_t timeout_ns;
	size_t progress;

	/* What the entry points to, as it was when it was submitted: see arguments.c. */
	struct caller_ops caller_ops;
	struct buffer kept;
	bool arguments_kept;
};

/* What `perform` returns if it has arranged to be called again, or to be ended. */
#define REQUEST_PENDING (-(1L << 32))

enum argument_shape {
	SHAPE_NONE,
	SHAPE_PATH,
	SHAPE_TWO_PATHS,
	SHAPE_OPEN_HOW,
	SHAPE_VECTOR,
	SHAPE_MESSAGE,
	SHAPE_ADDRESS,
	SHAPE_SEND_ADDRESS,
	SHAPE_EPOLL_EVENT
};

struct operation {
	long (*perform)(struct task *t, struct request *r);
	int (*prepare)(struct task *t, struct request *r); /* optional: checks it as it is submitted */
	enum argument_shape shape;
	bool needs_file, selects_buffer;
	bool takes_ioprio; /* as a priority, or as flags */
	bool suits_iopoll; /* it may be submitted to a ring with IORING_SETUP_IOPOLL */
};

/* operations.c: NULL if there is no such operation. */
enum { ABI_OP_FTRUNCATE = 55, ABI_OP_BIND = 56, ABI_OP_LISTEN = 57, OPERATION_COUNT };
const struct operation *operation_find(uint8_t opcode);

/* request.c. Submitting returns how many entries it took, or an errno if it took none. It may sleep. */
long requests_submit(struct task *t, struct ring *ring, uint32_t count);

/* A request with an empty entry, which `t` is to perform. NULL if the ring or the heap has no room. */
struct request *request_new(struct task *t, struct ring *ring);

/* Each keeps the kernel lock. Ending settles the result of a request that is not running, and has its task
 * finish it. Awaiting has it performed again once its file has one of the POLL bits. */
void request_end(struct request *r, int32_t result);
long request_await(struct request *r, uint32_t events);
void requests_cancel_all(struct ring *ring);

/* Posts one of the results of a request that has many. Returns false, and posts nothing, if the queue is
 * full: that result must then be its last. */
bool request_post_more(struct request *r, int32_t result);

/* arguments.c. The first copies what the request points to, and drops the kernel lock. The second performs it
 * so that it reads those copies. */
int request_keep_arguments(struct task *t, struct request *r);
long request_perform(struct task *t, struct request *r);

/* waiting.c: polls, timeouts and cancellation. */
long perform_poll(struct task *t, struct request *r);
int prepare_timeout(struct task *t, struct request *r);
long perform_timeout(struct task *t, struct request *r);
long perform_removal(struct task *t, struct request *r);
int prepare_removal(struct task *t, struct request *r);
long perform_cancel(struct task *t, struct request *r);
void timeout_start(struct request *r);
void timeouts_count_completion(struct ring *ring);

/* transfer.c: reading, writing and sockets. */
int prepare_transfer(struct task *t, struct request *r);
long perform_transfer(struct task *t, struct request *r);
long perform_send(struct task *t, struct request *r);
long perform_receive(struct task *t, struct request *r);
long perform_accept(struct task *t, struct request *r);
long perform_connect(struct task *t, struct request *r);

/* registered.c: files and buffers that the guest has registered. Each may drop the kernel lock. */
long ring_register(struct task *t, struct ring *ring, uint32_t opcode, gaddr_t arg, uint32_t count);
long ring_update_files(struct task *t, struct ring *ring, uint32_t first, gaddr_t fds, uint32_t count);
void ring_unregister_all(struct ring *ring);
struct snapshot;
void ring_snapshot_registered(struct snapshot *s, struct ring *ring);

/* Puts a file, or NULL, at an entry's `file_index`. Returns 0, or the index that it chose, or an errno. */
int ring_set_file(struct ring *ring, uint32_t file_index, struct file *f);

/* provided.c: groups of buffers, from which a receive takes one when it has data. */
struct provided_buffer {
	gaddr_t base;
	uint32_t size;
	uint16_t id;
	uint16_t position; /* in the guest's ring, if it came from one */
};
long perform_provide(struct task *t, struct request *r);
long perform_unprovide(struct task *t, struct request *r);
long buffer_ring_register(struct task *t, struct ring *ring, gaddr_t arg, bool add);
int buffer_take(struct task *t, struct ring *ring, uint16_t group, struct provided_buffer *out);
void buffer_give_back(struct ring *ring, uint16_t group, const struct provided_buffer *buffer);
void buffer_groups_free(struct ring *ring);
void buffer_groups_snapshot(struct snapshot *s, struct ring *ring);

/* request_snapshot.c. It comes once tasks and files are whole. */
void ring_snapshot_requests(struct snapshot *s, struct ring *ring);
