/* The operations on an open POSIX message queue: mq_timedsend, mq_timedreceive and mq_notify. */
#include <limits.h>
#include <stdio.h>

#include "common/heap.h"
#include "net/netlink/netlink.h"
#include "sentry/ipc/mqueue_file.h"
#include "sentry/snapshot/snapshot.h"

enum { COOKIE_WOKEN_UP = 1, COOKIE_REMOVED = 2 }; /* in its last byte */

struct mqueue_message {
	struct tree_node node; /* keyed by how far its priority is below MQ_PRIO_MAX */
	size_t size;
	char text[];
};

static struct mqueue *queue_of(const struct file *f)
{
	return f->inode->data;
}

/* Ends the request for a notice. May drop the kernel lock. */
static void end_notice(struct mqueue *q, uint8_t reason)
{
	AUTO(file) socket = steal(q->notice.socket);
	pid_put(steal(q->listener));
	q->listener_file = NULL;
	q->notice.cookie[NOTIFY_COOKIE_BYTES - 1] = reason;
	if (socket)
		netlink_tell(socket_of(socket), reader_over(q->notice.cookie, NOTIFY_COOKIE_BYTES));
}

static void give_notice(struct task *sender, struct mqueue *q)
{
	if (q->notice.method == SIGEV_SIGNAL && q->notice.signo && q->listener->task) {
		struct process *listener = q->listener->task->process;
		siginfo_t info = signal_info_from(sender, listener, q->notice.signo, SI_MESGQ);
		info.si_value = q->notice.value;
		signal_send_process(listener, &info);
	}
	end_notice(q, COOKIE_WOKEN_UP);
}

int mqueue_notify(struct task *t, struct file *f, const struct mqueue_notice *notice)
{
	struct mqueue *q = queue_of(f);
	if (q->listener && (!q->listener->task || (!notice && q->listener == t->caller.pid)))
		end_notice(q, COOKIE_REMOVED);
	if (!notice)
		return 0;
	if (q->listener)
		return -EBUSY;
	q->notice = *notice;
	if (notice->socket)
		file_get(notice->socket);
	q->listener = pid_get(t->caller.pid);
	q->listener_file = f;
	return 0;
}

static int wait_on(struct task *t, const struct file *f, uint64_t deadline)
{
	if (f->flags & O_NONBLOCK)
		return -EAGAIN;
	int err = wait_until(&t->caller, &queue_of(f)->waiters, deadline);
	return err == -EINTR ? -ERESTARTSYS : err;
}

int mqueue_send(struct task *t, struct file *f, gaddr_t text, size_t size, uint32_t priority,
		uint64_t deadline)
{
	struct mqueue *q = queue_of(f);
	if (!f->writable)
		return -EBADF;
	if (size > (size_t)q->message_bytes_max)
		return -EMSGSIZE;
	AUTO_FREE struct mqueue_message *m = kalloc_lasting(sizeof *m + size);
	if (!m)
		return -ENOMEM;
	m->size = size;
	int err = copy_in(t, m->text, text, size);
	while (!err && q->count == q->messages_max)
		err = wait_on(t, f, deadline);
	if (err)
		return err;
	tree_insert(&q->messages, &steal(m)->node, MQ_PRIO_MAX - priority);
	q->count++;
	q->bytes += size;
	inode_mark_modified(q->inode);
	wait_wake(&q->waiters, POLLIN | POLLRDNORM);
	if (q->listener && q->count == q->receivers + 1) /* the first that no sleeping receiver will take */
		give_notice(t, q);
	return 0;
}

ssize_t mqueue_receive(struct task *t, struct file *f, gaddr_t text, size_t size, gaddr_t priority_addr,
		       uint64_t deadline)
{
	struct mqueue *q = queue_of(f);
	if (!f->readable)
		return -EBADF;
	if (size < (size_t)q->message_bytes_max)
		return -EMSGSIZE;
	int err = 0;
	q->receivers++;
	while (!q->count && !err)
		err = wait_on(t, f, deadline);
	q->receivers--;
	if (!q->count)
		return err;
	AUTO_FREE struct mqueue_message *m = tree_first(&q->messages, struct mqueue_message, node);
	uint32_t priority = MQ_PRIO_MAX - m->node.key;
	tree_remove(&q->messages, &m->node);
	q->count--;
	q->bytes -= m->size;
	inode_mark_modified(q->inode);
	wait_wake(&q->waiters, POLLOUT | POLLWRNORM);
	if (copy_out_optional(t, priority_addr, &priority, sizeof priority))
		return -EFAULT;
	return copy_out(t, text, m->text, m->size) ?: (ssize_t)m->size;
}

struct mq_attr mqueue_attributes(const struct file *f)
{
	const struct mqueue *q = queue_of(f);
	return (struct mq_attr){ .mq_flags = f->flags & O_NONBLOCK,
				 .mq_maxmsg = q->messages_max,
				 .mq_msgsize = q->message_bytes_max,
				 .mq_curmsgs = q->count };
}

