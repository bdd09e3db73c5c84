/* What the three kinds of System V object share: keys, ids, owners, and the commands that manage them. */
#pragma once

#include <sys/ipc.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "common/buffer.h"
#include "sentry/task.h"

enum { IPC_READ = 4, IPC_WRITE = 2, IPC_EXEC = 1 };
enum { IPC_INDEX_COUNT = 32768 }; /* an id is an index, plus this times a sequence number */

/* The objects of one kind in one namespace. */
struct ipc_table {
	const struct ipc_kind *kind;
	struct ipc_ns *ns;
	struct tree by_index, by_key;
	int count, limit;
	uint64_t units, unit_limit; /* pages, or semaphores */
	int next_index, sequence;
	int next_id; /* if it is not -1, the next object gets this one */
};

/* The start of each kind's own struct. Its table holds one reference. */
struct ipc_object {
	int refs;
	const struct ipc_kind *kind;
	struct ipc_table *table; /* NULL once it is removed */
	struct tree_node index_node, key_node;
	int id;
	key_t key;
	uid_t uid, creator_uid;
	gid_t gid, creator_gid;
	mode_t mode;
	time_t change_time;
	uint64_t units;
};

union ipc_status {
	struct ipc_perm perm;
	struct shmid_ds shm;
	struct semid_ds sem;
	struct msqid_ds msg;
};

union ipc_info {
	struct shminfo shm_limits;
	struct shm_info shm_usage;
	struct seminfo sem;
	struct msginfo msg;
};

/* Each operation keeps the kernel lock unless it says otherwise. */
struct ipc_kind {
	/* Gives a zeroed object of its own type, with `units` set, for a key that has none. */
	int (*create)(struct task *t, struct ipc_table *table, key_t key, uint64_t size,
		      struct ipc_object **out);
	/* Whether an object that exists is big enough. */
	bool (*holds)(const struct ipc_object *o, uint64_t size);
	/* Fills in all but `perm`. */
	void (*status)(struct task *t, const struct ipc_object *o, union ipc_status *out);
	/* Its own part of IPC_SET. */
	int (*set)(struct task *t, struct ipc_object *o, const union ipc_status *wanted);
	/* For IPC_INFO or, with `usage`, the kind's own _INFO. Returns the size of what it filled in. */
	size_t (*info)(const struct ipc_table *table, bool usage, union ipc_info *out);
	/* IPC_RMID: calls ipc_object_remove, now or later. May drop the kernel lock. */
	void (*retire)(struct ipc_object *o);
	/* The last reference is gone; the object is freed next. May drop the kernel lock. */
	void (*release)(struct ipc_object *o);

	/* Its file in /proc/sysvipc: the headings after the key's, and the columns after the mode. */
	const char *heading;
	void (*print)(const union ipc_status *status, struct buffer *out);

	size_t status_size;
	int stat_command, stat_any_command, info_command;
};

struct ipc_object *ipc_object_get(struct ipc_object *o);
void ipc_object_put(struct ipc_object *o);
DEFINE_AUTO(ipc_object);

/* Hiding frees its key for another object. Removing frees its id too, and puts the table's reference. */
void ipc_object_hide(struct ipc_object *o);
void ipc_object_remove(struct ipc_object *o);

/* For a restore: lists it under the id and the key that it has. Returns false if those are taken. */
bool ipc_table_put_back(struct ipc_table *table, struct ipc_object *o);

/* Borrowed, or NULL. */
struct ipc_object *ipc_find(const struct ipc_table *table, int id);

/* `access` is made of IPC_READ, IPC_WRITE and IPC_EXEC. Returns 0 or -EACCES. */
int ipc_check_access(const struct task *t, const struct ipc_object *o, int access);
bool ipc_owned_by(const struct ipc_object *o, const struct cred *cred);

/* As shmget, semget and msgget. */
int ipc_get(struct task *t, struct ipc_table *table, key_t key, uint64_t size, int flags);

/* The commands that every kind has. May drop the kernel lock. */
long ipc_control(struct task *t, struct ipc_table *table, int id, int command, gaddr_t addr);

void ipc_table_print(struct task *t, const struct ipc_table *table, struct buffer *out);

static inline time_t ipc_now(void)
{
	return (time_t)(clock_now(CLOCK_REALTIME_COARSE) / NS_PER_SEC);
}
