/* Hearing of the changes that the host makes in a grant. The launcher sets the host's inotify watches;
 * the sentry reads their queue. Nothing here drops the kernel lock unless it says so. */
#pragma once

#include "common/loop.h"
#include "fs/inode.h"

struct host_node;

struct host_watches {
	struct tree watches; /* by the host's descriptor, which several may share */
	struct watch queue;  /* its `ready` is set once there is a queue */
};

/* Sets the `host_watch` of the node's inode, if the host can watch it. May sleep. */
int host_watch_start(struct host_node *node);
void host_watch_end(struct inode *inode);

/* Call it before telling the inode's watches of what the guest has done. Returns whether they hear of
 * this event from the host instead; if so, they have now. */
bool host_watch_covers(struct inode *inode, uint32_t event);
