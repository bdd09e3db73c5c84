/* Keeps System V message queues, and sends and receives on them for msgsnd and msgrcv. */
#include "sentry/ipc/msg.h"

#include <limits.h>

#include "common/heap.h"
#include "sentry/ipc/namespace.h"
#include "sentry/snapshot/snapshot.h"

struct msg {
	struct list link;
	size_t size;
	long type; /* with the text after it, as in the guest */
	char text[];
};

struct msg_queue {
	struct ipc_object object;
	struct list messages;
	uint64_t count, bytes, bytes_max;
	struct wait_queue senders, receivers;
	time_t send_time, receive_time;
	struct pid *last_sender, *last_receiver;
};

static struct msg_queue *queue_of(const struct ipc_object *o)
{
	return container_of(o, struct msg_queue, object);
}

static int create(struct task *t, struct ipc_table *table, key_t key, uint64_t size, struct ipc_object **out)
{
	struct msg_queue *q = kalloc_lasting(sizeof *q);
	if (!q)
		return -ENOMEM;
	q->bytes_max = table->ns->queue_bytes_default;
	*out = &q->object;
	return 0;
}

static void retire(struct ipc_object *o)
{
	wait_wake(&queue_of(o)->senders, 0);
	wait_wake(&queue_of(o)->receivers, 0);
	ipc_object_remove(o);
}

static void release(struct ipc_object *o)
{
	struct msg_queue *q = queue_of(o);
	list_for_each_safe(m, &q->messages, struct msg, link)
		kfree(m);
	pid_put(q->last_sender);
	pid_put(q->last_receiver);
}

static void get_status(struct task *t, const struct ipc_object *o, union ipc_status *out)
{
	const struct msg_queue *q = queue_of(o);
	out->msg.msg_stime = q->send_time;
	out->msg.msg_rtime = q->receive_time;
	out->msg.msg_ctime = o->change_time;
	out->msg.msg_cbytes = q->bytes;
	out->msg.msg_qnum = q->count;
	out->msg.msg_qbytes = q->bytes_max;
	out->msg.msg_lspid = caller_pid_nr(&t->caller, q->last_sender);
	out->msg.msg_lrpid = caller_pid_nr(&t->caller, q->last_receiver);
}

static int set_status(struct task *t, struct ipc_object *o, const union ipc_status *wanted)
{
	struct msg_queue *q = queue_of(o);
	if (wanted->msg.msg_qbytes > (uint64_t)o->table->ns->queue_bytes_default &&
	    !capable(t->caller.cred, CAP_SYS_RESOURCE))
		return -EPERM;
	q->bytes_max = wanted->msg.msg_qbytes;
	wait_wake(&q->senders, 0);
	wait_wake(&q->receivers, 0); /* they may have lost their permission */
	return 0;
}

static size_t get_info(const struct ipc_table *table, bool usage, union ipc_info *out)
{
	struct msginfo *info = &out->msg;
	info->msgmni = table->limit;
	info->msgmax = table->ns->message_bytes_max;
	info->msgmnb = table->ns->queue_bytes_default;
	/* The rest are constants that Linux makes no use of, unless they tell the usage. */
	info->msgssz = 16;
	info->msgseg = UINT16_MAX;
	info->msgpool = usage ? table->count : 512000;
	info->msgmap = info->msgtql = usage ? 0 : 16384;
	if (usage) {
		tree_for_each(o, &table->by_index, struct ipc_object, index_node) {
			info->msgmap += (int)queue_of(o)->count;
			info->msgtql += (int)queue_of(o)->bytes;
		}
	}
	return sizeof *info;
}

static void print(const union ipc_status *status, struct buffer *out)
{
	const struct msqid_ds *q = &status->msg;
	buffer_printf(out, " %10lu %10lu %5u %5u %5u %5u %5u %5u %10ld %10ld %10ld\n", q->msg_cbytes,
		      q->msg_qnum, q->msg_lspid, q->msg_lrpid, q->msg_perm.uid, q->msg_perm.gid,
		      q->msg_perm.cuid, q->msg_perm.cgid, q->msg_stime, q->msg_rtime, q->msg_ctime);
}

const struct ipc_kind msg_kind = {
	.create = create,
	.status = get_status,
	.set = set_status,
	.info = get_info,
	.retire = retire,
	.release = release,
	.heading = "     msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid  cgid      stime   "
		   "   rtime      ctime",
	.print = print,
	.status_size = sizeof(struct msqid_ds),
	.stat_command = MSG_STAT,
	.stat_any_command = MSG_STAT_ANY,
	.info_command = MSG_INFO,
};

static struct ipc_object *get_queue(struct task *t, int id)
{
	struct ipc_object *o = ipc_find(&t->ns.ipc->queues, id);
	return o ? ipc_object_get(o) : NULL;
}

