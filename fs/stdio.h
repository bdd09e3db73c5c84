/* The host descriptors that a process inherits from outside, as guest files. */
#pragma once

#include "common/protocol/process.h"
#include "fs/fd_table.h"

struct fs_context;

/* Opens descriptors 0 to 2 of `table` on the host's. It sets each that a file now owns to -1. May sleep. */
int stdio_install(struct caller *c, struct fs_context *fs, struct fd_table *table, struct host_stdio host[3]);

/* The same for one more, which is no console. */
int stdio_install_at(struct caller *c, struct fd_table *table, int fd, const struct host_stdio *host);

/* Notes the number of each descriptor in a table that holds only those of a container's first process. A
 * restore puts its own client's in their place. */
void stdio_mark_streams(struct fd_table *table);

/* The same for a detached command of a box, whose three streams are pipes to the launcher. A restore asks its
 * own launcher for new ones. */
void stdio_mark_command(struct fd_table *table, uint64_t command);

/* What tells such a pipe in a snapshot from other files, or NULL if this is none. */
const void *stdio_command_key(const struct file *f);
