/* Descriptor tables: an array of files, and a bitmap that finds the lowest free number. */
#include "fs/fd_table.h"

#include <sys/resource.h>

#include "common/heap.h"
#include "fs/lock.h"

enum { GROUP_SIZE = 64 };

struct fd_group {
	uint64_t taken; /* open or reserved */
	uint64_t cloexec;
	struct file *files[GROUP_SIZE];
};

struct fd_table {
	int refs;
	int group_count;
	int first_with_room; /* no earlier group has a free number */
	struct fd_group *groups;
	struct lock_owner locks;
	struct fd_borrower *borrower; /* or NULL */
	uint64_t rank;		      /* see syscalls/kcmp.c */
};

static void recall(const struct fd_table *table)
{
	if (table->borrower)
		table->borrower->recall(table->borrower);
}

static struct fd_group *group_of(const struct fd_table *table, int fd)
{
	return &table->groups[fd / GROUP_SIZE];
}

static uint64_t bit_of(int fd)
{
	return 1ULL << (fd % GROUP_SIZE);
}

int fd_table_size(const struct fd_table *table)
{
	return table->group_count * GROUP_SIZE;
}

struct file *fd_table_peek(const struct fd_table *table, int fd)
{
	recall(table);
	struct file *f =
		fd >= 0 && fd < fd_table_size(table) ? group_of(table, fd)->files[fd % GROUP_SIZE] : NULL;
	file_recall(f);
	return f;
}

static int make_room(struct fd_table *table, int fd)
{
	if (fd < fd_table_size(table))
		return 0;
	int count = MAX(table->group_count, 1);
	while (count * GROUP_SIZE <= fd)
		count *= 2;
	struct fd_group *groups = krealloc(table->groups, count * sizeof *groups);
	if (!groups)
		return -ENOMEM;
	memset(groups + table->group_count, 0, (count - table->group_count) * sizeof *groups);
	table->groups = groups;
	table->group_count = count;
	return 0;
}

struct fd_table *fd_table_new(void)
{
	AUTO_FREE struct fd_table *table = kalloc(sizeof *table);
	if (!table || make_room(table, 0))
		return NULL;
	table->refs = 1;
	return steal(table);
}

struct fd_table *fd_table_copy(const struct fd_table *from)
{
	struct fd_table *table = fd_table_new();
	for (int fd = -1; table && (fd = fd_table_next(from, fd + 1)) >= 0;) {
		if (make_room(table, fd)) {
			fd_table_put(table);
			return NULL;
		}
		fd_table_fill(table, fd, fd_table_peek(from, fd), fd_table_cloexec(from, fd));
	}
	return table;
}

uint64_t *fd_table_rank(struct fd_table *table)
{
	return &table->rank;
}

struct fd_table *fd_table_get(struct fd_table *table)
{
	table->refs++;
	return table;
}

void fd_table_put(struct fd_table *table)
{
	if (!table || --table->refs)
		return;
	for (int fd = -1; (fd = fd_table_next(table, fd + 1)) >= 0;)
		fd_table_close(table, fd);
	kfree(table->groups);
	kfree(table);
}

bool fd_table_shared(const struct fd_table *table)
{
	return table->refs > 1;
}

void fd_table_close_on_exec(struct fd_table *table)
{
	for (int fd = -1; (fd = fd_table_next(table, fd + 1)) >= 0;)
		if (fd_table_cloexec(table, fd))
			fd_table_close(table, fd);
}

struct file *fd_table_lookup_raw(const struct fd_table *table, int fd)
{
	struct file *f = fd_table_peek(table, fd);
	return f ? file_get(f) : NULL;
}

struct file *fd_table_lookup(const struct fd_table *table, int fd)
{
	struct file *f = fd_table_peek(table, fd);
	return f && !(f->flags & O_PATH) ? file_get(f) : NULL;
}

int fd_limit(struct caller *c)
{
	return (int)MIN(c->ops->rlimit(c, RLIMIT_NOFILE), FD_COUNT_MAX);
}

static int lowest_free(struct fd_table *table, int lowest)
{
	while (table->first_with_room < table->group_count && !~table->groups[table->first_with_room].taken)
		table->first_with_room++;
	int fd = MAX(lowest, table->first_with_room * GROUP_SIZE);
	for (; fd < fd_table_size(table); fd = align_up(fd + 1, GROUP_SIZE)) {
		uint64_t vacant = ~group_of(table, fd)->taken >> (fd % GROUP_SIZE);
		if (vacant)
			return fd + __builtin_ctzll(vacant);
	}
	return fd;
}

