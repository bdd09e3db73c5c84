/* Pseudoterminals: a line discipline, whose keyboard and screen are the master file. */
#include "fs/tty/pty.h"

#include <signal.h>

#include "common/heap.h"
#include "fs/mount.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tty/snapshot.h"

struct pty {
	struct tty tty;
	struct pts_name name;
	struct winsize size;
	bool packet_mode, slave_closed;
	struct wait_queue master_waiters;
	struct ldisc ldisc;
};

static struct pty *pty_of(struct tty *tty)
{
	return container_of(tty, struct pty, tty);
}

static bool has_status(const struct pty *pty)
{
	return pty->packet_mode && pty->ldisc.status;
}

static uint32_t slave_poll(struct tty *tty)
{
	const struct ldisc *ld = &pty_of(tty)->ldisc;
	return (ldisc_readable(ld) ? POLL_READABLE : 0) | (ldisc_writable(ld) ? POLL_WRITABLE : 0);
}

static uint32_t master_events(const struct pty *pty)
{
	return (ldisc_output_size(&pty->ldisc) ? POLL_READABLE : 0) |
	       (has_status(pty) ? POLL_READABLE | POLLPRI : 0) |
	       (ldisc_may_type(&pty->ldisc) ? POLL_WRITABLE : 0) |
	       (pty->slave_closed && !pty->tty.open_count ? POLLHUP : 0);
}

/* After a change that may matter to either side in either direction. */
static void wake_both(struct pty *pty)
{
	wait_wake(&pty->tty.waiters, 0);
	wait_wake(&pty->master_waiters, 0);
}

/* Returns how many bytes there was room for. */
static size_t type(struct pty *pty, const uint8_t *bytes, size_t size)
{
	struct ldisc *ld = &pty->ldisc;
	bool was_stopped = ld->stopped;
	uint32_t shown = ld->out_head;
	size_t done = 0;
	while (done < size && ldisc_may_type(ld)) {
		int signo = ldisc_type(ld, bytes[done++]);
		if (signo) {
			pty->tty.jobs->signal(&pty->tty, signo);
			wake_both(pty);
		}
	}
	if (done && (ldisc_readable(ld) || !termios_canonical(&ld->termios)))
		wait_wake(&pty->tty.waiters, POLLIN);
	if (was_stopped && !ld->stopped)
		wait_wake(&pty->tty.waiters, POLLOUT);
	if (ld->out_head != shown || has_status(pty))
		wait_wake(&pty->master_waiters, has_status(pty) ? POLLIN | POLLPRI : POLLIN);
	return done;
}

static ssize_t slave_read(struct tty *tty, void *buf, size_t size)
{
	struct pty *pty = pty_of(tty);
	bool was_full = !ldisc_may_type(&pty->ldisc);
	ssize_t got = ldisc_read(&pty->ldisc, buf, size);
	if (was_full)
		wait_wake(&pty->master_waiters, POLLOUT);
	return got;
}

static ssize_t slave_write(struct tty *tty, const void *buf, size_t size)
{
	struct pty *pty = pty_of(tty);
	ssize_t put = ldisc_write(&pty->ldisc, buf, size);
	if (put > 0)
		wait_wake(&pty->master_waiters, POLLIN);
	return put;
}

static int flow(struct ldisc *ld, int action)
{
	if (action > TCION)
		return -EINVAL;
	cc_t byte = ld->termios.c_cc[action == TCIOFF ? VSTOP : VSTART];
	if (action == TCOOFF || action == TCOON)
		ldisc_suspend(ld, action == TCOOFF);
	else if (byte)
		ldisc_put_raw(ld, byte);
	return 0;
}

/* Output reaches the master at once, so only the master can discard it. */
static int flush(struct ldisc *ld, int queues)
{
	if (queues > TCIOFLUSH)
		return -EINVAL;
	if (queues != TCOFLUSH)
		ldisc_flush_input(ld);
	if (queues != TCIFLUSH)
		ld->status |= TIOCPKT_FLUSHWRITE;
	return 0;
}

