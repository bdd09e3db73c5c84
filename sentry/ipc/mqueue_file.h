/* A POSIX message queue, as the file system that names it sees it. */
#pragma once

#include "sentry/ipc/mqueue.h"

/* The data of its inode. */
struct mqueue {
	struct inode *inode;
	struct list link; /* among all the queues of its file system */
	uid_t payer;	  /* the user whose RLIMIT_MSGQUEUE it counts against */
	long messages_max, message_bytes_max;

	struct tree messages; /* the most urgent first */
	long count;
	size_t bytes;
	struct wait_queue waiters;
	int receivers; /* asleep on it */

	struct mqueue_notice notice;
	struct pid *listener;		  /* who asked for the notice, or NULL */
	const struct file *listener_file; /* and through what: its release withdraws the request */
};

extern const struct inode_ops mqueue_inode_ops;

/* For a restore: lists a queue in its file system. Returns false if that is of another type. */
bool mqueue_put_back(struct mqueue *q);
