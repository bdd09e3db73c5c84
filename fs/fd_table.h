/* A task's descriptors. Whatever closes one may drop the kernel lock. */
#pragma once

#include "fs/file.h"

struct fd_table;

struct fd_table *fd_table_new(void);
struct fd_table *fd_table_copy(const struct fd_table *from);
struct fd_table *fd_table_get(struct fd_table *table);
void fd_table_put(struct fd_table *table);
bool fd_table_shared(const struct fd_table *table);
void fd_table_close_on_exec(struct fd_table *table);

/* A new reference, or NULL for EBADF. Only the _raw one gives out O_PATH files. */
struct file *fd_table_lookup(const struct fd_table *table, int fd);
struct file *fd_table_lookup_raw(const struct fd_table *table, int fd);

/* Gives `f` the lowest free number within RLIMIT_NOFILE, taking a reference of its own. Keeps the
 * kernel lock. Returns the number, -EMFILE or -ENOMEM. */
int fd_table_install(struct caller *c, struct fd_table *table, struct file *f, bool cloexec);
/* The same at a given number, closing what was there. */
int fd_table_install_at(struct caller *c, struct fd_table *table, int fd, struct file *f, bool cloexec);

/* For a call that can still fail once it has the number: reserve it, then fill it, or give it back by
 * filling it with NULL. */
int fd_table_reserve(struct caller *c, struct fd_table *table, int lowest);
void fd_table_fill(struct fd_table *table, int fd, struct file *f, bool cloexec);

int fd_table_close(struct fd_table *table, int fd);
int fd_table_next(const struct fd_table *table, int lowest); /* the next open number, or -1 */
bool fd_table_cloexec(const struct fd_table *table, int fd);
