/* Quick starts, for exec. A program that has run before is laid out as it was then, in a warm space, and the
 * calls with which it starts are made before it asks for them. */
#pragma once

#include "sentry/task.h"

struct known_program;

/* Is the same for each run of a program in one view, and random otherwise. */
struct program_layout {
	uint64_t key; /* for space_new */
	uint64_t random[3];
};

/* Gives a new reference, or NULL if the task's starts are not to be predicted. */
struct known_program *known_program_find(struct task *t, const struct inode *program);
void known_program_put(struct known_program *p);
DEFINE_AUTO(known_program);

void known_programs_forget(struct container *c);

const struct program_layout *known_program_layout(const struct known_program *p);
bool known_program_has_run(const struct known_program *p);

/* The task is about to run the program from its first instruction. May sleep. */
void startup_begin(struct task *t, struct known_program *p);
