/* Git's patches of binary files, printed on standard output. */
#pragma once

#include "common/protocol/layer.h"

/* One version of a file: bytes in a host file, or in memory if `fd` is -1. */
struct blob {
	bool exists;
	int fd;
	uint64_t at, size;
	const char *bytes;
};

/* From the "index" line on. Any size takes little memory. Records an error if a file cannot be read. */
void binary_patch_print(const struct blob *before, const struct blob *after);
