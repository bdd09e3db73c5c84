/* Moves bytes between a file and the guest's buffers, for handlers outside read_write.c. */
#pragma once

#include "syscalls/iovec.h"

#define ABI_RWF_NOAPPEND 0x20
#define ABI_RWF_DONTCACHE 0x80
#define RWF_KNOWN \
	(RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND | ABI_RWF_NOAPPEND | ABI_RWF_DONTCACHE)

/* preadv2 and pwritev2, once the file and the buffers are in hand. `pos` is -1 for the file's own offset;
 * any other is for a seekable file. Each may sleep. */
ssize_t read_to_guest(struct task *t, struct file *f, struct iov *iov, off_t pos, int rw_flags);
ssize_t write_from_guest(struct task *t, struct file *f, struct iov *iov, off_t pos, int rw_flags);
