/* Open files that give up their host descriptors when the sentry runs short of them.
 *
 * The host's limit is for one process, but the sentry holds the files of every guest process, and also those
 * that are only mapped. So at that limit the files that have gone longest unused are parked: closed on the
 * host, and opened again by name at their next use. Only those that do not write to the host can be. If the
 * host has replaced or removed one meanwhile, that use gives ESTALE. Nothing here drops the kernel lock. */
#pragma once

#include "fs/inode.h"

struct descriptor_cache;

/* After a file has been opened; before its type's `release`. The second returns whether it is parked, and so
 * has been released already. */
void parking_add(struct file *f);
bool parking_remove(struct file *f);

/* Around each call of a file's operations. The first returns 0 or a negative errno. */
int parking_begin_use(struct file *f);
void parking_end_use(struct file *f);

/* Evaluates such a call. */
#define WITH_UNPARKED(f, call)                                                                      \
	({                                                                                          \
		__typeof__(call) unparked_value = (f)->parking.host_ino ? parking_begin_use(f) : 0; \
		if (!unparked_value) {                                                              \
			unparked_value = call;                                                      \
			if ((f)->parking.host_ino)                                                  \
				parking_end_use(f);                                                 \
		}                                                                                   \
		unparked_value;                                                                     \
	})

/* Before the guest does what may keep a host file from being opened again: removing a name, or changing its
 * mode. */
void parking_forbid(struct inode *inode);

/* Parks the file that has gone longest unused. Returns false if there is none. */
bool parking_park_oldest(struct descriptor_cache *cache);
