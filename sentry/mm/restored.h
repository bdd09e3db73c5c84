/* The pages of a private mapping that are its own: those that the guest has written, and those that a restore
 * has mapped from a snapshot. To the host the second kind is a file, so these functions make it act as the
 * guest's memory would. Each may sleep. */
#pragma once

#include "sentry/mm/vma.h"

/* An element of mm->restored. They are in order, and may include what has since been unmapped. */
struct restored_run {
	uint64_t start, end;
};

enum { PAGE_WINDOW_PAGES = 32768, OWN_PAGES_BYTES = 256 << 10 };

/* Reads such pages. Zeroed but for `mm` and `limit`, it is ready; free it with page_reader_free. */
struct page_reader {
	struct mm *mm;
	uint64_t limit;			   /* nothing from here on will be asked about */
	uint64_t window_start, window_end; /* what `written` describes */
	uint8_t written[PAGE_WINDOW_PAGES / 8];
	char *bytes;
};

/* Takes pages that follow each other. Blank ones are left out of anonymous memory. Returns 0 to go on. */
typedef int page_visitor(void *context, uint64_t addr, const char *bytes, size_t size);

/* Visits those in a part of `v`, which nothing may change meanwhile. Returns 0 or a negative errno. */
int page_reader_visit(struct page_reader *r, const struct vma *v, page_visitor *visit, void *context);
void page_reader_free(struct page_reader *r);

/* Inside a batch: tells the host again what madvise has set on a mapping. */
void mm_request_advice(struct mm *mm, const struct vma *v);

/* The rest need mm->lock, and a range that has been isolated. */

/* Gives the host's advice to a range that has VMA_RESTORED somewhere. */
int mm_advise_restored(struct caller *c, struct mm *mm, uint64_t start, uint64_t end, int advice);

/* As space_remap, for `size` bytes that are to become `moved`. That loses VMA_RESTORED if it moves. */
long mm_remap_restored(struct caller *c, struct mm *mm, struct vma *moved, uint64_t size, uint64_t to,
		       bool keep_old);
