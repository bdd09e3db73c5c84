/* System V semaphores. As in Linux, whoever changes a set also performs the operations that were waiting
 * for that, so a waiter cannot miss a value that lasts only a moment. */
#include "sentry/ipc/sem.h"

#include "base/core.h"
#include "common/heap.h"
#include "sentry/ipc/namespace.h"
#include "sentry/snapshot/snapshot.h"

enum { VALUE_MAX = 32767, BLOCKED = 1, END_OF_LIST = -1, NUMBER_SHIFT = 44 };

struct sem_set {
	struct ipc_object object; /* its units are its semaphores */
	struct list undos;
	struct tree for_zero, for_more; /* the requests that wait: see park */
	int first_changed; /* a semaphore's number plus 1, or END_OF_LIST. A link of 0 is on no list. */
	time_t operation_time;
	struct sem {
		int value;
		int next_changed; /* in a list of those whose waiters are yet to be served; see
				     `first_changed` */
		struct pid *last_pid;
	} sems[];
};

/* Shared by the tasks that were cloned with CLONE_SYSVSEM. */
struct sem_undo_list {
	int refs;
	struct tree undos; /* by the address of the set */
	uint64_t id;
};

/* The SEM_UNDO adjustments of one undo list for one set. They are freed with the list or with the set. */
struct sem_undo {
	struct tree_node node;
	struct sem_undo_list *list;
	struct list set_link;
	struct sem_set *set;
	int16_t adjustments[];
};

/* One call of semop. */
struct request {
	struct tree_node node;
	struct tree *waits_in;
	uint64_t arrival;
	int needed; /* the value that the blocker's semaphore must have, or at least have */
	struct task *task;
	const struct sembuf *ops, *blocker;
	size_t count;
	struct sem_undo *undo;
	int result; /* or BLOCKED */
};

static struct sem_set *set_of(const struct ipc_object *o)
{
	return container_of(o, struct sem_set, object);
}

static bool alters(const struct request *r)
{
	for (size_t i = 0; i < r->count; i++)
		if (r->ops[i].sem_op)
			return true;
	return false;
}

static void apply(struct sem_set *set, const struct request *r, const struct sembuf *op, int sign)
{
	set->sems[op->sem_num].value += sign * op->sem_op;
	if (op->sem_flg & SEM_UNDO)
		r->undo->adjustments[op->sem_num] -= sign * op->sem_op;
}

static int check_operation(const struct sem_set *set, const struct request *r, const struct sembuf *op)
{
	int value = set->sems[op->sem_num].value + op->sem_op;
	if (op->sem_op ? value < 0 : value != 0)
		return op->sem_flg & IPC_NOWAIT ? -EAGAIN : BLOCKED;
	int adjustment = op->sem_flg & SEM_UNDO ? r->undo->adjustments[op->sem_num] - op->sem_op : 0;
	return value > VALUE_MAX || adjustment < INT16_MIN || adjustment > INT16_MAX ? -ERANGE : 0;
}

static void note_change(struct sem_set *set, size_t number)
{
	if (set->sems[number].next_changed)
		return;
	set->sems[number].next_changed = set->first_changed ?: END_OF_LIST;
	set->first_changed = (int)number + 1;
}

/* Performs all of the operations or none. */
static int attempt(struct sem_set *set, struct request *r)
{
	for (size_t done = 0; done < r->count; done++) {
		int result = check_operation(set, r, &r->ops[done]);
		if (result) {
			r->blocker = &r->ops[done];
			const int *value = &set->sems[r->blocker->sem_num].value;
			int lacking = -(*value + r->blocker->sem_op);
			while (done--)
				apply(set, r, &r->ops[done], -1);
			r->needed = *value + lacking;
			return result;
		}
		apply(set, r, &r->ops[done], 1);
	}
	for (size_t i = 0; i < r->count; i++) {
		pid_replace(&set->sems[r->ops[i].sem_num].last_pid, r->task->caller.pid);
		note_change(set, r->ops[i].sem_num);
	}
	set->operation_time = ipc_now();
	return 0;
}

static uint64_t key_of(size_t number, uint64_t rest)
{
	return (uint64_t)number << NUMBER_SHIFT | (rest & ((1ULL << NUMBER_SHIFT) - 1));
}

/* Files a request under the semaphore that blocks it, so that a change finds only those that it lets go on.
 * One that waits for zero is keyed by the value that it needs. Any other is keyed by its age, and weighs more
 * the less it needs. */
