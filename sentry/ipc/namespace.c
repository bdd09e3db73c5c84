/* Creates IPC namespaces with Linux's default limits, and frees them with their objects. */
#include "sentry/ipc/namespace.h"

#include "common/heap.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/ipc/msg.h"
#include "sentry/ipc/sem.h"
#include "sentry/ipc/shm.h"
#include "sentry/snapshot/snapshot.h"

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

static void table_fields(struct snapshot *s, const char *name, struct ipc_table *table)
{
	SNAP_IF(s, name, true) {
		SNAP_WITHIN(s, "limit", table->limit, 0, IPC_INDEX_COUNT);
		SNAP(s, "unit_limit", table->unit_limit);
		SNAP_WITHIN(s, "next_index", table->next_index, 0, IPC_INDEX_COUNT);
		SNAP_WITHIN(s, "sequence", table->sequence, 0, INT_MAX / IPC_INDEX_COUNT - 1);
		SNAP(s, "next_id", table->next_id);
		SNAP_TREE(s, "member", saved, &table->by_index, struct ipc_object, index_node) {
			struct ipc_object *o = snap_need(s, "object", ipc_object, saved);
			snap_check(s, o->kind == table->kind && ipc_table_put_back(table, o), "object");
		}
	}
}

static void *create_ipc_ns(struct snapshot *s, void *object)
{
	struct ipc_ns *ns = object;
	struct user_ns *owner = snap_need(s, "owner", user_ns, ns->owner);
	ns = ns ?: snapshot_made(s, ipc_ns_new(owner));
	SNAP(s, "id", ns->id);
	SNAP(s, "segment_bytes_max", ns->segment_bytes_max);
	SNAP(s, "set_size_max", ns->set_size_max);
	SNAP(s, "operations_max", ns->operations_max);
	SNAP_WITHIN(s, "message_bytes_max", ns->message_bytes_max, 0, INT_MAX);
	SNAP_WITHIN(s, "queue_bytes_default", ns->queue_bytes_default, 0, INT_MAX);
	SNAP_IF(s, "posix", true) {
		SNAP(s, "queues_max", ns->posix.queues_max);
		SNAP(s, "messages_max", ns->posix.messages_max);
		SNAP(s, "messages_default", ns->posix.messages_default);
		SNAP(s, "message_bytes_max", ns->posix.message_bytes_max);
		SNAP(s, "message_bytes_default", ns->posix.message_bytes_default);
	}
	return ns;
}

static void link_ipc_ns(struct snapshot *s, void *object)
{
	struct ipc_ns *ns = object;
	table_fields(s, "segments", &ns->segments);
	table_fields(s, "semaphores", &ns->semaphores);
	table_fields(s, "queues", &ns->queues);
	mqueue_ns_snapshot(s, ns);
}

SNAPSHOT_KIND(ipc_ns, .create = create_ipc_ns, .link = link_ipc_ns);
