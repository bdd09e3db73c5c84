/* Inodes, and the file systems that they belong to.
 *
 * An inode's address is its identity: it is the same under every hard link and across a copy-up.
 * Nothing here drops the kernel lock unless it says so, which makes every change to the tree atomic. */
#pragma once

#include <sys/stat.h>
#include <sys/statfs.h>

#include "common/buffer.h"
#include "fs/file.h"

struct listing;
struct vfs;

/* What chattr sets. The values are those of FS_IOC_GETFLAGS, and for the first three of statx. */
enum inode_flag {
	INODE_IMMUTABLE = 0x10,
	INODE_APPEND_ONLY = 0x20,
	INODE_NO_DUMP = 0x40,
	INODE_NO_ATIME = 0x80,
	INODE_GUARDED = INODE_IMMUTABLE | INODE_APPEND_ONLY,
};

enum { MAY_EXEC = 1, MAY_WRITE = 2, MAY_READ = 4 };

struct inode {
	int refs;
	const struct inode_ops *ops;
	struct filesystem *fs;
	void *data; /* the type's own */

	uint64_t ino;
	mode_t mode;
	uid_t uid;
	gid_t gid;
	uint32_t nlink;
	dev_t rdev;
	off_t size;
	uint64_t blocks;
	struct timespec atime, mtime, ctime, btime;

	int writers; /* files open for writing or, if negative, processes that run it */
	int shared_maps, writable_maps;
	uint16_t change_index; /* or 0: see fs/cacheable.h */
	uint32_t flags, seals;
	bool linkable;	     /* made by O_TMPFILE without O_EXCL */
	bool bindable;	     /* it can be bind-mounted, although it is in no mount namespace */
	struct list watches; /* inotify's */
	struct host_watch *host_watch;
	struct list dnotify_files, leases;
	struct wait_queue lease_waiters;
	int open_count; /* of files that were opened by name, or are being */
	uint8_t write_hint;
	struct list xattrs;
	struct list kept_link;
	struct list evicted_files; /* see fs/host/fd_eviction.h */
	bool never_evicted;
	bool from_view;	   /* see snapshot_mark_view */
	bool is_inherited; /* it stands for a host descriptor that a process was started with */
	int stream;	   /* as in struct file */
	void (*awaited)(struct caller *c); /* called in place of a read, for a snapshot that waits for one */

	/* Each is borrowed: whoever sets one holds a reference to the inode until it clears it. */
	struct pipe *pipe;
	struct file_locks *locks;
	struct socket *socket;
};

/* What a new inode is to be. */
struct inode_spec {
	mode_t mode;
	uid_t uid;
	gid_t gid;
	dev_t rdev;
	const char *target; /* of a symlink */
	bool unnamed;	    /* for O_TMPFILE: no directory is to hold it */
};

enum attr_mask {
	ATTR_MODE = 1 << 0,
	ATTR_UID = 1 << 1,
	ATTR_GID = 1 << 2,
	ATTR_SIZE = 1 << 3,
	ATTR_TIMES = 1 << 4,
};

struct attr_change {
	uint32_t mask;
	mode_t mode;
	uid_t uid;
	gid_t gid;
	off_t size;
	struct timespec times[2]; /* as utimensat takes them */
};

/* Completes an open. `f` has its inode, path and flags; on success, set its ops, data and waiters.
 * May sleep. */
typedef int file_opener(struct caller *c, struct file *f);

enum { ENTRY_START_OVER = 1 }; /* nothing has changed, but the kernel lock may have been dropped */
enum { XATTR_NOT_STORED = 1 }; /* the attribute is for the inode's own list */

