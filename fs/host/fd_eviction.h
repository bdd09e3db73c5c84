/* Open files that give up their host descriptors when the sentry runs short of them.
 *
 * The host's limit is for one process, but the sentry holds the files of every guest process, and also those
 * that are only mapped. So at that limit the files that have gone longest unused are evicted: closed on the
 * host, and opened again by name at their next use. Only those that do not write to the host can be. If the
 * host has replaced or removed one meanwhile, that use gives ESTALE. Nothing here drops the kernel lock. */
#pragma once

#include "fs/inode.h"

struct descriptor_cache;

/* After a file has been opened; before its type's `release`. The second returns whether it is evicted, and so
 * has been released already. */
void fd_eviction_add(struct file *f);
bool fd_eviction_remove(struct file *f);

/* Around each call of a file's operations. The first returns 0 or a negative errno. */
int fd_eviction_begin_use(struct file *f);
void fd_eviction_end_use(struct file *f);

/* Evaluates such a call. */
#define WITH_HOST_FD(f, call)                                                                         \
	({                                                                                            \
		__typeof__(call) call_result = (f)->eviction.host_ino ? fd_eviction_begin_use(f) : 0; \
		if (!call_result) {                                                                   \
			call_result = call;                                                           \
			if ((f)->eviction.host_ino)                                                   \
				fd_eviction_end_use(f);                                               \
		}                                                                                     \
		call_result;                                                                          \
	})

/* Before the guest does what may keep a host file from being opened again: removing a name, or changing its
 * mode. */
void fd_eviction_forbid(struct inode *inode);

/* Evicts the file that has gone longest unused. Returns false if there is none. */
bool fd_eviction_evict_oldest(struct descriptor_cache *cache);