int fd_table_reserve(struct caller *c, struct fd_table *table, int lowest)
{
	recall(table);
	int fd = lowest_free(table, lowest);
	if (fd >= fd_limit(c))
		return -EMFILE;
	if (make_room(table, fd))
		return -ENOMEM;
	group_of(table, fd)->taken |= bit_of(fd);
	return fd;
}

void fd_table_set_cloexec(struct fd_table *table, int fd, bool cloexec)
{
	struct fd_group *group = group_of(table, fd);
	group->cloexec = cloexec ? group->cloexec | bit_of(fd) : group->cloexec & ~bit_of(fd);
}

void fd_table_fill(struct fd_table *table, int fd, struct file *f, bool cloexec)
{
	recall(table);
	struct fd_group *group = group_of(table, fd);
	group->files[fd % GROUP_SIZE] = f ? file_get(f) : NULL;
	fd_table_set_cloexec(table, fd, f && cloexec);
	if (f) {
		group->taken |= bit_of(fd);
	} else {
		group->taken &= ~bit_of(fd);
		table->first_with_room = MIN(table->first_with_room, fd / GROUP_SIZE);
	}
}

int fd_table_install(struct caller *c, struct fd_table *table, struct file *f, bool cloexec)
{
	int fd = fd_table_reserve(c, table, 0);
	if (fd >= 0)
		fd_table_fill(table, fd, f, cloexec);
	return fd;
}

int fd_table_install_pair(struct caller *c, struct fd_table *table, gaddr_t addr, struct file *first,
			  struct file *second, bool cloexec)
{
	int fds[2] = { fd_table_reserve(c, table, 0) };
	if (fds[0] < 0)
		return fds[0];
	fds[1] = fd_table_reserve(c, table, 0);
	int err = fds[1] < 0 ? fds[1] : caller_copy_out(c, addr, fds, sizeof fds);
	fd_table_fill(table, fds[0], err ? NULL : first, cloexec);
	if (fds[1] >= 0)
		fd_table_fill(table, fds[1], err ? NULL : second, cloexec);
	return err;
}

/* Closing any descriptor of a file ends all of the table's POSIX locks on it. */
static void replace(struct fd_table *table, int fd, struct file *f, bool cloexec)
{
	AUTO(file) old = fd_table_peek(table, fd);
	fd_table_fill(table, fd, f, cloexec);
	if (old && !(old->flags & O_PATH))
		locks_release(old->inode, &table->locks);
}

int fd_table_install_at(struct caller *c, struct fd_table *table, int fd, struct file *f, bool cloexec)
{
	if (fd < 0 || fd >= fd_limit(c))
		return -EBADF;
	recall(table);
	if (make_room(table, fd))
		return -ENOMEM;
	if (group_of(table, fd)->taken & bit_of(fd) && !fd_table_peek(table, fd))
		return -EBUSY; /* another thread is opening it */
	replace(table, fd, f, cloexec);
	return fd;
}

int fd_table_close(struct fd_table *table, int fd)
{
	if (!fd_table_peek(table, fd))
		return -EBADF;
	replace(table, fd, NULL, false);
	return 0;
}

int fd_table_next(const struct fd_table *table, int lowest)
{
	for (int fd = MAX(lowest, 0); fd < fd_table_size(table);) {
		if (fd_table_peek(table, fd))
			return fd;
		fd = group_of(table, fd)->taken >> (fd % GROUP_SIZE) ? fd + 1 : align_up(fd + 1, GROUP_SIZE);
	}
	return -1;
}

bool fd_table_cloexec(const struct fd_table *table, int fd)
{
	return fd_table_peek(table, fd) && group_of(table, fd)->cloexec & bit_of(fd);
}

uint64_t fd_table_lend(struct caller *c, struct fd_table *table, struct fd_borrower *borrower, int *limit)
{
	recall(table);
	table->borrower = borrower;
	*limit = MIN(fd_limit(c), GROUP_SIZE);
	return ~table->groups[0].taken & (*limit == GROUP_SIZE ? UINT64_MAX : bit_of(*limit) - 1);
}

void fd_table_return(struct fd_table *table, const struct fd_borrower *borrower)
{
	if (table->borrower == borrower)
		table->borrower = NULL;
}

struct lock_owner *fd_table_lock_owner(struct fd_table *table)
{
	return &table->locks;
}

int fd_table_put_back(struct fd_table *table, int fd, struct file *f, bool cloexec)
{
	int err = fd_table_peek(table, fd) ? -EEXIST : make_room(table, fd);
	if (!err)
		fd_table_fill(table, fd, f, cloexec);
	return err;
}
