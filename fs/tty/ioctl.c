/* The requests that terminals answer, brought down to the few that a driver knows. */
#include <signal.h>

#include "fs/tty/tty.h"

/* The three layouts of the settings. `struct termios` is the start of `struct termios2`. */
enum layout { LAYOUT_TERMIO, LAYOUT_TERMIOS, LAYOUT_TERMIOS2 };

/* glibc has had no `struct termio` since 2.42, and Linux's header for it clashes with <sys/ioctl.h>. */
struct abi_termio {
	uint16_t c_iflag, c_oflag, c_cflag, c_lflag;
	uint8_t c_line, c_cc[8];
	uint8_t padding;
};

static size_t size_of(enum layout layout)
{
	return layout == LAYOUT_TERMIOS ? sizeof(struct termios) : sizeof(struct termios2);
}

static speed_t speed_of(tcflag_t code, speed_t other)
{
	static const speed_t speeds[] = { 0,	   50,	    75,	     110,     134,     150,	200,
					  300,	   600,	    1200,    1800,    2400,    4800,	9600,
					  19200,   38400,   0,	     57600,   115200,  230400,	460800,
					  500000,  576000,  921600,  1000000, 1152000, 1500000, 2000000,
					  2500000, 3000000, 3500000, 4000000 };
	return code == BOTHER ? other : speeds[(code & ~CBAUDEX) + (code & CBAUDEX ? B38400 + 1 : 0)];
}

static int copy_termio_in(struct caller *c, struct termios2 *to, gaddr_t addr)
{
	const tcflag_t kept = ~(tcflag_t)UINT16_MAX;
	struct abi_termio from;
	if (caller_copy_in(c, &from, addr, sizeof from))
		return -EFAULT;
	to->c_iflag = (to->c_iflag & kept) | from.c_iflag;
	to->c_oflag = (to->c_oflag & kept) | from.c_oflag;
	to->c_cflag = (to->c_cflag & kept) | from.c_cflag;
	to->c_lflag = (to->c_lflag & kept) | from.c_lflag;
	to->c_line = from.c_line;
	memcpy(to->c_cc, from.c_cc, sizeof from.c_cc);
	return 0;
}

static int get_termios(struct caller *c, struct tty *tty, enum layout layout, gaddr_t addr)
{
	union tty_arg arg = { 0 };
	const struct termios2 *from = &arg.termios;
	int err = tty->driver->control(tty, TCGETS2, &arg);
	if (err || layout != LAYOUT_TERMIO)
		return err ?: caller_copy_out(c, addr, from, size_of(layout));
	struct abi_termio to = { from->c_iflag, from->c_oflag, from->c_cflag, from->c_lflag, from->c_line };
	memcpy(to.c_cc, from->c_cc, sizeof to.c_cc);
	return caller_copy_out(c, addr, &to, offsetof(struct abi_termio, padding));
}

/* `when` is TCSANOW, TCSADRAIN or TCSAFLUSH. */
static int set_termios(struct caller *c, struct tty *tty, enum layout layout, uint32_t when, gaddr_t addr)
{
	static const uint32_t requests[] = {
		[TCSANOW] = TCSETS2, [TCSADRAIN] = TCSETSW2, [TCSAFLUSH] = TCSETSF2
	};
	union tty_arg arg = { 0 };
	struct termios2 *to = &arg.termios;
	int err = tty->jobs->check(c, tty, SIGTTOU) ?: tty->driver->control(tty, TCGETS2, &arg);
	if (!err)
		err = layout == LAYOUT_TERMIO ? copy_termio_in(c, to, addr)
					      : caller_copy_in(c, to, addr, size_of(layout));
	if (err)
		return err;
	tcflag_t input_code = to->c_cflag >> IBSHIFT & CBAUD;
	to->c_ospeed = speed_of(to->c_cflag & CBAUD, to->c_ospeed);
	to->c_ispeed = input_code ? speed_of(input_code, to->c_ispeed) : to->c_ospeed;
	return tty->driver->control(tty, requests[when], &arg);
}

static int get(struct caller *c, struct tty *tty, uint32_t request, gaddr_t addr, size_t size)
{
	union tty_arg arg = { 0 };
	return tty->driver->control(tty, request, &arg) ?: caller_copy_out(c, addr, &arg, size);
}

