/* Lends descriptors to the stub, and reads their files ahead. */
#include "fs/attr.h"
#include "fs/dir.h"
#include "fs/host/fd_eviction.h"
#include "fs/stat.h"
#include "fs/tmp/node.h"
#include "fs/vfs.h"
#include "sentry/cache/internal.h"

enum {
	HEAD_BYTES = 4096,	 /* of a file that is too large to read whole */
	SMALL_READ_BYTES = 8192, /* a longer read pays for its own crossing */
	UNUSED_MAX = 2,		 /* after so many read-aheads in vain, only one in UNUSED_RETRY is made */
	UNUSED_RETRY = 32,
};

size_t first_read_ahead(const struct file *f)
{
	if (f->writable)
		return 0;
	return f->inode->size < READ_AHEAD_BYTES ? (size_t)f->inode->size + 1 : HEAD_BYTES;
}

static bool may_read_ahead(const struct file *f)
{
	return S_ISREG(f->inode->mode) && f->readable && !(f->flags & O_DIRECT);
}

bool read_marks_access(const struct file *f)
{
	return inode_has_own_bytes(f->inode) && !(f->flags & O_NOATIME) && path_access_changes_time(&f->path);
}

/* A read ahead does not count as an access. */
static ssize_t read_ahead(struct caller *c, struct file *f, void *to, size_t size, off_t pos)
{
	if (inode_has_own_bytes(f->inode))
		return tmp_bytes_read(f->inode->data, to, size, pos);
	struct io io = io_for(f, to, size, pos);
	return WITH_HOST_FD(f, f->ops->read(c, f, &io));
}

static void describe_attributes(struct caller *c, const struct file *f, struct cached_file *record)
{
	struct stat st;
	inode_stat(c, f->inode, &st);
	record->stat = st;
	record->statx = statx_from_stat(&st, &f->path, false);
}

uint32_t cache_describe(struct task_cache *cache, struct file *f, struct read_ahead wanted)
{
	struct caller *c = &cache->task->caller;
	struct inode *inode = f->inode;
	size_t size = may_read_ahead(f) && wanted.start <= INT64_MAX - wanted.size ? wanted.size : 0;
	uint32_t offset = cache_reserve(cache, sizeof(struct cached_file) + size);
	if (!offset)
		return 0;
	struct cached_file *record = (struct cached_file *)(cache->stub->data + offset);
	bool system = inode_is_system_file(inode);
	struct validity validity =
		validity_begin(inode_change_index(inode), false, system || inode_follows_host(inode));
	if (wanted.for_startup)
		validity_extend(cache, &validity, inode_follows_host(inode));
	record->validity = validity;
	record->has_attributes = wanted.attributes;
	if (wanted.attributes)
		describe_attributes(c, f, record);

	ssize_t got = size ? read_ahead(c, f, record->bytes, size, (off_t)wanted.start) : -ENODATA;
	record->marks_access = size && read_marks_access(f);
	record->is_directory = S_ISDIR(inode->mode);
	/* A short read is the end only if the size agrees: the host's /sys, for one, gives less at will. */
	record->at_end = wanted.at_end ||
			 (got >= 0 && (size_t)got < size && wanted.start + got >= (uint64_t)inode->size);
	record->start = wanted.start;
	record->size = MAX(got, 0);
	cache_shrink(cache, offset, sizeof *record + MAX(got, 0));
	return offset;
}

struct loan *cache_find_loan(struct task_cache *cache, int fd)
{
	for (size_t i = 0; i < cache->loan_count; i++)
		if (cache->loans[i].lent.fd == fd)
			return &cache->loans[i];
	return NULL;
}

static bool has_one_descriptor(const struct file *f)
{
	return f->refs - f->mapping_refs == 1;
}

static bool may_lend(const struct file *f)
{
	return f && has_one_descriptor(f) && f->opened && f->ops->seekable && !f->ops->own_offset &&
	       inode_is_cacheable(f->inode);
}

static struct loan *new_loan(struct task_cache *cache, int fd, struct file *f)
{
	struct loan *loan = cache_find_loan(cache, fd);
	if (loan && loan->number == f->loan)
		return loan;
	if (!loan && cache->loan_count == LENT_FDS)
		loan = &cache->loans[cache->file_count % LENT_FDS];
	else if (!loan)
		loan = &cache->loans[cache->loan_count++];
	f->loan = unique_id();
	*loan = (struct loan){ { .fd = fd, .flags = f->flags, .file = cache->file_count++ }, f->loan };
	return loan;
}

