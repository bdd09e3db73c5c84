/* Open files: Linux's open file descriptions.
 *
 * Data crosses this interface in kernel buffers. The syscall layer does the copies to and from the
 * guest, so an operation keeps the kernel lock unless it sleeps or calls the host. */
#pragma once

#include <fcntl.h>
#include <poll.h>

#include "base/caller.h"
#include "common/buffer.h"

#define POLL_READABLE (POLLIN | POLLRDNORM)
#define POLL_WRITABLE (POLLOUT | POLLWRNORM)

struct file;

/* A place in the tree. Whoever stores one holds a reference to both halves. */
struct path {
	struct mount *mount;
	struct dentry *dentry;
};

/* One read or write. */
struct io {
	void *buf;
	size_t size;
	off_t pos;     /* where, in a seekable file. An appending write sets it to where the bytes went. */
	bool nonblock; /* O_NONBLOCK, RWF_NOWAIT, or a read that has already got something */
	bool append;
	bool continues; /* a write whose call has written something: a limit then only cuts it short */
};

/* The host file that holds the bytes of a mapping. `fd` is good until the kernel lock is next dropped. */
struct map_source {
	int fd;
	uint64_t id;  /* a unique_id() for that open host file, which lets a stub keep it between mappings */
	bool lasting; /* a stub may keep it, open and mapped, for later programs */
};

/* Lists only what a kind of file does; the file_ wrappers supply Linux's defaults. Any operation but
 * `poll` may sleep. An interrupted one returns its progress or, with none, -ERESTARTSYS. */
struct file_ops {
	ssize_t (*read)(struct caller *c, struct file *f, struct io *io);
	ssize_t (*write)(struct caller *c, struct file *f, struct io *io);

	/* Of a stream that is no pipe of this kernel's, for splice: a read that leaves the bytes to be read
	 * again. */
	ssize_t (*peek)(struct caller *c, struct file *f, struct io *io);
	/* The POLL bits that hold now. Keeps the kernel lock. A change wakes f->waiters. */
	uint32_t (*poll)(struct caller *c, struct file *f);
	long (*ioctl)(struct caller *c, struct file *f, uint32_t request, gaddr_t arg);
	off_t (*seek)(struct caller *c, struct file *f, off_t offset, int whence);
	/* `may_write`: the mapping is shared, and could ever be made writable. */
	int (*map)(struct caller *c, struct file *f, bool may_write, struct map_source *out);
	int (*sync)(struct caller *c, struct file *f, bool data_only);
	/* The commands that belong to a type: F_GETPIPE_SZ and F_SETPIPE_SZ. */
	long (*fcntl)(struct caller *c, struct file *f, int command, uint64_t arg);
	/* Appends the type's own lines of /proc/PID/fdinfo/N. */
	void (*describe)(struct caller *c, struct file *f, struct buffer *out);
	/* The last reference is gone. */
	void (*release)(struct file *f);
	const char *anon_name;	  /* "[eventfd]", for a file with no path */
	uint32_t one_time_events; /* the POLL bits that `poll` gives only once for each change */
	bool seekable;		  /* reads and writes happen at f->pos, and pread works */
	bool own_offset;	  /* but the type keeps the offset, and gets a `pos` of -1 for it */
	bool write_syncs;	  /* `write` honours O_SYNC and O_DSYNC itself */
	bool ignores_writes;	  /* `write` gets no buffer, so the guest's is never read */
};

/* Who holds locks: a descriptor table for POSIX's, an open file for the others. Zeroed, it is ready. */
struct lock_owner {
	struct list waits; /* its blocked requests */
};

/* Who is told by a signal when a file is ready: see sentry/sigio.h. */
struct file_owner {
	struct wait_entry entry; /* on the file's waiters */
	struct pid *pid;
	struct cred *cred; /* of whoever named the pid */
	int type;	   /* F_OWNER_ */
	int signo, fd;
	void (*tell)(const struct file *f); /* of a lease that must go, or a change in a directory */
};

/* A task whose stub may be making calls on a file by itself. Whoever looks the file up first calls `recall`,
 * which keeps the kernel lock, brings the file up to date and clears its `borrower`. */
struct file_borrower {
	void (*recall)(struct file_borrower *borrower);
};

