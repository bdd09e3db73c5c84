/* The open files of terminals: passes the guest's reads and writes to a driver, under job control. */
#include "fs/tty/tty.h"

#include <signal.h>

#include "common/heap.h"
#include "fs/tty/snapshot.h"

#define NS_PER_DECISECOND (NS_PER_SEC / 10)

struct tty_file {
	struct tty *tty;
	uint64_t hang_ups;
};

void tty_init(struct caller *c, struct tty *tty, const struct tty_driver *driver)
{
	*tty = (struct tty){ .refs = 1, .driver = driver, .jobs = c->ops->jobs };
}

struct tty *tty_get(struct tty *tty)
{
	tty->refs++;
	return tty;
}

void tty_put(struct tty *tty)
{
	if (!tty || --tty->refs)
		return;
	pid_put(tty->session);
	pid_put(tty->foreground);
	pid_put(tty->callers_group);
	tty->driver->release(tty);
}

void tty_hang_up(struct tty *tty)
{
	tty->hang_ups++;
	tty->jobs->hang_up(tty);
	wait_wake(&tty->waiters, 0);
}

static bool hung_up(const struct file *f)
{
	const struct tty_file *opened = f->data;
	return opened->hang_ups != opened->tty->hang_ups;
}

/* When a read is over: POSIX's four cases of VMIN and VTIME, and canonical mode as a fifth. */
struct read_rule {
	size_t minimum;
	uint64_t deadline; /* for the next byte */
	uint64_t gap_ns;   /* between bytes */
	bool all_at_once;  /* the bytes stay in the terminal until there are enough */
};

static struct read_rule rule_for(struct caller *c, const struct termios2 *termios, const struct io *io)
{
	size_t minimum = termios->c_cc[VMIN];
	uint64_t time_ns = termios->c_cc[VTIME] * NS_PER_DECISECOND;
	if (termios->c_lflag & ICANON || io->nonblock)
		return (struct read_rule){ 1, FOREVER, FOREVER };
	if (!minimum)
		return (struct read_rule){ 1, caller_deadline(c, time_ns), FOREVER };
	if (c->transferred) /* a freeze has suspended it between two bytes */
		return (struct read_rule){ MIN(caller_bytes_due(c, minimum) ?: 1, io->size),
					   caller_deadline(c, time_ns ?: FOREVER), time_ns ?: FOREVER };
	/* Without VTIME, a host's terminal polls as readable only when it holds VMIN bytes. */
	bool all_at_once = !time_ns && minimum > 1 && minimum <= io->size;
	return (struct read_rule){ MIN(minimum, io->size), FOREVER, time_ns ?: FOREVER, all_at_once };
}

static ssize_t read_some(struct caller *c, struct tty *tty, const struct read_rule *rule, void *buf,
			 size_t size)
{
	int err = tty->jobs->check(c, tty, SIGTTIN);
	if (!err && rule->all_at_once && !(tty->driver->poll(tty) & POLLIN))
		err = -EAGAIN;
	return err ?: tty->driver->read(tty, buf, size);
}

static ssize_t tty_read(struct caller *c, struct file *f, struct io *io)
{
	struct tty *tty = file_tty(f);
	union tty_arg now;
	if (hung_up(f) || tty->driver->control(tty, TCGETS2, &now))
		return 0;
	struct read_rule rule = rule_for(c, &now.termios, io);
	size_t done = 0;
	while (done < rule.minimum) {
		ssize_t got = read_some(c, tty, &rule, (char *)io->buf + done, io->size - done);
		if (got == -EAGAIN && !io->nonblock) {
			got = hung_up(f) ? 0 : wait_until(c, &tty->waiters, rule.deadline);
			if (!got && !hung_up(f))
				continue;
			got = tty->gone ? -EIO : got == -EINTR ? -ERESTARTSYS : 0;
		}
		if (got <= 0)
			return done ? (ssize_t)done : got;
		done += got;
		rule.deadline = caller_deadline(c, rule.gap_ns);
	}
	return done;
}

