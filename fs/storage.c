/* Recounting the files that are mapped. */
#include "fs/host/growth.h"
#include "fs/state.h"
#include "fs/tmp/bytes.h"

struct storage_census storage_recount(struct vfs *vfs)
{
	struct storage *s = &vfs->storage;
	struct storage_census census = { 0 };
	list_for_each(bytes, &s->memfds, struct tmp_bytes, link) {
		tmp_bytes_recount(bytes);
		census.memfd_bytes += bytes->charged;
	}
	list_for_each(growth, &s->host_open, struct growth, link)
		if (growth->mapped)
			growth_settle(growth);
	if (storage_disk_used(s) > s->disk_limit)
		growth_find_room(s, 1);
	census.overrun = storage_disk_used(s) > MAX(s->last_recount, s->disk_limit);
	s->last_recount = storage_disk_used(s);
	return census;
}
