/* Pipes and FIFOs. */
#pragma once

#include "fs/file.h"

/* `flags` are O_NONBLOCK and O_DIRECT. Returns 0 or -ENOMEM. */
int pipe_new(struct caller *c, uint32_t flags, struct file **reader, struct file **writer);

/* A file_opener. May sleep until the other end is opened. */
int fifo_open(struct caller *c, struct file *f);

/* The pipe that `f` is an end of, or NULL. It lives as long as the file. */
struct pipe *file_pipe(const struct file *f);

/* For splice and its kin, which must not lose what the other side does not take. */

/* Each may sleep, and returns a number of bytes, -EAGAIN or -ERESTARTSYS. No data means end of file; no
 * room is never returned, but -EPIPE, with its signal, may be. */
ssize_t pipe_await_data(struct caller *c, struct pipe *pipe, bool nonblock);
ssize_t pipe_await_room(struct caller *c, struct pipe *pipe, bool nonblock);

/* Just after pipe_await_data: copies the first `size` bytes. Other readers wait until pipe_settle says
 * how many of them are gone. Each keeps the kernel lock. */
void pipe_lend(struct pipe *pipe, void *buf, size_t size);
void pipe_settle(struct pipe *pipe, size_t taken);

/* Appends what pipe_await_room promised room for, even if another writer has since taken that room.
 * Keeps the kernel lock. Returns how many bytes, or -ENOMEM. */
ssize_t pipe_push(struct pipe *pipe, const void *buf, size_t size);
