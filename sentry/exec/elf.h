/* Reading ELF programs, and loading them into a new address space. */
#pragma once

#include <elf.h>
#include <linux/limits.h>

#include "sentry/exec/exec.h"
#include "sentry/exec_cred.h"

enum { PROGRAM_HEAD_BYTES = 1024, TAILS_MAX = 16 };

/* A file that is about to be run, and its first bytes. Past its end they are zeroes. */
struct program {
	struct file *file;
	size_t head_size;
	union {
		char head[PROGRAM_HEAD_BYTES];
		Elf64_Ehdr header;
	};
	Elf64_Phdr *segments; /* once elf_parse has read them */
};

void program_close(struct program *p);
#define AUTO_PROGRAM __attribute__((cleanup(program_close))) struct program

/* Takes `file` over, whatever the result. May sleep. */
int program_read_head(struct task *t, struct program *p, struct file *file);

/* Each may sleep, and returns 0, -ENOEXEC or another errno. If the program names no interpreter, the
 * second leaves `path` empty. */
int elf_parse(struct task *t, struct program *p);
int elf_interpreter(struct task *t, const struct program *p, char path[PATH_MAX]);

struct image {
	const struct program *program, *interpreter; /* the second may be NULL */
	const struct exec_args *args;
	const struct exec_cred *cred;
	const char *name;
	bool randomize;
	const struct program_layout *layout; /* that it had last time, or NULL */
	bool keeps_stack;		     /* its stack's vectors too are to lie where they did */

	/* Set by image_load. */
	uint64_t entry, program_entry, program_headers, interpreter_base;
	uint64_t random[6];	   /* two words are the program's; the rest move its parts */
	uint64_t tails[TAILS_MAX]; /* where file bytes end in a page whose rest must be zeroed */
	size_t tail_count;
};

/* Together these fill an empty address space, which may be deferring. Each may sleep. */
int image_load(struct task *t, struct mm *mm, struct image *image);
int image_zero_tails(struct mm *mm, const struct image *image);

/* Writes the arguments, the environment and the auxiliary vector below `top`, and notes in mm->layout
 * where they are. May sleep. */
int image_write_stack(struct task *t, struct mm *mm, const struct image *image, uint64_t top);