/* Neither call is restarted after a handler, whatever SA_RESTART says. */
static int wait_on(struct task *t, const struct ipc_object *o, struct wait_queue *waiters, int access)
{
	int interrupted = wait_interruptible(&t->caller, waiters);
	if (!o->table)
		return -EIDRM;
	return interrupted ? -ERESTARTNOHAND : ipc_check_access(t, o, access);
}

int msg_send(struct task *t, int id, gaddr_t addr, size_t size, int flags)
{
	bool fits = size <= (size_t)t->ns.ipc->message_bytes_max;
	AUTO_FREE struct msg *m = kalloc_lasting(sizeof *m + (fits ? size : 0));
	if (!m)
		return -ENOMEM;
	if (copy_in(t, &m->type, addr, sizeof m->type + (fits ? size : 0)))
		return -EFAULT;
	AUTO(ipc_object) o = get_queue(t, id);
	if (!fits || m->type < 1 || !o)
		return -EINVAL;
	struct msg_queue *q = queue_of(o);
	int err = ipc_check_access(t, o, IPC_WRITE);
	while (!err && (q->bytes + size > q->bytes_max || q->count >= q->bytes_max))
		err = flags & IPC_NOWAIT ? -EAGAIN : wait_on(t, o, &q->senders, IPC_WRITE);
	if (err)
		return err;
	m->size = size;
	list_append(&q->messages, &steal(m)->link);
	q->count++;
	q->bytes += size;
	q->send_time = ipc_now();
	pid_replace(&q->last_sender, t->caller.pid);
	wait_wake(&q->receivers, 0);
	return 0;
}

static struct msg *choose(const struct msg_queue *q, long type, int flags)
{
	struct msg *lowest = NULL;
	long position = 0;
	list_for_each(m, &q->messages, struct msg, link) {
		if (flags & MSG_COPY) {
			if (position++ == type)
				return m;
		} else if (type >= 0) {
			if (!type || (m->type == type) != !!(flags & MSG_EXCEPT))
				return m;
		} else if (-m->type >= type && (!lowest || m->type < lowest->type)) {
			lowest = m;
		}
	}
	return lowest;
}

static struct msg *take(struct task *t, struct msg_queue *q, struct msg *m)
{
	list_remove(&m->link);
	q->count--;
	q->bytes -= m->size;
	q->receive_time = ipc_now();
	pid_replace(&q->last_receiver, t->caller.pid);
	wait_wake(&q->senders, 0);
	return m;
}

ssize_t msg_receive(struct task *t, int id, gaddr_t addr, size_t size, long type, int flags)
{
	AUTO(ipc_object) o = get_queue(t, id);
	if (!o || size > LONG_MAX || (flags & MSG_COPY && (flags & MSG_EXCEPT || !(flags & IPC_NOWAIT))))
		return -EINVAL;
	struct msg_queue *q = queue_of(o);
	struct msg *chosen = NULL;
	int err = ipc_check_access(t, o, IPC_READ);
	while (!err && !(chosen = choose(q, type, flags)))
		err = flags & IPC_NOWAIT ? -ENOMSG : wait_on(t, o, &q->receivers, IPC_READ);
	if (err)
		return err;
	if (chosen->size > size && !(flags & MSG_NOERROR))
		return -E2BIG;
	if (chosen->size > size && flags & MSG_COPY)
		return -EINVAL;
	AUTO_FREE struct msg *m =
		flags & MSG_COPY ? kmemdup(chosen, sizeof *m + chosen->size) : take(t, q, chosen);
	if (!m)
		return -ENOMEM;
	size = MIN(size, m->size);
	return copy_out(t, addr, &m->type, sizeof m->type + size) ?: (ssize_t)size;
}

static void *snapshot_queue(struct snapshot *s, void *object)
{
	struct msg_queue *q = object ?: snapshot_made(s, kalloc(sizeof *q));
	SNAP(s, "bytes_max", q->bytes_max);
	SNAP(s, "send_time", q->send_time);
	SNAP(s, "receive_time", q->receive_time);
	SNAP_HOLD(s, "last_sender", pid, q->last_sender);
	SNAP_HOLD(s, "last_receiver", pid, q->last_receiver);
	SNAP_LIST(s, "message", saved, &q->messages, struct msg, link) {
		long type = (long)snap_up_to(s, "type", saved->type, LONG_MAX);
		struct reader text = snap_bytes(s, "text", &saved->text[0], saved->size);
		if (!s->loading)
			continue;
		struct msg *m = snapshot_made(s, kalloc(sizeof *m + text.left));
		*m = (struct msg){ .size = text.left, .type = type };
		reader_copy(&text, m->text, m->size);
		list_append(&q->messages, &m->link);
		q->count++;
		q->bytes += m->size;
	}
	return q;
}

SNAPSHOT_TYPE(ipc_object, queue, &msg_kind, snapshot_queue);
