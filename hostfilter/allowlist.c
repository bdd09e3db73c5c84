/* The allowlists of the sentry and the launcher: each call with its reason, and the forms in which it may be
 * made. The filters, --list-host-syscalls and docs/host-syscalls.md are all made from these tables and those
 * of helper_allowlists.c. */
#include "hostfilter/allowlist.h"

#include <asm/termbits.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

#include "hostfilter/allowlist_rows.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#endif

/* clang-format off */
static const struct host_call sentry_calls[] = {
	/* Threads. */
	CALL(futex, ALWAYS, "sleeping and waking, with no requeueing or priority inheritance",
	     WHEN(BITS(1, FUTEX_COMMAND, FUTEX_WAIT)),
	     WHEN(BITS(1, FUTEX_COMMAND, FUTEX_WAKE)),
	     WHEN(BITS(1, FUTEX_COMMAND, FUTEX_WAIT_BITSET))),
	CALL(clone, ALWAYS, "a thread for each guest thread; never a process or a namespace",
	     WHEN(IS(0, THREAD_FLAGS))),
	CALL(set_robust_list, ALWAYS, "libc starts a thread", ANY),
	CALL(rseq, ALWAYS, "libc starts a thread", ANY),
	CALL(rt_sigprocmask, ALWAYS, "libc starts and ends a thread", ANY),
	CALL(rt_sigreturn, ALWAYS, "a signal wakes the event loop", ANY),
	CALL(restart_syscall, ALWAYS, "the host resumes a sleep after a stop", ANY),
	CALL(sched_setaffinity, ALWAYS, "a thread leaves its processor to the guest thread that it serves", WHEN(IS(0, 0))),
	CALL(exit, ALWAYS, "a thread ends", ANY),
	CALL(exit_group, ALWAYS, "the sentry ends", ANY),

	/* Its own memory, which is never executable. */
	CALL(brk, ALWAYS, "the heap", ANY),
	CALL(mmap, ALWAYS, "the heap, thread stacks, and pages shared with stubs",
	     WHEN(WITHIN(2, PROT_READ | PROT_WRITE), WITHIN(3, MAP_PLAIN_FLAGS))),
	CALL(mprotect, ALWAYS, "thread stacks", WHEN(WITHIN(2, PROT_READ | PROT_WRITE))),
	CALL(mremap, ALWAYS, "large heap blocks grow", WHEN(WITHIN(3, MREMAP_MAYMOVE))),
	CALL(munmap, ALWAYS, "the heap and thread stacks", ANY),
	CALL(madvise, ALWAYS, "libc guards and frees thread stacks",
	     WHEN(IS(2, MADV_DONTNEED)),
	     WHEN(IS(2, MADV_GUARD_INSTALL))),

	CALL(clock_gettime, ALWAYS, "CPU clocks, which the vDSO does not serve", ANY),
	CALL(getrandom, ALWAYS, "the guest's randomness", WHEN(WITHIN(2, GRND_NONBLOCK))),

	/* Stubs. */
	CALL(ioctl, ALWAYS, "waiting for a guest thread's syscall, and resuming it; how much standard input is waiting",
	     WHEN(IS(1, FIONREAD)),
	     WHEN(IS(1, SECCOMP_IOCTL_NOTIF_RECV)),
	     WHEN(IS(1, SECCOMP_IOCTL_NOTIF_SEND)),
	     WHEN(IS(1, SECCOMP_IOCTL_NOTIF_SET_FLAGS))),
	CALL(process_vm_readv, ALWAYS, "reading guest memory", WHEN(IS(5, 0))),
	CALL(process_vm_writev, ALWAYS, "writing guest memory", WHEN(IS(5, 0))),
	CALL(tgkill, ALWAYS, "interrupting or killing a stub, and waking the event loop", ANY),
	CALL(wait4, ALWAYS, "reaping stubs", ANY),
	CALL(ptrace, FOR_PTRACE, "running guest threads, on the ptrace platform",
	     WHEN(IS(0, PTRACE_SEIZE), IS(3, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)),
	     WHEN(IS(0, PTRACE_INTERRUPT)),
	     WHEN(IS(0, PTRACE_DETACH)),
	     WHEN(IS(0, PTRACE_CONT)),
	     WHEN(IS(0, PTRACE_SYSEMU)),
	     WHEN(IS(0, PTRACE_SINGLESTEP)),
	     WHEN(IS(0, PTRACE_GETREGS)),
	     WHEN(IS(0, PTRACE_SETREGS)),
	     WHEN(IS(0, PTRACE_GETREGSET)),
	     WHEN(IS(0, PTRACE_SETREGSET)),
	     WHEN(IS(0, PTRACE_SETSIGMASK)),
	     WHEN(IS(0, PTRACE_GET_SYSCALL_INFO))),

	/* Descriptors that it was given. */
	CALL(sendmsg, ALWAYS, "messages to stubs and the launcher",
	     WHEN(WITHIN(2, MSG_DONTWAIT | MSG_NOSIGNAL))),
	CALL(recvmsg, ALWAYS, "messages from stubs and the launcher",
	     WHEN(WITHIN(2, MSG_DONTWAIT | MSG_CMSG_CLOEXEC))),
	CALL(ppoll, ALWAYS, "the event loop", ANY),
	CALL(io_uring_enter, FOR_NETWORK, "the event loop and packets, on rings that were restricted before lockdown",
	     WHEN(WITHIN(3, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG))),
	CALL(preadv2, ALWAYS, "reading files and standard input", WHEN(WITHIN(5, RWF_NOWAIT))),
	CALL(pwritev2, ALWAYS, "writing files and standard output",
	     WHEN(WITHIN(5, RWF_NOWAIT | RWF_APPEND | RWF_DSYNC | RWF_SYNC))),
	CALL(lseek, ALWAYS, "directory positions, holes, and the offset of inherited files", ANY),
	CALL(fsync, ALWAYS, "flushing an inherited or a granted file to the disk", ANY),
	CALL(close, ALWAYS, "closing descriptors", ANY),
	CALL(shutdown, FOR_NETWORK, "half-closing a stream that the launcher connected", WHEN(IS(1, SHUT_WR))),
	CALL(shutdown, FOR_NETWORK | FOR_ENGINE, "turning away the clients of a socket that was shared in a volume", WHEN(IS(1, SHUT_RD))),

	/* Granted files. Landlock would let O_TRUNC through before Linux 6.2, and an access mode of 3 in any. */
	CALL(openat, ALWAYS, "opening one name in a granted directory, never through a symlink",
	     WHEN(HAS_WITHIN(2, O_NOFOLLOW, O_READING_FLAGS)),
	     WHEN_ALSO(FOR_WRITES, HAS_WITHIN(2, O_NOFOLLOW | O_WRONLY, O_READING_FLAGS)),
	     WHEN_ALSO(FOR_WRITES, HAS_WITHIN(2, O_NOFOLLOW | O_RDWR, O_READING_FLAGS | O_CREAT | O_EXCL | O_TMPFILE), LACKS(3, SET_ID_BITS))),
	CALL(statx, ALWAYS, "attributes of granted files", WHEN(IS(2, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))),
	CALL(getdents64, ALWAYS, "listing granted directories", ANY),
	CALL(readlinkat, ALWAYS, "reading granted symlinks", ANY),
	CALL(flistxattr, ALWAYS, "the names of a granted file's extended attributes", ANY),
	CALL(fstatfs, ALWAYS, "the kind and free space of a granted file system", ANY),

	/* Writable grants. */
	CALL(mkdirat, FOR_WRITES, "making a directory", WHEN(LACKS(2, SET_ID_BITS))),
	CALL(mknodat, FOR_WRITES, "making the name of a FIFO, a socket or a whiteout, never of a device",
	     WHEN(BITS(2, S_IFMT | SET_ID_BITS, S_IFCHR), IS(3, 0)),
	     WHEN(BITS(2, S_IFMT | SET_ID_BITS, S_IFIFO)),
	     WHEN(BITS(2, S_IFMT | SET_ID_BITS, S_IFSOCK))),
	CALL(symlinkat, FOR_WRITES, "making a symlink", ANY),
	CALL(linkat, FOR_WRITES, "making a hard link", WHEN(IS(4, 0))),
	CALL(unlinkat, FOR_WRITES, "removing a file or a directory", WHEN(WITHIN(2, AT_REMOVEDIR))),
	CALL(renameat2, FOR_WRITES, "renaming", WHEN(WITHIN(4, RENAME_NOREPLACE | RENAME_EXCHANGE))),
	CALL(fchmod, FOR_WRITES, "changing a mode, and only under an engine to a set-id one",
	     WHEN(LACKS(1, SET_ID_BITS)),
	     WHEN_ALSO(FOR_ENGINE, WITHIN(1, ALLPERMS))),
	CALL(fchmodat2, FOR_WRITES, "the same, for what cannot be opened",
	     WHEN(LACKS(2, SET_ID_BITS), IS(3, AT_SYMLINK_NOFOLLOW)),
	     WHEN_ALSO(FOR_ENGINE, IS(3, AT_SYMLINK_NOFOLLOW))),
	CALL(fchownat, FOR_OWNERS, "changing an owner", WHEN(IS(4, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))),
	CALL(utimensat, FOR_WRITES, "changing times", WHEN(WITHIN(3, AT_SYMLINK_NOFOLLOW))),
	CALL(syncfs, FOR_WRITES, "flushing a whole grant to the disk", ANY),

	/* Files in memory. */
	CALL(memfd_create, ALWAYS, "memory that stubs can map", WHEN(WITHIN(1, MFD_CLOEXEC))),
	CALL(ftruncate, ALWAYS, "sizing such memory, and writable files", ANY),
	CALL(fallocate, ALWAYS, "holes in such memory, and in writable files", ANY),
	{ 0 },
};