static void park(struct sem_set *set, struct request *r)
{
	bool for_zero = !r->blocker->sem_op;
	r->waits_in = for_zero ? &set->for_zero : &set->for_more;
	tree_insert(r->waits_in, &r->node,
		    key_of(r->blocker->sem_num, for_zero ? (uint32_t)r->needed : ~r->arrival));
	tree_set_weight(&r->node, (int64_t)INT_MAX - r->needed);
}

static void unpark(struct request *r)
{
	if (tree_linked(&r->node))
		tree_remove(r->waits_in, &r->node);
}

static void finish(struct request *r, int result)
{
	r->result = result;
	unpark(r);
	sleeper_wake(&r->task->caller.sleeper);
}

/* The oldest request that this semaphore no longer blocks, or NULL. Those that wait for zero go first. */
static struct request *find_unblocked(const struct sem_set *set, size_t number)
{
	int value = set->sems[number].value;
	struct tree_node *node = tree_at_least(&set->for_zero, key_of(number, value));
	if (!node || node->key != key_of(number, value))
		node = tree_last_heavy(&set->for_more, key_of(number, UINT64_MAX), INT_MAX - value);
	return node && node->key >> NUMBER_SHIFT == number ? container_of(node, struct request, node) : NULL;
}

/* Performs the requests that the changes so far allow, and those that these allow in turn. */
static void serve_requests(struct sem_set *set)
{
	while (set->first_changed > 0) {
		size_t number = set->first_changed - 1;
		set->first_changed = set->sems[number].next_changed;
		set->sems[number].next_changed = 0;
		for (struct request *r; (r = find_unblocked(set, number));) {
			unpark(r);
			int result = attempt(set, r);
			if (result == BLOCKED)
				park(set, r);
			else
				finish(r, result);
		}
	}
}

static struct sem_undo_list *own_undo_list(struct task *t)
{
	if (!t->sem_undo && (t->sem_undo = kalloc(sizeof *t->sem_undo)))
		*t->sem_undo = (struct sem_undo_list){ .refs = 1, .id = unique_id() };
	return t->sem_undo;
}

uint64_t sem_undo_id(const struct task *t)
{
	return t->sem_undo ? t->sem_undo->id : 0;
}

static struct sem_undo *own_undo(struct task *t, struct sem_set *set)
{
	struct sem_undo_list *list = own_undo_list(t);
	if (!list)
		return NULL;
	struct sem_undo *undo = tree_entry(tree_find(&list->undos, (uintptr_t)set), struct sem_undo, node);
	if (undo)
		return undo;
	undo = kalloc(sizeof *undo + set->object.units * sizeof *undo->adjustments);
	if (undo) {
		undo->set = set;
		undo->list = list;
		tree_insert(&list->undos, &undo->node, (uintptr_t)set);
		list_append(&set->undos, &undo->set_link);
	}
	return undo;
}

static void free_undo(struct sem_undo *undo)
{
	tree_remove(&undo->list->undos, &undo->node);
	list_remove(&undo->set_link);
	kfree(undo);
}

int ipc_task_clone(struct task *child, struct task *parent, uint64_t clone_flags)
{
	child->sem_undo = NULL;
	if (!(clone_flags & CLONE_SYSVSEM))
		return 0;
	child->sem_undo = own_undo_list(parent);
	if (!child->sem_undo)
		return -ENOMEM;
	child->sem_undo->refs++;
	return 0;
}

void ipc_task_exit(struct task *t)
{
	struct sem_undo_list *list = steal(t->sem_undo);
	if (!list || --list->refs)
		return;
	for (struct sem_undo *undo; (undo = tree_first(&list->undos, struct sem_undo, node));) {
		struct sem_set *set = undo->set;
		for (size_t i = 0; i < set->object.units; i++) {
			struct sem *sem = &set->sems[i];
			if (!undo->adjustments[i])
				continue;
			sem->value = MAX(0, MIN(sem->value + undo->adjustments[i], VALUE_MAX));
			pid_replace(&sem->last_pid, t->caller.pid);
			note_change(set, i);
		}
		free_undo(undo);
		set->operation_time = ipc_now();
		serve_requests(set);
	}
	kfree(list);
}

