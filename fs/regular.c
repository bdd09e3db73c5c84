/* Limits, offsets and seals of regular files. */
#include "fs/regular.h"

#include <sys/resource.h>

#include "fs/attr.h"
#include "fs/tmp/node.h"

static int refuse_size(struct caller *c)
{
	c->ops->raise(c, SIGXFSZ);
	return -EFBIG;
}

int regular_check_growth(struct caller *c, const struct inode *inode, off_t size)
{
	return size > inode->size && (uint64_t)size > c->ops->rlimit(c, RLIMIT_FSIZE) ? refuse_size(c) : 0;
}

bool regular_seals_forbid_size(const struct inode *inode, off_t size)
{
	return size != inode->size && inode->seals & (size < inode->size ? F_SEAL_SHRINK : F_SEAL_GROW);
}

int regular_prepare_write(struct caller *c, struct file *f, struct io *io)
{
	if (io->append)
		io->pos = f->inode->size;
	uint64_t limit = c->ops->rlimit(c, RLIMIT_FSIZE), pos = io->pos;
	if (pos >= limit)
		return io->continues ? -EFBIG : refuse_size(c);
	if (pos >= INT64_MAX)
		return -EFBIG;
	io->size = MIN(io->size, MIN(limit, INT64_MAX) - pos);
	return file_drop_privileges(c, f);
}

off_t regular_seek(struct caller *c, struct file *f, off_t offset, int whence, int host_fd)
{
	off_t pos = file_seek_by_size(c, f, offset, whence);
	bool searches = whence == SEEK_DATA || whence == SEEK_HOLE;
	/* A search may cover a large file, or wait for the host to finish a change to it. */
	return searches && pos >= 0 && host_fd >= 0 ? UNLOCKED(host_lseek(host_fd, offset, whence)) : pos;
}

int file_get_seals(const struct file *f)
{
	return f->ops == &tmp_file_ops ? (int)f->inode->seals : -EINVAL;
}

int file_add_seals(struct file *f, uint32_t seals)
{
	const uint32_t frozen = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;
	struct inode *inode = f->inode;
	if (!f->writable)
		return -EPERM;
	if (seals & ~(frozen | F_SEAL_SEAL | ABI_F_SEAL_EXEC) || file_get_seals(f) < 0)
		return -EINVAL;
	tmp_bytes_wait(inode->data);
	if (inode->seals & F_SEAL_SEAL)
		return -EPERM;
	if (seals & F_SEAL_WRITE && inode->writable_maps)
		return -EBUSY;
	if (seals & ABI_F_SEAL_EXEC && inode->mode & 0111) /* what can run must not change */
		seals |= frozen;
	inode->seals |= seals;
	return 0;
}
