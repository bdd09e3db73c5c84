/* System V shared memory. A segment is a file in memory. Each shmat maps an open file of its own, which
 * tells shmdt what belongs together, and whose release tells the segment that it has been detached. */
#include "sentry/ipc/shm.h"

#include <stdio.h>

#include "common/heap.h"
#include "fs/vfs.h"
#include "sentry/ipc/namespace.h"
#include "sentry/mm.h"
#include "sentry/snapshot/snapshot.h"

struct segment {
	struct ipc_object object; /* its units are pages */
	struct file *memory;
	uint64_t size;
	size_t attachments; /* open files. The mappings of them, which the guest counts, are the inode's. */
	time_t attach_time, detach_time;
	struct pid *creator, *last_pid;
};

static struct segment *segment_of(const struct ipc_object *o)
{
	return container_of(o, struct segment, object);
}

static int create(struct task *t, struct ipc_table *table, key_t key, uint64_t size, struct ipc_object **out)
{
	if (!size || size > table->ns->segment_bytes_max || page_up(size) > INT64_MAX || page_up(size) < size)
		return -EINVAL;
	AUTO_FREE struct segment *s = kalloc(sizeof *s);
	if (!s)
		return -ENOMEM;
	char name[sizeof "SYSV01234567"];
	snprintf(name, sizeof name, "SYSV%08x", key);
	int err = vfs_open_unlinked(&t->caller, name, (off_t)page_up(size), &s->memory);
	if (err)
		return err;
	s->size = size;
	s->creator = pid_get(t->caller.pid);
	s->object.units = page_up(size) / PAGE_BYTES;
	*out = &steal(s)->object;
	return 0;
}

static bool holds(const struct ipc_object *o, uint64_t size)
{
	return size <= segment_of(o)->size;
}

/* It keeps its id until the last detach. */
static void retire(struct ipc_object *o)
{
	o->mode |= SHM_DEST;
	if (segment_of(o)->attachments)
		ipc_object_hide(o);
	else
		ipc_object_remove(o);
}

static void release(struct ipc_object *o)
{
	struct segment *s = segment_of(o);
	pid_put(s->creator);
	pid_put(s->last_pid);
	file_put(s->memory);
}

static void get_status(struct task *t, const struct ipc_object *o, union ipc_status *out)
{
	const struct segment *s = segment_of(o);
	out->shm.shm_segsz = s->size;
	out->shm.shm_atime = s->attach_time;
	out->shm.shm_dtime = s->detach_time;
	out->shm.shm_ctime = o->change_time;
	out->shm.shm_cpid = caller_pid_nr(&t->caller, s->creator);
	out->shm.shm_lpid = caller_pid_nr(&t->caller, s->last_pid);
	out->shm.shm_nattch = s->memory->inode->shared_maps;
}

static size_t get_info(const struct ipc_table *table, bool usage, union ipc_info *out)
{
	if (usage) {
		out->shm_usage.used_ids = table->count;
		out->shm_usage.shm_tot = table->units;
		return sizeof out->shm_usage;
	}
	out->shm_limits.shmmin = 1;
	out->shm_limits.shmmax = table->ns->segment_bytes_max;
	out->shm_limits.shmmni = out->shm_limits.shmseg = table->limit;
	out->shm_limits.shmall = table->unit_limit;
	return sizeof out->shm_limits;
}

static void print(const union ipc_status *status, struct buffer *out)
{
	const struct shmid_ds *s = &status->shm;
	buffer_printf(out, "%21zu %5u %5u  %5lu %5u %5u %5u %5u %10ld %10ld %10ld %21d %21d\n", s->shm_segsz,
		      s->shm_cpid, s->shm_lpid, s->shm_nattch, s->shm_perm.uid, s->shm_perm.gid,
		      s->shm_perm.cuid, s->shm_perm.cgid, s->shm_atime, s->shm_dtime, s->shm_ctime, 0, 0);
}

const struct ipc_kind shm_kind = {
	.create = create,
	.holds = holds,
	.status = get_status,
	.info = get_info,
	.retire = retire,
	.release = release,
	.heading = "     shmid perms                  size  cpid  lpid nattch   uid   gid  cuid  cgid      "
		   "atime      dtime      ctime                   rss                  swap",
	.print = print,
	.status_size = sizeof(struct shmid_ds),
	.stat_command = SHM_STAT,
	.stat_any_command = SHM_STAT_ANY,
	.info_command = SHM_INFO,
};

static int map_attachment(struct caller *c, struct file *f, bool may_write, struct map_source *out)
{
	const struct segment *s = f->data;
	return file_map(c, s->memory, may_write, out);
}

static int sync_attachment(struct caller *c, struct file *f, bool data_only)
{
	const struct segment *s = f->data;
	return file_sync(c, s->memory, data_only);
}

static void release_attachment(struct file *f)
{
	struct segment *s = f->data;
	AUTO(ipc_object) o = &s->object;
	if (!--s->attachments && o->mode & SHM_DEST && o->table)
		ipc_object_remove(o);
}

static const struct file_ops attachment_ops = { .map = map_attachment,
						.sync = sync_attachment,
						.release = release_attachment };