int sem_operate(struct task *t, int id, const struct sembuf *ops, size_t count, uint64_t deadline)
{
	struct ipc_object *o = ipc_find(&t->ns.ipc->semaphores, id);
	if (!o)
		return -EINVAL;
	struct sem_set *set = set_of(o);
	struct request r = { .task = t, .ops = ops, .count = count, .arrival = unique_id() };
	for (size_t i = 0; i < count; i++) {
		if (ops[i].sem_num >= o->units)
			return -EFBIG;
		if (ops[i].sem_flg & SEM_UNDO && !r.undo && !(r.undo = own_undo(t, set)))
			return -ENOMEM;
	}
	r.result = ipc_check_access(t, o, alters(&r) ? IPC_WRITE : IPC_READ) ?: attempt(set, &r);
	if (!r.result)
		serve_requests(set);
	if (r.result == BLOCKED)
		park(set, &r);
	while (r.result == BLOCKED) {
		int err = caller_sleep(&t->caller, deadline);
		if (err && r.result == BLOCKED) /* it is never restarted */
			r.result = err == -ETIMEDOUT ? -EAGAIN : -EINTR;
	}
	unpark(&r);
	return r.result;
}

static int count_waiters(const struct sem_set *set, int number, bool for_zero)
{
	int count = 0;
	tree_for_each(r, for_zero ? &set->for_zero : &set->for_more, struct request, node)
		count += r->blocker->sem_num == number;
	return count;
}

static int set_values(struct task *t, struct sem_set *set, size_t first, const uint16_t *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (values[i] > VALUE_MAX)
			return -ERANGE;
	for (size_t i = 0; i < count; i++) {
		set->sems[first + i].value = values[i];
		pid_replace(&set->sems[first + i].last_pid, t->caller.pid);
		note_change(set, first + i);
	}
	list_for_each(undo, &set->undos, struct sem_undo, set_link)
		memset(&undo->adjustments[first], 0, count * sizeof *undo->adjustments);
	set->object.change_time = ipc_now();
	serve_requests(set);
	return 0;
}

static long transfer_all(struct task *t, struct sem_set *set, int command, gaddr_t addr)
{
	AUTO(ipc_object) o = ipc_object_get(&set->object);
	size_t count = o->units;
	AUTO_FREE uint16_t *values = kalloc_array(count, sizeof *values);
	if (!values)
		return -ENOMEM;
	if (command == SETALL) {
		if (copy_in(t, values, addr, count * sizeof *values))
			return -EFAULT;
		return o->table ? set_values(t, set, 0, values, count) : -EIDRM;
	}
	for (size_t i = 0; i < count; i++)
		values[i] = set->sems[i].value;
	return copy_out(t, addr, values, count * sizeof *values);
}

long sem_control(struct task *t, int id, int number, int command, uint64_t arg)
{
	struct ipc_table *table = &t->ns.ipc->semaphores;
	if (command < GETPID || command > SETALL)
		return ipc_control(t, table, id, command, gaddr(arg));
	if (id >= 0 && command == SETVAL && (uint32_t)arg > VALUE_MAX)
		return -ERANGE;
	struct ipc_object *o = ipc_find(table, id);
	if (!o)
		return -EINVAL;
	struct sem_set *set = set_of(o);
	if (ipc_check_access(t, o, command == SETVAL || command == SETALL ? IPC_WRITE : IPC_READ))
		return -EACCES;
	if (command == GETALL || command == SETALL)
		return transfer_all(t, set, command, gaddr(arg));
	if ((uint32_t)number >= o->units)
		return -EINVAL;
	switch (command) {
	case SETVAL:
		return set_values(t, set, number, &(uint16_t){ arg }, 1);
	case GETVAL:
		return set->sems[number].value;
	case GETPID:
		return caller_pid_nr(&t->caller, set->sems[number].last_pid);
	default:
		return count_waiters(set, number, command == GETZCNT);
	}
}

static int create(struct task *t, struct ipc_table *table, key_t key, uint64_t size, struct ipc_object **out)
{
	if (!size)
		return -EINVAL;
	struct sem_set *set = kalloc_lasting(sizeof *set + size * sizeof *set->sems);
	if (!set)
		return -ENOMEM;
	set->object.units = size;
	*out = &set->object;
	return 0;
}

static bool holds(const struct ipc_object *o, uint64_t size)
{
	return size <= o->units;
}

