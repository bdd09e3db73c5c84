/* How a syscall handler turns a directory descriptor and a guest's string into a path. */
#pragma once

#include "fs/vfs.h"
#include "syscalls/syscalls.h"

/* A pathname, with the storage and the reference that it needs. */
struct guest_pathname {
	struct pathname name;
	char text[PATH_MAX];
};

static inline void guest_pathname_put(struct guest_pathname *p)
{
	file_put(p->name.dir);
}

/* `GUEST_PATHNAME(p);` declares one that is released when it leaves scope. */
#define GUEST_PATHNAME(p)                                                                    \
	__attribute__((cleanup(guest_pathname_put), uninitialized)) struct guest_pathname p; \
	p.name.dir = NULL

/* Copies the text, and looks up `dirfd` if the text needs it. Drops the kernel lock. */
int pathname_copy_in(struct task *t, struct guest_pathname *p, int dirfd, gaddr_t text, uint32_t at_flags);

/* The same, and then the lookup. */
int path_from_guest(struct task *t, int dirfd, gaddr_t text, uint32_t at_flags, struct path *out);

/* Where an open file is. An O_PATH one is EBADF. */
int path_from_fd(struct task *t, int fd, struct path *out);

/* For the newer calls, in which a NULL text with AT_EMPTY_PATH is an empty one. */
int path_from_guest_or_null(struct task *t, int dirfd, gaddr_t text, uint32_t at_flags, struct path *out);
