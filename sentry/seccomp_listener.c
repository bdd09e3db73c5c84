/* Queues the calls that a filter sends to its listener, and serves the supervisor's ioctls. */
#include "sentry/seccomp_listener.h"

#include <sys/ioctl.h>

#include "common/heap.h"
#include "fs/snapshot/snapshot.h"

#define ABI_NOTIF_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define ABI_NOTIF_ID_VALID_OLD SECCOMP_IOR(2, uint64_t)
enum { ABI_SYNC_WAKE_UP = 1 };

struct seccomp_listener {
	struct file *file; /* NULL once it is closed */
	bool attached, wait_killable;
	uint64_t last_id;
	struct list notifications;
	struct wait_queue waiters;
};

/* It lives on the stack of the task that waits, and is listed until it is answered. */
struct notification {
	struct list link;
	struct task *task;
	uint64_t id;
	struct seccomp_data call;
	bool received, run;
	int64_t result;
};

static void answer(struct notification *n, int64_t result, bool run)
{
	n->result = result;
	n->run = run;
	list_remove(&n->link);
	sleeper_wake(&n->task->caller.sleeper);
}

bool seccomp_listener_ask(struct task *t, struct seccomp_listener *listener, const struct seccomp_data *call)
{
	struct notification n = { .task = t, .call = *call, .result = -ENOSYS };
	if (seccomp_listener_file(listener)) {
		n.id = ++listener->last_id;
		list_append(&listener->notifications, &n.link);
		wait_wake(&listener->waiters, POLL_READABLE);
	}
	while (list_linked(&n.link)) {
		bool interruptible = !n.received || !listener->wait_killable;
		if (interruptible ? t->caller.interrupted : t->caller.killed)
			answer(&n, -ERESTARTSYS, false);
		else
			sleeper_sleep(&t->caller.sleeper, FOREVER);
	}
	if (!n.run)
		t->regs.result = n.result;
	return n.run && !t->caller.killed;
}

static struct notification *find_notification(const struct seccomp_listener *listener, uint64_t id)
{
	list_for_each(n, &listener->notifications, struct notification, link)
		if (n->id == id)
			return n;
	return NULL;
}

static int find_received(const struct seccomp_listener *listener, uint64_t id, struct notification **out)
{
	*out = find_notification(listener, id);
	if (!*out)
		return -ENOENT;
	return (*out)->received ? 0 : -EINPROGRESS;
}

static struct notification *first_unreceived(const struct seccomp_listener *listener)
{
	list_for_each(n, &listener->notifications, struct notification, link)
		if (!n->received)
			return n;
	return NULL;
}

static long receive(struct caller *c, struct seccomp_listener *listener, gaddr_t arg)
{
	static const char zeroes[sizeof(struct seccomp_notif)];
	char given[sizeof zeroes];
	if (caller_copy_in(c, given, arg, sizeof given))
		return -EFAULT;
	if (memcmp(given, zeroes, sizeof given) != 0)
		return -EINVAL;
	struct notification *n;
	while (!(n = first_unreceived(listener))) {
		if (!listener->attached)
			return -ENOENT;
		if (wait_interruptible(c, &listener->waiters))
			return -ERESTARTSYS;
	}
	n->received = true;
	wait_wake(&listener->waiters, POLL_WRITABLE);
	struct seccomp_notif out = { n->id, caller_pid_nr(c, n->task->caller.tid), 0, n->call };
	if (!caller_copy_out(c, arg, &out, sizeof out))
		return 0;
	n = find_notification(listener, out.id);
	if (n) {
		n->received = false;
		sleeper_wake(&n->task->caller.sleeper);
		wait_wake(&listener->waiters, POLL_READABLE);
	}
	return -EFAULT;
}

static long send_answer(struct caller *c, struct seccomp_listener *listener, gaddr_t arg)
{
	struct seccomp_notif_resp response;
	if (caller_copy_in(c, &response, arg, sizeof response))
		return -EFAULT;
	bool run = response.flags & SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	if (response.flags & ~SECCOMP_USER_NOTIF_FLAG_CONTINUE || (run && (response.error || response.val)))
		return -EINVAL;
	struct notification *n;
	int err = find_received(listener, response.id, &n);
	if (!err)
		answer(n, response.error ?: response.val, run);
	return err;
}

static long check_id(struct caller *c, struct seccomp_listener *listener, gaddr_t arg)
{
	uint64_t id;
	struct notification *n;
	if (caller_copy_in(c, &id, arg, sizeof id))
		return -EFAULT;
	return find_received(listener, id, &n) ? -ENOENT : 0;
}

/* Closing what was at the number may drop the kernel lock, so the task and its table are held. */
static int give_file(struct task *target, struct file *f, const struct seccomp_notif_addfd *request)
{
	bool cloexec = request->newfd_flags & O_CLOEXEC;
	if (!(request->flags & SECCOMP_ADDFD_FLAG_SETFD))
		return fd_install(target, f, cloexec);
	if (request->newfd >= (uint32_t)fd_limit(&target->caller))
		return -EBADF;
	AUTO(task) held = task_get(target);
	struct fd_table *table = fd_table_get(target->files);
	int result = fd_table_install_at(&target->caller, table, (int)request->newfd, f, cloexec);
	fd_table_put(table);
	return result < 0 ? result : (int)request->newfd;
}

