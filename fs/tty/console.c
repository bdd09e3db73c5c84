/* The console. The host's line discipline does the editing and the echo, so input passes unchanged and only
 * on demand. The launcher, which is in the terminal's session, does the rest (host/launcher/terminal.c). */
#include "fs/tty/console.h"

#include "base/launcher.h"
#include "common/heap.h"
#include "fs/host_stream.h"
#include "fs/tty/devpts.h"
#include "fs/tty/screen.h"
#include "fs/vfs.h"

struct console {
	struct tty tty;
	struct pts_name name;
	struct host_stream stream;
	int keeper; /* or 0: see common/protocol/process.h */
	struct mutex asking;
};

static struct console *console_of(struct tty *tty)
{
	return container_of(tty, struct console, tty);
}

static ssize_t console_read(struct tty *tty, void *buf, size_t size)
{
	struct host_stream *stream = &console_of(tty)->stream;
	if (stream->screen)
		screen_send_queries(stream->screen);
	ssize_t got = host_stream_read(stream, buf, size);
	if (stream->screen && got > 0)
		screen_note_input(stream->screen, buf, got);
	return got;
}

static ssize_t console_write(struct tty *tty, const void *buf, size_t size)
{
	return host_stream_write_output(&console_of(tty)->stream, buf, size);
}

static bool console_is_behind(struct tty *tty)
{
	const struct screen *screen = console_of(tty)->stream.screen;
	return screen && screen_is_behind(screen);
}

static uint32_t console_poll(struct tty *tty)
{
	return host_stream_poll(&console_of(tty)->stream);
}

/* A keeper that has gone is a terminal that has hung up. */
static long ask_keeper(struct console *console, struct message *m)
{
	WITH_MUTEX(&console->asking);
	if (console->stream.revoked ||
	    UNLOCKED(message_send(console->keeper, m, 0) ?: message_receive(console->keeper, m, 0)))
		return -EIO;
	return m->result;
}

static int ask_launcher(struct host_stream *stream, uint32_t request, union tty_arg *arg)
{
	struct message m = { .type = MESSAGE_TERMINAL, .terminal.request = request };
	struct console *console = container_of(stream, struct console, stream);
	m.has_fd = !console->keeper;
	m.fd = stream->watch.fd;
	static_assert(sizeof *arg <= sizeof m.terminal.arg, "a message holds any argument");
	memcpy(m.terminal.arg, arg, sizeof *arg);
	long result = console->keeper ? ask_keeper(console, &m) : launcher_ask(&m);
	memcpy(arg, m.terminal.arg, sizeof *arg);
	return (int)result;
}

static int set_modes(struct host_stream *stream, uint32_t request, union tty_arg *arg)
{
	WITH_MUTEX(screen_mutex(stream->screen));
	return ask_launcher(stream, request, arg);
}

static int console_control(struct tty *tty, uint32_t request, union tty_arg *arg)
{
	struct host_stream *stream = &console_of(tty)->stream;
	if (!stream->screen || request < TCSETS2 || request > TCSETSF2)
		return ask_launcher(stream, request, arg);
	int err = set_modes(stream, request, arg);
	screen_send_queries(stream->screen); /* a script asks first, and only then prepares to read */
	return err;
}

static bool expect_answer(struct host_stream *stream)
{
	return !ask_launcher(stream, TERMINAL_EXPECT_ANSWER, &(union tty_arg){ 0 });
}

static void forget_answers(struct host_stream *stream, unsigned count)
{
	ask_launcher(stream, TERMINAL_FORGET_ANSWERS, &(union tty_arg){ .value = (int)count });
}

static void mouse_changed(struct host_stream *stream, bool reports)
{
	ask_launcher(stream, TERMINAL_MOUSE, &(union tty_arg){ .value = reports });
}

static const struct screen_ops console_screen_ops = {
	.expect_answer = expect_answer,
	.forget_answers = forget_answers,
	.mouse_changed = mouse_changed,
};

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
	if (console->keeper)
		host_close(console->keeper);
	kfree(console);
}

static const struct tty_driver console_driver = {
	.read = console_read,
	.write = console_write,
	.poll = console_poll,
	.control = console_control,
	.release = console_release,
	.is_behind = console_is_behind,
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
	console->keeper = host->keeper;
	if (host->lent)
		list_append(host->lent, &console->stream.lent_link);
	if (host->terminal && screen_attach(&console->stream, &console_screen_ops))
		return -ENOMEM;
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
