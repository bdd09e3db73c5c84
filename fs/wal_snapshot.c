/* Copying a database together with its write-ahead log, and dropping the copies. */
#include "fs/wal_snapshot.h"

#include <stdio.h>

#include "common/heap.h"
#include "fs/host/file_grant.h"
#include "fs/host/lock.h"
#include "fs/mount_tree.h"
#include "fs/overlay/overlay.h"
#include "fs/tmp/room.h"

#define LOG_SUFFIX "-wal"
#define INDEX_SUFFIX "-shm"
#define RETRY_NS NS_PER_MS
#define PATIENCE_NS (10 * NS_PER_SEC)

/* Bytes of the index that SQLite locks. A checkpoint needs the first to itself, and a restart of the log the
 * second. Commits need neither. */
enum { CHECKPOINT_LOCK = 121, READER_LOCK = 124 };

struct wal_snapshot {
	struct dentry *database;
	struct dentry *log;    /* NULL if the guest had none */
	struct timespec ctime; /* of the database */
	bool was_hosts;	       /* the guest had changed neither before */
};

struct name {
	char text[NAME_MAX + sizeof LOG_SUFFIX];
};

static struct name name_beside(const struct dentry *database, const char *suffix)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%s%s", database->name, suffix);
	return name;
}

/* Where the index has its name: if it is granted alone, that is its mount point. */
static struct path place_of(const struct file *index)
{
	struct mount *m = index->path.mount;
	return m && m->parent && file_grant_of(m) ? mount_point(m) : index->path;
}

/* Borrows what the cache has under the index's name with another suffix, through any mount; or NULL. */
static struct dentry *find_beside(const struct file *index, const char *suffix)
{
	struct path at = place_of(index);
	if (!at.dentry || !at.dentry->parent)
		return NULL;
	int stem = (int)strlen(at.dentry->name) - (int)strlen(INDEX_SUFFIX);
	if (stem <= 0 || strcmp(at.dentry->name + stem, INDEX_SUFFIX) != 0)
		return NULL;
	struct name name;
	snprintf(name.text, sizeof name.text, "%.*s%s", stem, at.dentry->name, suffix);
	at.dentry = dentry_find(at.dentry->parent, name.text);
	struct mount *m = at.dentry && at.mount != index->path.mount ? mount_covering(&at) : NULL;
	return m ? m->root : at.dentry;
}

/* The host's index, if it is granted alone; or else the host's directory that may hold it. */
static struct host_node *lower_of(const struct file *index)
{
	const struct dentry *d = index->path.dentry;
	return d ? overlay_lower((d->parent ?: d)->inode) : NULL;
}

struct dentry *wal_database_of(const struct file *f)
{
	struct dentry *database = lower_of(f) ? find_beside(f, "") : NULL;
	struct inode *inode = database ? database->inode : NULL;
	return inode && inode->locks && S_ISREG(inode->mode) && overlay_lower(inode) ? database : NULL;
}

static int lock_byte(struct caller *c, struct host_node *index, struct descriptor *d, off_t byte)
{
	const struct lock lock = { LOCK_KIND_OFD, F_RDLCK, byte, byte };
	uint64_t deadline = deadline_after(PATIENCE_NS);
	int err;
	while ((err = host_lock_set(index, d, &lock)) == -EAGAIN && !c->killed && monotonic_now() < deadline)
		sleeper_sleep(&c->sleeper, deadline_after(RETRY_NS));
	return err;
}

/* With too little memory for the copies, the guest reads the host's files, which is right while they rest. */
static bool fits(const struct wal_snapshot *s)
{
	uint64_t bytes = s->database->inode->size + (s->log ? s->log->inode->size : 0);
	return bytes <= tmp_fs_room(s->database->fs) / 2;
}

/* The database comes first, so that the log has every page that a checkpoint has begun to move. */
static int copy_both(struct caller *c, struct wal_snapshot *s)
{
	int err = overlay_copy_up(c, s->database);
	if (!err && s->log)
		err = overlay_copy_up(c, s->log);
	return err ? -ENOLCK : 0;
}

/* Gives a new reference, or NULL if the host has none. */
static struct host_node *find_host_index(const struct file *f)
{
	struct host_node *lower = lower_of(f), *index = NULL;
	struct statx st;
	if (S_ISREG(lower->type)) {
		lower->refs++;
		return lower;
	}
	return host_node_lookup(lower, f->path.dentry->name, &index, &st) ? NULL : index;
}