/* Lists only what a kind of inode does. The VFS has checked types, permissions and flags. */
struct inode_ops {
	/* Gives a new reference to the entry of a directory, or -ENOENT. The answer is cached until
	 * `revalidate` gives -ENOENT; any other error fails only the one lookup. Without that, a hit holds
	 * for ever. `found` is NULL for a miss, which is cached only if the file system has
	 * `caches_misses`. */
	int (*lookup)(struct caller *c, struct inode *dir, const char *name, struct inode **out);
	int (*revalidate)(struct caller *c, struct inode *dir, const char *name, struct inode *found);
	/* Calls listing_add for each entry but "." and "..". */
	int (*list)(struct caller *c, struct dentry *dir, struct listing *out);

	/* Appends a symlink's text. A magic link also has `follow`, which gives new references. */
	int (*readlink)(struct caller *c, struct inode *inode, struct buffer *out);
	int (*follow)(struct caller *c, struct inode *inode, struct path *out);

	/* For what is neither a directory, a FIFO nor a device; and for any anonymous inode. */
	file_opener *open;
	/* Brings the attributes up to date, before a stat. */
	void (*refresh)(struct caller *c, struct inode *inode);
	/* In place of inode_check_mode. */
	int (*permission)(struct caller *c, struct inode *inode, int may);
	/* In place of inode_apply. May sleep if the size changes, or in a union. */
	int (*setattr)(struct caller *c, struct dentry *dentry, const struct attr_change *change);
	/* Of an inode that shows a lower layer: it is about to change, and to stop following that. */
	void (*claim)(struct dentry *dentry);
	/* Of the same: a lookup has found it, or with `passing` is about to search it. May link another
	 * dentry in its place. -ENOENT means that it has gone with the lower layer's file. */
	int (*confirm)(struct caller *c, struct dentry *dentry, bool passing);
	/* Of an inode that shows another file: appends the value of that file's extended attribute, or gives
	 * -ENODATA. With a NULL name it appends all names. Unless `exact`, the answer may be a millisecond
	 * old. */
	int (*lower_xattr)(struct inode *inode, const char *name, bool exact, struct buffer *out);
	/* Sets one in that file or, with a NULL value, removes it. It may give XATTR_NOT_STORED instead. May
	 * sleep. */
	int (*store_xattr)(struct caller *c, struct dentry *d, const char *name, const struct reader *value);
	struct inode *(*primary)(struct inode *inode); /* see inode_primary */
	/* Each may sleep. */
	int (*watch)(struct inode *inode); /* inotify is about to */
	int (*sync_dir)(struct inode *dir);
	int (*allocate)(struct caller *c, struct file *f, int mode, off_t offset, off_t size);

	/* The directory's operations on `entry`, a child of it. They keep link counts and times; the VFS
	 * updates the dentries. `remove` also serves rmdir. `link` and `rename` may give ENTRY_START_OVER. */
	int (*create)(struct caller *c, struct dentry *entry, const struct inode_spec *spec,
		      struct inode **out);
	int (*link)(struct caller *c, struct dentry *existing, struct dentry *entry);
	int (*remove)(struct caller *c, struct dentry *entry);
	int (*rename)(struct caller *c, struct dentry *from, struct dentry *to, uint32_t flags);

	/* The last reference is gone. Keeps the kernel lock, like all the others. */
	void (*release)(struct inode *inode);
};

/* Several mounts may show one host file, each by an inode of its own. One of them, which the others keep, has
 * the pipe, the socket and the futexes of all. */
static inline struct inode *inode_primary(struct inode *inode)
{
	return inode->ops->primary ? inode->ops->primary(inode) : inode;
}

/* A kind of file system. */
struct fs_type {
	const char *name;
	uint32_t magic;
	/* For mount(2): gives a new reference. `options` is never NULL. */
	int (*mount)(struct caller *c, const char *options, struct filesystem **out);
	/* Amends what statfs reports. */
	void (*statfs)(struct filesystem *fs, struct statfs *out);
	int (*remount)(struct caller *c, struct filesystem *fs, const char *options);
	int (*sync)(struct filesystem *fs); /* may sleep */
	/* Its last inode is gone. */
	void (*release)(struct filesystem *fs);
	bool user_mountable; /* in a user namespace other than the first */
};

