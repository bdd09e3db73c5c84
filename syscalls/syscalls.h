/* What a handler needs, and the table that names the handlers.
 *
 * Handlers are thin: decode, copy in once, call the subsystem, copy out. They run under the kernel lock
 * and return the result or a negative errno. */
#pragma once

#include "common/syscalls.h"
#include "sentry/task.h"

static inline int arg_int(const struct sysargs *a, int index)
{
	return (int)a->raw[index];
}

static inline uint32_t arg_uint(const struct sysargs *a, int index)
{
	return (uint32_t)a->raw[index];
}

static inline int64_t arg_long(const struct sysargs *a, int index)
{
	return (int64_t)a->raw[index];
}

static inline uint64_t arg_ulong(const struct sysargs *a, int index)
{
	return a->raw[index];
}

static inline gaddr_t arg_addr(const struct sysargs *a, int index)
{
	return gaddr(a->raw[index]);
}

static inline int copy_int_out(struct task *t, gaddr_t to, int value)
{
	return copy_out(t, to, &value, sizeof value);
}

/* Copies a struct that later versions of Linux may extend: what the guest leaves out is zero, and what it
 * adds must be. Returns 0, -EINVAL if it is smaller than `least`, -E2BIG or -EFAULT. */
int copy_struct_in(struct task *t, void *to, size_t size, size_t least, gaddr_t from, size_t guest_size);

/* A timespec that is a length of time; and one that is a time on `clock`. NULL gives FOREVER. Each returns
 * 0, -EFAULT or -EINVAL. */
int copy_timeout_in(struct task *t, uint64_t *ns, gaddr_t from);
int copy_deadline_in(struct task *t, uint64_t *deadline, clockid_t clock, gaddr_t from);

/* How the tracer shows an argument. An _OUT one is read after the call; a buffer's or array's length is
 * the next argument. */
enum arg_kind {
	A_END,
	A_INT,
	A_LONG,
	A_SIZE,
	A_HEX,
	A_ADDR,
	A_MODE,
	A_FD,
	A_DIRFD,
	A_PATH, /* any string */
	A_ARGV,
	A_ENVP,
	A_BUF_IN,
	A_BUF_OUT,
	A_IOV_IN,
	A_IOV_OUT,
	A_INT_OUT,
	A_FD_PAIR_OUT,
	A_OPEN_FLAGS,
	A_AT_FLAGS,
	A_ACCESS_MODE,
	A_WHENCE,
	A_FCNTL,
	A_IOCTL,
	A_STAT_OUT,
	A_POLLFDS,
	A_PROT,
	A_MAP_FLAGS,
	A_ADVICE,
	A_CLONE_FLAGS,
	A_WAIT_STATUS_OUT,
	A_SIGNAL,
	A_SIGHOW,
	A_SIGSET_IN,
	A_SIGSET_OUT,
	A_FUTEX_OP,
	A_CLOCK,
	A_TIMESPEC_IN,
	A_TIMESPEC_OUT,
	A_RLIMIT, /* an RLIMIT_ resource */
	A_PRCTL,
	A_FAMILY,
	A_SOCKET_TYPE,
	A_SOCKADDR_IN,
};

struct syscall_handler {
	long (*run)(struct task *t, const struct sysargs *a); /* or NULL */
	uint8_t args[6];
};

extern const struct syscall_handler syscall_handlers[SYSCALL_COUNT];

/* The one point that every call passes. It is the kernel's `dispatch`. */
long syscall_dispatch(struct task *t, uint64_t number, const struct sysargs *a);

#define FULL(number, name, ...) long sys_##name(struct task *t, const struct sysargs *a);
#define PARTIAL FULL
#define REFUSED FULL
#define NONE(number, name, note)
#include "common/syscalls.def"
#undef FULL
#undef PARTIAL
#undef REFUSED
#undef NONE
