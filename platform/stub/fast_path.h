/* fast_path.def as a table by syscall number, for the stub and for the sentry. */
#pragma once

#include <sys/syscall.h>

#include "platform/stub/abi.h"

enum { NO_ARG = 7 };

struct fast_call {
	bool posted : 1; /* it may reach the sentry by the fast path */
	bool cached : 1; /* the stub may answer it */
	bool socket : 1; /* it may do so if it is on a lent socket */
	bool pointing : 1, sized : 1, lookup : 1;
	uint8_t argument : 3; /* that points, or is the path. A path's directory is the argument before it. */
	uint8_t detail : 4, second_detail : 4, output : 4;
};

extern const struct fast_call fast_calls[FAST_PATH_CALLS];

/* The arguments beside its path on which a lookup's answer depends. */
static inline uint64_t lookup_details(struct fast_call call, const uint64_t args[6])
{
	uint64_t first = call.detail == NO_ARG ? 0 : (uint32_t)args[call.detail];
	return call.second_detail == NO_ARG ? first : first | args[call.second_detail] << 32;
}

static inline int lookup_dirfd(struct fast_call call, const uint64_t args[6])
{
	enum { ABI_AT_FDCWD = -100 };
	return call.argument ? (int)args[0] : ABI_AT_FDCWD;
}