static int copy_at_rest(struct caller *c, const struct file *f, struct wal_snapshot *s)
{
	AUTO(host_node) index = find_host_index(f);
	if (!index || !S_ISREG(index->type))
		return copy_both(c, s);
	struct descriptor d = { 0 };
	int err = lock_byte(c, index, &d, CHECKPOINT_LOCK) ?: lock_byte(c, index, &d, READER_LOCK);
	if (!err)
		err = copy_both(c, s);
	host_lock_close(index, &d);
	return err;
}

static void snapshot_free(struct wal_snapshot *s)
{
	dentry_put(s->database);
	dentry_put(s->log);
	kfree(s);
}

static void watch_for_changes(struct dentry *d)
{
	if (d)
		((struct tmp_bytes *)d->inode->data)->changed = false;
}

static bool has_changed(const struct dentry *d)
{
	return d && ((const struct tmp_bytes *)d->inode->data)->changed;
}

static bool has_own_bytes(const struct inode *inode)
{
	return !overlay_lower(inode) || overlay_status_of(inode).copied;
}

/* Gives a new reference, or NULL. SQLite has opened the log by now, so the cache has it. */
static struct dentry *find_log(const struct file *index)
{
	struct dentry *log = find_beside(index, LOG_SUFFIX);
	if (!log || !log->inode || !S_ISREG(log->inode->mode) || log->fs->type != &overlay_fs_type)
		return NULL;
	inode_refresh(NULL, log->inode);
	return dentry_get(log);
}

int wal_snapshot_begin(struct caller *c, const struct file *index, struct dentry *database,
		       struct wal_snapshot **out)
{
	struct wal_snapshot *s = kalloc(sizeof *s);
	if (!s)
		return -ENOLCK;
	s->database = dentry_get(database);
	s->log = find_log(index);
	bool own_log = s->log && s->log->inode->size && has_own_bytes(s->log->inode);
	s->was_hosts = !overlay_status_of(database->inode).claimed && !own_log;
	bool wanted = fits(s);
	int err = wanted ? copy_at_rest(c, index, s) : 0;
	if (err || !wanted) {
		snapshot_free(s);
		return err;
	}
	watch_for_changes(s->database);
	watch_for_changes(s->log);
	s->ctime = database->inode->ctime;
	*out = s;
	return 0;
}

/* Forgets what the guest has under a name, so that the next lookup finds the host's file. */
static void show_hosts(struct dentry *dir, const char *name)
{
	struct dentry *d = dentry_find(dir, name);
	if (!d || !list_empty(&d->mounts) || (d->inode && !S_ISREG(d->inode->mode)))
		return;
	struct host_node *lower = d->inode ? overlay_lower(d->inode) : NULL;
	if (lower)
		host_node_removed(lower);
	dentry_unlink(d);
}

/* A log that the host begins later belongs to the host's database, and would corrupt the guest's. */
static void hide_hosts(struct dentry *dir, const char *name)
{
	if (strlen(name) > NAME_MAX || dentry_find(dir, name))
		return;
	AUTO(dentry) whiteout = dentry_new(dir->fs, dir, name, NULL);
	dentry_link_pinned(whiteout);
}

void wal_snapshot_rest(const struct wal_snapshot *s)
{
	if (!s->database->linked)
		return;
	hide_hosts(s->database->parent, name_beside(s->database, LOG_SUFFIX).text);
	hide_hosts(s->database->parent, name_beside(s->database, INDEX_SUFFIX).text);
}

/* Whether the guest has done nothing to the database that dropping its copies would undo. */
static bool is_untouched(const struct wal_snapshot *s)
{
	const struct dentry *database = s->database;
	const struct inode *inode = database->inode;
	const struct host_node *lower = overlay_lower(inode);
	if (!s->was_hosts || has_changed(database) || has_changed(s->log) || inode->writable_maps)
		return false;
	const struct dentry *log = dentry_find(database->parent, name_beside(database, LOG_SUFFIX).text);
	if (log && log != s->log && log->inode && log->inode->size) /* of a later connection */
		return false;
	return lower->parent == overlay_lower(database->parent->inode) &&
	       !strcmp(lower->name, database->name) && inode->nlink == 1 &&
	       !memcmp(&inode->ctime, &s->ctime, sizeof s->ctime);
}

void wal_snapshot_end(struct wal_snapshot *s)
{
	if (!s)
		return;
	struct dentry *database = s->database, *dir = database->parent;
	struct name log = name_beside(database, LOG_SUFFIX), index = name_beside(database, INDEX_SUFFIX);
	if (database->linked && is_untouched(s)) {
		show_hosts(dir, log.text);
		show_hosts(dir, index.text);
		show_hosts(dir, database->name);
	}
	snapshot_free(s);
}
