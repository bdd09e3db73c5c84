/* The requests of loop devices, as losetup makes them, and those that any block device answers. */
#include <linux/falloc.h>
#include <linux/loop.h>
#include <sys/ioctl.h>

#include "fs/dev/loop.h"
#include "fs/vfs.h"

/* <linux/fs.h> clashes with libc's headers. */
#define ABI_BLKDISCARD _IO(0x12, 119)
#define ABI_BLKIOMIN _IO(0x12, 120)
#define ABI_BLKIOOPT _IO(0x12, 121)
#define ABI_BLKALIGNOFF _IO(0x12, 122)
#define ABI_BLKPBSZGET _IO(0x12, 123)
#define ABI_BLKDISCARDZEROES _IO(0x12, 124)
#define ABI_BLKZEROOUT _IO(0x12, 127)

static bool block_size_valid(uint64_t bytes)
{
	return bytes >= SECTOR_BYTES && bytes <= PAGE_BYTES && powerof2(bytes);
}

static off_t measure(struct caller *c, const struct loop_binding *binding, struct file *file)
{
	inode_refresh(c, file->inode);
	off_t size = MAX(file->inode->size - binding->offset, 0);
	if (binding->size_limit)
		size = MIN(size, binding->size_limit);
	return size - size % SECTOR_BYTES;
}

/* Leaves the binding alone if it fails. */
static int apply_status(struct caller *c, struct loop_binding *binding, const struct loop_info64 *info)
{
	if (info->lo_encrypt_type || info->lo_encrypt_key_size > LO_KEY_SIZE)
		return -EINVAL;
	if (info->lo_offset > INT64_MAX || info->lo_sizelimit > INT64_MAX)
		return -EOVERFLOW;
	if (info->lo_flags & LO_FLAGS_PARTSCAN) {
		c->ops->unsupported(c, "loop device flag", LO_FLAGS_PARTSCAN);
		return -EINVAL;
	}
	binding->offset = (off_t)info->lo_offset;
	binding->size_limit = (off_t)info->lo_sizelimit;
	binding->autoclear = info->lo_flags & LO_FLAGS_AUTOCLEAR;
	memcpy(binding->name, info->lo_file_name, sizeof binding->name - 1);
	binding->size = measure(c, binding, binding->file);
	return 0;
}

static bool can_back(const struct file *file)
{
	return S_ISREG(file->inode->mode) && file->ops->seekable;
}

static int configure(struct caller *c, struct file *f, const struct loop_config *config)
{
	struct loop_device *dev = f->data;
	AUTO(file) file = c->ops->get_file(c, (int)config->fd);
	if (!file)
		return -EBADF;
	if (dev->binding.file || (dev->holder && dev->holder != f))
		return -EBUSY;
	if (c->ops->loop_table(c)->closed || loop_find(c->ops->loop_table(c), dev->number) != dev)
		return -ENXIO; /* another container has passed the device on */
	struct loop_binding binding = { file, .block_bytes = config->block_size ?: SECTOR_BYTES };
	if (!can_back(file) || !block_size_valid(binding.block_bytes) ||
	    config->info.lo_flags & ~LOOP_CONFIGURE_SETTABLE_FLAGS)
		return -EINVAL;
	int err = apply_status(c, &binding, &config->info);
	if (err)
		return err;
	/* A file that may only grow is not to be overwritten this way either. */
	binding.read_only = config->info.lo_flags & LO_FLAGS_READ_ONLY || !f->writable || !file->writable ||
			    file->inode->flags & INODE_APPEND_ONLY;
	dev->binding = binding;
	file = NULL;
	return 0;
}

static int change_file(struct caller *c, struct loop_device *dev, int fd)
{
	AUTO(file) file = c->ops->get_file(c, fd);
	struct loop_binding *binding = &dev->binding;
	if (!file)
		return -EBADF;
	if (!binding->file)
		return -ENXIO;
	if (!binding->read_only || !can_back(file) || measure(c, binding, file) != binding->size)
		return -EINVAL;
	struct file *old = binding->file;
	binding->file = file;
	file = old;
	return 0;
}

static int set_status(struct caller *c, struct loop_device *dev, uint32_t request, gaddr_t arg)
{
	struct loop_info64 info;
	struct loop_info old;
	if (request == LOOP_SET_STATUS64 ? caller_copy_in(c, &info, arg, sizeof info)
					 : caller_copy_in(c, &old, arg, sizeof old))
		return -EFAULT;
	if (request == LOOP_SET_STATUS) {
		info = (struct loop_info64){ .lo_offset = old.lo_offset,
					     .lo_encrypt_type = old.lo_encrypt_type,
					     .lo_encrypt_key_size = old.lo_encrypt_key_size,
					     .lo_flags = old.lo_flags };
		memcpy(info.lo_file_name, old.lo_name, LO_NAME_SIZE);
	}
	return dev->binding.file ? apply_status(c, &dev->binding, &info) : -ENXIO;
}

static int get_status(struct caller *c, const struct loop_device *dev, uint32_t request, gaddr_t arg)
{
	const struct loop_binding *binding = &dev->binding;
	if (!arg.raw)
		return -EINVAL;
	if (!binding->file)
		return -ENXIO;
	struct stat status;
	inode_stat(c, binding->file->inode, &status);
	struct loop_info64 info = { .lo_device = status.st_dev,
				    .lo_inode = status.st_ino,
				    .lo_offset = binding->offset,
				    .lo_sizelimit = binding->size_limit,
				    .lo_number = dev->number,
				    .lo_flags = (binding->read_only ? LO_FLAGS_READ_ONLY : 0) |
						(binding->autoclear ? LO_FLAGS_AUTOCLEAR : 0) };
	memcpy(info.lo_file_name, binding->name, LO_NAME_SIZE);
	if (request == LOOP_GET_STATUS64)
		return caller_copy_out(c, arg, &info, sizeof info);
	if (info.lo_offset > INT32_MAX)
		return -EOVERFLOW;
	struct loop_info old;
	memset(&old, 0, sizeof old); /* its padding too */
	old.lo_number = dev->number;
	old.lo_device = info.lo_device;
	old.lo_inode = info.lo_inode;
	old.lo_offset = (int)info.lo_offset;
	old.lo_flags = (int)info.lo_flags;
	memcpy(old.lo_name, binding->name, LO_NAME_SIZE);
	return caller_copy_out(c, arg, &old, sizeof old);
}