static const struct host_call launcher_calls[] = {
	CALL(ppoll, ALWAYS, "waiting for requests, signals and the timeout", ANY),
	CALL(recvmsg, ALWAYS, "requests", ANY),
	CALL(sendmsg, ALWAYS, "replies and events", WHEN(WITHIN(2, MSG_DONTWAIT | MSG_NOSIGNAL))),
	CALL(read, ALWAYS, "signals, the stubs' figures, and the start of a program that failed to run", ANY),
	CALL(write, ALWAYS, "messages to the user", WHEN(IS(0, STDERR_FILENO))),
	CALL(pwritev2, ALWAYS, "reports and saved changes, in files that it opened before", WHEN(IS(5, 0))),
	CALL(preadv2, ALWAYS, "reading those files back", WHEN(IS(5, 0))),
	CALL(lseek, ALWAYS, "finding the holes in those files", WHEN(IS(2, SEEK_DATA)), WHEN(IS(2, SEEK_HOLE))),
	CALL(ftruncate, ALWAYS, "ending those files", ANY),
	CALL(fsync, ALWAYS, "flushing saved changes to the disk", ANY),
	CALL(getpid, ALWAYS, "telling itself from its forks, for the report of an error", ANY),
	CALL(close, ALWAYS, "closing descriptors", ANY),
	CALL(clock_gettime, ALWAYS, "the timeout, on hosts whose vDSO has no clock", ANY),
	CALL(restart_syscall, ALWAYS, "the host resumes a sleep after a stop", ANY),

	CALL(kill, ALWAYS, "ending the sandbox, and stopping it and itself for job control",
	     WHEN(IS(1, SIGKILL)),
	     WHEN(IS(1, SIGSTOP)),
	     WHEN(IS(1, SIGCONT)),
	     WHEN(IS(1, SIGTSTP)),
	     WHEN(IS(1, SIGTTIN)),
	     WHEN(IS(1, SIGTTOU))),
	CALL(ioctl, ALWAYS, "the terminal's settings, queues and foreground group; never TIOCSTI",
	     WHEN(IS(1, TCGETS2)),
	     WHEN(IS(1, TCSETS2)),
	     WHEN(IS(1, TIOCGWINSZ)),
	     WHEN(IS(1, TIOCSWINSZ)),
	     WHEN(IS(1, TIOCGPGRP)),
	     WHEN(IS(1, TIOCSPGRP)),
	     WHEN(IS(1, TIOCOUTQ)),
	     WHEN(IS(1, FIONREAD)),
	     WHEN(IS(1, TCFLSH)),
	     WHEN(IS(1, TCXONC))),
	CALL(setpgid, ALWAYS, "taking the terminal for a shell in the sandbox", WHEN(IS(0, 0))),
	CALL(pipe2, ALWAYS, "the pipe that tells the sentry of a stop", WHEN(IS(1, O_CLOEXEC))),
	CALL(fcntl, ALWAYS, "the size of that pipe", WHEN(IS(1, F_SETPIPE_SZ))),
	CALL(fcntl, ALWAYS, "range locks on granted files",
	     WHEN(IS(1, F_OFD_SETLK)),
	     WHEN(IS(1, F_OFD_GETLK))),
	CALL(flock, ALWAYS, "whole-file locks on granted files, and on a profile", WHEN(BITS(1, LOCK_NB, LOCK_NB))),
	CALL(rt_sigprocmask, ALWAYS, "stopping itself for job control", ANY),
	CALL(wait4, ALWAYS, "reaping the sandbox", ANY),
	CALL(exit_group, ALWAYS, "the launcher ends", ANY),

	CALL(inotify_init1, ALWAYS, "watching granted files for the guest", ANY),
	CALL(inotify_add_watch, ALWAYS, "watching granted files for the guest", WHEN(IS(2, WATCHED_EVENTS))),
	CALL(inotify_rm_watch, ALWAYS, "watching granted files for the guest", ANY),
	CALL(fcntl, ALWAYS, "checking a file that is to be watched, and handing over the queue",
	     WHEN(IS(1, F_GETFL)),
	     WHEN(IS(1, F_DUPFD_CLOEXEC))),

	CALL(brk, ALWAYS, "the heap", ANY),
	CALL(mmap, ALWAYS, "the heap",
	     WHEN(WITHIN(2, PROT_READ | PROT_WRITE), IS(3, MAP_PRIVATE | MAP_ANONYMOUS))),
	CALL(mremap, ALWAYS, "the heap", WHEN(WITHIN(3, MREMAP_MAYMOVE))),
	CALL(munmap, ALWAYS, "the heap", ANY),

	CALL(openat, ALWAYS, "the stubs' figures, and saying why a program failed to run", WHEN(WITHIN(2, O_READING_FLAGS | O_NOFOLLOW))),
	CALL(openat, ALWAYS, "an unnamed file on the disk, for what the guest writes to an overlay or /tmp",
	     WHEN(IS(2, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY), IS(3, S_IRUSR | S_IWUSR))),
	CALL(statx, ALWAYS, "saying why a program failed to run", ANY),
	CALL(getdents64, ALWAYS, "finding a thread of a stub", ANY),
	CALL(sched_setaffinity, ALWAYS, "binding that thread to the processors that its guest has chosen", ANY),
	CALL(readlinkat, ALWAYS, "saying why a program failed to run", ANY),

	CALL(fgetxattr, ALWAYS, "the user attributes, access lists and capabilities of granted files", ANY),
	CALL(fsetxattr, FOR_WRITES, "setting those; capabilities only under an engine", WHEN(IS(4, 0))),
	CALL(fremovexattr, FOR_WRITES, "removing them", ANY),

	CALL(openat, FOR_WRITES, "reopening or making a file that is granted alone, and drafting its next version",
	     WHEN(HAS_WITHIN(2, O_NOFOLLOW | O_RDWR, O_READING_FLAGS | O_TMPFILE | O_CREAT | O_EXCL), LACKS(3, SET_ID_BITS))),
	CALL(linkat, FOR_WRITES, "naming that draft, or a guest's file from O_TMPFILE", WHEN(IS(4, AT_SYMLINK_FOLLOW))),
	CALL(renameat2, FOR_WRITES, "putting that draft in the file's place", WHEN(IS(4, 0))),
	CALL(unlinkat, FOR_WRITES, "removing that file, or a draft that cannot be put in its place", WHEN(IS(2, 0))),

	CALL(linkat, FOR_SNAPSHOTS, "naming a snapshot", WHEN(IS(4, AT_SYMLINK_FOLLOW))),
	CALL(renameat2, FOR_SNAPSHOTS, "putting it in the last one's place", WHEN(IS(4, 0))),
	CALL(utimensat, FOR_SNAPSHOTS, "marking it as whole", WHEN(IS(1, 0), IS(3, 0))),

	CALL(socket, FOR_NETWORK, "an allowed connection, which is always TCP",
	     WHEN(IS(0, AF_INET), IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC), IS(2, 0)),
	     WHEN(IS(0, AF_INET6), IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC), IS(2, 0))),
	CALL(socket, FOR_HOST_SOCKETS, "a socket that --host-socket names, or one that containers share in a volume",
	     WHEN(IS(0, AF_UNIX), IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC), IS(2, 0)),
	     WHEN(IS(0, AF_UNIX), IS(1, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC), IS(2, 0)),
	     WHEN(IS(0, AF_UNIX), IS(1, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC), IS(2, 0))),
	CALL(socketpair, FOR_NETWORK, "a connection from the guest to the HTTP helper",
	     WHEN(IS(0, AF_UNIX), IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC))),
	CALL(setsockopt, FOR_NETWORK, "the keep-alives, timeout and reset of a connection",
	     WHEN(IS(1, SOL_SOCKET), IS(2, SO_KEEPALIVE)),
	     WHEN(IS(1, SOL_SOCKET), IS(2, SO_LINGER)),
	     WHEN(IS(1, IPPROTO_TCP), IS(2, TCP_NODELAY)),
	     WHEN(IS(1, IPPROTO_TCP), IS(2, TCP_KEEPIDLE)),
	     WHEN(IS(1, IPPROTO_TCP), IS(2, TCP_KEEPINTVL)),
	     WHEN(IS(1, IPPROTO_TCP), IS(2, TCP_KEEPCNT)),
	     WHEN(IS(1, IPPROTO_TCP), IS(2, TCP_USER_TIMEOUT))),
	CALL(connect, FOR_NETWORK, "an allowed connection", ANY),
	CALL(accept4, FOR_NETWORK, "a connection to a published port", ANY),
	CALL(bind, FOR_NETWORK | FOR_ENGINE, "publishing a pod's port in its own network namespace", ANY),
	CALL(listen, FOR_NETWORK | FOR_ENGINE, "publishing a pod's port in its own network namespace", ANY),
	{ 0 },
};