static int configure(struct ldisc *ld, struct termios2 termios, bool flush_first)
{
	if (flush_first)
		ldisc_flush_input(ld);
	termios.c_cflag = (termios.c_cflag & ~(CSIZE | PARENB)) | CS8 | CREAD;
	ldisc_configure(ld, &termios);
	return 0;
}

static int slave_control(struct tty *tty, uint32_t request, union tty_arg *arg)
{
	struct pty *pty = pty_of(tty);
	int err;
	switch (request) {
	case TCGETS2:
		arg->termios = pty->ldisc.termios;
		return 0;
	case TIOCGWINSZ:
		arg->size = pty->size;
		return 0;
	case TIOCSWINSZ:
		if (memcmp(&pty->size, &arg->size, sizeof pty->size) != 0)
			tty->jobs->signal(tty, SIGWINCH);
		pty->size = arg->size;
		return 0;
	case FIONREAD:
	case TIOCOUTQ:
		arg->value = request == FIONREAD ? (int)ldisc_input_size(&pty->ldisc) : 0;
		return 0;
	case TIOCSTI:
		type(pty, &(uint8_t){ arg->value }, 1);
		return 0;
	case TCFLSH:
		err = flush(&pty->ldisc, arg->value);
		break;
	case TCXONC:
		err = flow(&pty->ldisc, arg->value);
		break;
	default:
		err = configure(&pty->ldisc, arg->termios, request == TCSETSF2);
	}
	wake_both(pty);
	return err;
}

static void slave_last_close(struct tty *tty)
{
	pty_of(tty)->slave_closed = true;
	wait_wake(&pty_of(tty)->master_waiters, POLLIN | POLLHUP);
}

static void pty_release(struct tty *tty)
{
	kfree(pty_of(tty));
}

static const struct tty_driver pty_driver = {
	.read = slave_read,
	.write = slave_write,
	.poll = slave_poll,
	.control = slave_control,
	.release = pty_release,
	.last_close = slave_last_close,
};

static ssize_t master_read(struct caller *c, struct file *f, struct io *io)
{
	struct pty *pty = f->data;
	struct ldisc *ld = &pty->ldisc;
	for (uint32_t events; !((events = master_events(pty)) & POLLIN);) {
		int err = events & POLLHUP ? -EIO : io_wait(c, &pty->master_waiters, io->nonblock);
		if (err)
			return err;
	}
	uint8_t *to = io->buf;
	size_t done = 0;
	if (pty->packet_mode && io->size) {
		to[done++] = ld->status;
		ld->status = 0;
		if (*to != TIOCPKT_DATA)
			return done;
	}
	bool was_full = !ldisc_writable(ld);
	done += ldisc_show(ld, to + done, io->size - done);
	if (was_full && ldisc_writable(ld))
		wait_wake(&pty->tty.waiters, POLLOUT);
	return done;
}

static ssize_t master_write(struct caller *c, struct file *f, struct io *io)
{
	struct pty *pty = f->data;
	size_t done = 0;
	int err = 0;
	while (!err && (done += type(pty, (uint8_t *)io->buf + done, io->size - done)) < io->size)
		err = io_wait(c, &pty->master_waiters, io->nonblock);
	return done ? (ssize_t)done : err;
}

static uint32_t master_poll(struct caller *c, struct file *f)
{
	return master_events(f->data);
}

static int set_switch(struct caller *c, struct pty *pty, uint32_t request, gaddr_t arg)
{
	int on;
	if (caller_copy_in(c, &on, arg, sizeof on))
		return -EFAULT;
	if (request == TIOCPKT && !pty->packet_mode)
		pty->ldisc.status = 0;
	*(request == TIOCPKT ? &pty->packet_mode : &pty->name.locked) = on;
	return 0;
}

static int master_flush(struct pty *pty, uint64_t queues)
{
	if (queues > TCIOFLUSH)
		return -EINVAL;
	if (queues != TCOFLUSH)
		ldisc_discard_output(&pty->ldisc);
	wake_both(pty);
	return 0;
}

