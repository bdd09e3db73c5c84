/* Rewrites guest code, for sentry/mm, so that its syscalls take the fast path. Nothing here needs the kernel
 * lock. */
#pragma once

#include "base/x86_64.h"

struct rewriter {
	uint8_t *text, *trampolines;
	size_t text_size, trampolines_size;
	size_t trampolines_used;
	int64_t distance; /* from the trampolines to the text, once they are mapped */
};

/* Rewrites every site that it knows and that is well inside the text, which a compiler must have made. */
void rewrite_all(struct rewriter *r);

/* Rewrites the syscall instruction that is known to end at `offset`, in any code. Returns whether it could.
 */
bool rewrite_one(struct rewriter *r, size_t offset);

/* Where a jump at `addr`, such as a rewriter makes, leads; or 0 if the code is no such jump. */
uint64_t rewrite_jump_target(const uint8_t code[JUMP_BYTES], uint64_t addr);

/* Has trampolines that will be mapped at `addr` lead back to each syscall instruction, and not to the stub.
 */
void rewrite_bypass_stub(uint8_t *trampolines, uint64_t addr);
