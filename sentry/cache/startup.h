/* Quick starts, for exec. A program that has run before is laid out as it was then, in a warm space, and the
 * calls with which it starts are made before it asks for them. */
#pragma once

#include "sentry/task.h"

struct exec_args;
struct known_program;
struct start_image;

/* Is the same for each run of a program in one view, and random otherwise. */
struct program_layout {
	uint64_t key; /* for space_new */
	uint64_t random[4];
};

/* Gives a new reference, or NULL if the task's starts are not to be predicted. */
struct known_program *known_program_find(struct task *t, const struct inode *program);
void known_program_put(struct known_program *p);
DEFINE_AUTO(known_program);

void known_programs_forget(struct container *c);

const struct program_layout *known_program_layout(const struct known_program *p);
bool known_program_has_run(const struct known_program *p);

/* Gives a new reference if this run is to use or to make a start image, and must so have its stack where the
 * others had theirs. Otherwise gives NULL. */
struct start_image *start_image_find(struct known_program *p, struct task *t, const struct exec_args *args,
				     const char *name);
void start_image_put(struct start_image *image);
DEFINE_AUTO(start_image);

/* The task is about to run the program from its first instruction, once mm_commit has followed. `random` is
 * the first of the program's random bytes. Returns whether it will instead go on from `image`, which must
 * then last until that commit. May sleep. */
bool startup_begin(struct task *t, struct known_program *p, struct start_image *image, uint64_t random);
