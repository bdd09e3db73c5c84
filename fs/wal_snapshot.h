/* SQLite databases with a write-ahead log, in a copy-on-write grant.
 *
 * Such a database is three files: NAME, NAME-wal and the index NAME-shm. Even a reader writes to the index,
 * so the guest gets a copy of it, and the host's writers never learn what the guest is reading. Locks alone
 * would leave it with an old index into files that the host goes on changing. So while the guest has the
 * database open it has a copy of the other two as well, taken at one moment, and builds an index of its own.
 * If it writes nothing, the copies are dropped when it closes the database. A database that is
 * granted alone keeps them. */
#pragma once

#include "fs/dentry.h"

struct wal_snapshot;

/* If `f` is the index of such a database, and the guest holds a lock on that, borrows it. Otherwise NULL. */
struct dentry *wal_database_of(const struct file *f);

/* May sleep. Returns 0, -EAGAIN if the host's checkpoint does not end, or -ENOLCK. */
int wal_snapshot_begin(struct caller *c, const struct file *index, struct dentry *database,
		       struct wal_snapshot **out);

/* The last lock on the database has ended; its last file has been closed. The second accepts NULL, and frees
 * the snapshot. Both keep the kernel lock. */
void wal_snapshot_rest(const struct wal_snapshot *snapshot);
void wal_snapshot_end(struct wal_snapshot *snapshot);
