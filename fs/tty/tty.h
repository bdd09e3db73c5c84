/* Terminals, as the programs that run on them see them. A driver has the bytes and the settings; this
 * layer adds blocking, job control and hang-up. */
#pragma once

#include <sys/ioctl.h>

#include "common/protocol/terminal.h"
#include "fs/file.h"
#include "fs/tty/ldisc.h"

enum { TTY_AUX_MAJOR = 5, MINOR_TTY = 0, MINOR_PTMX = 2 };

struct tty {
	int refs;
	const struct tty_driver *driver;
	const struct job_control *jobs;
	struct pid *session, *foreground; /* references, or NULL; job control's to change */
	/* Only the console has one: it stands for the host group of whoever started the sandbox, and so a
	 * shell can hand the terminal back to it even when no guest is in it. */
	struct pid *callers_group;
	uint64_t hang_ups; /* a file that was opened before the last one is dead */
	int open_count;
	bool gone, exclusive;
	bool is_first_console; /* the container's first process was started on it */
	dev_t rdev;
	struct wait_queue waiters;
};

/* Any operation but `poll` and `release` may drop the kernel lock, and none waits for the guest. */
struct tty_driver {
	/* As on a non-blocking terminal. After -EAGAIN, a change wakes tty->waiters. */
	ssize_t (*read)(struct tty *tty, void *buf, size_t size);
	ssize_t (*write)(struct tty *tty, const void *buf, size_t size);
	uint32_t (*poll)(struct tty *tty);
	/* One of TCGETS2, TCSETS2, TCSETSW2, TCSETSF2, TIOCGWINSZ, TIOCSWINSZ, TCFLSH, TCXONC, FIONREAD,
	 * TIOCOUTQ and TIOCSTI, with its argument in the kernel. */
	int (*control)(struct tty *tty, uint32_t request, union tty_arg *arg);
	void (*release)(struct tty *tty);
	/* The rest are optional. Whether the whole sandbox is a background job of the host's: */
	bool (*backgrounded)(struct tty *tty);
	void (*foreground_changed)(struct tty *tty);
	bool (*is_behind)(struct tty *tty); /* in sending what it has taken; catching up wakes the waiters */
	void (*last_close)(struct tty *tty);
};

/* What terminals need of processes. All but `check` and `ioctl` keep the kernel lock. */
struct job_control {
	struct tty *(*controlling)(struct caller *c); /* borrowed, or NULL */
	/* For a caller in the background, sends SIGTTIN or SIGTTOU as POSIX says. Returns 0 if the call may
	 * go on, -ERESTARTSYS or -EIO. */
	int (*check)(struct caller *c, struct tty *tty, int signo);
	bool (*in_background)(struct caller *c, struct tty *tty);
	void (*opened)(struct caller *c, struct tty *tty); /* for reading, and without O_NOCTTY */
	/* TIOCSCTTY, TIOCNOTTY, TIOCGPGRP, TIOCSPGRP or TIOCGSID. `f` may be a pty's master. */
	long (*ioctl)(struct caller *c, struct tty *tty, struct file *f, uint32_t request, gaddr_t arg);
	void (*signal)(struct tty *tty, int signo); /* its foreground group */
	void (*hang_up)(struct tty *tty);
};

void tty_init(struct caller *c, struct tty *tty, const struct tty_driver *driver);
struct tty *tty_get(struct tty *tty);
void tty_put(struct tty *tty); /* keeps the kernel lock */
DEFINE_AUTO(tty);

/* Completes an open of the terminal. */
int tty_open(struct caller *c, struct file *f, struct tty *tty);
/* A file_opener, for /dev/tty. */
int tty_open_controlling(struct caller *c, struct file *f);
/* The terminal that `f` was opened on by tty_open, or NULL. Borrowed. */
struct tty *file_tty(const struct file *f);

/* Kills the files that are open on it, and takes it from its session. Keeps the kernel lock. */
void tty_hang_up(struct tty *tty);

/* The requests that both sides of a terminal answer. */
long tty_ioctl(struct caller *c, struct tty *tty, struct file *f, uint32_t request, gaddr_t arg);
