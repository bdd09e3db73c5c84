/* Creates IPC namespaces with Linux's default limits, and frees them with their objects. */
#include "sentry/ipc/namespace.h"

#include "common/heap.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/ipc/msg.h"
#include "sentry/ipc/sem.h"
#include "sentry/ipc/shm.h"

#define SHM_UNLIMITED (UINT64_MAX - (1UL << 24))

struct ipc_ns *ipc_ns_new(struct user_ns *owner)
{
	struct ipc_ns *ns = kalloc(sizeof *ns);
	if (!ns)
		return NULL;
	*ns = (struct ipc_ns){
		.refs = 1,
		.id = unique_id(),
		.owner = user_ns_get(owner),
		.segments = { &shm_kind, ns, .limit = 4096, .unit_limit = SHM_UNLIMITED, .next_id = -1 },
		.semaphores = { &sem_kind, ns, .limit = 32000, .unit_limit = 1024000000, .next_id = -1 },
		.queues = { &msg_kind, ns, .limit = 32000, .next_id = -1 },
		.segment_bytes_max = SHM_UNLIMITED,
		.set_size_max = 32000,
		.operations_max = 500,
		.message_bytes_max = 8192,
		.queue_bytes_default = 16384,
		.posix = { .queues_max = 256,
			   .messages_max = 10,
			   .messages_default = 10,
			   .message_bytes_max = 8192,
			   .message_bytes_default = 8192 },
	};
	return ns;
}

struct ipc_ns *ipc_ns_get(struct ipc_ns *ns)
{
	ns->refs++;
	return ns;
}

/* Nobody is left to wait on these objects. A segment that is still attached lives on without its id. */
static void empty_table(struct ipc_table *table)
{
	while (table->count)
		ipc_object_remove(tree_first(&table->by_index, struct ipc_object, index_node));
}

void ipc_ns_put(struct ipc_ns *ns)
{
	if (!ns || --ns->refs)
		return;
	empty_table(&ns->segments);
	empty_table(&ns->semaphores);
	empty_table(&ns->queues);
	mqueue_ns_release(&ns->posix);
	user_ns_put(ns->owner);
	kfree(ns);
}
