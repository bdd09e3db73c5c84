/* Finds the data in a host file with SEEK_DATA and SEEK_HOLE. */
#include "common/sparse.h"

#include "hostfilter/host.h"

/* If the host cannot say where the holes are, all that is left counts as data. */
static void find_data(struct sparse_reader *r)
{
	off_t data = host_lseek(r->fd, r->start + r->pos, SEEK_DATA);
	if (data == -ENXIO)
		r->pos = r->size;
	else if (data > r->start + r->pos)
		r->pos = MIN(data - r->start, r->size);
	r->data_end = r->size;
	if (r->pos == r->size)
		return;
	off_t hole = host_lseek(r->fd, r->start + r->pos, SEEK_HOLE);
	if (hole > r->start + r->pos)
		r->data_end = MIN(hole - r->start, r->size);
}

ssize_t sparse_read(struct sparse_reader *r, void *to, size_t room)
{
	if (r->pos >= r->data_end && r->pos < r->size)
		find_data(r);
	if (r->pos >= r->size)
		return 0;
	ssize_t got = host_pread(r->fd, to, MIN(room, (size_t)(r->data_end - r->pos)), r->start + r->pos, 0);
	r->pos += MAX(got, 0);
	return got;
}
