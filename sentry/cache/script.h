/* A script is the record of how a program last started: the files that its loader and its libc looked up, the
 * mappings that they made, and the other calls in between. It is only a prediction. Its calls are made again
 * for each process, with that process's rights, and are undone if the process does something else. */
#pragma once

#include "sentry/cache/internal.h"
#include "sentry/cache/start_image.h"

enum { SCRIPT_STEPS_MAX = 768 };

enum step_kind {
	STEP_LOOKUP,   /* its answer can be prepared */
	STEP_MEMORY,   /* an mmap, a brk or the mprotect of a library's holes, which can be made ahead */
	STEP_PROTECT,  /* an mprotect that can wait, since the loader makes another call straight away */
	STEP_CROSSING, /* the sentry must see it */
};

struct step {
	enum step_kind kind;
	uint32_t number;
	struct sysargs args;
	long result;
	uint32_t path;	    /* of a lookup: its offset in `paths` */
	uint32_t read_size; /* of an open: how much of the file is then read */
	int opener;	    /* of an mmap: the step that opened its file, or -1 */
	int base; /* of an mmap at a fixed address, or such an mprotect: the step whose mapping it lies in, or
		     -1 */
};

struct script {
	int refs;
	struct buffer steps, paths;
	size_t loader_end; /* the step that is the last call of glibc's loader and its first crossing, or 0 */
};

struct script *script_new(void);
void script_put(struct script *script);

static inline struct step *script_steps(const struct script *script)
{
	return (struct step *)script->steps.data;
}

static inline size_t script_length(const struct script *script)
{
	return script->steps.size / sizeof(struct step);
}

/* A program, as the tasks of one view start it. */
struct known_program {
	int refs;
	struct list link;
	uint64_t view, dev, ino;
	struct program_layout layout;
	struct script *script; /* or NULL */
	uint64_t runs, next_recording;
	uint64_t flushes;	/* of the negative lookup cache, at the latest run */
	size_t last_divergence; /* the step at which the latest run left the script, if it did; or SIZE_MAX */
	struct start_image *images[START_IMAGES_PER_PROGRAM];
};

/* Whether this run should record the script anew. */
bool known_program_needs_recording(const struct known_program *p);

/* A run has followed the script up to a step, or has reached the end if that is SIZE_MAX. */
void known_program_note_run(struct known_program *p, const struct script *script, size_t divergence);

/* What it takes to add to a script. Zeroed but for `script`, it is ready. */
struct recorder {
	struct script *script;
	size_t stretch;		   /* the first step after the latest crossing */
	size_t crossings;	   /* how many there were */
	int openers[CACHED_FILES]; /* the step that opened the file with each number, counted from 1 */
	int base;		   /* the latest mmap that chose its own address, counted from 1 */
	uint64_t fixed_end;	   /* of the latest mapping within that */
	uint64_t brk;
	bool past_loader; /* a call has come from somewhere else */
};

/* `file` is the number of the file that the call opens or maps, or -1. */
void recorder_add_lookup(struct recorder *r, const struct lookup *call, int file);
void recorder_add_call(struct recorder *r, struct step step, int file, bool by_loader, bool trapped);
void recorder_add_read(struct recorder *r, unsigned file, uint64_t end);

bool recorder_is_full(const struct recorder *r);

/* Gives the program the script. */
void recorder_finish(struct recorder *r, struct known_program *p);