static long add_file(struct caller *c, struct seccomp_listener *listener, gaddr_t arg)
{
	struct seccomp_notif_addfd request;
	if (caller_copy_in(c, &request, arg, sizeof request))
		return -EFAULT;
	if (request.newfd_flags & ~O_CLOEXEC ||
	    request.flags & ~(SECCOMP_ADDFD_FLAG_SETFD | SECCOMP_ADDFD_FLAG_SEND) ||
	    (request.newfd && !(request.flags & SECCOMP_ADDFD_FLAG_SETFD)))
		return -EINVAL;
	AUTO(file) f = fd_get(task_of(c), (int)request.srcfd);
	if (!f)
		return -EBADF;
	struct notification *n;
	int fd = find_received(listener, request.id, &n) ?: give_file(n->task, f, &request);
	if (fd >= 0 && request.flags & SECCOMP_ADDFD_FLAG_SEND && !find_received(listener, request.id, &n))
		answer(n, fd, false);
	return fd;
}

static long listener_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	switch (request) {
	case SECCOMP_IOCTL_NOTIF_RECV:
		return receive(c, f->data, arg);
	case SECCOMP_IOCTL_NOTIF_SEND:
		return send_answer(c, f->data, arg);
	case SECCOMP_IOCTL_NOTIF_ID_VALID:
	case ABI_NOTIF_ID_VALID_OLD:
		return check_id(c, f->data, arg);
	case SECCOMP_IOCTL_NOTIF_ADDFD:
		return add_file(c, f->data, arg);
	case ABI_NOTIF_SET_FLAGS: /* the one flag is advice to the scheduler */
		return arg.raw & ~(uint64_t)ABI_SYNC_WAKE_UP ? -EINVAL : 0;
	default:
		return -EINVAL;
	}
}

static uint32_t listener_poll(struct caller *c, struct file *f)
{
	const struct seccomp_listener *listener = f->data;
	uint32_t events = listener->attached ? 0 : POLLHUP;
	list_for_each(n, &listener->notifications, struct notification, link)
		events |= n->received ? POLL_WRITABLE : POLL_READABLE;
	return events;
}

static void listener_release(struct file *f)
{
	struct seccomp_listener *listener = f->data;
	listener->file = NULL;
	list_for_each_safe(n, &listener->notifications, struct notification, link)
		answer(n, -ENOSYS, false);
	if (!listener->attached)
		kfree(listener);
}

static const struct file_ops listener_ops = {
	.ioctl = listener_ioctl,
	.poll = listener_poll,
	.release = listener_release,
	.anon_name = "seccomp notify",
};

struct file *seccomp_listener_new(struct task *t, bool wait_killable)
{
	AUTO_FREE struct seccomp_listener *listener = kalloc(sizeof *listener);
	struct file *f = listener ? file_new_anon(&t->caller, &listener_ops, 0600, O_RDWR) : NULL;
	if (!f)
		return NULL;
	*listener = (struct seccomp_listener){ .file = f, .wait_killable = wait_killable };
	f->waiters = &listener->waiters;
	f->data = steal(listener);
	return f;
}

struct seccomp_listener *seccomp_listener_attach(struct file *f)
{
	struct seccomp_listener *listener = f->data;
	listener->attached = true;
	return listener;
}

void seccomp_listener_detach(struct seccomp_listener *listener)
{
	if (!seccomp_listener_file(listener)) {
		kfree(listener);
		return;
	}
	listener->attached = false;
	wait_wake(&listener->waiters, POLLHUP);
}

struct file *seccomp_listener_file(const struct seccomp_listener *listener)
{
	return listener ? listener->file : NULL;
}

/* A freeze withdraws each notification, as a signal would, and the call that is made again sends a new one.
 */
static void *snapshot_listener(struct snapshot *s, void *object)
{
	struct file *f = object ?: snapshot_made(s, seccomp_listener_new(task_of(s->caller), false));
	struct seccomp_listener *listener = f->data;
	SNAP(s, "wait_killable", listener->wait_killable);
	SNAP(s, "last_id", listener->last_id);
	return f;
}

SNAPSHOT_TYPE(file, seccomp_listener, &listener_ops, snapshot_listener);

struct seccomp_listener *seccomp_listener_snapshot(struct snapshot *s, struct seccomp_listener *listener)
{
	struct file *f = snap_ref(s, "listener", file, seccomp_listener_file(listener));
	if (!s->loading || !f)
		return listener;
	snap_check(s, f->ops == &listener_ops && !((struct seccomp_listener *)f->data)->attached, "listener");
	return seccomp_listener_attach(f);
}
