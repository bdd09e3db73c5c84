/* Reads a part of a file that may be compressed. It is for a confined job. */
#pragma once

#include <archive.h>

#include "common/types.h"

/* `size` bytes of a file, from `at` on. An `at` of -1 stands for all that a pipe gives. */
struct extent {
	int fd;
	int64_t at;
	uint64_t size;
};

struct stream {
	struct extent input;
	uint64_t taken; /* of the input */
	struct archive *decoder;
	bool ended;
	char block[128 << 10];
};

/* Neither records an error, so a thread may call them. After a failure, `decoder` has the cause. */

/* Set `input`, and zero the rest. The caller frees `decoder` in any case. */
bool stream_open(struct stream *s);

/* Gives fewer bytes than were asked for only at the end; or -1. */
ssize_t stream_read(struct stream *s, void *to, size_t size);

/* Records a failure of libarchive, and returns -1. */
int archive_failed(struct archive *archive);

/* Records a failure to write in the store, if `err` is a negative errno. Returns 0 or -1. */
int store_failed(int err);
