/* Line editing, echo and output processing for pseudoterminals, as Linux's n_tty does them. */
#include "fs/tty/ldisc.h"

#include <signal.h>
#include <sys/ioctl.h>

#define IFLAG(ld, flags) ((ld)->termios.c_iflag & (flags))
#define OFLAG(ld, flags) ((ld)->termios.c_oflag & (flags))
#define LFLAG(ld, flags) ((ld)->termios.c_lflag & (flags))
#define CONTROL(letter) ((letter) ^ 0x40)

enum { DISABLED = 0 }; /* as a special character; as a line's end, it marks end of file */
enum { TAB_WIDTH = 8 };

static bool is_control(uint8_t byte)
{
	return byte < ' ' || byte == CONTROL('?');
}

/* Linux's character classes are Latin-1's. */
static bool is_word(uint8_t byte)
{
	return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ||
	       byte == '_' || (byte >= 0xc0 && (byte | 0x20) != 0xf7);
}

static bool is_continuation(const struct ldisc *ld, uint8_t byte)
{
	return IFLAG(ld, IUTF8) && (byte & 0xc0) == 0x80;
}

static bool is_special(const struct ldisc *ld, uint8_t byte, int which)
{
	return byte != DISABLED && byte == ld->termios.c_cc[which];
}

/* Output. */

void ldisc_put_raw(struct ldisc *ld, uint8_t byte)
{
	if (ldisc_output_size(ld) < LDISC_OUTPUT_BYTES)
		ld->out[ld->out_head++ % LDISC_OUTPUT_BYTES] = byte;
}

static void put_newline(struct ldisc *ld)
{
	if (OFLAG(ld, ONLRET | ONLCR))
		ld->column = 0;
	if (OFLAG(ld, ONLCR))
		ldisc_put_raw(ld, '\r');
	ld->line_column = ld->column;
	ldisc_put_raw(ld, '\n');
}

static void put_return(struct ldisc *ld)
{
	if (OFLAG(ld, ONOCR) && !ld->column)
		return;
	if (!OFLAG(ld, OCRNL) || OFLAG(ld, ONLRET))
		ld->line_column = ld->column = 0;
	ldisc_put_raw(ld, OFLAG(ld, OCRNL) ? '\n' : '\r');
}

static void put_tab(struct ldisc *ld)
{
	uint32_t width = TAB_WIDTH - ld->column % TAB_WIDTH;
	ld->column += width;
	if (OFLAG(ld, TABDLY) != XTABS)
		ldisc_put_raw(ld, '\t');
	else
		while (width--)
			ldisc_put_raw(ld, ' ');
}

static void put(struct ldisc *ld, uint8_t byte)
{
	if (!OFLAG(ld, OPOST)) {
		ldisc_put_raw(ld, byte);
	} else if (byte == '\n') {
		put_newline(ld);
	} else if (byte == '\r') {
		put_return(ld);
	} else if (byte == '\t') {
		put_tab(ld);
	} else {
		ld->column += !is_control(byte) && !is_continuation(ld, byte);
		ld->column -= byte == '\b' && ld->column;
		ldisc_put_raw(ld, OFLAG(ld, OLCUC) && byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte);
	}
}

static void put_text(struct ldisc *ld, const char *text)
{
	while (*text)
		put(ld, *text++);
}

bool ldisc_writable(const struct ldisc *ld)
{
	return !ld->stopped && ldisc_output_size(ld) < LDISC_WRITE_BYTES;
}

ssize_t ldisc_write(struct ldisc *ld, const void *buf, size_t size)
{
	size_t done = 0;
	while (done < size && ldisc_writable(ld))
		put(ld, ((const uint8_t *)buf)[done++]);
	return done || !size ? (ssize_t)done : -EAGAIN;
}

size_t ldisc_show(struct ldisc *ld, void *buf, size_t size)
{
	size = MIN(size, ldisc_output_size(ld));
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buf)[i] = ld->out[ld->out_tail++ % LDISC_OUTPUT_BYTES];
	return size;
}

void ldisc_discard_output(struct ldisc *ld)
{
	ld->out_tail = ld->out_head;
}

static void set_stopped(struct ldisc *ld, bool stopped)
{
	if (ld->stopped == stopped || (ld->suspended && !stopped))
		return;
	ld->stopped = stopped;
	ld->status &= ~(TIOCPKT_STOP | TIOCPKT_START);
	ld->status |= stopped ? TIOCPKT_STOP : TIOCPKT_START;
}

void ldisc_suspend(struct ldisc *ld, bool suspended)
{
	if (ld->suspended == suspended)
		return;
	ld->suspended = suspended;
	set_stopped(ld, suspended);
}

