/* epoll instances. Every function keeps the kernel lock unless it says otherwise. */
#pragma once

#include <sys/epoll.h>

#include "fs/file.h"

struct file *epoll_new(struct caller *c);
bool file_is_epoll(const struct file *f);

/* epoll_ctl, once both descriptors have been looked up. */
int epoll_control(struct caller *c, struct file *f, int op, int fd, struct file *target,
		  struct epoll_event event);

/* Sleeps until something is ready. Returns a bound on how many events are, 0 at the deadline, or -EINTR. */
int epoll_await(struct caller *c, struct file *f, uint64_t deadline);
/* Returns the number of events, and gives the descriptor of each in `fds`. */
int epoll_collect(struct caller *c, struct file *f, struct epoll_event *events, int *fds, int max);

/* The file that is watched under `fd`, the nth of them if there are several; or NULL. Borrowed. */
struct file *epoll_target(struct file *f, int fd, size_t nth);

/* The inode number of the one instance that watches a file, under `fd` and with no EPOLLEXCLUSIVE; or 0. */
uint64_t epoll_sole_watcher(const struct file *target, int fd);

/* Takes a file that is going away out of every instance. */
void epoll_forget(struct file *target);
