/* /proc/locks: lists the flock, POSIX and OFD locks on open files. */
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "fs/lock.h"
#include "sentry/procfs/procfs.h"

/* Appends a pointer to each locked inode that a descriptor leads to, with repeats. */
static void find_locked(const struct kernel *k, struct buffer *inodes)
{
	list_for_each(t, &k->tasks, struct task, kernel_link) {
		if (!t->files || (t != t->process->leader && t->files == t->process->leader->files))
			continue;
		for (int fd = -1; (fd = fd_table_next(t->files, fd + 1)) >= 0;) {
			const void *inode = fd_table_peek(t->files, fd)->inode;
			if (lock_next(inode, NULL))
				buffer_append(inodes, &inode, sizeof inode);
		}
	}
}

static int compare_pointers(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(void *));
}

static void print_lock(size_t number, const struct inode *inode, const struct lock *lock, pid_t pid,
		       struct buffer *out)
{
	static const char *const kinds[] = {
		[LOCK_KIND_POSIX] = "POSIX", [LOCK_KIND_OFD] = "OFDLCK", [LOCK_KIND_FLOCK] = "FLOCK"
	};
	buffer_printf(out, "%zu: %-6s ADVISORY  %s %d %02x:%02x:%lu %ld ", number, kinds[lock->kind],
		      lock->type == F_WRLCK ? "WRITE" : "READ", pid, major(inode->fs->dev),
		      minor(inode->fs->dev), inode->ino, lock->first);
	if (lock->last == INT64_MAX)
		buffer_printf(out, "EOF\n");
	else
		buffer_printf(out, "%ld\n", lock->last);
}

static pid_t holder_nr(const struct pseudo *p, const struct lock *lock)
{
	return lock->kind == LOCK_KIND_OFD ? -1 : pid_nr(lock->pid, shown_ns(p));
}

void locks_print_held(const struct pseudo *p, struct file *f, struct buffer *out)
{
	const struct lock_owner *process = fd_table_lock_owner(((const struct task *)p->subject)->files);
	size_t number = 0;
	for (const struct lock *lock = NULL; (lock = lock_next(f->inode, lock));) {
		if (lock->owner != &f->locks && lock->owner != process)
			continue;
		buffer_printf(out, "lock:\t");
		print_lock(++number, f->inode, lock, holder_nr(p, lock), out);
	}
}

int locks_show(const struct pseudo *p, struct buffer *out)
{
	AUTO_BUFFER found = { 0 };
	find_locked(kernel_of(p), &found);
	if (found.failed || !found.size)
		return found.failed ? -ENOMEM : 0;
	const struct inode **inodes = (const struct inode **)found.data;
	size_t count = found.size / sizeof(void *), number = 0;
	qsort(inodes, count, sizeof(void *), compare_pointers);
	for (size_t i = 0; i < count; i++) {
		if (i && inodes[i] == inodes[i - 1])
			continue;
		for (const struct lock *lock = NULL; (lock = lock_next(inodes[i], lock));) {
			pid_t pid = holder_nr(p, lock);
			if (pid)
				print_lock(++number, inodes[i], lock, pid, out);
		}
	}
	return 0;
}