static struct loan *lend(struct task_cache *cache, int fd, struct file *file, struct read_ahead wanted)
{
	AUTO(file) f = file_get(file);
	cache_make_room(cache,
			sizeof(struct cached_file) + wanted.size + sizeof(struct cached_answer) + PAGE_BYTES);
	struct kernel *k = cache->task->kernel;
	cache_begin_turn(k, cache->task);
	const struct loan *old = cache_find_loan(cache, fd);
	bool exclusive = old && old->number == f->loan && old->turn == k->turn.number;
	if (!exclusive && f->writable && file_is_in_memory(f))
		inode_end_answers(f->inode);
	uint64_t turn = k->turn.number;
	/* It may have been mapped or watched while room was made. */
	uint32_t record = inode_is_cacheable(f->inode) ? cache_describe(cache, f, wanted) : 0;
	if (!record)
		return NULL;
	struct loan *loan = new_loan(cache, fd, f);
	loan->lent.record = record;
	loan->turn = turn;
	return loan;
}

struct loan *cache_lend_opened(struct task_cache *cache, int fd, bool fresh, bool reusable)
{
	struct task *t = cache->task;
	struct file *f = fd_table_peek(t->files, fd);
	if (!may_lend(f))
		return NULL;
	if (!fresh && !inode_follows_host(f->inode))
		inode_refresh(&t->caller, f->inode);
	bool attributes = fresh || f->created || !inode_follows_host(f->inode);
	reusable = reusable && inode_may_stay_open(f->inode) && S_ISREG(f->inode->mode) &&
		   f->inode->size < READ_AHEAD_BYTES;
	struct loan *loan = lend(cache, fd, f, (struct read_ahead){ 0, first_read_ahead(f), attributes });
	if (loan && reusable) {
		loan->lent.reusable = loan->lent.may_close = true;
		cache->reusable_files |= 1ULL << loan->lent.file;
		cache->spares[loan->lent.file] = loan->lent;
	}
	return loan;
}

static bool is_worth_reading_ahead(struct file *f)
{
	return f->unused_read_aheads++ < UNUSED_MAX || f->unused_read_aheads % UNUSED_RETRY == 0;
}

/* After a read of `got` bytes at `pos`, which was asked for `size`. */
static struct read_ahead after_read(struct file *f, uint64_t pos, size_t size, size_t got, bool positioned)
{
	bool sequential = !positioned || pos == f->last_read_end;
	f->last_read_end = pos + got;
	if (got < size && !positioned) /* the next will find the end */
		return (struct read_ahead){ pos + got, got ? 1 : 0 };
	if (size > SMALL_READ_BYTES)
		return (struct read_ahead){ 0 };
	if (f->inode->size < READ_AHEAD_BYTES && is_worth_reading_ahead(f))
		return (struct read_ahead){ 0, f->inode->size + 1 };
	if (f->inode->size >= READ_AHEAD_BYTES && sequential && is_worth_reading_ahead(f))
		return (struct read_ahead){ pos + got, READ_AHEAD_BYTES };
	return (struct read_ahead){ 0 };
}

static bool stats_descriptor(uint64_t number, const struct task_cache *cache)
{
	return number == __NR_fstat ||
	       ((number == __NR_newfstatat || number == __NR_statx) && cache->path_was_empty);
}

/* These can tell the guest something new about a host file, or be how it waits for its turn at one. */
static bool asks_host(uint64_t number, const struct sysargs *a)
{
	if (number == __NR_fcntl)
		return (int)a->raw[1] != F_DUPFD_CLOEXEC && (int)a->raw[1] > F_SETFL;
	return number == __NR_read || number == __NR_pread64 || number == __NR_readv ||
	       number == __NR_preadv || number == __NR_preadv2 || number == __NR_lseek ||
	       number == __NR_getdents64 || number == __NR_getdents || number == __NR_flock ||
	       number == __NR_ioctl;
}

static bool may_be_logged(uint64_t number, const struct sysargs *a)
{
	if (number == __NR_fcntl)
		return (int)a->raw[1] == F_SETLK || (int)a->raw[1] == F_SETLKW;
	return number == __NR_write || number == __NR_pwrite64 || number == __NR_writev ||
	       number == __NR_flock;
}

