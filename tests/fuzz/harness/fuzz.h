/* What every fuzz target defines, and may use. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "common/buffer.h"

/* Once, in an empty working directory. Afterwards the process can change nothing outside the directory in
 * which it was started, reach no socket address and signal no process. */
void fuzz_prepare(void);
void fuzz_one(struct reader input);

#define EXPECT(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Past the end of the input there are zeroes. */
void take_bytes(struct reader *input, void *out, size_t size);
#define TAKE(input, type)                                            \
	({                                                           \
		type taken_value;                                    \
		take_bytes(input, &taken_value, sizeof taken_value); \
		taken_value;                                         \
	})
#define TAKE_ONE_OF(input, array) (array)[TAKE(input, uint8_t) % ARRAY_SIZE(array)]

/* A length of one byte, and that many bytes if there are. */
struct reader take_piece(struct reader *input);

/* Files in the working directory. */
void scratch_write(const char *path, struct reader content);
void scratch_empty(const char *directory); /* makes it if need be */

/* Fills a directory with a few files, directories and symlinks, whose names are single letters. */
void scratch_plant(const char *directory);

/* libFuzzer's own, and a target's if it has one. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
