/* The lifetime of loop devices, and their reads and writes. There is no cache between a device and its file.
 */
#include "fs/dev/loop.h"

#include <sys/sysmacros.h>

#include "fs/snapshot/snapshot.h"

enum { READ_AHEAD_SECTORS = 256 };

static void loop_put(struct loop_device *dev)
{
	if (dev && !--dev->refs)
		kfree(dev);
}

struct loop_device *loop_next(const struct loop_table *table, uint64_t number)
{
	list_for_each(dev, &table->devices, struct loop_device, link)
		if ((uint64_t)dev->number >= number)
			return dev;
	return NULL;
}

struct loop_device *loop_find(const struct loop_table *table, uint64_t number)
{
	struct loop_device *dev = loop_next(table, number);
	return dev && (uint64_t)dev->number == number ? dev : NULL;
}

int loop_add(struct loop_table *table, uint64_t number, struct loop_device **out)
{
	if (number >= LOOP_COUNT_MAX || table->closed)
		return -EINVAL;
	if (loop_find(table, number))
		return -EEXIST;
	struct loop_device *dev = *out = kalloc(sizeof *dev), *next = loop_next(table, number);
	if (!dev)
		return -ENOMEM;
	*dev = (struct loop_device){ .refs = 1,
				     .number = (int)number,
				     .binding.block_bytes = SECTOR_BYTES,
				     .read_ahead_sectors = READ_AHEAD_SECTORS };
	list_append(next ? &next->link : &table->devices, &dev->link);
	return 0;
}

void loop_detach(struct loop_device *dev)
{
	struct file *file = dev->binding.file;
	dev->binding = (struct loop_binding){ .block_bytes = SECTOR_BYTES };
	file_put(file);
}

void loop_remove(struct loop_device *dev)
{
	list_remove(&dev->link);
	loop_detach(dev);
	loop_put(dev);
}

void loop_table_close(struct loop_table *table)
{
	table->closed = true;
	for (struct loop_device *dev; (dev = loop_next(table, 0));)
		loop_remove(dev);
}

/* The part of a transfer that lies on the device, as a transfer with the file. */
static struct io backing_io(const struct loop_binding *binding, const struct io *io)
{
	size_t room = MAX(binding->size - io->pos, 0);
	return (struct io){ io->buf, MIN(io->size, room), room ? binding->offset + io->pos : 0 };
}

static ssize_t loop_read(struct caller *c, struct file *f, struct io *io)
{
	const struct loop_device *dev = f->data;
	struct io part = backing_io(&dev->binding, io);
	if (!part.size)
		return 0;
	AUTO(file) backing = file_get(dev->binding.file);
	ssize_t got = file_read(c, backing, part.buf, part.size, part.pos);
	if (got < 0)
		return -EIO;
	memset((char *)part.buf + got, 0, part.size - got); /* the file has shrunk */
	return (ssize_t)part.size;
}

static ssize_t loop_write(struct caller *c, struct file *f, struct io *io)
{
	const struct loop_device *dev = f->data;
	if (loop_is_read_only(dev))
		return -EPERM;
	struct io part = backing_io(&dev->binding, io);
	if (!part.size)
		return -ENOSPC;
	AUTO(file) backing = file_get(dev->binding.file);
	ssize_t put = file_write_io(c, backing, &part);
	return put < 0 && put != -ENOSPC ? -EIO : put;
}

static off_t loop_seek(struct caller *c, struct file *f, off_t offset, int whence)
{
	const struct loop_device *dev = f->data;
	const off_t bases[] = { [SEEK_SET] = 0, [SEEK_CUR] = f->pos, [SEEK_END] = dev->binding.size };
	if (whence > SEEK_END || __builtin_add_overflow(offset, bases[whence], &offset))
		return -EINVAL;
	return offset < 0 || offset > dev->binding.size ? -EINVAL : offset;
}

static int loop_sync(struct caller *c, struct file *f, bool data_only)
{
	const struct loop_device *dev = f->data;
	if (!dev->binding.file || !dev->binding.file->ops->sync)
		return 0;
	AUTO(file) backing = file_get(dev->binding.file);
	return file_sync(c, backing, data_only);
}

