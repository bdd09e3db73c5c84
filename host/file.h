/* Reading, writing and removing the host's files, for trusted code. */
#pragma once

#include <dirent.h>
#include <unistd.h>

#include "common/types.h"

/* `AUTO_FD fd = open(...)` closes it at the end of the scope. */
static inline void close_if_open(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}
#define AUTO_FD __attribute__((cleanup(close_if_open))) int

/* The same for `AUTO_DIR dir = opendir(...)`. */
static inline void closedir_if_open(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}
#define AUTO_DIR __attribute__((cleanup(closedir_if_open))) DIR *

/* The next entry but for "." and "..", or NULL. A directory that is NULL has none. */
const struct dirent *directory_next(DIR *dir);

/* Each opens an absolute path through no symlink, or returns a negative errno. The first two give an O_PATH
 * descriptor: of that directory, and of the one that holds it. The third opens for reading, and waits for no
 * FIFO. */
int open_directory_exactly(const char *path);
int open_parent(const char *path);
int open_exactly(const char *path, int flags);

/* Closes what the caller has left open, but for the standard streams: all that would survive an exec. */
void close_inherited(void);

bool same_open_file(int a, int b);
/* An offset of -1 is the descriptor's own. Returns 0 or a negative errno. */
int write_fully(int fd, const void *data, size_t size, off_t offset);

/* The start of a small file, such as those of /proc and /sys; empty if it cannot be read. */
struct file_text {
	char text[8192];
};

/* Makes only such calls as the launcher keeps after its lockdown. */
struct file_text host_file_text(const char *directory, const char *name);

/* A file in memory that holds these bytes; or -1, with an error recorded. */
int memory_file(const void *data, size_t size);

/* Each returns false, with errno set, if it cannot. The second replaces the file in one step. */
bool host_file_write(const char *path, const char *text);
bool host_file_replace(const char *path, const char *text, mode_t mode);

/* An O_PATH descriptor for a path as seen from `root`, which no symlink leads out of; or a negative errno. */
int host_path_within(int root, const char *path);

/* Makes a directory and those above it, as far as it can. What is to be made in it shows a failure. */
void host_directories_make(const char *path, mode_t mode);

/* Removes a tree, following no symlink and entering no mount. It is no error if there is none. */
bool host_tree_remove(const char *path);
