/* Logs the calls that change a lent file, as far as its loan gives the right: see sentry/cache/changes.c. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "platform/stub/library.h"

/* The changes will bear the time at which the rights were given, so those do not last. */
static bool has_right(const struct stub_cache *cache, const struct lent_fd *lent, enum lent_right right)
{
	return lent->rights & right && cpu_cycles() - cache->rights_issued < ANSWER_LIFETIME_CYCLES;
}

static int64_t log_change(struct stub_cache *cache, const struct lent_fd *lent, struct log_entry entry)
{
	if (!log_append(cache, entry))
		return UNANSWERED;
	struct cached_file *file = record_of(cache, lent);
	cache->changed_files |= change_bit(lent->change_index);
	file->has_attributes = file->at_end = false;
	file->size = 0;
	return 0;
}

/* After a write, all that is known of the file's bytes is where they end. */
static void note_end(struct cached_file *file, const struct lent_fd *lent)
{
	file->start = lent->size;
	file->at_end = (lent->flags & O_ACCMODE) == O_RDWR;
	file->marks_access = true; /* the sentry knows whether it does */
}

/* Returns how many bytes it has put after those of the earlier writes, or 0 if it could not take them all. */
static uint64_t gather(struct stub_cache *cache, const struct iovec *pieces, size_t count)
{
	uint64_t size = 0;
	for (; count; count--, size += pieces++->iov_len) {
		uint64_t at = cache->written_end + size;
		if (pieces->iov_len > cache->written_limit - at)
			return 0;
		cache->written_peak = MAX(cache->written_peak, at + pieces->iov_len);
		if (!copy_from_guest(cache, cache->data + at, (uintptr_t)pieces->iov_base, pieces->iov_len))
			return 0;
	}
	return size;
}

static int64_t write_pieces(struct stub_cache *cache, struct lent_fd *lent, const struct iovec *pieces,
			    size_t count, uint64_t pos, bool advances)
{
	if (lent->flags & O_APPEND)
		pos = lent->size;
	if (!has_right(cache, lent, MAY_LOG_WRITES) || pos > lent->size)
		return UNANSWERED;
	uint64_t size = gather(cache, pieces, count);
	if (!size || pos + size > LOGGED_FILE_BYTES_MAX ||
	    log_change(cache, lent, (struct log_entry){ LOG_WRITE, lent->fd, { pos, size, advances } }))
		return UNANSWERED;
	cache->written_end += size;
	lent->size = MAX(lent->size, pos + size);
	note_end(record_of(cache, lent), lent);
	if (advances)
		lent->pos = pos + size;
	return (int64_t)size;
}

/* musl's stdio writes two pieces. */
static int64_t write_vector(struct stub_cache *cache, struct lent_fd *lent, uint64_t addr, uint64_t count)
{
	struct iovec pieces[2];
	if (count > ARRAY_SIZE(pieces) || !copy_from_guest(cache, pieces, addr, count * sizeof *pieces))
		return UNANSWERED;
	return write_pieces(cache, lent, pieces, count, lent->pos, true);
}

static int64_t set_mode(struct stub_cache *cache, const struct lent_fd *lent, uint32_t mode)
{
	if (!has_right(cache, lent, MAY_LOG_ATTRIBUTES) || mode & (S_ISUID | S_ISGID))
		return UNANSWERED;
	return log_change(cache, lent, (struct log_entry){ LOG_CHMOD, lent->fd, { mode } });
}

/* The file is the task's already. */
static int64_t keep_owner(struct stub_cache *cache, const struct lent_fd *lent, uint32_t uid, uint32_t gid)
{
	bool same = (uid == UINT32_MAX || uid == cache->euid) && (gid == UINT32_MAX || gid == cache->egid);
	if (!same || !has_right(cache, lent, MAY_LOG_ATTRIBUTES))
		return UNANSWERED;
	return log_change(cache, lent, (struct log_entry){ LOG_CHOWN, lent->fd });
}

static int64_t set_times(struct stub_cache *cache, const struct lent_fd *lent, const uint64_t *args)
{
	struct log_entry entry = { LOG_SET_TIMES, lent->fd, { 0, UTIME_NOW, 0, UTIME_NOW } };
	if (args[1] || (uint32_t)args[3] || !has_right(cache, lent, MAY_LOG_ATTRIBUTES))
		return UNANSWERED;
	if (args[2] && !copy_from_guest(cache, entry.values, args[2], sizeof entry.values))
		return UNANSWERED;
	return times_can_be_logged(entry.values) ? log_change(cache, lent, entry) : UNANSWERED;
}

static int64_t log_lock(struct stub_cache *cache, const struct lent_fd *lent, struct log_entry entry)
{
	return has_right(cache, lent, MAY_LOG_LOCKS) && log_append(cache, entry) ? 0 : UNANSWERED;
}

static int64_t lock_file(struct stub_cache *cache, const struct lent_fd *lent, uint32_t operation)
{
	operation &= ~LOCK_NB;
	if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN)
		return UNANSWERED;
	uint64_t type = F_UNLCK;
	if (operation != LOCK_UN)
		type = operation == LOCK_SH ? F_RDLCK : F_WRLCK;
	return log_lock(cache, lent, (struct log_entry){ LOG_FLOCK, lent->fd, { type } });
}

/* Nobody else has a lock on the file, so none is ever in the way. */
static int64_t lock_range(struct stub_cache *cache, const struct lent_fd *lent, int command, uint64_t addr)
{
	struct flock range;
	int64_t end;
	if ((command != F_GETLK && command != F_SETLK && command != F_SETLKW) ||
	    !has_right(cache, lent, MAY_LOG_LOCKS) || !copy_from_guest(cache, &range, addr, sizeof range))
		return UNANSWERED;
	if (range.l_whence != SEEK_SET || range.l_start < 0 || range.l_len < 0 ||
	    __builtin_add_overflow(range.l_start, range.l_len, &end) ||
	    !lock_suits_access(range.l_type, lent->flags))
		return UNANSWERED;
	if (command != F_GETLK) {
		uint64_t last = range.l_len ? end - 1 : INT64_MAX;
		return log_lock(
			cache, lent,
			(struct log_entry){ LOG_LOCK, lent->fd, { range.l_type, range.l_start, last } });
	}
	if (range.l_type == F_UNLCK)
		return UNANSWERED;
	range.l_type = F_UNLCK;
	return copy_to_guest(cache, addr, &range, sizeof range) ? 0 : -EFAULT;
}

int64_t stub_answer_change(struct stub_cache *cache, struct lent_fd *lent, const struct stub_call *call)
{
	const uint64_t *args = call->args;
	const struct iovec buffer = { (void *)args[1], args[2] };
	switch (call->number) {
	case __NR_write:
		return write_pieces(cache, lent, &buffer, 1, lent->pos, true);
	case __NR_pwrite64:
		return lent->flags & O_APPEND ? UNANSWERED
					      : write_pieces(cache, lent, &buffer, 1, args[3], false);
	case __NR_writev:
		return write_vector(cache, lent, args[1], args[2]);
	case __NR_fchmod:
		return set_mode(cache, lent, args[1]);
	case __NR_fchown:
		return keep_owner(cache, lent, args[1], args[2]);
	case __NR_utimensat:
		return set_times(cache, lent, args);
	case __NR_flock:
		return lock_file(cache, lent, args[1]);
	case __NR_fcntl:
		return lock_range(cache, lent, (int)args[1], args[2]);
	default:
		return UNANSWERED;
	}
}
