/* The keys, ids, permissions and common commands of System V objects, for msg.c, sem.c and shm.c. */
#include "sentry/ipc/object.h"

#include "common/heap.h"
#include "sentry/ipc/namespace.h"
#include "sentry/snapshot/snapshot.h"

enum { INDEX_CYCLE_MIN = 64, SEQUENCE_COUNT = INT32_MAX / IPC_INDEX_COUNT };

struct ipc_object *ipc_object_get(struct ipc_object *o)
{
	o->refs++;
	return o;
}

void ipc_object_put(struct ipc_object *o)
{
	if (!o || --o->refs)
		return;
	o->kind->release(o);
	kfree(o);
}

void ipc_object_hide(struct ipc_object *o)
{
	if (tree_linked(&o->key_node))
		tree_remove(&o->table->by_key, &o->key_node);
	o->key = IPC_PRIVATE;
}

void ipc_object_remove(struct ipc_object *o)
{
	ipc_object_hide(o);
	tree_remove(&o->table->by_index, &o->index_node);
	o->table->count--;
	o->table->units -= o->units;
	o->table = NULL;
	ipc_object_put(o);
}

static struct ipc_object *find_index(const struct ipc_table *table, int id)
{
	return tree_entry(tree_find(&table->by_index, id % IPC_INDEX_COUNT), struct ipc_object, index_node);
}

struct ipc_object *ipc_find(const struct ipc_table *table, int id)
{
	struct ipc_object *o = find_index(table, id);
	return o && o->id == id ? o : NULL;
}

bool ipc_owned_by(const struct ipc_object *o, const struct cred *cred)
{
	return cred->uid.effective == o->uid || cred->uid.effective == o->creator_uid;
}

int ipc_check_access(const struct task *t, const struct ipc_object *o, int access)
{
	const struct cred *cred = t->caller.cred;
	mode_t granted = o->mode;
	if (ipc_owned_by(o, cred))
		granted >>= 6;
	else if (cred_in_group(cred, o->gid) || cred_in_group(cred, o->creator_gid))
		granted >>= 3;
	return !(access & ~granted & 7) || capable_in(cred, t->ns.ipc->owner, CAP_IPC_OWNER) ? 0 : -EACCES;
}

/* As in Linux, indexes go round a range somewhat larger than their count, so that they stay small and an id
 * is still slow to come back. */
static int take_id(struct ipc_table *table)
{
	int wanted = table->next_id, cycle = MIN(MAX(table->count * 3 / 2, INDEX_CYCLE_MIN), IPC_INDEX_COUNT);
	table->next_id = -1;
	if (wanted >= 0 && !find_index(table, wanted))
		return wanted;
	for (;; table->next_index++) {
		if (table->next_index >= cycle) {
			table->next_index = 0;
			table->sequence = (table->sequence + 1) % SEQUENCE_COUNT;
		}
		if (!find_index(table, table->next_index))
			return table->sequence * IPC_INDEX_COUNT + table->next_index++;
	}
}

static int create(struct task *t, struct ipc_table *table, key_t key, uint64_t size, mode_t mode)
{
	const struct cred *cred = t->caller.cred;
	struct ipc_object *o;
	int err = table->kind->create(t, table, key, size, &o);
	if (err)
		return err;
	o->refs = 1;
	o->kind = table->kind;
	if (table->count >= table->limit || table->units + o->units < o->units ||
	    table->units + o->units > table->unit_limit) {
		ipc_object_put(o);
		return -ENOSPC;
	}
	o->table = table;
	o->id = take_id(table);
	o->key = key;
	o->uid = o->creator_uid = cred->uid.effective;
	o->gid = o->creator_gid = cred->gid.effective;
	o->mode = mode;
	o->change_time = ipc_now();
	tree_insert(&table->by_index, &o->index_node, o->id % IPC_INDEX_COUNT);
	if (key != IPC_PRIVATE)
		tree_insert(&table->by_key, &o->key_node, (uint32_t)key);
	table->count++;
	table->units += o->units;
	return o->id;
}

int ipc_get(struct task *t, struct ipc_table *table, key_t key, uint64_t size, int flags)
{
	struct ipc_object *o =
		tree_entry(tree_find(&table->by_key, (uint32_t)key), struct ipc_object, key_node);
	if (!o && key != IPC_PRIVATE && !(flags & IPC_CREAT))
		return -ENOENT;
	if (!o)
		return create(t, table, key, size, flags & ACCESSPERMS);
	if (flags & IPC_CREAT && flags & IPC_EXCL)
		return -EEXIST;
	if (table->kind->holds && !table->kind->holds(o, size))
		return -EINVAL;
	return ipc_check_access(t, o, flags >> 6 | flags >> 3 | flags) ?: o->id;
}

static void get_status(struct task *t, const struct ipc_object *o, union ipc_status *out)
{
	const struct cred *viewer = t->caller.cred;
	memset(out, 0, sizeof *out);
	o->kind->status(t, o, out);
	out->perm.__key = o->key;
	out->perm.uid = uid_to_guest(viewer, o->uid);
	out->perm.gid = gid_to_guest(viewer, o->gid);
	out->perm.cuid = uid_to_guest(viewer, o->creator_uid);
	out->perm.cgid = gid_to_guest(viewer, o->creator_gid);
	out->perm.mode = o->mode;
	out->perm.__seq = o->id / IPC_INDEX_COUNT;
}

