/* An open /proc/PID/mounts or mountinfo. It can be polled for changes to its namespace. */
#include "common/heap.h"
#include "fs/path.h"
#include "fs/pseudo.h"
#include "fs/snapshot/snapshot.h"

struct mount_table {
	struct mount_ns *ns;
	struct path root;
	bool is_info;
	uint64_t seen_changes;
	struct buffer text; /* as it was at the last read from the start */
};

static ssize_t table_read(struct caller *c, struct file *f, struct io *io)
{
	struct mount_table *table = f->data;
	if (!io->pos || !table->text.data) {
		buffer_free(&table->text);
		(table->is_info ? mount_ns_print_info : mount_ns_print_mounts)(table->ns, &table->root,
									       &table->text);
	}
	if (table->text.failed)
		return -ENOMEM;
	if ((size_t)io->pos >= table->text.size)
		return 0;
	size_t size = MIN(io->size, table->text.size - io->pos);
	memcpy(io->buf, table->text.data + io->pos, size);
	return (ssize_t)size;
}

/* As in Linux, it is the poll and not the read that takes the news. */
static uint32_t table_poll(struct caller *c, struct file *f)
{
	struct mount_table *table = f->data;
	bool changed = table->seen_changes != table->ns->changes;
	table->seen_changes = table->ns->changes;
	return POLL_READABLE | (changed ? POLLPRI | POLLERR : 0);
}

static void table_release(struct file *f)
{
	struct mount_table *table = f->data;
	buffer_free(&table->text);
	path_put(&table->root);
	mount_ns_put(table->ns);
	kfree(table);
}

static const struct file_ops table_ops = {
	.read = table_read,
	.poll = table_poll,
	.release = table_release,
	.one_time_events = POLLPRI | POLLERR,
	.seekable = true,
};

int mount_table_open(struct mount_ns *ns, const struct path *root, bool is_info, struct file *f)
{
	struct mount_table *table = kalloc(sizeof *table);
	if (!table)
		return -ENOMEM;
	*table = (struct mount_table){ mount_ns_get(ns), path_get(root), is_info, ns->changes };
	f->data = table;
	f->ops = &table_ops;
	f->waiters = &ns->watchers;
	return 0;
}

/* Its process may since have ended, or moved to another namespace or root. */
static struct file *snapshot_source(struct snapshot *s, struct file *f)
{
	const struct mount_table *table = SAVED(s, f->data);
	f = file_snapshot_unopened(s, f);
	struct mount_ns *ns = snap_need(s, "mount_ns", mount_ns, table->ns);
	struct path root = snapshot_path(s, "root", SAVED(s, &table->root));
	bool is_info = snap_flag(s, "is_info", table->is_info);
	snap_check(s, pseudo_node_of(f->inode) && S_ISREG(f->inode->mode), "path");
	if (s->loading)
		snapshot_try(s, mount_table_open(ns, &root, is_info, f), "open a table of mounts");
	return f;
}

static void *snapshot_table_file(struct snapshot *s, void *object)
{
	bool has_source = snap_flag(s, "has_source", true); /* older snapshots have only the name */
	struct file *f = has_source ? snapshot_source(s, object) : file_snapshot_reopen(s, object);
	snap_check(s, f->ops == &table_ops, "path");
	return f;
}

static void finish_table_file(struct snapshot *s, void *object)
{
	struct mount_table *table = ((struct file *)object)->data;
	snapshot_buffer(s, "text", &table->text);
	bool changed = snap_flag(s, "changed", table->seen_changes != table->ns->changes);
	table->seen_changes = table->ns->changes - changed;
}

SNAPSHOT_TYPE(file, mount_table, &table_ops, snapshot_table_file, .finish = finish_table_file);
