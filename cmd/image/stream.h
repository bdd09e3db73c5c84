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
	enum { STREAM_UNKNOWN, STREAM_PLAIN, STREAM_GZIP, STREAM_ZSTD } format;
	struct z_stream_s *gzip;
	struct ZSTD_DCtx_s *zstd;
	bool in_frame; /* the input may not end here */
	bool ended;
	const char *failure;
	size_t block_used, block_size;
	unsigned char block[128 << 10];
};

/* Set `input` and zero the rest before the first call. Gives fewer bytes than were asked for only at the end;
 * or -1. It records no error, so a thread may call it. */
ssize_t stream_read(struct stream *s, void *to, size_t size);

void stream_close(struct stream *s);

/* Records why stream_read has failed, and returns -1. */
int stream_failed(const struct stream *s);

/* Records a failure of libarchive, and returns -1. */
int archive_failed(struct archive *archive);

/* Records a failure to write in the store, if `err` is a negative errno. Returns 0 or -1. */
int store_failed(int err);
