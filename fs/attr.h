/* Reading and changing the attributes of files, with Linux's checks. */
#pragma once

#include "fs/vfs.h"

/* Ids are as stored, and ID_NONE leaves one alone. NULL times mean now. */
int path_chmod(struct caller *c, const struct path *path, mode_t mode);
int path_chown(struct caller *c, const struct path *path, uid_t uid, gid_t gid);
int path_set_times(struct caller *c, const struct path *path, const struct timespec times[2]);
int path_truncate(struct caller *c, const struct path *path, off_t size); /* may sleep */

/* As access(2), with the caller's present credentials. */
int path_access(struct caller *c, const struct path *path, int may);
int path_readlink(struct caller *c, const struct path *path, struct buffer *out);
void path_statfs(const struct path *path, struct statfs *out);

/* Something was read there: updates the access time as the mount's flags ask. */
void path_mark_accessed(const struct path *path);
bool path_access_changes_time(const struct path *path); /* whether it would now */

/* Before a write: clears the set-id bits that the caller may not keep. */
int file_drop_privileges(struct caller *c, struct file *f);

/* The flags of chattr, as file_getattr and file_setattr have them. Only files in memory have any. */
struct abi_file_attr {
	uint64_t flags;
	uint32_t extent_size, extent_count, project, cow_extent_size;
};

int path_get_file_attr(const struct path *path, struct abi_file_attr *out);
int path_set_file_attr(struct caller *c, const struct path *path, const struct abi_file_attr *attr);

/* The ioctls of lsattr and chattr, for files in memory. */
long attr_flags_ioctl(struct caller *c, struct file *f, uint32_t request, gaddr_t arg);
