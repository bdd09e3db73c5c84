/* A container in a snapshot: see base/snapshot/snapshot.h. */
#pragma once

#include "fs/snapshot/snapshot.h"
#include "sentry/task.h"

/* What the first record has. */
struct saved_container {
	struct container *container;
	/* The first process and the group that it started in, or NULL as in a box. A restore gives
	 * references. */
	struct pid *first, *group;
	struct host_stdio *stdio;	 /* to restore: the client's three streams, which are taken */
	const struct process_spec *spec; /* the same, for its other descriptors */
	/* Only in a box: names the fields of its commands. It comes after the tasks, and before their files.
	 */
	void (*command_fields)(struct snapshot *s, void *commands);
	void *commands;
};

/* The kernel is frozen. Returns whether the file was written; if not, s->error says why. */
bool container_save(struct snapshot *s, struct saved_container *saved);

/* Fills a new container from a snapshot that is open. Its tasks stay frozen until kernel_thaw. */
void container_restore(struct snapshot *s, struct saved_container *saved);

/* Between the files of sentry/. */
extern const struct snapshot_kind task_snapshot, mm_snapshot, seccomp_filter_snapshot, ipc_ns_snapshot,
	ipc_object_snapshot;

static inline struct container *snapshot_container(const struct snapshot *s)
{
	return task_of(s->caller)->container;
}

void machine_snapshot(struct snapshot *s); /* the processor, the clocks and the vDSO */
void xstate_snapshot(struct snapshot *s, struct context *context);
void namespaces_snapshot(struct snapshot *s, struct namespaces *ns);
void signal_queue_snapshot(struct snapshot *s, struct process *p, struct signal_queue *q);
void process_timers_snapshot(struct snapshot *s, struct process *p);
void sem_undo_snapshot(struct snapshot *s, struct task *t);
void futex_snapshot(struct snapshot *s, struct task *t);
void aio_snapshot(struct snapshot *s, struct mm *mm);
