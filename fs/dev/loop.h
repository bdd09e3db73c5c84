/* Loop devices: block devices whose bytes are those of a regular file.
 *
 * Each container has its own, and none is the host's. A device does only what the file that it was given
 * allows. No file system can be mounted from one. */
#pragma once

#include "fs/inode.h"

enum {
	LOOP_MAJOR = 7,
	LOOP_COUNT_MAX = 256,
	LOOP_NAME_BYTES = 64,
	MISC_MAJOR = 10,
	MINOR_LOOP_CONTROL = 237,
	SECTOR_BYTES = 512,
	DISK_GID = 6,
};

/* What LOOP_CONFIGURE sets, and a detach clears. */
struct loop_binding {
	struct file *file; /* NULL while the device is free */
	off_t offset, size_limit;
	off_t size; /* in whole sectors */
	uint32_t block_bytes;
	bool read_only, autoclear;
	char name[LOOP_NAME_BYTES];
};

struct loop_device {
	int refs;
	struct list link;
	int number;
	struct loop_binding binding;
	int open_count;
	const struct file *holder; /* the one that was opened with O_EXCL */
	bool write_protected;	   /* by BLKROSET */
	uint64_t read_ahead_sectors;
};

/* A container's devices. Zeroed, it is ready. */
struct loop_table {
	struct list devices; /* in the order of their numbers */
	bool closed;
};

/* Borrows the device with the lowest number from `number` on, or gives NULL. */
struct loop_device *loop_next(const struct loop_table *table, uint64_t number);
struct loop_device *loop_find(const struct loop_table *table, uint64_t number);

/* Detaches every device, for good. May drop the kernel lock. */
void loop_table_close(struct loop_table *table);

struct snapshot;
void loop_table_snapshot(struct snapshot *s, struct loop_table *table);

/* The openers of /dev/loopN and /dev/loop-control. */
int loop_open(struct caller *c, struct file *f);
int loop_control_open(struct caller *c, struct file *f);

static inline bool loop_is_read_only(const struct loop_device *dev)
{
	return dev->binding.read_only || dev->write_protected;
}

/* Between the files of this folder. */
extern const struct file_ops loop_file_ops;
int loop_add(struct loop_table *table, uint64_t number, struct loop_device **out); /* *out is borrowed */
void loop_remove(struct loop_device *dev);
void loop_detach(struct loop_device *dev); /* may drop the kernel lock */
long loop_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg);
