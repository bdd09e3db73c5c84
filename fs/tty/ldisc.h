/* The line discipline, Linux's n_tty: editing, echo and output processing. It only moves bytes between
 * two queues, and knows nothing of files, processes or sleeping. */
#pragma once

#include <asm/termbits.h>

#include "common/types.h"

enum {
	LDISC_LINE_MAX = 4095,	      /* without its end */
	LDISC_INPUT_BYTES = 16 << 10, /* each is a power of two */
	LDISC_OUTPUT_BYTES = 32 << 10,
	LDISC_WRITE_BYTES = 16 << 10, /* writers stop here, which keeps the rest for echo */
};

/* Positions in the queues count bytes from the start of time, and wrap. */
struct ldisc {
	struct termios2 termios;
	uint32_t in_tail, line_start, in_head; /* in canonical mode, the line being edited is the last part */
	uint32_t out_tail, out_head;
	uint32_t column, line_column; /* of the cursor; of the start of that line */
	bool quoting;		      /* after VLNEXT */
	bool erasing;		      /* between ECHOPRT's slashes */
	bool stopped, suspended;      /* output waits for VSTART; and for TCOON */
	uint8_t status;		      /* the TIOCPKT_ events so far */
	uint8_t in[LDISC_INPUT_BYTES], line_ends[LDISC_INPUT_BYTES / 8], out[LDISC_OUTPUT_BYTES];
};

void ldisc_init(struct ldisc *ld); /* of zeroed memory */
void ldisc_configure(struct ldisc *ld, const struct termios2 *termios);
void ldisc_flush_input(struct ldisc *ld);
void ldisc_discard_output(struct ldisc *ld);
void ldisc_suspend(struct ldisc *ld, bool suspended);

/* The keyboard's side. Type a byte only if there is room. Returns the signal that it raises, or 0. */
bool ldisc_may_type(const struct ldisc *ld);
int ldisc_type(struct ldisc *ld, uint8_t byte);

/* The screen's side. Returns how many bytes it took. */
size_t ldisc_show(struct ldisc *ld, void *buf, size_t size);
void ldisc_put_raw(struct ldisc *ld, uint8_t byte);

static inline size_t ldisc_output_size(const struct ldisc *ld)
{
	return ld->out_head - ld->out_tail;
}

/* The program's side. Each transfer is like a non-blocking one: it returns a count or -EAGAIN. */
ssize_t ldisc_read(struct ldisc *ld, void *buf, size_t size);
ssize_t ldisc_write(struct ldisc *ld, const void *buf, size_t size);
bool ldisc_readable(const struct ldisc *ld); /* as poll sees it */
bool ldisc_writable(const struct ldisc *ld);
size_t ldisc_input_size(const struct ldisc *ld); /* as FIONREAD sees it */

static inline bool termios_canonical(const struct termios2 *termios)
{
	return (termios->c_lflag & (ICANON | EXTPROC)) == ICANON;
}
