/* The launcher's care of the terminal. It blocks SIGTTOU, so the host would let it do anything from the
 * background: every change checks for itself. */
#include "host/launcher/terminal.h"

#include <stdio.h>

#include "host/error.h"
#include "host/launcher/services.h"

#define ANSWER_TIMEOUT_NS NS_PER_SEC
enum { ANSWERS_OWED_MAX = 128, DISCARDED_BYTES_MAX = 16384 };

/* The device number of the terminal that shows what is written to `fd`, or 0 if there is none. */
static unsigned terminal_device_of(int fd)
{
	unsigned device, pty_number;
	bool is_terminal = fd >= 0 && isatty(fd) && ioctl(fd, TIOCGPTN, &pty_number);
	return is_terminal && !ioctl(fd, TIOCGDEV, &device) ? device : 0;
}

/* A description of our own can be non-blocking without troubling those who share the terminal. */
static int open_again(int fd, bool controlling, int access)
{
	char path[sizeof "/proc/self/fd/0"];
	snprintf(path, sizeof path, "/proc/self/fd/%c", '0' + fd);
	int own = open(controlling ? "/dev/tty" : path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (terminal_device_of(own) == terminal_device_of(fd))
		return own;
	if (own >= 0)
		close(own);
	own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return own < 0 ? error_set("cannot open a descriptor: %m; raise ulimit -n") : own;
}

int terminal_open(struct terminal *terminal, struct host_stdio stdio[3])
{
	unsigned first_device = 0;
	int first = -1, access = 0;
	for (int fd = 0; fd < 3; fd++) {
		unsigned device = terminal_device_of(stdio[fd].fd);
		int own_access = stdio[fd].flags & O_ACCMODE;
		if (device && first < 0) {
			first = fd;
			first_device = device;
			access = own_access;
		}
		stdio[fd].terminal = device;
		stdio[fd].console = device && device == first_device;
		if (stdio[fd].console && own_access != access)
			access = O_RDWR;
	}
	*terminal = (struct terminal){ .fd = -1, .filtered = true };
	if (first < 0)
		return 0;
	terminal->callers_group = terminal->group = getpgrp();
	terminal->controlling = tcgetpgrp(first) >= 0;
	terminal->fd = open_again(first, terminal->controlling, access);
	if (terminal->fd < 0)
		return -1;
	for (int fd = 0; fd < 3; fd++) {
		if (!stdio[fd].console)
			continue;
		stdio[fd].fd = terminal->fd;
		stdio[fd].flags = (stdio[fd].flags & O_ACCMODE) | (fcntl(terminal->fd, F_GETFL) & O_NONBLOCK);
	}
	return 0;
}

static bool in_background(const struct terminal *terminal)
{
	pid_t foreground;
	return terminal->controlling && !host_ioctl(terminal->fd, TIOCGPGRP, &foreground) &&
	       foreground != terminal->group;
}

/* A shell in the sandbox takes the terminal for its jobs, as one outside would: otherwise Ctrl-C and
 * Ctrl-Z for those jobs would also reach the script that started the sandbox. */
static int move_to_group(struct terminal *terminal, pid_t group)
{
	if (!terminal->controlling || group == terminal->group)
		return 0;
	if (setpgid(0, group))
		return -errno;
	terminal->group = group;
	return host_ioctl(terminal->fd, TIOCSPGRP, &group);
}

static int change(struct terminal *terminal, struct terminal_change *change, uint32_t get, uint32_t set,
		  union tty_arg want)
{
	union tty_arg now = { 0 };
	int err = host_ioctl(terminal->fd, get, &now);
	if (err)
		return err;
	if (set == TCSETS2) { /* the line itself is not the guest's: a speed of 0 would hang it up */
		want.termios.c_cflag = now.termios.c_cflag;
		want.termios.c_line = now.termios.c_line;
		want.termios.c_ispeed = now.termios.c_ispeed;
		want.termios.c_ospeed = now.termios.c_ospeed;
	}
	if (!change->made)
		change->before = now;
	change->made = true;
	return host_ioctl(terminal->fd, set, &want) ?: host_ioctl(terminal->fd, get, &change->after);
}

static void undo(struct terminal *terminal, struct terminal_change *change, uint32_t get, uint32_t set)
{
	union tty_arg now = { 0 };
	if (change->made && !host_ioctl(terminal->fd, get, &now) &&
	    !memcmp(&now, &change->after, sizeof now.termios))
		host_ioctl(terminal->fd, set, &change->before);
	change->made = false;
}

static int act(struct terminal *terminal, uint32_t request, int value)
{
	return (int)host_result(ioctl(terminal->fd, request, (long)value));
}

/* Whether the line discipline hands an answer over as it is. Otherwise the guest could have it edited into
 * other input, have its ESC echoed, or have it raise a signal, which discards part of the output. */
static bool passes_answers(const struct termios2 *modes)
{
	static const int special[] = { VINTR, VQUIT, VSUSP, VSTART, VSTOP };
	for (size_t i = 0; i < ARRAY_SIZE(special); i++) {
		cc_t key = modes->c_cc[special[i]];
		if (key == '\033' || (key >= ' ' && key <= '~'))
			return false;
	}
	return !(modes->c_lflag & ICANON) && (!(modes->c_lflag & ECHO) || modes->c_lflag & ECHOCTL);
}

/* The terminal may be asked only while the guest has set it up to read the answer. */
static int expect_answer(struct terminal *terminal)
{
	struct termios2 now;
	if (!terminal->modes.made || host_ioctl(terminal->fd, TCGETS2, &now) || !passes_answers(&now) ||
	    (fcntl(terminal->fd, F_GETFL) & O_ACCMODE) != O_RDWR ||
	    terminal->answers_owed == ANSWERS_OWED_MAX)
		return -EPERM;
	terminal->answers_owed++;
	terminal->answer_deadline_ns = deadline_after(ANSWER_TIMEOUT_NS);
	return 0;
}

static bool read_before(int fd, uint64_t deadline_ns, char *byte)
{
	struct timespec timeout = timespec_from_ns(ns_until(deadline_ns, monotonic_now()));
	return host_ppoll(&(struct pollfd){ fd, POLLIN }, 1, &timeout, NULL) > 0 && read(fd, byte, 1) == 1;
}

/* An answer ends in a digit and a letter. The guest may have read its start. */
static void read_answers(struct terminal *terminal)
{
	char byte, previous = '0';
	for (int left = DISCARDED_BYTES_MAX; left && terminal->answers_owed; left--, previous = byte) {
		if (!read_before(terminal->fd, terminal->answer_deadline_ns, &byte))
			return;
		if (previous >= '0' && previous <= '9' && (byte == 'R' || byte == 'n' || byte == 'c')) {
			terminal->answers_owed--;
			terminal->answer_deadline_ns = deadline_after(ANSWER_TIMEOUT_NS);
		}
	}
}

void terminal_discard_answers(struct terminal *terminal)
{
	struct termios2 modes;
	if (terminal->answers_owed && !in_background(terminal) &&
	    !host_ioctl(terminal->fd, TCGETS2, &modes)) {
		struct termios2 bytewise = modes;
		bytewise.c_lflag &= ~(ICANON | ECHO);
		bytewise.c_cc[VMIN] = 1;
		host_ioctl(terminal->fd, TCSETS2, &bytewise);
		read_answers(terminal);
		host_ioctl(terminal->fd, TCSETS2, &modes);
	}
	terminal->answers_owed = 0;
}

static int set_modes(struct terminal *terminal, union tty_arg modes)
{
	if (!passes_answers(&modes.termios))
		terminal_discard_answers(terminal);
	return change(terminal, &terminal->modes, TCGETS2, TCSETS2, modes);
}

/* Discarded output could end in the middle of a sequence, and what follows would complete it. */
static int flush_input_only(struct terminal *terminal, int queues)
{
	if (queues == TCOFLUSH)
		return 0;
	return act(terminal, TCFLSH, queues == TCIOFLUSH ? TCIFLUSH : queues);
}

/* Nothing here waits for output to drain, since the speed never changes. */
static int serve_change(struct terminal *terminal, uint32_t request, union tty_arg arg)
{
	switch (request) {
	case TCSETSF2:
		act(terminal, TCFLSH, TCIFLUSH);
		__attribute__((fallthrough));
	case TCSETS2:
	case TCSETSW2:
		return set_modes(terminal, arg);
	case TIOCSWINSZ:
		return change(terminal, &terminal->size, TIOCGWINSZ, TIOCSWINSZ, arg);
	case TCFLSH:
		return terminal->filtered ? flush_input_only(terminal, arg.value)
					  : act(terminal, TCFLSH, arg.value);
	case TCXONC:
		if (arg.value != TCOOFF && arg.value != TCOON)
			return -EINVAL;
		terminal->output_suspended = arg.value == TCOOFF;
		return act(terminal, TCXONC, arg.value);
	case TIOCSPGRP:
		return move_to_group(terminal, arg.value ? getpid() : terminal->callers_group);
	case TERMINAL_EXPECT_ANSWER:
		return expect_answer(terminal);
	default:
		return -EIO; /* TIOCSTI among them */
	}
}

int job_serve_terminal(struct job *job, const struct message *request, struct message *reply)
{
	struct terminal *terminal = job->terminal;
	uint32_t what = request->terminal.request;
	union tty_arg arg = { 0 };
	int err = 0;
	if (terminal->fd < 0)
		return -ENOTTY;
	if (what == TCGETS2 || what == TIOCGWINSZ || what == FIONREAD || what == TIOCOUTQ) {
		err = host_ioctl(terminal->fd, what, &arg);
	} else if (what == TIOCGPGRP) {
		arg.value = in_background(terminal);
	} else {
		memcpy(&arg, request->terminal.arg, sizeof arg);
		if (what == TERMINAL_FORGET_ANSWERS)
			terminal->answers_owed -= MIN(terminal->answers_owed, (unsigned)arg.value);
		else if (what == TERMINAL_MOUSE)
			terminal->mouse_reports = arg.value;
		else
			err = in_background(terminal) ? -EIO : serve_change(terminal, what, arg);
	}
	if (what == TIOCSPGRP && terminal->controlling)
		group_probe_move(&job->probe, terminal->group);
	memcpy(reply->terminal.arg, &arg, sizeof arg);
	return err;
}

int64_t serve_terminal(struct launcher *l, struct message *request, struct message *reply)
{
	/* An engine makes a terminal for each process that wants one, and shares it with nothing else. */
	struct job own = { .terminal = &(struct terminal){ .fd = request->fd } };
	return job_serve_terminal(l->sandbox->engine ? &own : &l->job, request, reply);
}

void terminal_restore(struct terminal *terminal)
{
	if (terminal->fd < 0)
		return;
	if (terminal->output_suspended)
		act(terminal, TCXONC, TCOON);
	if (in_background(terminal))
		return;
	static const char mouse_off[] = "\033[?9;1000;1002;1003l";
	if (terminal->mouse_reports)
		host_pwrite(terminal->fd, mouse_off, strlen(mouse_off), -1, 0);
	terminal_discard_answers(terminal);
	undo(terminal, &terminal->modes, TCGETS2, TCSETS2);
	undo(terminal, &terminal->size, TIOCGWINSZ, TIOCSWINSZ);
	move_to_group(terminal, terminal->callers_group);
}
