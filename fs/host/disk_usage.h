/* How much the guest has added to the host's disk. A write is charged as if all of it were new; the host
 * is asked for the truth only when the file is closed, or when the room seems to have run out. */
#pragma once

#include <sys/stat.h>

#include "fs/storage.h"

/* Zeroed, it belongs to a file that nobody is writing. */
struct disk_usage {
	struct storage *storage;
	struct list link;
	struct disk_charge *entry; /* or NULL */
	int writers, fd;
	uint64_t counted;		 /* the file's size on disk, as `host_bytes` has it */
	struct statx_timestamp modified; /* when it was last settled */
	bool unsettled, mapped;
	bool allocating; /* its charge is for a fallocate that is still under way */
};

/* Around each use of the file's descriptor for writing. */
void disk_usage_open(struct disk_usage *g, struct storage *storage, int fd, uint64_t blocks);
void disk_usage_close(struct disk_usage *g);

/* Charges a write. Returns how much of it there is room for, or -ENOSPC. Each may sleep. */
ssize_t disk_usage_reserve(struct disk_usage *g, off_t pos, size_t size);
int disk_usage_reserve_all(struct disk_usage *g, off_t pos,
			   size_t size); /* 0 or -ENOSPC; settle afterwards */

void disk_usage_update(struct disk_usage *g);

/* If the disk has less room than is wanted, looks for what the host has freed. It keeps the kernel lock, and
 * so looks at a bounded number of files; the next call goes on from there. */
void disk_usage_find_room(struct storage *storage, uint64_t wanted);

/* Returns 0 or -ENOSPC. Keeps the kernel lock. */
int disk_usage_check_room(struct storage *storage, uint64_t bytes);

/* A new name costs a page, so that empty files cannot fill a disk. */
static inline int disk_usage_check_entry(struct storage *storage)
{
	return disk_usage_check_room(storage, PAGE_BYTES);
}

static inline void disk_usage_count_entry(struct storage *storage, int delta)
{
	storage->host_bytes += delta * (int64_t)PAGE_BYTES;
}
