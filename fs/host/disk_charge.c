/* Records what each host file has cost the guest against its disk limit, for refunds. A charge stands for a
 * host file, through whichever grants the guest reaches it. */
#include "fs/host/disk_charge.h"

#include "common/heap.h"
#include "fs/host/host.h"
#include "fs/state.h"

/* With its node, an entry takes about 512 bytes, and all of them may have an eighth of the heap. */
enum { HEAP_BYTES_PER_ENTRY = 8 * 512 };

struct disk_charge {
	struct tree_node tree_node;
	struct list queue_link, grant_link;
	struct host_node *node;
	uint64_t bytes; /* on disk */
	int64_t added;	/* how many of those the guest has been charged for */
	int writers;
	bool made;    /* the guest has been charged for its name too */
	bool lost;    /* it may be under a name that the node does not know */
	bool removed; /* by the guest, which has had its refund */
};

static struct storage *storage_of(const struct host_node *node)
{
	return &node->grant->fs->vfs->storage;
}

static void drop(struct disk_charge *entry)
{
	struct storage *s = storage_of(entry->node);
	tree_remove(&s->charges.by_ino, &entry->tree_node);
	s->charges.count--;
	list_remove(&entry->queue_link);
	list_remove(&entry->grant_link);
	host_node_put(entry->node);
	kfree(entry);
}

static void refund_shrinkage(struct disk_charge *entry, uint64_t bytes)
{
	int64_t refund = MIN((int64_t)(entry->bytes - bytes), entry->added);
	if (refund > 0) {
		entry->added -= refund;
		storage_of(entry->node)->host_bytes -= refund;
	}
	entry->bytes = bytes;
}

static void refund_all(struct disk_charge *entry)
{
	if (!entry->lost)
		refund_shrinkage(entry, 0);
	if (entry->made)
		disk_usage_count_entry(storage_of(entry->node), -1);
	drop(entry);
}

static struct disk_charge *find(const struct host_node *node)
{
	tree_for_each_at(entry, &storage_of(node)->charges.by_ino, node->id.ino, struct disk_charge,
			 tree_node)
		if (!entry->removed && !memcmp(&entry->node->id, &node->id, sizeof node->id))
			return entry;
	return NULL;
}

static struct disk_charge *find_or_add(struct host_node *node, uint64_t bytes)
{
	struct storage *s = storage_of(node);
	struct disk_charge *entry = find(node);
	if (entry || s->charges.count >= heap_quota.limit / HEAP_BYTES_PER_ENTRY)
		return entry;
	entry = kalloc_lasting(sizeof *entry);
	if (!entry)
		return NULL;
	node->refs++;
	entry->node = node;
	entry->bytes = bytes;
	tree_insert(&s->charges.by_ino, &entry->tree_node, node->id.ino);
	list_append(&s->charges.queue, &entry->queue_link);
	list_append(&node->grant->disk_charges, &entry->grant_link);
	s->charges.count++;
	return entry;
}

struct disk_charge *disk_charge_open(struct host_node *node, uint64_t bytes)
{
	struct disk_charge *entry = find(node);
	if (entry && entry->node != node) { /* the writes through this grant are not recorded */
		entry->lost = true;
		return NULL;
	}
	/* It may have been opened by a descriptor's link in /proc, after its name had changed. */
	if (!entry && (node == node->grant->root || host_node_parent_fd(node) >= 0))
		entry = find_or_add(node, bytes);
	if (!entry)
		return NULL;
	if (!entry->writers++ && !entry->lost)
		refund_shrinkage(entry, bytes);
	return entry;
}

void disk_charge_add(struct disk_charge *entry, int64_t bytes)
{
	entry->added += bytes;
	entry->bytes += bytes;
}

void disk_charge_close(struct disk_charge *entry)
{
	if (--entry->writers)
		return;
	if (entry->removed || (entry->added <= 0 && !entry->made && !entry->lost))
		drop(entry);
	else if (!entry->node->parent && entry->node != entry->node->grant->root)
		refund_all(entry);
}

void disk_charge_note_saved(struct host_node *node, int64_t bytes)
{
	struct disk_charge *entry = find_or_add(node, 0);
	if (entry)
		disk_charge_add(entry, bytes);
}

void disk_charge_note_replaced(struct host_node *node)
{
	struct disk_charge *entry = find(node);
	if (entry && entry->node == node && !entry->writers)
		refund_all(entry);
}

void disk_charge_note_made(struct host_node *node)
{
	struct disk_charge *entry = find_or_add(node, 0);
	if (entry)
		entry->made = true;
}

void disk_charge_note_linked(struct host_node *node)
{
	struct disk_charge *entry = find_or_add(node, node->inode->blocks * S_BLKSIZE);
	if (entry)
		entry->lost = true;
}

void disk_charge_note_unlinked(struct host_node *node, uint32_t links)
{
	struct disk_charge *entry = find(node);
	if (!entry)
		return;
	entry->lost = true;
	entry->removed = !links;
	if (entry->removed && !entry->writers)
		drop(entry);
}

static void lose_grant(struct grant *grant)
{
	list_for_each(entry, &grant->disk_charges, struct disk_charge, grant_link)
		entry->lost = true;
}

void disk_charge_note_renamed(const struct dentry *from, const struct dentry *to)
{
	struct host_node *node = host_node_of(from->inode);
	size_t length = node->untrusted ? guard_stem_length(node->name) : strlen(node->name);
	if (node->parent != host_node_of(to->parent->inode) || strlen(to->name) != length ||
	    memcmp(node->name, to->name, length) != 0)
		lose_grant(node->grant); /* there was no memory to record the new place */
	list_for_each(grant, &node->grant->fs->vfs->writable_grants, struct grant, link)
		if (grant != node->grant && host_node_find(grant, node->id))
			lose_grant(grant);
}

void disk_charge_check_next(struct storage *s)
{
	struct disk_charge *entry = list_first(&s->charges.queue, struct disk_charge, queue_link);
	if (!entry)
		return;
	list_remove(&entry->queue_link);
	list_append(&s->charges.queue, &entry->queue_link);
	if (entry->lost || entry->writers)
		return;
	struct host_node *node = entry->node;
	/* While the guest has a file open, it keeps its blocks wherever it is. A cached descriptor must not.
	 */
	descriptor_close(host_node_cache(node), &node->reader);
	descriptor_close(host_node_cache(node), &node->writer);
	struct statx st;
	int err = host_node_stat(node, &st);
	if (err == -ENOENT || err == -ESTALE)
		refund_all(entry);
	else if (!err)
		refund_shrinkage(entry, st.stx_blocks * S_BLKSIZE);
}

void disk_charge_forget_grant(struct grant *grant)
{
	list_for_each_safe(entry, &grant->disk_charges, struct disk_charge, grant_link)
		drop(entry);
}
