/* The tree of files, as the rest of the kernel uses it. Each function that returns an int gives 0 or a
 * negative errno, and keeps the kernel lock unless it says otherwise. */
#pragma once

#include <linux/limits.h>
#include <sys/inotify.h>

#include "fs/mount.h"

/* NULL for ENOMEM. It knows tmpfs and overlay, and no device. Every caller points to it. */
struct vfs *vfs_new(uint64_t disk_bytes, uint64_t memory_bytes, size_t host_fd_limit);

/* Lets the overlays and tmpfs mounts of views move their files to the host's disk. */
void vfs_use_disk(struct vfs *vfs);

/* The user hears of a withheld file only if a guest asks for it, and not when the kernel loads or saves
 * files. */
void vfs_set_guest_running(struct vfs *vfs, bool running);

/* Once no guest runs: what its tasks still hold must not keep their files from being saved or settled. */
void vfs_lift_limits(struct vfs *vfs);

/* Has files give up host descriptors, if they can, until there are enough for so many tasks. */
void vfs_leave_descriptors(struct vfs *vfs, size_t tasks);

/* What /proc/sys/fs changes. */
struct vfs_settings {
	int lease_break_seconds; /* 0 for no limit */
	int pipe_bytes_max;	 /* without CAP_SYS_RESOURCE */
};

struct vfs_settings *vfs_settings(struct vfs *vfs);
uint64_t vfs_bytes_in_memory(const struct vfs *vfs); /* of file data */

/* Makes a type known to mount(2) and to views. It must outlive the vfs. */
int vfs_register_type(struct vfs *vfs, const struct fs_type *type);
/* Each gives NULL if there is no such type. */
const struct fs_type *vfs_find_type(const struct vfs *vfs, const char *name);
const char *vfs_type_name(const struct vfs *vfs, size_t index);

/* Who opens the devices from `first` to `last`. `type` is S_IFCHR or S_IFBLK. */
int vfs_register_devices(struct vfs *vfs, mode_t type, dev_t first, dev_t last, file_opener *open);

/* Whether this VIEW_COW entry now holds anything that the guest has written, made, moved or removed. */
bool vfs_view_written(const struct vfs *vfs, const struct view_entry *entry);

enum {
	AT_SEEKING_LINK = 1 << 28, /* of a directory, the caller wants to know only that it is no symlink */
	AT_REFRESHING = 1 << 29,   /* the lookup leaves the attributes of what it finds up to date */
	AT_UNMOUNTING = 1 << 30,   /* the lookup does not count as a use of the mount */
};

/* A name to look up. Everything in it is borrowed. */
struct pathname {
	struct fs_context *fs;
	struct file *dir; /* where a relative name starts; NULL for the working directory */
	const char *text;
	uint32_t flags;	  /* AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH and those above; others are ignored */
	uint32_t resolve; /* RESOLVE_ flags */
};

int vfs_lookup(struct caller *c, const struct pathname *name, struct path *out);

enum { O_UNNAMED = O_TMPFILE & ~O_DIRECTORY }; /* the bit that is O_TMPFILE's own */

/* `flags` and `mode` are open(2)'s. May sleep. */
int vfs_open(struct caller *c, const struct pathname *name, uint32_t flags, mode_t mode, struct file **out);
/* Opens what has been looked up, with the same checks. May sleep. */
int vfs_open_path(struct caller *c, const struct path *path, uint32_t flags, struct file **out);
/* For a restore: opens a file that was open once, whatever its mode is now. A host file is checked as for
 * any open. */
int vfs_reopen(struct caller *c, const struct path *path, uint32_t flags, bool holds_write,
	       struct file **out);

/* Opens for reading a regular file that the caller may run and nobody is writing. Follow it with
 * inode_deny_write for as long as the program runs. */
int vfs_open_exec(struct caller *c, const struct pathname *name, struct file **out);

int vfs_chdir(struct caller *c, const struct pathname *name);
int vfs_unlink(struct caller *c, const struct pathname *name);
/* Applies the umask. With `out`, gives a reference to the new inode: a socket's, for bind. */
int vfs_mknod(struct caller *c, const struct pathname *name, mode_t mode, dev_t rdev, struct inode **out);
/* For connect: a socket's inode that the caller may write to. Anything else is -ECONNREFUSED. */
int vfs_lookup_socket(struct caller *c, const struct pathname *name, struct inode **out);

/* Each appends the name that /proc shows to one whose root is `root` (NULL for the namespace's):
 * "/a/b", "/a/b (deleted)", "pipe:[7]", "anon_inode:[eventfd]". */
void path_print(const struct path *path, const struct path *root, struct buffer *out);
void file_print_name(const struct file *f, const struct path *root, struct buffer *out);

/* What a magic link to `f` leads to, even if it is anonymous. */
int file_to_path(const struct file *f, struct path *out);

/* The MS_ flags of its mount: MS_NOSUID for exec, MS_NOEXEC for mmap. */
static inline uint32_t file_mount_flags(const struct file *f)
{
	return f->path.mount ? f->path.mount->flags : 0;
}

/* A file in memory that no directory holds, open for reading and writing. It shows as "/NAME (deleted)",
 * and has the seal F_SEAL_SEAL. */
int vfs_open_unlinked(struct caller *c, const char *name, off_t size, struct file **out);

/* As ftruncate and fallocate. Each may sleep. */
int file_truncate(struct caller *c, struct file *f, off_t size);
int file_allocate(struct caller *c, struct file *f, int mode, off_t offset, off_t size);

/* As F_GET_SEALS and F_ADD_SEALS. The second may sleep. */
int file_get_seals(const struct file *f);
int file_add_seals(struct file *f, uint32_t seals);

/* Tells inotify of IN_ACCESS or IN_MODIFY. file_read and file_write call it once bytes have moved. */
void file_notify(const struct file *f, uint32_t event);

/* The last file_put calls it after the type's `release`, and before path_put and inode_put. May sleep. */
void vfs_file_closed(struct file *f);