/* The input queue. */

static uint8_t input_at(const struct ldisc *ld, uint32_t at)
{
	return ld->in[at % LDISC_INPUT_BYTES];
}

static bool ends_line(const struct ldisc *ld, uint32_t at)
{
	return ld->line_ends[at % LDISC_INPUT_BYTES / 8] >> (at % 8) & 1;
}

static void store(struct ldisc *ld, uint8_t byte, bool line_end)
{
	/* A line that is too long loses its tail, but can still be edited and ended. */
	if (!line_end && termios_canonical(&ld->termios) && ld->in_head - ld->line_start >= LDISC_LINE_MAX)
		return;
	uint32_t at = ld->in_head++ % LDISC_INPUT_BYTES;
	ld->in[at] = byte;
	ld->line_ends[at / 8] = (ld->line_ends[at / 8] & ~(1 << at % 8)) | line_end << at % 8;
	if (line_end)
		ld->line_start = ld->in_head;
}

void ldisc_flush_input(struct ldisc *ld)
{
	ld->in_tail = ld->line_start = ld->in_head;
	ld->quoting = ld->erasing = false;
	ld->status |= TIOCPKT_FLUSHREAD;
}

size_t ldisc_input_size(const struct ldisc *ld)
{
	if (!termios_canonical(&ld->termios))
		return ld->in_head - ld->in_tail;
	size_t size = 0;
	for (uint32_t at = ld->in_tail; at != ld->line_start; at++)
		size += !ends_line(ld, at) || input_at(ld, at) != DISABLED;
	return size;
}

bool ldisc_readable(const struct ldisc *ld)
{
	if (termios_canonical(&ld->termios))
		return ld->line_start != ld->in_tail;
	const cc_t *special = ld->termios.c_cc;
	return ld->in_head - ld->in_tail >= (special[VTIME] || !special[VMIN] ? 1U : special[VMIN]);
}

static size_t read_line(struct ldisc *ld, uint8_t *to, size_t size)
{
	size_t done = 0;
	for (bool ended = false; !ended; ld->in_tail++) {
		uint8_t byte = input_at(ld, ld->in_tail);
		ended = ends_line(ld, ld->in_tail);
		if (ended && byte == DISABLED)
			continue; /* even into a full buffer, or the next read would see an end of file */
		if (done == size)
			break;
		to[done++] = byte;
	}
	return done;
}

ssize_t ldisc_read(struct ldisc *ld, void *buf, size_t size)
{
	if (termios_canonical(&ld->termios))
		return ldisc_readable(ld) ? (ssize_t)read_line(ld, buf, size) : -EAGAIN;
	if (ld->in_head == ld->in_tail)
		return ld->termios.c_cc[VMIN] || ld->termios.c_cc[VTIME] || LFLAG(ld, ICANON) ? -EAGAIN : 0;
	size = MIN(size, ld->in_head - ld->in_tail);
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buf)[i] = input_at(ld, ld->in_tail++);
	return size;
}

/* Echo and editing. */

static void echo(struct ldisc *ld, uint8_t byte)
{
	if (!LFLAG(ld, ECHOCTL) || !is_control(byte) || byte == '\t') {
		put(ld, byte);
		return;
	}
	ldisc_put_raw(ld, '^');
	ldisc_put_raw(ld, CONTROL(byte));
	ld->column += 2;
}

static void finish_erasing(struct ldisc *ld)
{
	if (ld->erasing)
		put(ld, '/');
	ld->erasing = false;
}

/* The columns that the echo of a byte other than a tab took. */
static uint32_t echo_width(const struct ldisc *ld, uint8_t byte)
{
	return is_control(byte) ? (LFLAG(ld, ECHOCTL) ? 2 : 0) : !is_continuation(ld, byte);
}

/* Backs over a tab that followed what is left of the line. */
static void unecho_tab(struct ldisc *ld)
{
	uint32_t at = ld->in_head, width = 0;
	while (at != ld->line_start && input_at(ld, at - 1) != '\t')
		width += echo_width(ld, input_at(ld, --at));
	if (at == ld->line_start)
		width += ld->line_column;
	for (width = TAB_WIDTH - width % TAB_WIDTH; width; width--) {
		ldisc_put_raw(ld, '\b');
		ld->column -= ld->column > 0;
	}
}