/* The kind's own _STAT commands take an index, and give the id. */
static long give_status(struct task *t, const struct ipc_table *table, int id, int command, gaddr_t addr)
{
	const struct ipc_object *o = command == IPC_STAT ? ipc_find(table, id) : find_index(table, id);
	if (!o)
		return -EINVAL;
	if (command != table->kind->stat_any_command && ipc_check_access(t, o, IPC_READ))
		return -EACCES;
	union ipc_status status;
	get_status(t, o, &status);
	int result = command == IPC_STAT ? 0 : o->id;
	return copy_out(t, addr, &status, table->kind->status_size) ?: result;
}

/* Returns the highest index in use. */
static long give_info(struct task *t, const struct ipc_table *table, bool usage, gaddr_t addr)
{
	union ipc_info info;
	memset(&info, 0, sizeof info);
	size_t size = table->kind->info(table, usage, &info);
	const struct tree_node *last = tree_at_most(&table->by_index, UINT64_MAX);
	long highest = last ? (long)last->key : 0;
	return copy_out(t, addr, &info, size) ?: highest;
}

static int set_status(struct task *t, struct ipc_object *o, const union ipc_status *wanted)
{
	uid_t uid = uid_from_guest(t->caller.cred, wanted->perm.uid);
	gid_t gid = gid_from_guest(t->caller.cred, wanted->perm.gid);
	if (uid == ID_NONE || gid == ID_NONE)
		return -EINVAL;
	int err = o->kind->set ? o->kind->set(t, o, wanted) : 0;
	if (err)
		return err;
	o->uid = uid;
	o->gid = gid;
	o->mode = (o->mode & ~ACCESSPERMS) | (wanted->perm.mode & ACCESSPERMS);
	o->change_time = ipc_now();
	return 0;
}

static long set_or_remove(struct task *t, const struct ipc_table *table, int id, int command, gaddr_t addr)
{
	union ipc_status wanted;
	if (command == IPC_SET && copy_in(t, &wanted, addr, table->kind->status_size))
		return -EFAULT;
	struct ipc_object *o = ipc_find(table, id);
	if (!o)
		return -EINVAL;
	if (!ipc_owned_by(o, t->caller.cred) && !capable_in(t->caller.cred, table->ns->owner, CAP_SYS_ADMIN))
		return -EPERM;
	if (command == IPC_SET)
		return set_status(t, o, &wanted);
	o->kind->retire(o);
	return 0;
}

long ipc_control(struct task *t, struct ipc_table *table, int id, int command, gaddr_t addr)
{
	const struct ipc_kind *kind = table->kind;
	if (id < 0)
		return -EINVAL;
	if (command == IPC_STAT || command == kind->stat_command || command == kind->stat_any_command)
		return give_status(t, table, id, command, addr);
	if (command == IPC_INFO || command == kind->info_command)
		return give_info(t, table, command != IPC_INFO, addr);
	if (command == IPC_SET || command == IPC_RMID)
		return set_or_remove(t, table, id, command, addr);
	report_unsupported(t, "IPC command", (uint32_t)command);
	return -EINVAL;
}

void ipc_table_print(struct task *t, const struct ipc_table *table, struct buffer *out)
{
	buffer_printf(out, "       key %s\n", table->kind->heading);
	tree_for_each(o, &table->by_index, struct ipc_object, index_node) {
		union ipc_status status;
		get_status(t, o, &status);
		buffer_printf(out, "%10d %10d  %4o ", o->key, o->id, o->mode);
		table->kind->print(&status, out);
	}
}

bool ipc_table_put_back(struct ipc_table *table, struct ipc_object *o)
{
	if (o->table || find_index(table, o->id))
		return false;
	ipc_object_get(o)->table = table;
	tree_insert(&table->by_index, &o->index_node, o->id % IPC_INDEX_COUNT);
	if (o->key != IPC_PRIVATE)
		tree_insert(&table->by_key, &o->key_node, (uint32_t)o->key);
	table->count++;
	table->units += o->units;
	return true;
}

static void *create_ipc_object(struct snapshot *s, void *object)
{
	struct ipc_object *o = object;
	const struct snapshot_type *type = snapshot_type(s, SAVED(s, o->kind));
	o = type->create(s, o);
	o->kind = type->ops;
	o->refs += s->loading;
	SNAP_WITHIN(s, "id", o->id, 0, INT_MAX);
	SNAP(s, "key", o->key);
	SNAP(s, "uid", o->uid);
	SNAP(s, "gid", o->gid);
	SNAP(s, "creator_uid", o->creator_uid);
	SNAP(s, "creator_gid", o->creator_gid);
	SNAP(s, "mode", o->mode);
	SNAP(s, "change_time", o->change_time);
	return o;
}

SNAPSHOT_KIND(ipc_object, .create = create_ipc_object);
