/* Open files, descriptor tables and locks in a snapshot. Each type of file has its SNAPSHOT_TYPE beside its
 * operations. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "fs/dentry.h"
#include "fs/dev/memory.h"
#include "fs/dnotify.h"
#include "fs/fd_table.h"
#include "fs/lock.h"
#include "fs/snapshot/snapshot.h"
#include "fs/stdio.h"
#include "fs/vfs.h"

#define O_FIXED (O_ACCMODE | O_PATH)

static const char stream_key, device_key, path_key;

static uint32_t access_field(struct snapshot *s, const struct file *f)
{
	return snap_number(s, "access", f->flags & O_FIXED) & O_FIXED;
}

void *file_snapshot_reopen(struct snapshot *s, void *object)
{
	struct file *f = object;
	if (!s->loading && !f->path.mount) {
		snapshot_refuse(s, "this use of a file that has no name");
		return f;
	}
	struct path path = snapshot_path(s, "path", SAVED(s, &f->path));
	uint32_t access = access_field(s, f);
	bool holds_write = snap_flag(s, "holds_write", f->holds_write);
	if (!s->loading)
		return f;
	mode_t mode = path_inode(&path)->mode;
	bool is_device = S_ISCHR(mode) && major(path_inode(&path)->rdev) == MEMORY_MAJOR;
	snap_check(s, access & O_PATH || S_ISREG(mode) || (S_ISDIR(mode) && !access) || is_device, "path");
	int err = vfs_reopen(s->caller, &path, access, holds_write, &f);
	char problem[80];
	snprintf(problem, sizeof problem, "cannot be opened again: %s", strerrordesc_np(-err));
	if (err)
		snapshot_fail_at(s, path.dentry, NULL, problem);
	return f;
}

SNAPSHOT_TYPE(file, device, &device_key, file_snapshot_reopen);
SNAPSHOT_TYPE(file, path, &path_key, file_snapshot_reopen);

/* A path that only a link in /proc has made is left out. */
struct file *file_snapshot_unopened(struct snapshot *s, struct file *f)
{
	struct path path = { 0 };
	SNAP_IF(s, "named",
		f->path.mount && (f->path.dentry->parent || f->path.dentry == f->path.mount->root))
		path = snapshot_path(s, "path", SAVED(s, &f->path));
	struct inode *inode = path.mount ? path_inode(&path) : snap_need(s, "inode", inode, f->inode);
	uint32_t access = access_field(s, f);
	bool opened = snap_flag(s, "opened", f->opened && path.mount);
	if (!s->loading)
		return f;
	snap_check(s, !(access & O_PATH) && (path.mount || !opened), "access");
	f = snapshot_made(s, file_new(s->caller, NULL, inode, path.mount ? &path : NULL, access));
	f->opened = opened;
	inode->open_count += opened;
	return f;
}

struct file *file_snapshot_null(struct snapshot *s)
{
	struct file *f = snapshot_made(s, file_new_anon(s->caller, NULL, S_IFCHR | 0666, O_RDWR));
	f->inode->rdev = makedev(MEMORY_MAJOR, MINOR_NULL);
	memory_device_open(s->caller, f);
	return f;
}

/* A descriptor that came from outside gives way to the one that the restoring client has passed under the
 * same number. */
static void *create_stream(struct snapshot *s, void *object)
{
	struct file *f = object;
	int stream = (int)snap_up_to(s, "stream", f->stream ?: f->inode->stream, FD_COUNT_MAX);
	bool reopened = snap_flag(s, "reopened", !f->stream);
	uint32_t access = access_field(s, f);
	if (!s->loading)
		return f;
	struct file *given = fd_table_peek(s->streams, stream - 1);
	AUTO_PATH path = { 0 };
	if (!given)
		return file_snapshot_null(s);
	if (!reopened)
		return file_get(given);
	return file_to_path(given, &path) || vfs_open_path(s->caller, &path, access | O_NOCTTY, &f)
		       ? file_snapshot_null(s)
		       : f;
}

SNAPSHOT_TYPE(file, stream, &stream_key, create_stream);

static const void *key_of(const struct file *f)
{
	if (stdio_command_key(f))
		return stdio_command_key(f);
	if (f->stream || f->inode->is_inherited)
		return &stream_key;
	if (f->flags & O_PATH)
		return &path_key;
	if (S_ISCHR(f->inode->mode) && major(f->inode->rdev) == MEMORY_MAJOR)
		return f->path.mount ? &device_key : &stream_key;
	return f->ops;
}

static bool is_anonymous(const struct file *f)
{
	return f->ops->anon_name || S_ISSOCK(f->inode->mode);
}

