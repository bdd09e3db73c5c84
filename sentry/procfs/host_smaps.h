/* What the host says of the pages in each range of an address space, for smaps. */
#pragma once

#include "common/buffer.h"
#include "sentry/mm.h"

/* The lines of smaps that are taken from the host, in Linux's order. */
enum page_figure {
	PAGES_RSS,
	PAGES_PSS,
	PAGES_SHARED_CLEAN = 3,
	PAGES_ANONYMOUS = 8,
	PAGES_LOCKED = 18,
	PAGE_FIGURE_COUNT
};
extern const char *const page_figure_names[PAGE_FIGURE_COUNT];

struct host_range {
	uint64_t start, end;
	uint64_t kib[PAGE_FIGURE_COUNT];
};

/* Appends a struct host_range for each of the stub's mappings, in order; or nothing if the launcher cannot
 * tell. Drops the kernel lock. */
void host_smaps_read(struct mm *mm, struct buffer *ranges);