/* Shows that the character from the head of the queue up to `end` has been erased by the key `how`. */
static void unecho(struct ldisc *ld, uint32_t end, int how)
{
	uint8_t byte = input_at(ld, ld->in_head);
	if (LFLAG(ld, ECHOPRT)) {
		if (!ld->erasing)
			put(ld, '\\');
		ld->erasing = true;
		for (uint32_t at = ld->in_head; at != end; at++)
			echo(ld, input_at(ld, at));
	} else if (how == VERASE && !LFLAG(ld, ECHOE)) {
		echo(ld, ld->termios.c_cc[VERASE]);
	} else if (byte == '\t') {
		unecho_tab(ld);
	} else {
		for (uint32_t width = echo_width(ld, byte); width; width--)
			put_text(ld, "\b \b");
	}
}

/* `how` is VERASE, VWERASE or VKILL. */
static void erase(struct ldisc *ld, int how)
{
	for (bool in_word = false; ld->in_head != ld->line_start;) {
		uint32_t start = ld->in_head - 1, end = ld->in_head;
		while (start != ld->line_start && is_continuation(ld, input_at(ld, start)))
			start--;
		uint8_t byte = input_at(ld, start);
		if (is_continuation(ld, byte) || (how == VWERASE && in_word && !is_word(byte)))
			break;
		in_word = is_word(byte);
		ld->in_head = start;
		if (LFLAG(ld, ECHO))
			unecho(ld, end, how);
		if (how == VERASE)
			break;
	}
	if (ld->in_head == ld->line_start && LFLAG(ld, ECHO))
		finish_erasing(ld);
}

static void kill_line(struct ldisc *ld)
{
	const tcflag_t visibly = ECHO | ECHOK | ECHOKE | ECHOE;
	if (LFLAG(ld, visibly) == visibly || ld->in_head == ld->line_start) {
		erase(ld, VKILL);
		return;
	}
	ld->in_head = ld->line_start;
	if (!LFLAG(ld, ECHO))
		return;
	finish_erasing(ld);
	echo(ld, ld->termios.c_cc[VKILL]);
	if (LFLAG(ld, ECHOK))
		put(ld, '\n');
}

static void quote_next(struct ldisc *ld)
{
	ld->quoting = true;
	if (LFLAG(ld, ECHO))
		finish_erasing(ld);
	if (LFLAG(ld, ECHO) && LFLAG(ld, ECHOCTL))
		put_text(ld, "^\b");
}

static void reprint(struct ldisc *ld)
{
	finish_erasing(ld);
	echo(ld, ld->termios.c_cc[VREPRINT]);
	put(ld, '\n');
	for (uint32_t at = ld->line_start; at != ld->in_head; at++)
		echo(ld, input_at(ld, at));
}

/* `was_return`: ICRNL made it a newline, which is echoed as one. */
static void take(struct ldisc *ld, uint8_t byte, bool was_return, bool line_end)
{
	if (LFLAG(ld, ECHO)) {
		finish_erasing(ld);
		if (ld->in_head == ld->line_start)
			ld->line_column = ld->column;
		(was_return ? put : echo)(ld, byte);
	}
	if (byte == 0xff && IFLAG(ld, PARMRK))
		store(ld, byte, false);
	store(ld, byte, line_end);
}

static void edit(struct ldisc *ld, uint8_t byte)
{
	bool extended = LFLAG(ld, IEXTEN);
	if (is_special(ld, byte, VERASE)) {
		erase(ld, VERASE);
	} else if (extended && is_special(ld, byte, VWERASE)) {
		erase(ld, VWERASE);
	} else if (is_special(ld, byte, VKILL)) {
		kill_line(ld);
	} else if (extended && is_special(ld, byte, VLNEXT)) {
		quote_next(ld);
	} else if (extended && LFLAG(ld, ECHO) && is_special(ld, byte, VREPRINT)) {
		reprint(ld);
	} else if (byte == '\n') {
		if (LFLAG(ld, ECHO | ECHONL))
			put(ld, '\n');
		store(ld, '\n', true);
	} else if (is_special(ld, byte, VEOF)) {
		store(ld, DISABLED, true);
	} else {
		take(ld, byte, false,
		     is_special(ld, byte, VEOL) || (extended && is_special(ld, byte, VEOL2)));
	}
}

static int signal_of(const struct ldisc *ld, uint8_t byte)
{
	if (!LFLAG(ld, ISIG))
		return 0;
	return is_special(ld, byte, VINTR)   ? SIGINT
	       : is_special(ld, byte, VQUIT) ? SIGQUIT
	       : is_special(ld, byte, VSUSP) ? SIGTSTP
					     : 0;
}