/* The requests that need an attached device, and take no structure. */
static int adjust(struct caller *c, struct loop_device *dev, uint32_t request, uint64_t value)
{
	struct loop_binding *binding = &dev->binding;
	if (!binding->file)
		return -ENXIO;
	switch (request) {
	case LOOP_CLR_FD:
		if (dev->open_count > 1)
			binding->autoclear = true;
		else
			loop_detach(dev);
		return 0;
	case LOOP_SET_CAPACITY:
		binding->size = measure(c, binding, binding->file);
		return 0;
	case LOOP_SET_BLOCK_SIZE:
		if (!block_size_valid(value))
			return -EINVAL;
		binding->block_bytes = value;
		return 0;
	default:
		return value ? -EINVAL : 0; /* LOOP_SET_DIRECT_IO, for a file that cannot bypass its cache */
	}
}

/* A hole serves both for discarding and for zeroing. */
static int punch(struct caller *c, struct file *f, gaddr_t arg)
{
	const struct loop_device *dev = f->data;
	uint64_t range[2];
	if (caller_copy_in(c, range, arg, sizeof range))
		return -EFAULT;
	const uint64_t start = range[0], size = range[1], end = dev->binding.size;
	if (!f->writable)
		return -EBADF;
	if (loop_is_read_only(dev))
		return -EPERM;
	if (!size || (start | size) % dev->binding.block_bytes || start > end || size > end - start)
		return -EINVAL;
	AUTO(file) backing = file_get(dev->binding.file);
	return file_allocate(c, backing, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			     dev->binding.offset + (off_t)start, (off_t)size);
}

static int give_int(struct caller *c, gaddr_t to, uint32_t value)
{
	return caller_copy_out(c, to, &value, sizeof value);
}

static int give_long(struct caller *c, gaddr_t to, uint64_t value)
{
	return caller_copy_out(c, to, &value, sizeof value);
}

static int administer(struct caller *c, struct loop_device *dev, uint32_t request, gaddr_t arg)
{
	int on;
	if (!capable(c->cred, CAP_SYS_ADMIN))
		return -EACCES;
	switch (request) {
	case BLKROSET:
		if (caller_copy_in(c, &on, arg, sizeof on))
			return -EFAULT;
		dev->write_protected = on;
		return 0;
	case BLKRASET:
		dev->read_ahead_sectors = arg.raw - arg.raw % (PAGE_BYTES / SECTOR_BYTES);
		return 0;
	case BLKFLSBUF:
		return 0; /* nothing is buffered */
	default:
		return -EINVAL; /* BLKRRPART, for a device that takes no partitions */
	}
}

static long block_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	struct loop_device *dev = f->data;
	switch (request) {
	case BLKGETSIZE64:
		return give_long(c, arg, dev->binding.size);
	case BLKGETSIZE:
		return give_long(c, arg, dev->binding.size / SECTOR_BYTES);
	case BLKRAGET:
		return give_long(c, arg, dev->read_ahead_sectors);
	case BLKROGET:
		return give_int(c, arg, loop_is_read_only(dev));
	case BLKBSZGET:
		return give_int(c, arg, PAGE_BYTES);
	case BLKSSZGET:
	case ABI_BLKPBSZGET:
	case ABI_BLKIOMIN:
		return give_int(c, arg, dev->binding.block_bytes);
	case ABI_BLKIOOPT:
	case ABI_BLKALIGNOFF:
	case ABI_BLKDISCARDZEROES:
		return give_int(c, arg, 0);
	case ABI_BLKDISCARD:
	case ABI_BLKZEROOUT:
		return punch(c, f, arg);
	case BLKROSET:
	case BLKRASET:
	case BLKFLSBUF:
	case BLKRRPART:
		return administer(c, dev, request, arg);
	default:
		return -EINVAL; /* and not ENOTTY, from Linux's loop driver */
	}
}

long loop_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg)
{
	struct loop_config config = { .fd = (uint32_t)arg.raw };
	bool may_change = f->writable || capable(c->cred, CAP_SYS_ADMIN);
	switch (request) {
	case LOOP_SET_FD:
		return configure(c, f, &config);
	case LOOP_CONFIGURE:
		return caller_copy_in(c, &config, arg, sizeof config) ?: configure(c, f, &config);
	case LOOP_CHANGE_FD:
		return change_file(c, f->data, (int)arg.raw);
	case LOOP_GET_STATUS:
	case LOOP_GET_STATUS64:
		return get_status(c, f->data, request, arg);
	case LOOP_SET_STATUS:
	case LOOP_SET_STATUS64:
		return may_change ? set_status(c, f->data, request, arg) : -EPERM;
	case LOOP_CLR_FD:
		return adjust(c, f->data, request, 0);
	case LOOP_SET_CAPACITY:
	case LOOP_SET_BLOCK_SIZE:
	case LOOP_SET_DIRECT_IO:
		return may_change ? adjust(c, f->data, request, arg.raw) : -EPERM;
	default:
		return block_ioctl(c, f, request, arg);
	}
}