/* After a call that the stub could have logged, had the file been lent in this turn. */
static void renew_loan(struct task_cache *cache, int fd)
{
	struct task *t = cache->task;
	struct file *f = fd_table_peek(t->files, fd);
	const struct loan *loan = cache_find_loan(cache, fd);
	if (!may_lend(f) || !file_is_in_memory(f) || f->inode->size >= LOGGED_FILE_BYTES_MAX)
		return;
	if (!loan || loan->number != f->loan || loan->turn != t->kernel->turn.number)
		lend(cache, fd, f, (struct read_ahead){ 0 });
}

/* Another thread may have put some other file at the descriptor during the call. */
void cache_note_fd_call(struct task_cache *cache, uint64_t number, const struct sysargs *a, long result)
{
	int fd = (int)a->raw[0];
	if (result >= 0 && may_be_logged(number, a) && context_in_fast_path(cache->task->context))
		renew_loan(cache, fd);
	bool stats = stats_descriptor(number, cache);
	struct file *f = stats || asks_host(number, a) ? fd_table_peek(cache->task->files, fd) : NULL;
	if (!f || result < 0)
		return;
	if (inode_follows_host(f->inode))
		changes_note(CHANGES_HOST);
	struct dir_entry entry;
	bool listed = number == __NR_getdents64 && dir_has_listing(f) && !dir_entry_at(f, f->pos, &entry);
	if (listed && result)
		scan_note_listing(cache, f);
	if (!may_lend(f) || !context_in_fast_path(cache->task->context))
		return;

	struct read_ahead wanted = { 0 };
	if (number == __NR_read && f->pos >= result)
		wanted = after_read(f, f->pos - result, a->raw[2], result, false);
	else if (number == __NR_pread64)
		wanted = after_read(f, a->raw[3], a->raw[2], result, true);
	else if (listed)
		wanted = (struct read_ahead){ f->pos, .at_end = true };
	else if (!stats && number != __NR_lseek)
		return;
	bool seeks_end = number == __NR_lseek && (int)a->raw[2] == SEEK_END;
	bool is_database = number == __NR_pread64 && f->writable && inode_has_own_bytes(f->inode);
	wanted.attributes = stats || seeks_end || is_database;
	if (wanted.attributes && !stats && !inode_follows_host(f->inode)) /* the call needed only its size */
		inode_refresh(&cache->task->caller, f->inode);
	struct loan *loan = cache_find_loan(cache, fd);
	if (wanted.size || wanted.attributes || wanted.at_end || !loan || loan->number != f->loan)
		lend(cache, fd, f, wanted);
}

/* Closing ends locks. */
static bool may_close_late(const struct file *f, const struct lent_fd *lent)
{
	return (!f->inode->locks || lent->rights & MAY_LOG_LOCKS) && !f->owner && list_empty(&f->epoll_items);
}

static void publish_loans(struct task_cache *cache, struct fd_table *table)
{
	size_t count = 0;
	for (struct loan *loan = cache->loans; loan < cache->loans + cache->loan_count; loan++) {
		struct lent_fd *lent = &loan->lent;
		struct file *f = fd_table_peek(table, lent->fd);
		if (!f || f->loan != loan->number || !has_one_descriptor(f) || f->flags != lent->flags)
			continue;
		cache_grant_rights(cache, loan, f);
		lent->cloexec = fd_table_cloexec(table, lent->fd);
		lent->may_close = may_close_late(f, lent);
		lent->in_memory = f->inode->fs->in_memory;
		lent->pos = f->pos;
		cache->stub->lent[count] = *lent;
		cache->loans[count++] = *loan;
	}
	cache->stub->lent_count = cache->loan_count = count;
}

void cache_publish_files(struct task_cache *cache)
{
	struct task *t = cache->task;
	struct stub_cache *stub = cache->stub;
	publish_loans(cache, t->files);
	const struct file *base = cache->base_fd >= 0 ? fd_table_peek(t->files, cache->base_fd) : NULL;
	if (base && base->path.dentry)
		stub->base_scope = lookup_scope(&base->path);
	else
		cache->base_fd = -1;
	stub->base_fd = cache->base_fd;
	stub->cwd_scope = lookup_scope(&t->fs->cwd);
	stub->spare_files = cache->spare_files;

	bool borrows = cache->loan_count || cache->spare_files || cache->base_fd >= 0;
	cache->free_fds =
		borrows ? fd_table_lend(&t->caller, t->files, &cache->borrower, &cache->fd_limit) : 0;
	stub->free_fds = cache->free_fds;
	stub->fd_limit = cache->fd_limit;
}
