/* A task's descriptors. Whatever closes one may drop the kernel lock. */
#pragma once

#include "fs/file.h"

enum { FD_COUNT_MAX = 1 << 20 }; /* Linux's fs.nr_open */

struct fd_table;

struct fd_table *fd_table_new(void);
struct fd_table *fd_table_copy(const struct fd_table *from);
struct fd_table *fd_table_get(struct fd_table *table);
void fd_table_put(struct fd_table *table);
bool fd_table_shared(const struct fd_table *table);
uint64_t *fd_table_rank(struct fd_table *table); /* see syscalls/kcmp.c */
void fd_table_close_on_exec(struct fd_table *table);

/* A new reference, or NULL for EBADF. Only the _raw one gives out O_PATH files. */
struct file *fd_table_lookup(const struct fd_table *table, int fd);
struct file *fd_table_lookup_raw(const struct fd_table *table, int fd);
struct file *fd_table_peek(const struct fd_table *table, int fd); /* as _raw, but borrowed */

/* Gives `f` the lowest free number within RLIMIT_NOFILE, taking a reference of its own. Keeps the
 * kernel lock. Returns the number, -EMFILE or -ENOMEM. */
int fd_table_install(struct caller *c, struct fd_table *table, struct file *f, bool cloexec);
/* The same at a given number, closing what was there. */
int fd_table_install_at(struct caller *c, struct fd_table *table, int fd, struct file *f, bool cloexec);
/* Installs both files and writes their numbers to the guest, or installs neither. Drops the kernel lock. */
int fd_table_install_pair(struct caller *c, struct fd_table *table, gaddr_t addr, struct file *first,
			  struct file *second, bool cloexec);

/* For a call that can still fail once it has the number: reserve it, then fill it, or give it back by
 * filling it with NULL. */
int fd_table_reserve(struct caller *c, struct fd_table *table, int lowest);
void fd_table_fill(struct fd_table *table, int fd, struct file *f, bool cloexec);

/* For a restore: gives `f` a number that is free, whatever the limit. Returns 0, -EEXIST or -ENOMEM. */
int fd_table_put_back(struct fd_table *table, int fd, struct file *f, bool cloexec);

int fd_table_close(struct fd_table *table, int fd);
int fd_table_next(const struct fd_table *table, int lowest); /* the next open number, or -1 */
bool fd_table_cloexec(const struct fd_table *table, int fd);
void fd_table_set_cloexec(struct fd_table *table, int fd, bool cloexec); /* `fd` is open */
int fd_table_size(const struct fd_table *table);			 /* above every open number */
struct lock_owner *fd_table_lock_owner(struct fd_table *table);

/* A task whose stub may be opening and closing descriptors by itself. Whoever next uses the table first calls
 * `recall`, which keeps the kernel lock, and must call fd_table_return before it brings the table up to date.
 */
struct fd_borrower {
	void (*recall)(struct fd_borrower *borrower);
};

/* Gives a bit for each free number below *limit, which it sets. */
uint64_t fd_table_lend(struct caller *c, struct fd_table *table, struct fd_borrower *borrower, int *limit);
void fd_table_return(struct fd_table *table, const struct fd_borrower *borrower); /* if it has the table */

/* The lowest number that the caller may not have. */
int fd_limit(struct caller *c);
