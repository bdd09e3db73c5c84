/* The terminal that the sandbox was started on, as a guest terminal. */
#pragma once

#include "fs/mount.h"
#include "fs/stdio.h"
#include "fs/tty/tty.h"

/* Takes over the host descriptor, and names it in the /dev/pts of `fs` if there is one. */
int console_new(struct caller *c, struct fs_context *fs, const struct host_stdio *host, struct tty **out);

/* `flags` are open(2)'s. */
int console_open(struct caller *c, struct tty *console, uint32_t flags, struct file **out);
