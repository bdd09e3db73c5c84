/* Copies bytes between a guest's file and one that a client has passed, and keeps their holes. */
#include "boot/server.h"
#include "fs/inode.h"
#include "fs/vfs.h"

enum { CHUNK_BYTES = 256 << 10 };

/* Some files of /proc have no size, and no end either. */
#define UNSIZED_BYTES_MAX (64ULL << 20)

/* One side of a copy: the guest's file, or else the host's. */
struct side {
	struct caller *caller;
	struct file *file;
	int fd;
	off_t at; /* where a host file is written from */
};

static off_t side_seek(struct side s, off_t offset, int whence)
{
	return s.file ? file_seek(s.caller, s.file, offset, whence) : host_lseek(s.fd, offset, whence);
}

static ssize_t side_read(struct side s, void *to, size_t size, off_t pos)
{
	return s.file ? file_read(s.caller, s.file, to, size, pos)
		      : UNLOCKED(host_pread(s.fd, to, size, pos, 0));
}

static int side_write(struct side s, const char *bytes, size_t size, off_t pos)
{
	for (size_t done = 0; done < size;) {
		off_t at = pos + (off_t)done;
		ssize_t step = s.file ? file_write(s.caller, s.file, bytes + done, size - done, at)
				      : UNLOCKED(host_pwrite(s.fd, bytes + done, size - done, s.at + at, 0));
		if (step <= 0)
			return (int)step ?: -ENOSPC;
		done += step;
	}
	return 0;
}

struct copy {
	struct side from, to;
	off_t start, end; /* in the source; the destination is written from 0 */
	bool skips_holes;
};

/* Moves *pos past a hole, and returns where the data after it ends. */
static off_t find_data(const struct copy *copy, off_t *pos)
{
	off_t data = copy->skips_holes ? side_seek(copy->from, *pos, SEEK_DATA) : -EINVAL;
	if (data == -ENXIO)
		*pos = copy->end;
	if (data < *pos)
		return copy->end;
	*pos = MIN(data, copy->end);
	off_t hole = side_seek(copy->from, *pos, SEEK_HOLE);
	return hole > *pos ? MIN(hole, copy->end) : copy->end;
}

/* Returns the count of bytes, holes included. */
static int64_t copy_range(const struct copy *copy)
{
	size_t room = MIN(CHUNK_BYTES, copy->end - copy->start);
	AUTO_FREE char *chunk = kalloc_raw(MAX(room, 1));
	if (!chunk)
		return -ENOMEM;
	off_t pos = copy->start;
	for (off_t data_end = pos; pos < copy->end;) {
		if (pos == data_end) {
			data_end = find_data(copy, &pos);
			continue;
		}
		ssize_t got = side_read(copy->from, chunk, MIN((off_t)room, data_end - pos), pos);
		if (!got)
			break;
		int err = got < 0 ? (int)got : side_write(copy->to, chunk, got, pos - copy->start);
		if (err || copy->from.caller->killed)
			return err ?: -EINTR;
		pos += got;
	}
	return pos - copy->start;
}

int64_t guest_file_copy_out(struct caller *c, struct file *f, uint64_t offset, uint64_t length,
			    struct layer_place to)
{
	inode_refresh(c, f->inode);
	uint64_t size = (uint64_t)f->inode->size ?: UNSIZED_BYTES_MAX;
	if (offset >= size)
		return 0;
	struct copy copy = { { c, f },
			     { c, .fd = to.fd, .at = (off_t)to.at },
			     (off_t)offset,
			     (off_t)(offset + MIN(length, size - offset)),
			     .skips_holes = f->inode->blocks * S_BLKSIZE < (uint64_t)f->inode->size };
	int64_t copied = copy_range(&copy);
	if (!f->inode->size && copied == UNSIZED_BYTES_MAX)
		return -EFBIG;
	return copied >= 0 && copy.skips_holes ? host_ftruncate(to.fd, (off_t)to.at + copied) ?: copied
					       : copied;
}

int guest_file_copy_in(struct caller *c, struct file *f, int fd)
{
	struct statx status;
	int err = host_statx(fd, "", &status);
	if (err)
		return err;
	bool has_holes = status.stx_blocks * S_BLKSIZE < status.stx_size;
	struct copy copy = { { c, .fd = fd },
			     { c, f },
			     0,
			     (off_t)(status.stx_size ?: UNSIZED_BYTES_MAX),
			     .skips_holes = has_holes && !(f->flags & O_APPEND) };
	int64_t copied = copy_range(&copy);
	if (copied < 0)
		return (int)copied;
	return copy.skips_holes ? file_truncate(c, f, copied) : 0;
}
