/* Leases: a file's owner hears when another guest opens it, and that open waits for the lease to end. */
#pragma once

#include "fs/file.h"

/* As F_SETLEASE and F_GETLEASE. Each keeps the kernel lock. A file with a lease must have an `owner`. */
int lease_set(struct caller *c, struct file *f, int type);
int lease_type(const struct file *f);

/* For open and truncate. May sleep. Returns 0, -EWOULDBLOCK or -ERESTARTSYS. */
int lease_break(struct caller *c, struct inode *inode, bool writing, bool nonblock);

void lease_end(struct file *f); /* if it has one */
