/* Grants and breaks file leases, for fcntl's F_SETLEASE and for open. */
#include "fs/lease.h"

#include "common/heap.h"
#include "common/loop.h"
#include "fs/inode.h"
#include "fs/snapshot/snapshot.h"
#include "fs/vfs.h"

struct lease {
	struct list link; /* in its inode */
	struct file *file;
	int type;    /* F_WRLCK, F_RDLCK or F_UNLCK */
	int allowed; /* what it must become before `expiry` */
	struct timer expiry;
};

static bool is_breaking(const struct lease *lease)
{
	return lease->type != lease->allowed;
}

static void change(struct lease *lease, int type)
{
	struct file *f = lease->file;
	lease->type = type;
	if (lease->allowed != F_UNLCK || !timer_running(&lease->expiry) || type == F_UNLCK) {
		lease->allowed = type;
		timer_stop(&lease->expiry);
	}
	if (type == F_UNLCK) {
		list_remove(&lease->link);
		kfree(steal(f->lease));
	}
	wait_wake(&f->inode->lease_waiters, 0);
}

static void on_expiry(struct timer *timer)
{
	struct lease *lease = container_of(timer, struct lease, expiry);
	change(lease, lease->allowed);
}

void lease_end(struct file *f)
{
	if (f->lease)
		change(f->lease, F_UNLCK);
}

int lease_type(const struct file *f)
{
	return f->lease ? f->lease->allowed : F_UNLCK;
}

/* An opener that is waiting for a lease counts as having the file open. */
static bool is_contested(const struct file *f, int type)
{
	list_for_each(other, &f->inode->leases, struct lease, link)
		if (other->file != f && other->allowed == F_UNLCK)
			return true;
	return type == F_RDLCK ? f->inode->writers > 0 : f->inode->open_count > 1;
}

int lease_set(struct caller *c, struct file *f, int type)
{
	if (!S_ISREG(f->inode->mode))
		return -EINVAL;
	if (c->cred->uid.fs != f->inode->uid && !capable(c->cred, CAP_LEASE))
		return -EACCES;
	if (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK)
		return -EINVAL;
	if (type == F_UNLCK ? !f->lease : is_contested(f, type))
		return -EAGAIN;
	if (!f->lease) {
		f->lease = kalloc(sizeof *f->lease);
		if (!f->lease)
			return -ENOMEM;
		*f->lease = (struct lease){ .file = f, .expiry.fire = on_expiry };
		list_append(&f->inode->leases, &f->lease->link);
	}
	change(f->lease, type);
	return 0;
}

static uint64_t break_deadline(struct caller *c)
{
	int seconds = vfs_settings(c->vfs)->lease_break_seconds;
	return seconds ? deadline_after(seconds * NS_PER_SEC) : FOREVER;
}

/* Tells the holders who are in the way, and returns whether there are any. */
static bool ask_holders(struct caller *c, struct inode *inode, bool writing)
{
	int allowed = writing ? F_UNLCK : F_RDLCK;
	bool in_the_way = false;
	list_for_each(lease, &inode->leases, struct lease, link) {
		if (lease->type == allowed)
			continue;
		in_the_way = true;
		if (lease->allowed == allowed || lease->allowed == F_UNLCK)
			continue;
		if (!is_breaking(lease))
			timer_start(&lease->expiry, break_deadline(c));
		lease->allowed = allowed;
		lease->file->owner->tell(lease->file);
	}
	return in_the_way;
}

int lease_break(struct caller *c, struct inode *inode, bool writing, bool nonblock)
{
	int err = 0;
	while (!err && ask_holders(c, inode, writing))
		err = io_wait(c, &inode->lease_waiters, nonblock);
	return err;
}

void lease_snapshot(struct snapshot *s, struct file *f)
{
	SNAP_IF(s, "lease", f->lease) {
		snap_check(s, f->owner && !f->lease && S_ISREG(f->inode->mode), "lease");
		if (s->loading) {
			f->lease = snapshot_made(s, kalloc(sizeof *f->lease));
			*f->lease = (struct lease){ .file = f, .expiry.fire = on_expiry };
			list_append(&f->inode->leases, &f->lease->link);
		}
		struct lease *lease = f->lease;
		SNAP_WITHIN(s, "type", lease->type, F_RDLCK, F_WRLCK);
		SNAP_WITHIN(s, "allowed", lease->allowed, F_RDLCK, F_UNLCK);
		uint64_t deadline = snap_number(
			s, "deadline", timer_running(&lease->expiry) ? timer_deadline(&lease->expiry) : 0);
		if (s->loading && deadline)
			timer_start(&lease->expiry, deadline);
	}
}