static long master_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	struct pty *pty = f->data;
	int answer;
	switch (request) {
	case TIOCGPTN:
		answer = (int)pty->name.node.key;
		break;
	case TIOCGPTLCK:
		answer = pty->name.locked;
		break;
	case TIOCGPKT:
		answer = pty->packet_mode;
		break;
	case FIONREAD:
		answer = (int)ldisc_output_size(&pty->ldisc);
		break;
	case TIOCSPTLCK:
	case TIOCPKT:
		return set_switch(c, pty, request, arg);
	case TCFLSH:
		return master_flush(pty, arg.raw);
	case TIOCSIG:
		if (arg.raw != SIGINT && arg.raw != SIGQUIT && arg.raw != SIGTSTP)
			return -EINVAL;
		pty->tty.jobs->signal(&pty->tty, (int)arg.raw);
		return 0;
	default:
		return tty_ioctl(c, &pty->tty, f, request, arg);
	}
	return caller_copy_out(c, arg, &answer, sizeof answer);
}

static void master_release(struct file *f)
{
	struct pty *pty = f->data;
	pts_name_remove(&pty->name);
	pty->tty.gone = true;
	tty_hang_up(&pty->tty);
	tty_put(&pty->tty);
}

static const struct file_ops master_ops = {
	.read = master_read,
	.write = master_write,
	.poll = master_poll,
	.ioctl = master_ioctl,
	.release = master_release,
};

int pty_open_master(struct caller *c, struct file *f)
{
	AUTO_FREE struct pty *pty = kalloc(sizeof *pty);
	if (!pty)
		return -ENOMEM;
	tty_init(c, &pty->tty, &pty_driver);
	ldisc_init(&pty->ldisc);
	pty->name.locked = true;
	AUTO_PATH pts = { 0 };
	int err = pts_find(c, &f->path, &pts) ?: pts_name_add(c, pts.mount, &pty->name, &pty->tty);
	if (err)
		return err;
	f->ops = &master_ops;
	f->waiters = &pty->master_waiters;
	f->data = steal(pty);
	return 0;
}

int pty_open_slave(struct caller *c, struct file *master, uint32_t flags, struct file **out)
{
	if (master->ops != &master_ops)
		return file_tty(master) ? -EIO : -ENOTTY;
	struct pty *pty = master->data;
	return pts_name_open(c, &pty->name, flags, out);
}

static void *snapshot_pty(struct snapshot *s, void *object)
{
	struct pty *pty = object ? pty_of(object) : snapshot_made(s, kalloc(sizeof *pty));
	if (s->loading)
		tty_init(s->caller, &pty->tty, &pty_driver);
	pts_name_snapshot(s, &pty->name, &pty->tty);
	SNAP(s, "gone", pty->tty.gone);
	snap_check(s, pty->tty.gone == !pty->name.tty, "gone");
	SNAP_ABI(s, "size", pty->size);
	SNAP(s, "packet_mode", pty->packet_mode);
	SNAP(s, "slave_closed", pty->slave_closed);
	ldisc_snapshot(s, &pty->ldisc);
	tty_snapshot_session(s, &pty->tty);
	return &pty->tty;
}

static void put_pty(void *object)
{
	tty_put(object);
}

const struct snapshot_kind pty_snapshot = { "pty", snapshot_pty, .put = put_pty };

bool tty_is_pty(const struct tty *tty)
{
	return tty->driver == &pty_driver;
}

static void *snapshot_master(struct snapshot *s, void *object)
{
	struct file *f = file_snapshot_unopened(s, object);
	struct tty *tty =
		snapshot_ref(s, "pty", &pty_snapshot, SAVED(s, &((struct pty *)f->data)->tty), true);
	if (s->loading) {
		f->ops = &master_ops;
		f->data = pty_of(tty_get(tty));
		f->waiters = &pty_of(tty)->master_waiters;
	}
	return f;
}

SNAPSHOT_TYPE(file, pty_master, &master_ops, snapshot_master);
