/* The room that files have. Those in memory count against the sandbox's memory. Those of them that have
 * names count against its disk too, together with what the guest has added to writable grants. */
#pragma once

#include "common/list.h"
#include "common/tree.h"

struct storage {
	uint64_t disk_limit, memory_limit;
	uint64_t in_memory, named;
	int64_t host_bytes;    /* negative if the guest has removed more from the host than it has added */
	uint64_t last_recount; /* how much of the disk was used then */
	struct list memfds;    /* of struct tmp_bytes */
	struct {
		struct list closed; /* of struct tmp_bytes with a memfd, the longest closed first */
		int fd;		    /* valid once `end` is not 0 */
		off_t end;
	} spill;	       /* see fs/tmp/spill.h */
	struct list host_open; /* of struct disk_usage */
	struct {
		struct tree by_ino;
		struct list queue; /* the next to be checked is the first */
		size_t count;
	} charges; /* see fs/host/disk_charge.h */
};

static inline uint64_t storage_disk_used(const struct storage *s)
{
	return s->named + MAX(s->host_bytes, 0);
}

static inline uint64_t storage_disk_room(const struct storage *s)
{
	return s->disk_limit - MIN(s->disk_limit, storage_disk_used(s));
}

static inline uint64_t storage_memory_room(const struct storage *s)
{
	return s->memory_limit - MIN(s->memory_limit, s->in_memory);
}

/* What a file system in memory can hold. */
static inline uint64_t storage_tmp_limit(const struct storage *s)
{
	return MIN(s->disk_limit, s->memory_limit);
}

struct vfs;

struct storage_totals {
	uint64_t memfd_bytes; /* file data in memory that is in no process's heap */
	bool overrun;	      /* stores through mappings have taken the disk further past its limit */
};

/* Counts what has been stored through mappings, which the kernel does not see happen. */
struct storage_totals storage_recount(struct vfs *vfs);