static void *create_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	const struct snapshot_type *type = snapshot_type(s, SAVED(s, key_of(f)));
	if (!type) {
		AUTO_BUFFER name = { 0 };
		file_print_name(f, NULL, &name);
		snapshot_fail(s, "a snapshot cannot hold the open file \"%s\"", name.data ?: "");
		return f;
	}
	f = type->create(s, f);
	if (*s->error)
		return f;
	uint32_t carried = type->ops == &stream_key ? O_NONBLOCK | O_ASYNC : ~(uint32_t)O_FIXED;
	f->flags = (f->flags & ~carried) | (snap_number(s, "flags", f->flags) & carried);
	SNAP(s, "rank", f->rank);
	if (type->ops == &stream_key)
		return f;
	SNAP_WITHIN(s, "pos", f->pos, 0, INT64_MAX);
	SNAP_HOLD(s, "opener", cred, f->opener);
	snap_check(s, f->opener, "opener");
	SNAP(s, "created", f->created);
	SNAP(s, "landlock_denied", f->landlock_denied);
	if (is_anonymous(f) && !(f->flags & O_PATH))
		inode_snapshot_attributes(s, f->inode);
	return f;
}

static const struct lock *next_lock(const struct file *f, const struct lock_owner *owner,
				    const struct lock *lock)
{
	do
		lock = lock_next(f->inode, lock);
	while (lock && lock->owner != owner);
	return lock;
}

static void lock_fields(struct snapshot *s, struct file *f, struct lock_owner *owner)
{
	SNAP_EACH(s, "lock", const struct lock, held, next_lock(f, owner, NULL), next_lock(f, owner, held)) {
		struct lock lock = held ? *held : (struct lock){ .owner = owner };
		SNAP_WITHIN(s, "kind", lock.kind, LOCK_KIND_POSIX, LOCK_KIND_FLOCK);
		SNAP_WITHIN(s, "type", lock.type, F_RDLCK, F_WRLCK);
		SNAP_WITHIN(s, "first", lock.first, 0, INT64_MAX);
		SNAP_WITHIN(s, "last", lock.last, lock.first, INT64_MAX);
		lock.pid = snap_ref(s, "pid", pid, lock.pid);
		snap_check(s, !(f->flags & O_PATH), "lock");
		if (!s->loading || !lock_set(s->caller, f, &lock, false))
			continue;
		snap_check(s, f->path.dentry, "lock");
		snapshot_fail_at(s, f->path.dentry, NULL,
				 "cannot be locked again: another process has locked it");
	}
}

static void finish_file(struct snapshot *s, void *object)
{
	struct file *f = object;
	snap_ref(s, "owner", file_owner, f->owner);
	snap_check(s, f->owner || !(f->flags & O_ASYNC), "owner");
	lock_fields(s, f, &f->locks);
	lease_snapshot(s, f);
	uint32_t mask = snap_up_to(s, "dnotify", f->dnotify_mask, UINT32_MAX);
	snap_check(s, !mask || (f->owner && !dnotify_listen(f, mask)), "dnotify");
}

SNAPSHOT_KIND(file, .create = create_file, .finish = finish_file);

const struct snapshot_kind file_owner_snapshot = { "file_owner", snapshot_create_sole_type };

static void *create_fd_table(struct snapshot *s, void *object)
{
	struct fd_table *table = object ?: snapshot_made(s, fd_table_new());
	SNAP(s, "rank", *fd_table_rank(table));
	return table;
}

static void link_fd_table(struct snapshot *s, void *object)
{
	struct fd_table *table = object;
	for (int fd = fd_table_next(table, 0); snapshot_enter(s, "fd", fd >= 0); snapshot_leave(s)) {
		SNAP_WITHIN(s, "number", fd, 0, FD_COUNT_MAX - 1);
		struct file *f = snap_need(s, "file", file, fd_table_peek(table, fd));
		bool cloexec = snap_flag(s, "cloexec", fd_table_cloexec(table, fd));
		if (s->loading)
			snapshot_try(s, fd_table_put_back(table, fd, f, cloexec), "open a descriptor");
		fd = fd_table_next(table, fd + 1);
	}
}

static void finish_fd_table(struct snapshot *s, void *object)
{
	struct fd_table *table = object;
	for (int fd = -1; (fd = fd_table_next(table, fd + 1)) >= 0;) {
		struct file *f = fd_table_peek(table, fd);
		SNAP_IF(s, "locks", true) {
			if (!(f->flags & O_PATH))
				lock_fields(s, f, fd_table_lock_owner(table));
		}
	}
}

SNAPSHOT_KIND(fd_table, .create = create_fd_table, .link = link_fd_table, .finish = finish_fd_table);
