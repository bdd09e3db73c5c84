/* Reads a range of a host file from start to end, passing over its holes. It needs no kernel lock. */
#pragma once

#include "common/types.h"

struct sparse_reader {
	int fd;
	off_t start, size; /* the range */
	off_t data_end;	   /* from `start`. To save the search, set it to `size` if there are no holes. */
	off_t pos;	   /* from `start`: the end of what has been read */
};

/* Reads the next piece of data, which then ends at r->pos. Returns its size or a negative errno. It returns 0
 * at the end, where r->pos is less than r->size only if the file was cut short. */
ssize_t sparse_read(struct sparse_reader *r, void *to, size_t room);
