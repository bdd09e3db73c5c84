/* Answers calls on the descriptors that are lent to the stub. */
#include <asm/ioctls.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/stub/library.h"

int64_t stub_stat_fd(struct stub_cache *cache, int fd, uint64_t to, bool extended)
{
	const struct lent_fd *lent = lent_find(cache, fd);
	const struct cached_file *file = lent ? record_of(cache, lent) : NULL;
	if (!file || !file->has_attributes || !validity_holds(&file->validity))
		return UNANSWERED;
	bool copied = extended ? copy_to_guest(cache, to, &file->statx, sizeof file->statx)
			       : copy_to_guest(cache, to, &file->stat, sizeof file->stat);
	return copied ? 0 : UNANSWERED;
}

static void mark_accessed(struct stub_cache *cache, struct cached_file *file)
{
	file->marks_access = false;
	file->stat.st_atim = cache->now;
	file->statx.stx_atime = (struct statx_timestamp){ cache->now.tv_sec, cache->now.tv_nsec };
	cache->changed_files |= change_bit(file->validity.indexes[0]);
}

static int64_t read_pieces(struct stub_cache *cache, struct lent_fd *lent, const struct iovec *pieces,
			   size_t count, uint64_t pos, bool advances)
{
	struct cached_file *file = record_of(cache, lent);
	uint64_t wanted = 0, skipped = pos - file->start;
	for (size_t i = 0; i < count; i++) {
		if (!is_guest_range(cache, (uintptr_t)pieces[i].iov_base, pieces[i].iov_len))
			return UNANSWERED;
		wanted += pieces[i].iov_len;
	}
	if (file->is_directory || !wanted || pos < file->start || pos > INT64_MAX - wanted)
		return UNANSWERED;
	uint64_t size = skipped < file->size ? MIN(wanted, file->size - skipped) : 0;
	if ((size < wanted && !file->at_end) || !validity_holds(&file->validity))
		return UNANSWERED;
	for (uint64_t done = 0, step; done < size; done += step, pieces++) {
		step = MIN(pieces->iov_len, size - done);
		if (!stub_copy(pieces->iov_base, file->bytes + skipped + done, step))
			return UNANSWERED;
	}
	uint64_t next = advances ? pos + size : lent->pos;
	struct log_entry entry = { LOG_READ, lent->fd, { next, size, pos + wanted, file->marks_access } };
	if (!log_append(cache, entry))
		return UNANSWERED;
	if (file->marks_access)
		mark_accessed(cache, file);
	lent->pos = next;
	return (int64_t)size;
}

/* musl's stdio reads into two pieces. */
static int64_t read_vector(struct stub_cache *cache, struct lent_fd *lent, uint64_t addr, uint64_t count)
{
	struct iovec pieces[2];
	if (count > ARRAY_SIZE(pieces) || !copy_from_guest(cache, pieces, addr, count * sizeof *pieces))
		return UNANSWERED;
	return read_pieces(cache, lent, pieces, count, lent->pos, true);
}

static int64_t seek(struct stub_cache *cache, struct lent_fd *lent, int64_t offset, int whence)
{
	const struct cached_file *file = record_of(cache, lent);
	int64_t from = whence == SEEK_CUR ? (int64_t)lent->pos : 0, pos;
	if (whence == SEEK_END && file->has_attributes && validity_holds(&file->validity))
		from = file->stat.st_size;
	else if (whence != SEEK_SET && whence != SEEK_CUR)
		return UNANSWERED;
	if (file->is_directory || __builtin_add_overflow(from, offset, &pos) || pos < 0)
		return UNANSWERED;
	if ((uint64_t)pos != lent->pos &&
	    !log_append(cache, (struct log_entry){ LOG_SEEK, lent->fd, { pos } }))
		return UNANSWERED;
	lent->pos = pos;
	return pos;
}

static int64_t close_lent(struct stub_cache *cache, struct lent_fd *lent)
{
	if (!lent->may_close || !log_append(cache, (struct log_entry){ LOG_CLOSE, lent->fd }))
		return UNANSWERED;
	if (lent->fd < cache->fd_limit)
		cache->free_fds |= 1ULL << lent->fd;
	if (lent->fd == cache->base_fd)
		cache->base_fd = -1;
	if (lent->reusable)
		cache->spare_files |= 1ULL << lent->file % CACHED_FILES;
	*lent = cache->lent[--cache->lent_count % LENT_FDS];
	return 0;
}

static int64_t control(struct stub_cache *cache, struct lent_fd *lent, int command, uint64_t arg)
{
	if (command == F_GETFL)
		return lent->flags;
	if (command == F_GETFD)
		return lent->cloexec;
	bool cloexec = arg & FD_CLOEXEC;
	if (command != F_SETFD ||
	    !log_append(cache, (struct log_entry){ LOG_CLOEXEC, lent->fd, { cloexec } }))
		return UNANSWERED;
	lent->cloexec = cloexec;
	return 0;
}

static bool is_listed(const struct cached_file *file, const struct lent_fd *lent)
{
	return file->is_directory && file->at_end && lent->pos == file->start &&
	       validity_holds(&file->validity);
}

int64_t stub_answer_file(struct stub_cache *cache, const struct stub_call *call)
{
	const uint64_t *args = call->args;
	struct lent_fd *lent = lent_find(cache, (int)args[0]);
	if (!lent)
		return UNANSWERED;
	const struct iovec buffer = { (void *)args[1], args[2] };
	switch (call->number) {
	case __NR_read:
		return read_pieces(cache, lent, &buffer, 1, lent->pos, true);
	case __NR_readv:
		return read_vector(cache, lent, args[1], args[2]);
	case __NR_pread64:
		return read_pieces(cache, lent, &buffer, 1, args[3], false);
	case __NR_lseek:
		return seek(cache, lent, (int64_t)args[1], (int)args[2]);
	case __NR_fstat:
		return stub_stat_fd(cache, lent->fd, args[1], false);
	case __NR_close:
		return close_lent(cache, lent);
	case __NR_fcntl:
		return (uint32_t)args[1] > F_SETFL ? stub_answer_change(cache, lent, call)
						   : control(cache, lent, (int)args[1], args[2]);
	case __NR_ioctl: /* isatty */
		return (uint32_t)args[1] == TCGETS || (uint32_t)args[1] == TIOCGWINSZ ? -ENOTTY : UNANSWERED;
	case __NR_fadvise64:
		return (int64_t)args[2] >= 0 && (uint32_t)args[3] <= POSIX_FADV_NOREUSE ? 0 : UNANSWERED;
	case __NR_fsync:
	case __NR_fdatasync:
		return lent->in_memory ? 0 : UNANSWERED;
	case __NR_getdents64:
		return is_listed(record_of(cache, lent), lent) ? 0 : UNANSWERED;
	default:
		return stub_answer_change(cache, lent, call);
	}
}