/* The launcher of a box has these besides a launcher's. */
static const struct host_call box_calls[] = {
	CALL(accept4, ALWAYS, "a client's connection", ANY),
	CALL(getsockopt, ALWAYS, "who that client is", WHEN(IS(1, SOL_SOCKET), IS(2, SO_PEERCRED))),
	CALL(socketpair, ALWAYS, "a connection to the sentry for each command and request",
	     WHEN(IS(0, AF_UNIX), IS(1, SOCK_SEQPACKET | SOCK_CLOEXEC))),
	CALL(fcntl, ALWAYS, "keeping its ends of a command's pipes from blocking", WHEN(IS(1, F_SETFL), IS(2, O_NONBLOCK))),
	CALL(memfd_create, ALWAYS, "the data of a request", WHEN(WITHIN(1, MFD_CLOEXEC))),
	CALL(madvise, ALWAYS, "giving back free heap", WHEN(IS(2, MADV_DONTNEED))),
	CALL(unlinkat, ALWAYS, "removing the box's directory", WHEN(WITHIN(2, AT_REMOVEDIR))),
	CALL(setsockopt, FOR_NETWORK, "publishing a port", WHEN(IS(1, SOL_SOCKET), IS(2, SO_REUSEADDR))),
	CALL(bind, FOR_NETWORK, "publishing a port", ANY),
	CALL(listen, FOR_NETWORK, "publishing a port", ANY),
	CALL(getsockname, FOR_NETWORK, "the number of that port", ANY),
	{ 0 },
};
/* clang-format on */

const struct host_call *const host_allowlists[ROLE_COUNT] = {
	[ROLE_SENTRY] = sentry_calls,	  [ROLE_LAUNCHER] = launcher_calls,
	[ROLE_RESOLVER] = resolver_calls, [ROLE_GUARD] = guard_calls,
	[ROLE_GIT] = git_calls,		  [ROLE_LINK_MONITOR] = link_monitor_calls,
	[ROLE_CLEANER] = cleaner_calls,	  [ROLE_HTTP] = http_calls,
	[ROLE_BOX] = box_calls,
};
