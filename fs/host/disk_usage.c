/* Charges the guest's writes in writable grants against its disk limit. */
#include "fs/host/disk_usage.h"

#include "base/limits.h"
#include "fs/host/disk_charge.h"
#include "fs/host/host.h"

/* How many closed files are checked with the kernel lock held, and the pause before a write checks more. */
enum { CHECKS_AT_ONCE = 2048 };
#define PAUSE_NS (NS_PER_MS / 10)

static struct host_node *node_of(struct disk_usage *g)
{
	return container_of(g, struct host_inode, usage)->node;
}

static void count(struct disk_usage *g, uint64_t bytes)
{
	g->storage->host_bytes += (int64_t)(bytes - g->counted);
	if (g->entry)
		disk_charge_add(g->entry, (int64_t)(bytes - g->counted));
	g->counted = bytes;
}

void disk_usage_open(struct disk_usage *g, struct storage *storage, int fd, uint64_t blocks)
{
	if (g->writers++)
		return;
	*g = (struct disk_usage){ storage, .writers = 1, .fd = fd, .counted = blocks * S_BLKSIZE };
	g->entry = disk_charge_open(node_of(g), g->counted);
	list_append(&storage->host_open, &g->link);
}

void disk_usage_update(struct disk_usage *g)
{
	struct statx st;
	if (!host_statx(g->fd, "", &st)) {
		count(g, st.stx_blocks * S_BLKSIZE);
		g->modified = st.stx_mtime;
		node_of(g)->inode->blocks = st.stx_blocks;
	}
	g->unsettled = g->allocating = false;
}

void disk_usage_close(struct disk_usage *g)
{
	if (g->unsettled || g->mapped)
		disk_usage_update(g);
	if (--g->writers)
		return;
	list_remove(&g->link);
	if (g->entry)
		disk_charge_close(steal(g->entry));
}

/* What the guest has removed from the host is room on the host, though not in memory. */
static uint64_t room_now(const struct storage *s)
{
	return storage_disk_room(s) + MAX(-s->host_bytes, 0);
}

static void check_closed_files(struct storage *s, uint64_t wanted, size_t count)
{
	while (count-- && room_now(s) < wanted)
		disk_charge_check_next(s);
}

void disk_usage_find_room(struct storage *s, uint64_t wanted)
{
	if (room_now(s) >= wanted)
		return;
	list_for_each(g, &s->host_open, struct disk_usage, link)
		if (!g->allocating)
			disk_usage_update(g);
	check_closed_files(s, wanted, MIN(s->charges.count, CHECKS_AT_ONCE));
}

/* Looks at every file before it gives less than is wanted. May sleep. */
static uint64_t room_for(struct storage *s, uint64_t wanted)
{
	size_t total = s->charges.count;
	disk_usage_find_room(s, wanted);
	for (size_t done = CHECKS_AT_ONCE; done < total && room_now(s) < wanted; done += CHECKS_AT_ONCE) {
		sleeper_sleep(&(struct sleeper){ 0 }, deadline_after(PAUSE_NS));
		check_closed_files(s, wanted, CHECKS_AT_ONCE);
	}
	return page_down(room_now(s));
}

/* How much from `pos` on is on disk already, to the end of its last page. Drops the kernel lock. */
static uint64_t stored_from(int fd, off_t pos)
{
	off_t page = page_down(pos), hole = UNLOCKED(host_lseek(fd, page, SEEK_HOLE));
	return hole > page ? page_up(hole) - pos : 0;
}

static int refuse(void)
{
	limit_hit(LIMIT_DISK);
	return -ENOSPC;
}

ssize_t disk_usage_reserve(struct disk_usage *g, off_t pos, size_t size)
{
	uint64_t most = page_up(pos + size) - page_down(pos), room = room_for(g->storage, most);
	if (room < most) {
		uint64_t stored = stored_from(g->fd, pos);
		room = page_down(room_now(g->storage));
		size = MIN(size, stored || !room ? stored + room : room - pos % PAGE_BYTES);
	}
	count(g, g->counted + MIN(most, room));
	g->unsettled = true;
	return size ? (ssize_t)size : refuse();
}

int disk_usage_reserve_all(struct disk_usage *g, off_t pos, size_t size)
{
	if (disk_usage_reserve(g, pos, size) != (ssize_t)size)
		return refuse();
	g->allocating = true;
	return 0;
}

int disk_usage_check_room(struct storage *storage, uint64_t bytes)
{
	disk_usage_find_room(storage, bytes);
	return room_now(storage) >= bytes ? 0 : refuse();
}
