/* fast_path.def as a table by syscall number, for the stub and for the sentry. */
#pragma once

#include <sys/syscall.h>

#include "platform/stub/abi.h"

#define PLAIN(name) [__NR_##name] = FAST_PATH_ALLOWED,
#define POINTING(name, n) [__NR_##name] = FAST_PATH_ALLOWED | FAST_PATH_POINTING | (n),
#define SIZED(name, n) [__NR_##name] = FAST_PATH_ALLOWED | FAST_PATH_POINTING | FAST_PATH_SIZED | (n),
#define LOOKUP(name, n, detail)                                                           \
	[__NR_##name] = FAST_PATH_ALLOWED | FAST_PATH_POINTING | FAST_PATH_LOOKUP | (n) | \
			(detail) << FAST_PATH_DETAIL_SHIFT,

__attribute__((used)) static const uint16_t fast_path_table[FAST_PATH_CALLS] = {
#include "platform/stub/fast_path.def"
};