static ssize_t read_status(struct caller *c, struct file *f, struct io *io)
{
	const struct mqueue *q = queue_of(f);
	char line[128];
	bool by_signal = q->listener && q->notice.method == SIGEV_SIGNAL;
	off_t length = snprintf(line, sizeof line, "QSIZE:%-10zu NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n",
				q->bytes, q->listener ? q->notice.method : 0, by_signal ? q->notice.signo : 0,
				caller_pid_nr(c, q->listener));
	off_t from = MIN(io->pos, length);
	size_t size = MIN(io->size, (size_t)(length - from));
	memcpy(io->buf, line + from, size);
	return (ssize_t)size;
}

static uint32_t poll_queue(struct caller *c, struct file *f)
{
	const struct mqueue *q = queue_of(f);
	return (q->count ? POLLIN | POLLRDNORM : 0) | (q->count < q->messages_max ? POLLOUT | POLLWRNORM : 0);
}

static void release_file(struct file *f)
{
	if (queue_of(f)->listener_file == f)
		end_notice(queue_of(f), COOKIE_REMOVED);
}

static const struct file_ops queue_file_ops = {
	.read = read_status, .poll = poll_queue, .release = release_file, .seekable = true
};

struct file *mqueue_get(struct task *t, int fd)
{
	AUTO(file) f = fd_get(t, fd);
	return f && f->ops == &queue_file_ops ? steal(f) : NULL;
}

static int open_file(struct caller *c, struct file *f)
{
	f->ops = &queue_file_ops;
	f->waiters = &queue_of(f)->waiters;
	return 0;
}

static void release_inode(struct inode *inode)
{
	AUTO_FREE struct mqueue *q = inode->data;
	list_remove(&q->link);
	for (struct mqueue_message *m; (m = tree_first(&q->messages, struct mqueue_message, node)); kfree(m))
		tree_remove(&q->messages, &m->node);
}

const struct inode_ops mqueue_inode_ops = { .open = open_file, .release = release_inode };

static void *snapshot_queue(struct snapshot *s, void *object)
{
	struct inode *inode = object;
	struct filesystem *fs = snap_need(s, "fs", filesystem, inode->fs);
	if (s->loading) {
		inode = snapshot_made(s, inode_new(fs, &mqueue_inode_ops, S_IFREG));
		inode->data = snapshot_made(s, kmemdup(&(struct mqueue){ inode }, sizeof(struct mqueue)));
		snap_check(s, mqueue_put_back(inode->data), "fs");
	}
	struct mqueue *q = inode->data;
	inode_snapshot_attributes(s, inode);
	SNAP_WITHIN(s, "size", inode->size, 0, INT_MAX);
	SNAP(s, "payer", q->payer);
	SNAP_WITHIN(s, "messages_max", q->messages_max, 1, MQUEUE_MESSAGES_MAX);
	SNAP_WITHIN(s, "message_bytes_max", q->message_bytes_max, 1, MQUEUE_MESSAGE_BYTES_MAX);
	SNAP_TREE(s, "message", saved, &q->messages, struct mqueue_message, node) {
		uint32_t priority = snap_up_to(s, "priority", MQ_PRIO_MAX - saved->node.key, MQ_PRIO_MAX - 1);
		struct reader text = snap_bytes(s, "text", &saved->text[0], saved->size);
		if (!s->loading)
			continue;
		snap_check(s, q->count < q->messages_max && text.left <= (size_t)q->message_bytes_max,
			   "message");
		struct mqueue_message *m = snapshot_made(s, kalloc(sizeof *m + text.left));
		m->size = text.left;
		reader_copy(&text, m->text, m->size);
		tree_insert(&q->messages, &m->node, MQ_PRIO_MAX - priority);
		q->count++;
		q->bytes += m->size;
	}
	return inode;
}

SNAPSHOT_TYPE(inode, mqueue, &mqueue_inode_ops, snapshot_queue);

static void link_queue_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	snap_check(s, f->ops == &queue_file_ops, "path");
	struct mqueue *q = queue_of(f);
	SNAP_IF(s, "notice", q->listener_file == f) {
		q->listener_file = f;
		SNAP_HOLD(s, "listener", pid, q->listener);
		SNAP(s, "method", q->notice.method);
		SNAP_WITHIN(s, "signal", q->notice.signo, 0, SIGNAL_MAX);
		SNAP_ABI(s, "value", q->notice.value);
		SNAP_HOLD(s, "socket", file, q->notice.socket);
		SNAP_ABI(s, "cookie", q->notice.cookie);
		const struct socket *socket = q->notice.socket ? socket_of(q->notice.socket) : NULL;
		snap_check(s, q->listener && (!q->notice.socket || (socket && socket->family == AF_NETLINK)),
			   "socket");
	}
}

SNAPSHOT_TYPE(file, mqueue, &queue_file_ops, file_snapshot_reopen, link_queue_file);
