/* The parts of a terminal that every driver saves, the line discipline, and the console. */
#include "fs/tty/snapshot.h"

#include "fs/fd_table.h"

void tty_snapshot_session(struct snapshot *s, struct tty *tty)
{
	SNAP_HOLD(s, "session", pid, tty->session);
	SNAP_HOLD(s, "foreground", pid, tty->foreground);
	SNAP_HOLD(s, "callers_group", pid, tty->callers_group);
	SNAP(s, "hang_ups", tty->hang_ups);
	SNAP(s, "exclusive", tty->exclusive);
}

/* What a ring holds, in order. A load puts it at the ring's start. */
static void ring_fields(struct snapshot *s, const char *name, uint8_t *ring, size_t room, uint32_t tail,
			uint32_t *head)
{
	AUTO_BUFFER bytes = { 0 };
	for (uint32_t at = tail; at != *head; at++)
		buffer_append(&bytes, &ring[at % room], 1);
	snapshot_made(s, bytes.failed ? NULL : ring);
	struct reader saved = snap_bytes(s, name, bytes.data, bytes.size);
	snap_check(s, saved.left <= room, name);
	if (s->loading) {
		*head = saved.left;
		reader_copy(&saved, ring, saved.left);
	}
}

static uint32_t next_line_end(const struct ldisc *ld, uint32_t at)
{
	while (at != ld->in_head && !(ld->line_ends[at % LDISC_INPUT_BYTES / 8] >> at % 8 & 1))
		at++;
	return at;
}

void ldisc_snapshot(struct snapshot *s, struct ldisc *ld)
{
	SNAP_ABI(s, "termios", ld->termios);
	ring_fields(s, "input", ld->in, LDISC_INPUT_BYTES, ld->in_tail, &ld->in_head);
	for (uint32_t at = next_line_end(ld, ld->in_tail); snapshot_enter(s, "line", at != ld->in_head);
	     snapshot_leave(s)) {
		uint32_t end = snap_up_to(s, "end", at - ld->in_tail, LDISC_INPUT_BYTES - 1);
		snap_check(s, end < ld->in_head, "end");
		if (s->loading)
			ld->line_ends[end / 8] |= 1 << end % 8;
		else
			at = next_line_end(ld, at + 1);
	}
	uint32_t size = ld->in_head - ld->in_tail;
	uint32_t edited = snap_up_to(s, "edited", MIN(ld->in_head - ld->line_start, size), size);
	if (s->loading)
		ld->line_start = ld->in_head - edited;
	ring_fields(s, "output", ld->out, LDISC_OUTPUT_BYTES, ld->out_tail, &ld->out_head);
	SNAP(s, "column", ld->column);
	SNAP(s, "line_column", ld->line_column);
	SNAP(s, "quoting", ld->quoting);
	SNAP(s, "erasing", ld->erasing);
	SNAP(s, "stopped", ld->stopped);
	SNAP(s, "suspended", ld->suspended);
	SNAP(s, "status", ld->status);
}

static struct tty *find_console(const struct snapshot *s)
{
	for (int fd = 0; fd < 3; fd++) {
		const struct file *f = fd_table_peek(s->streams, fd);
		if (f && file_tty(f))
			return file_tty(f);
	}
	return NULL;
}

/* The new console gets the modes that the guest had set on the old one. */
static void *create_console(struct snapshot *s, void *object)
{
	struct tty *tty = object ?: find_console(s), absent = { 0 };
	union tty_arg modes = { 0 };
	SNAP_IF(s, "modes", !tty->driver->control(tty, TCGETS2, &modes)) {
		SNAP_ABI(s, "termios", modes.termios);
		if (s->loading && tty)
			tty->driver->control(tty, TCSETS2, &modes);
	}
	tty_snapshot_session(s, tty ?: &absent);
	if (s->loading && tty)
		tty->driver->foreground_changed(tty);
	pid_put(absent.session);
	pid_put(absent.foreground);
	pid_put(absent.callers_group);
	return tty;
}

static const struct snapshot_kind console_snapshot = { "console", create_console };

struct tty *snapshot_tty(struct snapshot *s, const char *name, struct tty *tty)
{
	struct tty *found = NULL;
	SNAP_IF(s, name, tty && (tty_is_pty(tty) || tty->is_first_console)) {
		bool is_pty = snap_flag(s, "is_pty", tty_is_pty(tty));
		found = snapshot_ref(s, "tty", is_pty ? &pty_snapshot : &console_snapshot, SAVED(s, tty),
				     false);
	}
	return found;
}
