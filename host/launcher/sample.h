/* What the sentry and its stubs use at this moment, from the host's /proc. */
#pragma once

#include "common/types.h"

struct launcher;

struct sample {
	uint64_t cpu_ns;       /* of the dead too */
	uint64_t memory_bytes; /* anonymous, swapped or in page tables; the host can drop the rest */
	pid_t largest;	       /* of the stubs, or 0 */
};

/* A rough sample counts a page once for each process that fork has shared it with. An exact one takes
 * time in proportion to the memory. */
struct sample sample_take(struct launcher *l, bool exact);

/* Whether a stub has yet to let go of its memory. */
bool sample_holds_memory(pid_t pid);