static void interrupt(struct ldisc *ld, uint8_t byte)
{
	if (!LFLAG(ld, NOFLSH)) {
		ldisc_flush_input(ld);
		/* Linux spares output that has reached the master, and here all of it has. */
		ld->status |= TIOCPKT_FLUSHWRITE;
	}
	if (IFLAG(ld, IXON))
		set_stopped(ld, false);
	if (LFLAG(ld, ECHO))
		echo(ld, byte);
}

static void type_ordinary(struct ldisc *ld, uint8_t byte)
{
	if (byte == '\r' && IFLAG(ld, IGNCR))
		return;
	bool was_return = byte == '\r' && IFLAG(ld, ICRNL);
	if (was_return)
		byte = '\n';
	else if (byte == '\n' && IFLAG(ld, INLCR))
		byte = '\r';
	if (LFLAG(ld, ICANON))
		edit(ld, byte);
	else
		take(ld, byte, was_return, false);
}

bool ldisc_may_type(const struct ldisc *ld)
{
	return ld->in_head - ld->in_tail <= LDISC_INPUT_BYTES - 2; /* PARMRK can double a byte */
}

int ldisc_type(struct ldisc *ld, uint8_t byte)
{
	if (IFLAG(ld, ISTRIP))
		byte &= 0x7f;
	if (IFLAG(ld, IUCLC) && LFLAG(ld, IEXTEN) && byte >= 'A' && byte <= 'Z')
		byte += 'a' - 'A';
	if (LFLAG(ld, EXTPROC)) {
		store(ld, byte, false);
		return 0;
	}
	bool quoted = ld->quoting;
	ld->quoting = false;
	if (!quoted && IFLAG(ld, IXON) && (is_special(ld, byte, VSTART) || is_special(ld, byte, VSTOP))) {
		set_stopped(ld, !is_special(ld, byte, VSTART));
		return 0;
	}
	if (IFLAG(ld, IXON) && IFLAG(ld, IXANY))
		set_stopped(ld, false);
	int signo = quoted ? 0 : signal_of(ld, byte);
	if (signo)
		interrupt(ld, byte);
	else if (quoted)
		take(ld, byte, false, false);
	else
		type_ordinary(ld, byte);
	return signo;
}

/* Settings. */

static bool has_usual_flow_control(const struct ldisc *ld)
{
	return IFLAG(ld, IXON) && is_special(ld, CONTROL('S'), VSTOP) && is_special(ld, CONTROL('Q'), VSTART);
}

/* What has been typed stays readable: in canonical mode, as one line. */
static void change_mode(struct ldisc *ld)
{
	memset(ld->line_ends, 0, sizeof ld->line_ends);
	ld->quoting = ld->erasing = false;
	ld->line_start = ld->in_head;
	if (termios_canonical(&ld->termios) && ld->in_head != ld->in_tail)
		store(ld, input_at(ld, --ld->in_head), true);
}

void ldisc_configure(struct ldisc *ld, const struct termios2 *termios)
{
	bool had_flow = has_usual_flow_control(ld), had_ixon = IFLAG(ld, IXON);
	tcflag_t old_lflag = ld->termios.c_lflag;
	ld->termios = *termios;
	if ((old_lflag ^ termios->c_lflag) & (ICANON | EXTPROC))
		change_mode(ld);
	if (had_ixon && !IFLAG(ld, IXON))
		set_stopped(ld, false);
	if (had_flow != has_usual_flow_control(ld)) {
		ld->status &= ~(TIOCPKT_DOSTOP | TIOCPKT_NOSTOP);
		ld->status |= had_flow ? TIOCPKT_NOSTOP : TIOCPKT_DOSTOP;
	}
	if ((old_lflag | termios->c_lflag) & EXTPROC)
		ld->status |= TIOCPKT_IOCTL;
}

void ldisc_init(struct ldisc *ld)
{
	ld->termios = (struct termios2){
		.c_iflag = ICRNL | IXON,
		.c_oflag = OPOST | ONLCR,
		.c_cflag = B38400 | CS8 | CREAD,
		.c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
		.c_cc = { [VINTR] = CONTROL('C'),
			  [VQUIT] = CONTROL('\\'),
			  [VERASE] = CONTROL('?'),
			  [VKILL] = CONTROL('U'),
			  [VEOF] = CONTROL('D'),
			  [VMIN] = 1,
			  [VSTART] = CONTROL('Q'),
			  [VSTOP] = CONTROL('S'),
			  [VSUSP] = CONTROL('Z'),
			  [VREPRINT] = CONTROL('R'),
			  [VDISCARD] = CONTROL('O'),
			  [VWERASE] = CONTROL('W'),
			  [VLNEXT] = CONTROL('V') },
		.c_ispeed = 38400,
		.c_ospeed = 38400,
	};
}
