/* Terminals in a snapshot. A pseudoterminal is saved whole. The console gives way to the restoring client's,
 * if that has one. */
#pragma once

#include "fs/snapshot/snapshot.h"
#include "fs/tty/ldisc.h"
#include "fs/tty/tty.h"

/* A borrowed terminal of either kind, or NULL. */
struct tty *snapshot_tty(struct snapshot *s, const char *name, struct tty *tty);

/* Between the files of this folder. */
bool tty_is_pty(const struct tty *tty);
void tty_snapshot_session(struct snapshot *s, struct tty *tty);
void ldisc_snapshot(struct snapshot *s, struct ldisc *ld);
