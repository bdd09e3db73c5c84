/* /dev/loop-control, which adds and removes loop devices, and their nodes in the devtmpfs that holds it. */
#include <linux/loop.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "fs/dentry.h"
#include "fs/dev/dev.h"
#include "fs/dev/loop.h"
#include "fs/snapshot/snapshot.h"
#include "fs/tmp/tmp.h"

struct node_name {
	char text[sizeof "loop255"];
};

static struct node_name name_of(const struct loop_device *dev)
{
	struct node_name name;
	snprintf(name.text, sizeof name.text, "loop%hhu", (uint8_t)dev->number);
	return name;
}

static struct dentry *directory_of(const struct file *control)
{
	struct filesystem *fs = control->inode->fs;
	return fs->type == &dev_fs_type ? fs->root : NULL;
}

static const struct inode *node_of(const struct dentry *dir, const struct loop_device *dev)
{
	const struct dentry *entry = dentry_find(dir, name_of(dev).text);
	return entry ? entry->inode : NULL;
}

/* Returns the device's number. */
static int publish(struct caller *c, const struct file *control, const struct loop_device *dev)
{
	struct dentry *dir = directory_of(control);
	if (!dir || node_of(dir, dev))
		return dev->number;
	const struct inode_spec spec = { S_IFBLK | 0660, 0, DISK_GID, makedev(LOOP_MAJOR, dev->number) };
	return tmp_add(c, dir, name_of(dev).text, &spec, NULL) ?: dev->number;
}

/* A negative number stands for the lowest that is unused. */
static int add(struct caller *c, const struct file *control, int number)
{
	struct loop_table *table = c->ops->loop_table(c);
	if (number < 0) {
		for (number = 0; loop_find(table, number);)
			number++;
		if (number == LOOP_COUNT_MAX)
			return -ENOSPC;
	}
	struct loop_device *dev;
	return loop_add(table, number, &dev) ?: publish(c, control, dev);
}

static int get_free(struct caller *c, const struct file *control)
{
	list_for_each(dev, &c->ops->loop_table(c)->devices, struct loop_device, link)
		if (!dev->binding.file)
			return publish(c, control, dev);
	return add(c, control, -1);
}

static int remove_device(struct caller *c, const struct file *control, int number)
{
	if (number < 0)
		return -EINVAL;
	struct loop_device *dev = loop_find(c->ops->loop_table(c), number);
	if (!dev)
		return -ENODEV;
	if (dev->binding.file || dev->open_count)
		return -EBUSY;
	struct dentry *dir = directory_of(control);
	const struct inode *node = dir ? node_of(dir, dev) : NULL;
	if (node && S_ISBLK(node->mode) && node->rdev == makedev(LOOP_MAJOR, number))
		tmp_remove(dir, name_of(dev).text);
	loop_remove(dev);
	return 0;
}

static long control_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	switch (request) {
	case LOOP_CTL_ADD:
		return add(c, f, (int)arg.raw);
	case LOOP_CTL_REMOVE:
		return remove_device(c, f, (int)arg.raw);
	case LOOP_CTL_GET_FREE:
		return get_free(c, f);
	default:
		return -ENOSYS;
	}
}

static const struct file_ops control_ops = { .ioctl = control_ioctl, .seek = file_seek_nowhere };

int loop_control_open(struct caller *c, struct file *f)
{
	f->ops = &control_ops;
	return 0;
}

static void *snapshot_control(struct snapshot *s, void *object)
{
	struct file *f = file_snapshot_unopened(s, object);
	snap_check(s, S_ISCHR(f->inode->mode), "inode");
	f->ops = &control_ops;
	return f;
}

SNAPSHOT_TYPE(file, loop_control, &control_ops, snapshot_control);
