/* Reading host files, for the host and overlay file systems alike. */
#pragma once

#include "fs/host/list.h"

/* Sets the attributes of the node's inode. */
void host_node_show(struct host_node *node, const struct statx *st);

/* The mode decides, unless it refuses what the host allows the sandbox's caller through a group or an
 * access control list. In a system directory not even root may read what some user of the host may not. */
int host_node_permission(struct caller *c, struct host_node *node, int may);

int host_node_readlink(struct host_node *node, struct buffer *out);

/* `d` is held. Drops the kernel lock. */
ssize_t host_descriptor_read(const struct descriptor *d, void *to, size_t size, off_t pos);