static void retire(struct ipc_object *o)
{
	for (struct request *r; (r = tree_first(&set_of(o)->for_zero, struct request, node));)
		finish(r, -EIDRM);
	for (struct request *r; (r = tree_first(&set_of(o)->for_more, struct request, node));)
		finish(r, -EIDRM);
	ipc_object_remove(o);
}

static void release(struct ipc_object *o)
{
	struct sem_set *set = set_of(o);
	list_for_each_safe(undo, &set->undos, struct sem_undo, set_link)
		free_undo(undo);
	for (size_t i = 0; i < o->units; i++)
		pid_put(set->sems[i].last_pid);
}

static void get_status(struct task *t, const struct ipc_object *o, union ipc_status *out)
{
	out->sem.sem_otime = set_of(o)->operation_time;
	out->sem.sem_ctime = o->change_time;
	out->sem.sem_nsems = o->units;
}

static size_t get_info(const struct ipc_table *table, bool usage, union ipc_info *out)
{
	struct seminfo *info = &out->sem;
	info->semmni = table->limit;
	info->semmns = (int)table->unit_limit;
	info->semmsl = table->ns->set_size_max;
	info->semopm = table->ns->operations_max;
	info->semvmx = VALUE_MAX;
	/* The rest are constants that Linux makes no use of, unless they tell the usage. */
	info->semmap = info->semmnu = 1024000000;
	info->semume = 500;
	info->semusz = usage ? table->count : 20;
	info->semaem = usage ? (int)table->units : VALUE_MAX;
	return sizeof *info;
}

static void print(const union ipc_status *status, struct buffer *out)
{
	const struct semid_ds *s = &status->sem;
	buffer_printf(out, "%10lu %5u %5u %5u %5u %10ld %10ld\n", s->sem_nsems, s->sem_perm.uid,
		      s->sem_perm.gid, s->sem_perm.cuid, s->sem_perm.cgid, s->sem_otime, s->sem_ctime);
}

const struct ipc_kind sem_kind = {
	.create = create,
	.holds = holds,
	.status = get_status,
	.info = get_info,
	.retire = retire,
	.release = release,
	.heading = "     semid perms      nsems   uid   gid  cuid  cgid      otime      ctime",
	.print = print,
	.status_size = sizeof(struct semid_ds),
	.stat_command = SEM_STAT,
	.stat_any_command = SEM_STAT_ANY,
	.info_command = SEM_INFO,
};

static void *snapshot_set(struct snapshot *s, void *object)
{
	struct sem_set *set = object;
	size_t count = snap_up_to(s, "count", set->object.units, INT_MAX);
	snap_check(s, count, "count");
	set = set ?: snapshot_made(s, kalloc(sizeof *set + count * sizeof *set->sems));
	set->object.units = count;
	SNAP(s, "operation_time", set->operation_time);
	SNAP_COUNT(s, "semaphore", i, count) {
		snap_check(s, i < count, "semaphore");
		SNAP_WITHIN(s, "value", set->sems[i].value, 0, VALUE_MAX);
		SNAP_HOLD(s, "last_pid", pid, set->sems[i].last_pid);
	}
	return set;
}

SNAPSHOT_TYPE(ipc_object, semaphores, &sem_kind, snapshot_set);

/* A loaded list has no references until its tasks take theirs. */
static void *snapshot_undo_list(struct snapshot *s, void *object)
{
	struct sem_undo_list *list = object ?: snapshot_made(s, kalloc(sizeof *list));
	list->id = list->id ?: unique_id();
	SNAP(s, "id", list->id);
	SNAP_TREE(s, "undo", saved, &list->undos, struct sem_undo, node) {
		struct ipc_object *o = snap_need(s, "set", ipc_object, &saved->set->object);
		snap_check(s, o->kind == &sem_kind, "set");
		struct sem_undo *undo =
			saved ?: snapshot_made(s, own_undo(&(struct task){ .sem_undo = list }, set_of(o)));
		snapshot_fixed(s, "adjustments", undo->adjustments, o->units * sizeof *undo->adjustments);
	}
	return list;
}

void sem_undo_snapshot(struct snapshot *s, struct task *t)
{
	static const struct snapshot_kind sem_undo_list_snapshot = { "sem_undo_list", snapshot_undo_list };
	t->sem_undo = snap_ref(s, "sem_undo", sem_undo_list, t->sem_undo);
	if (s->loading && t->sem_undo)
		t->sem_undo->refs++;
}
