/* Sends SIGIO, or the signal chosen with F_SETSIG, to the owner of a file that becomes ready. */
#include "sentry/sigio.h"

#include "common/heap.h"
#include "fs/inode.h"
#include "sentry/snapshot/snapshot.h"

/* Linux's sigio_perm. */
static bool may_signal(const struct cred *sender, const struct task *target)
{
	const struct ids *from = &sender->uid, *to = &target->caller.cred->uid;
	if (!domain_reaches(sender->domain, target->caller.cred->domain, SCOPE_SIGNAL))
		return false;
	return !from->effective || from->effective == to->saved || from->effective == to->real ||
	       from->real == to->saved || from->real == to->real;
}

static void send_to(const struct file_owner *owner, struct task *t, const siginfo_t *info)
{
	if (!t || !may_signal(owner->cred, t))
		return;
	int err = owner->type == F_OWNER_TID ? signal_send_task(t, info)
					     : signal_send_process(t->process, info);
	if (err) /* plain SIGIO says that the queue has overflowed */
		signal_process(t->process, SIGIO);
}

static void send_to_owner(const struct file_owner *owner, const siginfo_t *info)
{
	if (!owner->pid)
		return;
	if (owner->type != F_OWNER_PGRP)
		send_to(owner, owner->pid->task, info);
	else
		list_for_each(p, &owner->pid->group_members, struct process, group_link)
			send_to(owner, p->leader, info);
}

static void send_io_signal(const struct file_owner *owner, int code, long band)
{
	siginfo_t plain = { .si_signo = SIGIO, .si_code = SI_KERNEL };
	siginfo_t chosen = { .si_signo = owner->signo, .si_code = code, .si_band = band, .si_fd = owner->fd };
	send_to_owner(owner, owner->signo ? &chosen : &plain);
}

static void tell(const struct file *f)
{
	send_io_signal(f->owner, POLL_MSG, POLL_READABLE | POLLMSG);
}

static void on_change(struct wait_entry *entry, uint32_t events)
{
	const struct file *f = entry->owner;
	if (events & POLLPRI && S_ISSOCK(f->inode->mode))
		send_to_owner(f->owner, &(siginfo_t){ .si_signo = SIGURG, .si_code = SI_KERNEL });
	if (!(f->flags & O_ASYNC))
		return;
	if (events & POLLPRI)
		send_io_signal(f->owner, POLL_PRI, POLLPRI | POLLRDBAND);
	else if (f->readable && poll_concerns(events, POLLIN))
		send_io_signal(f->owner, POLL_IN, POLL_READABLE);
	else if (f->writable && poll_concerns(events, POLLOUT))
		send_io_signal(f->owner, POLL_OUT, POLL_WRITABLE | POLLWRBAND);
	else if (events & POLLERR)
		send_io_signal(f->owner, POLL_ERR, POLLERR);
}

/* The types that Linux gives a fasync. A signalfd must not be one: its signal would wake it again. */
static bool can_signal(const struct file *f)
{
	const char *name = f->ops->anon_name;
	return f->waiters && (f->inode->mode & S_IFMT || (name && !strcmp(name, "inotify")));
}

static struct file_owner *owner_of(struct file *f)
{
	if (f->owner || !(f->owner = kalloc(sizeof *f->owner)))
		return f->owner;
	f->owner->entry = (struct wait_entry){ .wake = on_change, .owner = f };
	f->owner->tell = tell;
	if (can_signal(f))
		wait_add(f->waiters, &f->owner->entry);
	return f->owner;
}

static int set_owner(struct task *t, struct file *f, int type, struct pid *pid)
{
	struct file_owner *owner = owner_of(f);
	if (!owner)
		return -ENOMEM;
	AUTO(cred) old_cred = owner->cred;
	owner->type = type;
	pid_replace(&owner->pid, pid);
	owner->cred = cred_get(t->caller.cred);
	return 0;
}

int sigio_set_owner(struct task *t, struct file *f, struct f_owner_ex owner)
{
	if (owner.type != F_OWNER_TID && owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP)
		return -EINVAL;
	struct pid *pid = pid_find(pid_home(t->caller.tid), owner.pid);
	return owner.pid && !pid ? -ESRCH : set_owner(t, f, owner.type, pid);
}

struct f_owner_ex sigio_owner(const struct task *t, const struct file *f)
{
	if (!f->owner)
		return (struct f_owner_ex){ 0 };
	const struct pid *pid = f->owner->pid;
	bool lives = pid && (f->owner->type == F_OWNER_PGRP ? !list_empty(&pid->group_members) : !!pid->task);
	return (struct f_owner_ex){ f->owner->type, lives ? caller_pid_nr(&t->caller, pid) : 0 };
}

int sigio_set_owner_id(struct task *t, struct file *f, int id)
{
	if (id == INT32_MIN)
		return -EINVAL;
	return sigio_set_owner(t, f,
			       (struct f_owner_ex){ id < 0 ? F_OWNER_PGRP : F_OWNER_PID, id < 0 ? -id : id });
}

int sigio_owner_id(const struct task *t, const struct file *f)
{
	struct f_owner_ex owner = sigio_owner(t, f);
	return owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid;
}

int sigio_set_signal(struct file *f, uint32_t signo)
{
	if (signo > SIGNAL_MAX)
		return -EINVAL;
	if (!owner_of(f))
		return -ENOMEM;
	f->owner->signo = (int)signo;
	return 0;
}

int sigio_enable(struct task *t, struct file *f, int fd, bool on)
{
	if (on == !!(f->flags & O_ASYNC))
		return 0;
	if (!can_signal(f))
		return -ENOTTY;
	if (!owner_of(f))
		return -ENOMEM;
	if (on && !f->owner->pid && S_ISCHR(f->inode->mode)) /* a terminal names an owner by itself */
		set_owner(t, f, F_OWNER_PGRP, t->process->group);
	f->owner->fd = fd;
	f->flags ^= O_ASYNC;
	file_poll(&t->caller, f); /* a host stream wakes nobody until it has been polled */
	return 0;
}

int sigio_subscribe(struct task *t, struct file *f, int fd)
{
	if (!owner_of(f))
		return -ENOMEM;
	f->owner->fd = fd;
	return f->owner->pid ? 0 : set_owner(t, f, F_OWNER_PID, t->caller.pid);
}

static void *snapshot_owner(struct snapshot *s, void *object)
{
	struct file_owner *owner = object;
	struct file *f = snap_need(s, "file", file, (struct file *)owner->entry.owner);
	owner = owner ?: snapshot_made(s, owner_of(f));
	SNAP_WITHIN(s, "owner_type", owner->type, F_OWNER_TID, F_OWNER_PGRP);
	SNAP_HOLD(s, "pid", pid, owner->pid);
	SNAP_HOLD(s, "cred", cred, owner->cred);
	SNAP_WITHIN(s, "signal", owner->signo, 0, SIGNAL_MAX);
	SNAP(s, "fd", owner->fd);
	snap_check(s, owner->cred || !owner->pid, "cred");
	if (s->loading && (f->stream || f->inode->is_inherited))
		file_poll(s->caller, f); /* a host stream wakes nobody until it has been polled */
	return owner;
}

SNAPSHOT_TYPE(file_owner, sigio, NULL, snapshot_owner);
