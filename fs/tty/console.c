/* The console. The host's line discipline does the editing and the echo, so bytes pass through unchanged
 * and only on demand; the launcher, which is in the terminal's session, does the rest (cmd/terminal.c). */
#include "fs/tty/console.h"

#include "base/heap.h"
#include "base/launcher.h"
#include "fs/host_stream.h"
#include "fs/tty/devpts.h"
#include "fs/vfs.h"

struct console {
	struct tty tty;
	struct pts_name name;
	struct host_stream stream;
};

static struct console *console_of(struct tty *tty)
{
	return container_of(tty, struct console, tty);
}

static ssize_t console_read(struct tty *tty, void *buf, size_t size)
{
	return host_stream_read(&console_of(tty)->stream, buf, size);
}

static ssize_t console_write(struct tty *tty, const void *buf, size_t size)
{
	return host_stream_write_output(&console_of(tty)->stream, buf, size);
}

static uint32_t console_poll(struct tty *tty)
{
	return host_stream_poll(&console_of(tty)->stream);
}

static int console_control(struct tty *tty, uint32_t request, union tty_arg *arg)
{
	struct message m = { .type = MESSAGE_TERMINAL, .terminal.request = request };
	m.has_fd = true;
	m.fd = console_of(tty)->stream.watch.fd;
	static_assert(sizeof *arg <= sizeof m.terminal.arg, "a message holds any argument");
	memcpy(m.terminal.arg, arg, sizeof *arg);
	long result = launcher_ask(&m);
	memcpy(arg, m.terminal.arg, sizeof *arg);
	return (int)result;
}

static bool console_backgrounded(struct tty *tty)
{
	union tty_arg arg = { 0 };
	return !console_control(tty, TIOCGPGRP, &arg) && arg.value;
}

static void console_foreground_changed(struct tty *tty)
{
	console_control(tty, TIOCSPGRP, &(union tty_arg){ .value = tty->foreground != tty->callers_group });
}

static void console_release(struct tty *tty)
{
	struct console *console = console_of(tty);
	pts_name_remove(&console->name);
	host_stream_close(&console->stream);
	kfree(console);
}

static const struct tty_driver console_driver = {
	.read = console_read,
	.write = console_write,
	.poll = console_poll,
	.control = console_control,
	.release = console_release,
	.backgrounded = console_backgrounded,
	.foreground_changed = console_foreground_changed,
};

int console_new(struct caller *c, struct fs_context *fs, const struct host_stdio *host, struct tty **out)
{
	struct console *console = kalloc(sizeof *console);
	if (!console)
		return -ENOMEM;
	*out = &console->tty;
	tty_init(c, *out, &console_driver);
	host_stream_init(&console->stream, host->fd,
			 host->flags & O_NONBLOCK ? STREAM_NONBLOCKING : STREAM_BY_POLLING, O_RDWR,
			 &console->tty.waiters);
	AUTO_PATH pts = { 0 };
	if (vfs_lookup(c, &(struct pathname){ .fs = fs, .text = "/dev/pts" }, &pts))
		return 0;
	int err = pts_name_add(c, pts.mount, &console->name, *out);
	return err == -ENODEV ? 0 : err;
}

int console_open(struct caller *c, struct tty *console, uint32_t flags, struct file **out)
{
	const struct pts_name *name = &console_of(console)->name;
	if (name->tty)
		return pts_name_open(c, name, flags, out);
	*out = file_new_anon(c, NULL, S_IFCHR | 0620, flags);
	return *out ? tty_open(c, *out, console) : -ENOMEM;
}