static void loop_release(struct file *f)
{
	struct loop_device *dev = f->data;
	if (dev->holder == f)
		dev->holder = NULL;
	if (!--dev->open_count && dev->binding.autoclear)
		loop_detach(dev);
	loop_put(dev);
}

const struct file_ops loop_file_ops = {
	.read = loop_read,
	.write = loop_write,
	.seek = loop_seek,
	.sync = loop_sync,
	.ioctl = loop_ioctl,
	.release = loop_release,
	.seekable = true,
};

static int open_device(struct loop_device *dev, struct file *f, bool exclusive)
{
	if (exclusive && dev->holder)
		return -EBUSY;
	if (exclusive)
		dev->holder = f;
	dev->refs++;
	dev->open_count++;
	f->data = dev;
	f->ops = &loop_file_ops;
	return 0;
}

/* As in Linux, opening a node that mknod has made brings its device into being. */
int loop_open(struct caller *c, struct file *f)
{
	struct loop_table *table = c->ops->loop_table(c);
	uint32_t number = minor(f->inode->rdev);
	struct loop_device *dev = loop_find(table, number);
	if (!dev && loop_add(table, number, &dev))
		return -ENXIO;
	return open_device(dev, f, f->flags & O_EXCL);
}

/* A file that a device is attached to may be loaded before or after the files that have the device open. */
static struct loop_device *device_field(struct snapshot *s, struct loop_table *table,
					const struct loop_device *dev)
{
	uint64_t number = snap_up_to(s, "number", dev->number, LOOP_COUNT_MAX - 1);
	struct loop_device *found = loop_find(table, number);
	if (!found && s->loading)
		snapshot_try(s, loop_add(table, number, &found), "make a loop device");
	return found;
}

static void *snapshot_loop_file(struct snapshot *s, void *object)
{
	struct file *f = file_snapshot_unopened(s, object);
	const struct loop_device *saved = SAVED(s, f->data);
	struct loop_device *dev = device_field(s, s->caller->ops->loop_table(s->caller), saved);
	bool exclusive = snap_flag(s, "exclusive", saved->holder == f);
	snap_check(s, S_ISBLK(f->inode->mode) && !open_device(dev, f, exclusive), "number");
	return f;
}

SNAPSHOT_TYPE(file, loop, &loop_file_ops, snapshot_loop_file);

static void binding_fields(struct snapshot *s, struct loop_binding *binding)
{
	SNAP_HOLD(s, "file", file, binding->file);
	SNAP_WITHIN(s, "offset", binding->offset, 0, INT64_MAX);
	SNAP_WITHIN(s, "size_limit", binding->size_limit, 0, INT64_MAX);
	SNAP_WITHIN(s, "size", binding->size, 0, INT64_MAX - binding->offset);
	SNAP_WITHIN(s, "block_bytes", binding->block_bytes, SECTOR_BYTES, PAGE_BYTES);
	SNAP(s, "read_only", binding->read_only);
	SNAP(s, "autoclear", binding->autoclear);
	SNAP_TEXT(s, "name", binding->name);
	const struct file *file = binding->file;
	snap_check(s, file && !(file->flags & O_PATH), "file");
	/* A standard stream may have become a file of any type. */
	if (s->loading && !(S_ISREG(file->inode->mode) && (file->writable || binding->read_only)))
		snapshot_fail(s, "the file of a loop device cannot be opened as it was");
}

void loop_table_snapshot(struct snapshot *s, struct loop_table *table)
{
	SNAP_LIST(s, "loop_device", saved, &table->devices, struct loop_device, link) {
		struct loop_device *dev = device_field(s, table, saved);
		SNAP(s, "write_protected", dev->write_protected);
		SNAP(s, "read_ahead_sectors", dev->read_ahead_sectors);
		SNAP_IF(s, "binding", dev->binding.file)
			binding_fields(s, &dev->binding);
	}
}
