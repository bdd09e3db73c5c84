/* Resident sizes, their peaks and page faults, for rusage and /proc. The host does the paging, so each figure
 * costs a question to the launcher. That is asked when a guest wants a figure, and otherwise only before one
 * that is worth having would be lost. A function that is not inline may drop the kernel lock. */
#pragma once

#include <sys/resource.h>

#include "common/types.h"

struct kernel;
struct mm;
struct process;
struct task;

/* In bytes. The shared ones are among the file's. */
struct resident {
	uint64_t anon_bytes, file_bytes, shared_bytes, table_bytes, swap_bytes;
};

struct paging {
	uint64_t peak_bytes, minor_faults, major_faults;
	uint64_t sleeps; /* voluntary context switches */
};

/* A stub serves one address space after another, and the host's figures span them all. */
struct mm_paging {
	struct paging own, host; /* as of the last sample */
	uint64_t sampled_ns;	 /* 0 before the first */
	uint64_t mapped_peak_bytes;
	bool counted; /* in its process's past_paging */
};

static inline struct paging paging_add(struct paging a, struct paging b)
{
	return (struct paging){ MAX(a.peak_bytes, b.peak_bytes), a.minor_faults + b.minor_faults,
				a.major_faults + b.major_faults, a.sleeps + b.sleeps };
}

static inline void paging_to_rusage(struct paging paging, struct rusage *usage)
{
	usage->ru_maxrss = (long)(paging.peak_bytes / 1024);
	usage->ru_minflt = (long)paging.minor_faults;
	usage->ru_majflt = (long)paging.major_faults;
	usage->ru_nvcsw = (long)paging.sleeps;
}

/* Each takes a sample, which brings mm->paging up to date. Zero if the launcher cannot tell. */
struct resident mm_resident(struct mm *mm);
struct resident task_resident(const struct task *t); /* zero if it has no address space */

/* Of all stubs together. With `faults`, also gives those of every stub that there has been. */
struct resident sandbox_resident(struct paging *faults);

/* Its figures so far. The first keeps the kernel lock, and goes by the last sample. */
struct paging process_paging(const struct process *p);
struct paging paging_of_caller(struct task *t);

/* Lowers the peak to the present size, for clear_refs. */
void paging_reset_peak(struct mm *mm);

/* So many bytes are about to be unmapped or discarded. */
void paging_before_release(struct mm *mm, uint64_t size);

/* The task is about to leave its address space: to exit, or in exec for `next`. */
void paging_leave_mm(struct task *t, const struct mm *next);
