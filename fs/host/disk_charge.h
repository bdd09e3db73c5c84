/* What each file in a writable grant has cost the guest, so that the cost is refunded if the host removes the
 * file, truncates it or moves it away. A file is looked for where the guest last put it. Where the guest
 * itself could make that search fail, by a hard link or a rename through another grant, the charge stays.
 * Nothing here drops the kernel lock. */
#pragma once

#include "fs/dentry.h"
#include "fs/host/node.h"
#include "fs/storage.h"

struct disk_charge;

/* Around the time for which a file that has `bytes` on disk is open for writing. The first gives NULL if the
 * table is full. */
struct disk_charge *disk_charge_open(struct host_node *node, uint64_t bytes);
void disk_charge_add(struct disk_charge *entry, int64_t bytes);
void disk_charge_close(struct disk_charge *entry);

/* The guest has made the file; given it another name; removed one, leaving `links`; moved it. */
void disk_charge_note_made(struct host_node *node);
void disk_charge_note_linked(struct host_node *node);
void disk_charge_note_unlinked(struct host_node *node, uint32_t links);
void disk_charge_note_renamed(const struct dentry *from, const struct dentry *to);

/* Of a file that is granted alone: the guest has saved this one, and been charged `bytes`; another has its
 * name. */
void disk_charge_note_saved(struct host_node *node, int64_t bytes);
void disk_charge_note_replaced(struct host_node *node);

/* Asks the host about the file that has gone longest unchecked, and refunds what it has lost. */
void disk_charge_check_next(struct storage *storage);

void disk_charge_forget_grant(struct grant *grant);
