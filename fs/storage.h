/* The room that files have. The files of a tmpfs or an overlay count against the sandbox's memory until they
 * move to the host's disk. Wherever they are, those that have names count against its disk, together with
 * what the guest has added to writable grants. */
#pragma once

#include "common/list.h"
#include "common/tree.h"

enum { HOST_FILE_OVERHEAD_BYTES = 2048 }; /* about what an open file takes of the host's memory */

/* See fs/tmp/spill.h. */
struct spill_file {
	int fd;		 /* valid once `size` is not 0 */
	off_t size, end; /* places up to `end` have been given out */
	int freed_fd;	 /* places that the host has yet to get back */
	off_t freed_at, freed_size;
};

struct storage {
	uint64_t disk_limit, memory_limit;
	bool has_disk; /* the launcher makes unnamed files on the host's disk */
	uint64_t in_memory, named;
	uint64_t in_memfds;    /* part of `in_memory` */
	size_t own_files;      /* how many files have a host file to themselves */
	int64_t host_bytes;    /* negative if the guest has removed more from the host than it has added */
	uint64_t last_recount; /* how much of the disk was used then */
	struct list mapped;    /* of struct tmp_bytes, like the next three */
	struct list closed_on_heap, closed_small, closed_others; /* the longest closed first */
	struct spill_file spill[2];				 /* in memory, and on the disk */
	struct list host_open;					 /* of struct disk_usage */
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