static int set(struct caller *c, struct tty *tty, uint32_t request, gaddr_t addr, size_t size)
{
	union tty_arg arg = { 0 };
	return caller_copy_in(c, &arg, addr, size) ?: tty->driver->control(tty, request, &arg);
}

static int put_int(struct caller *c, gaddr_t addr, int value)
{
	return caller_copy_out(c, addr, &value, sizeof value);
}

static int set_discipline(struct caller *c, gaddr_t addr)
{
	int number;
	if (caller_copy_in(c, &number, addr, sizeof number))
		return -EFAULT;
	if (number != N_TTY)
		c->ops->unsupported(c, "line discipline", number);
	return number == N_TTY ? 0 : -EINVAL;
}

static long settings_ioctl(struct caller *c, struct tty *tty, uint32_t request, gaddr_t arg)
{
	switch (request) {
	case TCGETA:
		return get_termios(c, tty, LAYOUT_TERMIO, arg);
	case TCGETS:
		return get_termios(c, tty, LAYOUT_TERMIOS, arg);
	case TCGETS2:
		return get_termios(c, tty, LAYOUT_TERMIOS2, arg);
	case TCSETA ... TCSETAF:
		return set_termios(c, tty, LAYOUT_TERMIO, request - TCSETA, arg);
	case TCSETS ... TCSETSF:
		return set_termios(c, tty, LAYOUT_TERMIOS, request - TCSETS, arg);
	case TCSETS2 ... TCSETSF2:
		return set_termios(c, tty, LAYOUT_TERMIOS2, request - TCSETS2, arg);
	case TIOCGLCKTRMIOS: /* no setting can be locked */
		return caller_copy_out(c, arg, &(struct termios){ 0 }, sizeof(struct termios));
	case TIOCGWINSZ:
		return get(c, tty, request, arg, sizeof(struct winsize));
	case TIOCSWINSZ:
		return set(c, tty, request, arg, sizeof(struct winsize));
	case TIOCGETD:
		return put_int(c, arg, N_TTY);
	case TIOCSETD:
		return tty->jobs->check(c, tty, SIGTTOU) ?: set_discipline(c, arg);
	case TIOCGPTN:
	case TIOCMGET:
	case TIOCMSET:
	case TIOCMBIS:
	case TIOCMBIC:
	case TIOCGSERIAL:
	case TIOCLINUX:
		return -ENOTTY; /* as on any pty's slave */
	default:
		c->ops->unsupported(c, "terminal ioctl", request);
		return -ENOTTY;
	}
}

long tty_ioctl(struct caller *c, struct tty *tty, struct file *f, uint32_t request, gaddr_t arg)
{
	union tty_arg by_value = { .value = (int)MIN(arg.raw, INT32_MAX) };
	switch (request) {
	case TIOCSCTTY:
	case TIOCNOTTY:
	case TIOCGPGRP:
	case TIOCSPGRP:
	case TIOCGSID:
		return tty->jobs->ioctl(c, tty, f, request, arg);
	case FIONREAD:
	case TIOCOUTQ:
		return get(c, tty, request, arg, sizeof(int));
	case TCFLSH:
	case TCXONC:
		return tty->jobs->check(c, tty, SIGTTOU) ?: tty->driver->control(tty, request, &by_value);
	case TCSBRK:
	case TCSBRKP:
	case TIOCSBRK:
	case TIOCCBRK: /* a pty has no break to send, and its output never has to drain */
		return tty->jobs->check(c, tty, SIGTTOU);
	case TIOCSTI: /* as with Linux's dev.tty.legacy_tiocsti off */
		return capable(c->cred, CAP_SYS_ADMIN) ? set(c, tty, request, arg, 1) : -EIO;
	case TIOCEXCL:
	case TIOCNXCL:
		tty->exclusive = request == TIOCEXCL;
		return 0;
	case TIOCGEXCL:
		return put_int(c, arg, tty->exclusive);
	case TIOCGDEV:
		return put_int(c, arg, (int)tty->rdev);
	case TIOCVHANGUP:
		if (!capable(c->cred, CAP_SYS_ADMIN))
			return -EPERM;
		tty_hang_up(tty);
		return 0;
	default:
		return settings_ioctl(c, tty, request, arg);
	}
}
