/* The only door to the host: one wrapper for each host syscall that the locked-down sentry makes.
 * Each returns the result or a negative errno, and none touches the kernel lock. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static inline long host_result(long value)
{
	return value == -1 ? -errno : value;
}

#define HOST(name, ...) host_result(syscall(SYS_##name, __VA_ARGS__))

/* Threads, processes and memory. */

static inline int host_futex(void *word, int op, uint32_t value, const struct timespec *timeout)
{
	return HOST(futex, word, (long)op, (long)value, timeout, NULL, -1L /* every bit of a bitset */);
}

static inline int host_sched_setaffinity(const cpu_set_t *cpus)
{
	return HOST(sched_setaffinity, 0L, sizeof *cpus, cpus);
}

static inline int host_tgkill(pid_t pid, pid_t tid, int signo)
{
	return HOST(tgkill, (long)pid, (long)tid, (long)signo);
}

static inline pid_t host_wait4(pid_t pid, int *status, int options, void *usage)
{
	return HOST(wait4, (long)pid, status, (long)options, usage);
}

static inline long host_ptrace(int request, pid_t tid, uint64_t addr, const void *data)
{
	return HOST(ptrace, (long)request, (long)tid, addr, data);
}

static inline ssize_t host_process_vm_copy(pid_t pid, bool writing, struct iovec local,
					   const struct iovec *remote, size_t count)
{
	return writing ? HOST(process_vm_writev, (long)pid, &local, 1L, remote, count, 0L)
		       : HOST(process_vm_readv, (long)pid, &local, 1L, remote, count, 0L);
}

static inline int host_clock_gettime(clockid_t clock, struct timespec *now)
{
	return host_result(clock_gettime(clock, now)); /* libc knows the way through the vDSO */
}

static inline ssize_t host_getrandom(void *buf, size_t size)
{
	return HOST(getrandom, buf, size, 0L);
}

/* Descriptors. */

static inline int host_close(int fd)
{
	return HOST(close, (long)fd);
}

static inline int host_ioctl(int fd, unsigned long request, void *arg)
{
	return HOST(ioctl, (long)fd, request, arg);
}

static inline int host_ppoll(struct pollfd *fds, size_t count, struct timespec *timeout, const uint64_t *mask)
{
	return HOST(ppoll, fds, count, timeout, mask, sizeof *mask);
}

static inline ssize_t host_sendmsg(int fd, const struct msghdr *message, int flags)
{
	return HOST(sendmsg, (long)fd, message, (long)flags);
}

static inline ssize_t host_recvmsg(int fd, struct msghdr *message, int flags)
{
	return HOST(recvmsg, (long)fd, message, (long)flags);
}

static inline int host_shutdown_sending(int fd)
{
	return HOST(shutdown, (long)fd, (long)SHUT_WR);
}

/* An offset of -1 means the descriptor's own. */
static inline ssize_t host_pread(int fd, void *buf, size_t size, off_t offset, int rw_flags)
{
	return HOST(preadv2, (long)fd, &(struct iovec){ buf, size }, 1L, offset, 0L, (long)rw_flags);
}

static inline ssize_t host_pwrite(int fd, const void *buf, size_t size, off_t offset, int rw_flags)
{
	return HOST(pwritev2, (long)fd, &(struct iovec){ (void *)buf, size }, 1L, offset, 0L, (long)rw_flags);
}

static inline ssize_t host_writev(int fd, const struct iovec *pieces, size_t count)
{
	return HOST(pwritev2, (long)fd, pieces, count, -1L, 0L, 0L);
}

static inline off_t host_lseek(int fd, off_t offset, int whence)
{
	return HOST(lseek, (long)fd, offset, (long)whence);
}

/* Files. */

static inline int host_memfd_create(const char *name)
{
	return HOST(memfd_create, name, 0L);
}

static inline int host_ftruncate(int fd, off_t size)
{
	return HOST(ftruncate, (long)fd, size);
}

static inline int host_fallocate(int fd, int mode, off_t offset, off_t size)
{
	return HOST(fallocate, (long)fd, (long)mode, offset, size);
}

/* Never follows a symlink: `name` is one component. */
static inline int host_openat(int dir, const char *name, int flags, mode_t mode)
{
	return HOST(openat, (long)dir, name, (long)(flags | O_NOFOLLOW | O_NOCTTY), (long)mode);
}

/* Never follows a symlink. An empty name means `dir` itself. */
static inline int host_statx(int dir, const char *name, struct statx *out)
{
	return HOST(statx, (long)dir, name, (long)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH),
		    (long)(STATX_BASIC_STATS | STATX_BTIME), out);
}

static inline int host_fstatfs(int fd, struct statfs *out)
{
	return HOST(fstatfs, (long)fd, out);
}

static inline ssize_t host_getdents64(int fd, void *buf, size_t size)
{
	return HOST(getdents64, (long)fd, buf, size);
}

static inline ssize_t host_readlinkat(int dir, const char *name, char *buf, size_t size)
{
	return HOST(readlinkat, (long)dir, name, buf, size);
}

static inline ssize_t host_flistxattr(int fd, char *names, size_t size)
{
	return HOST(flistxattr, (long)fd, names, size);
}

/* Only with a writable grant. None follows a symlink, and each name is one component. */

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

static inline int host_mkdirat(int dir, const char *name, mode_t mode)
{
	return HOST(mkdirat, (long)dir, name, (long)mode);
}

static inline int host_mknodat(int dir, const char *name, mode_t mode)
{
	return HOST(mknodat, (long)dir, name, (long)mode, 0L);
}

static inline int host_symlinkat(const char *target, int dir, const char *name)
{
	return HOST(symlinkat, target, (long)dir, name);
}

static inline int host_linkat(int old_dir, const char *old_name, int dir, const char *name)
{
	return HOST(linkat, (long)old_dir, old_name, (long)dir, name, 0L);
}

static inline int host_unlinkat(int dir, const char *name, int flags)
{
	return HOST(unlinkat, (long)dir, name, (long)flags);
}

static inline int host_renameat2(int old_dir, const char *old_name, int dir, const char *name, int flags)
{
	return HOST(renameat2, (long)old_dir, old_name, (long)dir, name, (long)flags);
}

static inline int host_fchmod(int fd, mode_t mode)
{
	return HOST(fchmod, (long)fd, (long)mode);
}

static inline int host_fchmodat2(int dir, const char *name, mode_t mode)
{
	return HOST(fchmodat2, (long)dir, name, (long)mode, (long)AT_SYMLINK_NOFOLLOW);
}

/* Only under an engine. An empty name means `dir` itself. */
static inline int host_fchownat(int dir, const char *name, uid_t uid, gid_t gid)
{
	return HOST(fchownat, (long)dir, name, (long)uid, (long)gid,
		    (long)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
}

/* A NULL name means `dir` itself. */
static inline int host_utimensat(int dir, const char *name, const struct timespec times[2])
{
	return HOST(utimensat, (long)dir, name, times, name ? (long)AT_SYMLINK_NOFOLLOW : 0L);
}

static inline int host_syncfs(int fd)
{
	return HOST(syncfs, (long)fd);
}

static inline int host_fsync(int fd)
{
	return HOST(fsync, (long)fd);
}