struct filesystem {
	int refs; /* the last takes down the tree; the struct stays as long as an inode does */
	size_t inode_count, dnotify_count;
	const struct fs_type *type;
	struct vfs *vfs;
	void *data; /* the type's own */
	dev_t dev;
	struct dentry *root;
	struct user_ns *owner;
	struct list mounts, kept, watches;
	struct quota bytes, inodes; /* of what it holds in memory */
	uint64_t first_ino;
	char *options;	      /* as mountinfo shows them, or NULL */
	uint32_t super_flags; /* MS_SYNCHRONOUS, MS_DIRSYNC and MS_LAZYTIME */
	bool read_only, caches_misses;
	bool host_changes;     /* it shows files that the host may change */
	bool lookup_refreshes; /* `lookup` and `revalidate` do the work of `refresh` */
	bool in_memory;	       /* it can hold any extended attribute, chattr flags and whiteouts */
	bool uses_disk;	       /* it is in memory, but large and cold files move to the host's disk */
};

/* Each _new gives NULL for ENOMEM. A file system is complete once it has a root. */
struct filesystem *filesystem_new(struct caller *c, const struct fs_type *type);
int filesystem_set_root(struct filesystem *fs, struct inode *root);	/* takes a reference of its own */
int filesystem_set_options(struct filesystem *fs, const char *options); /* copies them; 0 or -ENOMEM */
struct filesystem *filesystem_get(struct filesystem *fs);
void filesystem_put(struct filesystem *fs);
DEFINE_AUTO(filesystem);

static inline int filesystem_sync(struct filesystem *fs)
{
	return fs->type->sync ? fs->type->sync(fs) : 0;
}

/* Owned by root, with a unique number, one link (two for a directory) and the present time. */
struct inode *inode_new(struct filesystem *fs, const struct inode_ops *ops, mode_t mode);
/* For a pipe, a socket or (with no type in `mode`) an eventfd and its kin. The caller owns it. */
struct inode *inode_new_anon(struct caller *c, mode_t mode);
struct inode *inode_get(struct inode *inode);
void inode_put(struct inode *inode);
DEFINE_AUTO(inode);

/* Keeps it in memory for as long as it has a link: it knows something that its origin does not. */
void inode_keep(struct inode *inode);
void inode_forget(struct inode *inode);

/* Each returns 0 or a negative errno. The second looks only at the mode, owners, access list and
 * capabilities. */
int inode_permission(struct caller *c, struct inode *inode, int may);
int inode_check_mode(const struct cred *cred, struct inode *inode, int may);
bool inode_owned_by(const struct inode *inode, const struct cred *cred); /* or it has CAP_FOWNER */

bool inode_keeps_setgid(const struct inode *inode, const struct cred *cred, gid_t gid);

/* The first brings the attributes up to date. The second gives them, with ids as the caller sees them. */
void inode_refresh(struct caller *c, struct inode *inode);
void inode_stat(struct caller *c, const struct inode *inode, struct stat *out);

struct timespec inode_now(void);
void inode_mark_modified(struct inode *inode); /* sets mtime and ctime */
void inode_apply(struct inode *inode, const struct attr_change *change);

/* ETXTBSY: a file is either run or written. Each success is undone by one inode_allow_write. */
int inode_deny_write(struct inode *inode);
void inode_allow_write(struct inode *inode);

static inline bool file_has_blocks(const struct file *f)
{
	return S_ISREG(f->inode->mode) || S_ISBLK(f->inode->mode);
}

/* If so, a new shared mapping may be made only if it can never be written. */
static inline bool inode_write_sealed(const struct inode *inode)
{
	return inode->seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE);
}

/* Adds an entry to a directory's listing. `mode` gives only its type. A failure is noticed later. */
void listing_add(struct listing *listing, const char *name, uint64_t ino, mode_t mode);
