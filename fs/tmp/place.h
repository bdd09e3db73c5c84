/* Where the bytes of a file are kept.
 *
 * A small file is on the heap. One that is sparse or mapped needs a host file of its own. That is an unnamed
 * file on the host's disk if the file is large or may become so, and otherwise a memfd. In a file system that
 * may not use the disk it is always a memfd. A closed file may be moved on: see fs/tmp/spill.h. */
#pragma once

#include "fs/tmp/bytes.h"

enum { SMALL_FILE_MAX = 256 << 10 };

enum tmp_need {
	NEED_ANY_PLACE,
	NEED_OWN_FILE,
	NEED_LASTING_FILE, /* one that it will not have to leave if it grows */
};

/* Puts a file that is neither busy nor deferred on the heap or in its own file, ready to hold `end` bytes.
 * Those past `end` may be dropped. May drop the kernel lock. */
int tmp_place_prepare(struct tmp_bytes *b, enum tmp_need need, off_t end);

/* As tmp_bytes_store for the first `size` bytes, without the kernel lock. */
int tmp_place_copy(struct tmp_bytes *b, off_t size, int fd, off_t at);

/* Frees the old place, and records the new one. Keeps the kernel lock. */
void tmp_place_set(struct tmp_bytes *b, enum tmp_place place, int fd, off_t at, bool on_disk);

/* Returns a new, empty host file; or a negative errno. One that is not `needed` is given only while
 * descriptors are plentiful. Asking for one on the disk drops the kernel lock. */
int tmp_host_file_new(struct vfs *vfs, bool on_disk, bool needed);

/* Makes room for `end` bytes in a file that is on the heap. Keeps the kernel lock. */
int tmp_place_grow_on_heap(struct tmp_bytes *b, size_t end);