struct file {
	int refs;
	int mapping_refs; /* those of them that mappings hold */
	const struct file_ops *ops;
	void *data;	     /* the type's own */
	struct path path;    /* zeroed for an anonymous file */
	struct inode *inode; /* never NULL */
	struct cred *opener;
	uint32_t flags; /* O_ flags, as F_GETFL shows them */
	bool readable, writable;
	bool datagram;		  /* a read or a write is one message, even an empty one: it is never split */
	bool opened, holds_write; /* by the VFS, which undoes each in vfs_file_closed */
	off_t pos;
	struct mutex pos_lock;
	/* NULL if it is always ready. Lives as long as the file. Name the events when waking it:
	 * edge-triggered epoll and SIGIO go by them, and POLLPRI on a socket sends SIGURG. */
	struct wait_queue *waiters;
	struct list epoll_items;
	struct lock_owner locks;
	struct file_owner *owner;
	struct file_borrower *borrower; /* or NULL */
	struct lease *lease;
	uint64_t rank; /* see syscalls/kcmp.c */
	struct list dnotify_link;
	uint32_t dnotify_mask;
	int stream; /* 1 more than its number among those that the container's first process got; or 0 */
	uint32_t landlock_denied;     /* the rights that its opener lacked: see fs/landlock.h */
	bool created;		      /* by the open that made this */
	uint64_t loan, last_read_end; /* these three are for sentry/cache */
	unsigned unused_read_aheads;
	struct {
		uint64_t host_ino; /* 0 unless it can be evicted */
		struct list link;
		int users;
		bool evicted;
	} eviction; /* see fs/host/fd_eviction.h */
};

/* Takes its own references to the inode, and to the path if there is one. NULL means ENOMEM. */
struct file *file_new(struct caller *c, const struct file_ops *ops, struct inode *inode,
		      const struct path *path, uint32_t flags);
/* The same, for a file with no name and an inode of its own with this type and mode. */
struct file *file_new_anon(struct caller *c, const struct file_ops *ops, mode_t mode, uint32_t flags);
struct file *file_get(struct file *f);
void file_put(struct file *f); /* the last may drop the kernel lock */
DEFINE_AUTO(file);

static inline void file_recall(const struct file *f)
{
	if (f && f->borrower)
		f->borrower->recall(f->borrower);
}

/* Each checks the access mode. `pos` is -1 for the file's own offset, which then advances. */
ssize_t file_read(struct caller *c, struct file *f, void *buf, size_t size, off_t pos);
ssize_t file_write(struct caller *c, struct file *f, const void *buf, size_t size, off_t pos);
uint32_t file_poll(struct caller *c, struct file *f);
uint32_t file_poll_for(struct caller *c, struct file *f,
		       uint32_t want); /* for a guest that waits for these */
int file_map(struct caller *c, struct file *f, bool may_write, struct map_source *out);
int file_sync(struct caller *c, struct file *f, bool data_only);
off_t file_seek(struct caller *c, struct file *f, off_t offset, int whence);
long file_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg);

/* One step of a longer transfer, which holds WITH_OFFSET throughout. Neither checks the access mode.
 * Each advances io->pos or, if that is -1, the file's offset. */
ssize_t file_read_io(struct caller *c, struct file *f, struct io *io);
ssize_t file_write_io(struct caller *c, struct file *f, struct io *io);

/* An io at `pos`, with the file's own O_NONBLOCK and O_APPEND. */
static inline struct io io_for(const struct file *f, const void *buf, size_t size, off_t pos)
{
	return (struct io){ (void *)buf, size, pos, f->flags & O_NONBLOCK, f->flags & O_APPEND };
}

/* Holds the file's offset to the end of the scope, if a transfer at `pos` uses it. */
#define WITH_OFFSET(f, pos)                               \
	__attribute__((unused)) AUTO(mutex) held_offset = \
		(pos) < 0 && (f)->ops->seekable ? mutex_lock(&(f)->pos_lock) : NULL

/* For the types. */

/* One sleep of a read or write that cannot go on yet. Returns 0, -EAGAIN or -ERESTARTSYS. */
int io_wait(struct caller *c, struct wait_queue *q, bool nonblock);

/* The default for a seekable file: Linux's generic_file_llseek, which knows of no holes. */
off_t file_seek_by_size(struct caller *c, struct file *f, off_t offset, int whence);
off_t file_seek_nowhere(struct caller *c, struct file *f, off_t offset, int whence); /* always gives 0 */
void file_free_data(struct file *f);

/* Whether a wake-up that names `events` can matter to one who waits for `want`. */
bool poll_concerns(uint32_t events, uint32_t want);
