/* A copy of what a process has written to its memory, from which another with the same mappings can go on.
 * For sentry/cache/start_image.c. */
#pragma once

#include "common/buffer.h"
#include "sentry/mm.h"

/* Zeroed, it is empty. */
struct mm_image {
	struct mm_writes writable; /* the pages that can still be written */
	struct buffer read_only;   /* the other ranges, as struct restored_run */
	struct space_file file;	   /* which has their bytes, one after another */
	uint64_t file_size;
};

/* Looks at some of the bytes. Returns false if the image must not be made. */
typedef bool image_inspector(void *context, uint64_t addr, const char *bytes, size_t size, bool writable);

/* Copies the memory of a task that is not running. Of its stack it copies only the part from `stack_start`
 * up to the program's arguments. May sleep. */
bool mm_image_capture(struct mm *mm, uint64_t stack_start, image_inspector *inspect, void *context,
		      struct mm_image *out);

/* Between mm_defer and mm_commit, for which the image must last. May sleep. If it fails, the address space is
 * unfit to run. */
int mm_image_apply(struct mm *mm, const struct mm_image *image);

void mm_image_free(struct mm_image *image);
