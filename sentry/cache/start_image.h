/* A start image is a process as glibc's loader leaves it, with its libraries mapped and relocated and none of
 * their constructors run. A later run of the program goes on from there, once its script has shown that the
 * loader would find the same files. */
#pragma once

#include "common/loop.h"
#include "sentry/cache/startup.h"
#include "sentry/mm/image.h"

enum { START_IMAGES_PER_PROGRAM = 4 };

struct start_image {
	int refs;
	uint64_t key;	      /* stands for the stack that the loader reads */
	unsigned runs;	      /* with that key, since it last had to be made anew */
	unsigned runs_wanted; /* before it is made */
	uint64_t last_run;
	uint64_t inputs; /* stands for the files that the loader found; or 0 until it is made */
	struct regs regs;
	gaddr_t clear_tid, robust_list;
	struct buffer canaries; /* the addresses of the words that hold the stack protector's value */
	struct mm_image memory;
	struct start_image **place; /* where its program keeps it, or NULL */
	struct timer expiry;
};

/* Takes it from its program, if there is one. */
void start_image_forget(struct start_image *image);

/* Whether it has been made, and from these inputs. One that was made from others is given up. */
bool start_image_fits(struct start_image *image, uint64_t inputs);

/* The loader has just made its last call, which gave `result`. `stack` is a copy of what exec wrote there,
 * and `random` the first of the random bytes in that. Does nothing unless the image is due. May sleep. */
void start_image_make(struct start_image *image, struct task *t, uint64_t inputs, long result,
		      struct reader stack, uint64_t random);

/* For a task that has the mappings which the loader leaves, though not yet on the host. May sleep. If it
 * fails, the task is unfit to run. */
int start_image_resume(const struct start_image *image, struct task *t, uint64_t random);
