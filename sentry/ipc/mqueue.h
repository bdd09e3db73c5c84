/* POSIX message queues: the files of the "mqueue" file system. */
#pragma once

#include <mqueue.h>

#include "fs/inode.h"
#include "sentry/ipc/namespace.h"

extern const struct fs_type mqueue_fs_type;

void mqueue_ns_release(struct mqueue_ns *ns);

/* As the syscalls. `attr` may be NULL, and counts only if the queue is made. */
int mqueue_open(struct task *t, const char *name, uint32_t flags, mode_t mode, const struct mq_attr *attr,
		struct file **out);
int mqueue_unlink(struct task *t, const char *name);

/* A reference to an open queue, or NULL for EBADF. The functions below take only such files. */
struct file *mqueue_get(struct task *t, int fd);

/* Each may sleep. */
int mqueue_send(struct task *t, struct file *f, gaddr_t text, size_t size, uint32_t priority,
		uint64_t deadline);
ssize_t mqueue_receive(struct task *t, struct file *f, gaddr_t text, size_t size, gaddr_t priority_addr,
		       uint64_t deadline);

struct mq_attr mqueue_attributes(const struct file *f);

enum { NOTIFY_COOKIE_BYTES = 32 };

/* What a process wants done when a message comes to an empty queue. */
struct mqueue_notice {
	int method, signo; /* as in struct sigevent */
	union sigval value;
	struct file *socket; /* for SIGEV_THREAD, libc listens there for the cookie */
	uint8_t cookie[NOTIFY_COOKIE_BYTES];
};

/* NULL withdraws the process's request. Takes its own reference to the socket. May drop the kernel lock. */
int mqueue_notify(struct task *t, struct file *f, const struct mqueue_notice *notice);

struct snapshot;
void mqueue_ns_snapshot(struct snapshot *s, struct ipc_ns *ns);
