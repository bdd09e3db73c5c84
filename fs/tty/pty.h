/* Pseudoterminals, which the guest makes by opening /dev/ptmx. */
#pragma once

#include "fs/tty/devpts.h"

/* A file_opener, for ptmx: makes a new pair. */
int pty_open_master(struct caller *c, struct file *f);

/* TIOCGPTPEER, but for the descriptor. Returns 0, -ENOTTY if `master` is none, or what open would. */
int pty_open_slave(struct caller *c, struct file *master, uint32_t flags, struct file **out);
