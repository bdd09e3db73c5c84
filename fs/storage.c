/* Recounts what the guest has stored through shared mappings, for the limits on memory and disk. */
#include "fs/host/disk_usage.h"
#include "fs/state.h"
#include "fs/tmp/room.h"

struct storage_totals storage_recount(struct vfs *vfs)
{
	struct storage *s = &vfs->storage;
	list_for_each(bytes, &s->mapped, struct tmp_bytes, mapped_link)
		tmp_bytes_recount(bytes);
	struct storage_totals totals = { .memfd_bytes = s->in_memfds };
	list_for_each(usage, &s->host_open, struct disk_usage, link)
		if (usage->mapped)
			disk_usage_update(usage);
	if (storage_disk_used(s) > s->disk_limit)
		disk_usage_find_room(s, 1);
	totals.overrun = storage_disk_used(s) > MAX(s->last_recount, s->disk_limit);
	s->last_recount = storage_disk_used(s);
	return totals;
}