static struct file *open_attachment(struct task *t, struct segment *s, bool writable)
{
	struct file *f = file_new(&t->caller, &attachment_ops, s->memory->inode, &s->memory->path,
				  writable ? O_RDWR : O_RDONLY);
	if (f) {
		f->data = segment_of(ipc_object_get(&s->object));
		s->attachments++;
	}
	return f;
}

long shm_attach(struct task *t, int id, uint64_t addr, int flags)
{
	bool fixed = addr, writable = !(flags & SHM_RDONLY);
	if (flags & SHM_RND)
		addr = page_down(addr);
	struct ipc_object *o = ipc_find(&t->ns.ipc->segments, id);
	if (addr % PAGE_BYTES || (!addr && flags & SHM_REMAP) || !o)
		return -EINVAL;
	if (ipc_check_access(t, o, IPC_READ | (writable ? IPC_WRITE : 0) | (flags & SHM_EXEC ? IPC_EXEC : 0)))
		return -EACCES;
	struct segment *s = segment_of(o);
	AUTO(file) f = open_attachment(t, s, writable);
	if (!f)
		return -ENOMEM;
	int placement = flags & SHM_REMAP ? MAP_FIXED : fixed ? MAP_FIXED_NOREPLACE : 0;
	long result = mm_map(t, &(struct map_request){ .addr = addr,
						       .size = page_up(s->size),
						       .prot = PROT_READ | (writable ? PROT_WRITE : 0) |
							       (flags & SHM_EXEC ? PROT_EXEC : 0),
						       .flags = MAP_SHARED | placement,
						       .file = f });
	if (result < 0)
		return result == -EEXIST ? -EINVAL : result;
	s->attach_time = ipc_now();
	pid_replace(&s->last_pid, t->caller.pid);
	return result;
}

/* The first mapping from `addr` on that is where a segment attached at `addr` would have it. With `only`, it
 * must be of that attachment. */
static const struct vma *find_piece(const struct mm *mm, uint64_t addr, const struct file *only)
{
	for (struct tree_node *node = tree_at_least(&mm->vmas, addr); node; node = tree_next(node)) {
		const struct vma *v = container_of(node, struct vma, node);
		if (v->file && v->file->ops == &attachment_ops && vma_start(v) - v->offset == addr &&
		    (!only || v->file == only))
			return v;
	}
	return NULL;
}

int shm_detach(struct task *t, uint64_t addr)
{
	const struct vma *v = find_piece(t->mm, addr, NULL);
	if (!v)
		return -EINVAL;
	AUTO(file) f = file_get(v->file);
	struct segment *s = f->data;
	s->detach_time = ipc_now();
	pid_replace(&s->last_pid, t->caller.pid);
	int err = 0;
	for (; v && !err; v = find_piece(t->mm, addr, f))
		err = mm_unmap(t, vma_start(v), v->end - vma_start(v));
	return err;
}

static int set_locked(struct task *t, struct ipc_object *o, bool locked)
{
	if (!capable_in(t->caller.cred, t->ns.ipc->owner, CAP_IPC_LOCK)) {
		uint64_t limit = t->process->rlimits[RLIMIT_MEMLOCK].rlim_cur;
		if (!ipc_owned_by(o, t->caller.cred) || (locked && !limit))
			return -EPERM;
		if (locked && o->units > limit / PAGE_BYTES)
			return -ENOMEM;
	}
	o->mode = locked ? o->mode | SHM_LOCKED : o->mode & ~SHM_LOCKED;
	return 0;
}

long shm_control(struct task *t, int id, int command, gaddr_t addr)
{
	struct ipc_table *table = &t->ns.ipc->segments;
	if (command != SHM_LOCK && command != SHM_UNLOCK)
		return ipc_control(t, table, id, command, addr);
	struct ipc_object *o = ipc_find(table, id);
	return o ? set_locked(t, o, command == SHM_LOCK) : -EINVAL;
}

static void *snapshot_segment(struct snapshot *s, void *object)
{
	struct segment *segment = object ?: snapshot_made(s, kalloc(sizeof *segment));
	SNAP_HOLD(s, "memory", file, segment->memory);
	snap_check(s, segment->memory && segment->memory->path.mount && inode_is_tmp(segment->memory->inode),
		   "memory");
	SNAP_WITHIN(s, "size", segment->size, 1, INT64_MAX - PAGE_BYTES);
	segment->object.units = page_up(segment->size) / PAGE_BYTES;
	SNAP(s, "attach_time", segment->attach_time);
	SNAP(s, "detach_time", segment->detach_time);
	SNAP_HOLD(s, "creator", pid, segment->creator);
	SNAP_HOLD(s, "last_pid", pid, segment->last_pid);
	return segment;
}

SNAPSHOT_TYPE(ipc_object, segment, &shm_kind, snapshot_segment);

static void *snapshot_attachment(struct snapshot *s, void *object)
{
	struct file *f = object;
	struct ipc_object *o = snap_need(s, "segment", ipc_object, &((struct segment *)f->data)->object);
	bool writable = snap_flag(s, "writable", f->writable);
	snap_check(s, o->kind == &shm_kind, "segment");
	return f ?: snapshot_made(s, open_attachment(task_of(s->caller), segment_of(o), writable));
}

SNAPSHOT_TYPE(file, shm_attachment, &attachment_ops, snapshot_attachment);
