/* Moving bytes from one file to another without the guest. The callers have checked the access modes. */
#pragma once

#include "fs/file.h"

struct splice_end {
	struct file *file;
	off_t pos; /* advances; -1 stands for the file's own offset */
};

/* Moves at most `size` bytes, and takes from `in` only those that `out` has accepted. One of the two is a
 * pipe, or `in` is seekable or can be peeked at. `nonblock` is for the pipes. May sleep. Returns how many it
 * moved. */
ssize_t splice_move(struct caller *c, struct splice_end *in, struct splice_end *out, size_t size,
		    bool nonblock);

/* tee: the same between two pipes, but `in` keeps the bytes. */
ssize_t splice_duplicate(struct caller *c, struct file *in, struct file *out, size_t size, bool nonblock);