static int check_output(struct caller *c, struct tty *tty)
{
	union tty_arg now;
	if (!tty->jobs->in_background(c, tty) || tty->driver->control(tty, TCGETS2, &now))
		return 0;
	return now.termios.c_lflag & TOSTOP ? tty->jobs->check(c, tty, SIGTTOU) : 0;
}

static ssize_t tty_write(struct caller *c, struct file *f, struct io *io)
{
	struct tty *tty = file_tty(f);
	size_t done = 0;
	ssize_t step = check_output(c, tty);
	while (done < io->size && step >= 0) {
		step = hung_up(f) ? -EIO : tty->driver->write(tty, (char *)io->buf + done, io->size - done);
		if (step == -EAGAIN)
			step = io_wait(c, &tty->waiters, io->nonblock);
		done += MAX(step, 0);
	}
	while (step >= 0 && tty->driver->is_behind && tty->driver->is_behind(tty))
		step = io_wait(c, &tty->waiters, io->nonblock);
	return done ? (ssize_t)done : step;
}

static uint32_t tty_poll(struct caller *c, struct file *f)
{
	struct tty *tty = file_tty(f);
	return hung_up(f) ? POLL_READABLE | POLL_WRITABLE | POLLERR | POLLHUP : tty->driver->poll(tty);
}

static long tty_file_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	if (hung_up(f))
		return request == TIOCSPGRP ? -ENOTTY : -EIO;
	return tty_ioctl(c, file_tty(f), f, request, arg);
}

static void tty_release(struct file *f)
{
	AUTO(tty) tty = file_tty(f);
	if (!--tty->open_count && tty->driver->last_close)
		tty->driver->last_close(tty);
	kfree(f->data);
}

static const struct file_ops tty_ops = {
	.read = tty_read,
	.write = tty_write,
	.poll = tty_poll,
	.ioctl = tty_file_ioctl,
	.release = tty_release,
};

struct tty *file_tty(const struct file *f)
{
	return f->ops == &tty_ops ? ((struct tty_file *)f->data)->tty : NULL;
}

int tty_open(struct caller *c, struct file *f, struct tty *tty)
{
	if (tty->gone)
		return -EIO;
	if (tty->exclusive && !capable(c->cred, CAP_SYS_ADMIN))
		return -EBUSY;
	struct tty_file opened = { tty, tty->hang_ups };
	f->data = kmemdup(&opened, sizeof opened);
	if (!f->data)
		return -ENOMEM;
	tty_get(tty)->open_count++;
	f->ops = &tty_ops;
	f->waiters = &tty->waiters;
	if (f->readable && !(f->flags & O_NOCTTY))
		tty->jobs->opened(c, tty);
	return 0;
}

int tty_open_controlling(struct caller *c, struct file *f)
{
	struct tty *tty = c->ops->jobs->controlling(c);
	return tty ? tty_open(c, f, tty) : -ENXIO;
}

/* A file of a console comes back with no name, and as /dev/null if there is no console for it. */
static void *snapshot_tty_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	struct tty *tty = snapshot_tty(s, "terminal", SAVED(s, file_tty(f)));
	uint64_t hang_ups = snap_number(s, "hang_ups", ((struct tty_file *)f->data)->hang_ups);
	uint32_t access = snap_up_to(s, "access", f->flags & O_ACCMODE, O_ACCMODE);
	if (!tty)
		return f ?: file_snapshot_null(s);
	if (tty_is_pty(tty))
		f = file_snapshot_unopened(s, f);
	else if (s->loading)
		f = snapshot_made(s, file_new_anon(s->caller, NULL, S_IFCHR | 0620, access));
	if (s->loading) {
		f->data = snapshot_made(
			s, kmemdup(&(struct tty_file){ tty_get(tty), hang_ups }, sizeof(struct tty_file)));
		f->ops = &tty_ops;
		f->waiters = &tty->waiters;
		tty->open_count++;
	}
	return f;
}

SNAPSHOT_TYPE(file, tty, &tty_ops, snapshot_tty_file);
