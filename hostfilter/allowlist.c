/* The allowlists: each call with its reason, and the forms in which it may be made. The filters,
 * --list-host-syscalls and docs/host-syscalls.md are all made from these tables. */
#include "hostfilter/allowlist.h"

#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/if_packet.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "hostfilter/host.h"

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#endif
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* clang-format off */
#define CALL(name, features, reason, ...) { #name, SYS_##name, features, reason, (const struct host_form[]){ __VA_ARGS__, { 0 } } }
#define ALWAYS 0
#define ANY { .text = "" }
#define WHEN(...) { #__VA_ARGS__, ALWAYS, { __VA_ARGS__ } }
#define WHEN_ALSO(features, ...) { #__VA_ARGS__, features, { __VA_ARGS__ } }

/* The host ignores the upper half of every argument that is checked here. */
#define BITS(argument, mask, value) { argument, (uint32_t)(mask), (uint32_t)(value) }
#define IS(argument, value) BITS(argument, ~0U, value)
#define LACKS(argument, bits) BITS(argument, bits, 0)
#define WITHIN(argument, bits) LACKS(argument, ~(bits))
#define HAS_WITHIN(argument, required, bits) BITS(argument, ~(bits), required)

#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
		      CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)
#define FUTEX_COMMAND ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)
#define MAP_PLAIN_FLAGS (MAP_SHARED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE | MAP_STACK | \
			 MAP_POPULATE)
#define O_READING_FLAGS (O_PATH | O_DIRECTORY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)
#define SOCK_TYPE ~(SOCK_NONBLOCK | SOCK_CLOEXEC)
#define SET_ID_BITS (S_ISUID | S_ISGID)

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
	CALL(socket, FOR_HOST_SOCKETS, "a connection to a socket that --host-socket names",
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

/* What libc does to read /etc/hosts and to ask a name server. */
static const struct host_call resolver_calls[] = {
	CALL(futex, FOR_NETWORK, "a thread for each name", ANY),
	CALL(clone, FOR_NETWORK, "a thread for each name", WHEN(IS(0, THREAD_FLAGS))),
	CALL(set_robust_list, FOR_NETWORK, "libc starts a thread", ANY),
	CALL(rseq, FOR_NETWORK, "libc starts a thread", ANY),
	CALL(rt_sigaction, FOR_NETWORK, "libc starts its first thread", ANY),
	CALL(rt_sigprocmask, FOR_NETWORK, "libc starts and ends a thread", ANY),
	CALL(restart_syscall, FOR_NETWORK, "the host resumes a sleep after a stop", ANY),
	CALL(exit, FOR_NETWORK, "a thread ends", ANY),
	CALL(exit_group, FOR_NETWORK, "the resolver ends", ANY),

	CALL(brk, FOR_NETWORK, "the heap", ANY),
	CALL(mmap, FOR_NETWORK, "the heap and thread stacks", WHEN(WITHIN(2, PROT_READ | PROT_WRITE))),
	CALL(mprotect, FOR_NETWORK, "thread stacks", WHEN(WITHIN(2, PROT_READ | PROT_WRITE))),
	CALL(mremap, FOR_NETWORK, "the heap", WHEN(WITHIN(3, MREMAP_MAYMOVE))),
	CALL(munmap, FOR_NETWORK, "the heap and thread stacks", ANY),
	CALL(madvise, FOR_NETWORK, "libc guards and frees thread stacks",
	     WHEN(IS(2, MADV_DONTNEED)),
	     WHEN(IS(2, MADV_GUARD_INSTALL))),

	CALL(openat, FOR_NETWORK, "reading the host's resolver settings", WHEN(WITHIN(2, O_READING_FLAGS))),
	CALL(newfstatat, FOR_NETWORK, "noticing that those have changed", ANY),
	CALL(fstat, FOR_NETWORK, "noticing that those have changed", ANY),
	CALL(read, FOR_NETWORK, "settings, and DNS over TCP", ANY),
	CALL(lseek, FOR_NETWORK, "settings", ANY),
	CALL(close, FOR_NETWORK, "closing descriptors", ANY),
	CALL(uname, FOR_NETWORK, "the default search domain", ANY),
	CALL(getpid, FOR_NETWORK, "the ids of queries", ANY),
	CALL(getrandom, FOR_NETWORK, "the ids of queries", ANY),
	CALL(clock_gettime, FOR_NETWORK, "timeouts, on hosts whose vDSO has no clock", ANY),
	CALL(time, FOR_NETWORK, "timeouts, on hosts whose vDSO has no clock", ANY),

	CALL(socket, FOR_NETWORK, "asking name servers, never by a raw socket",
	     WHEN(IS(0, AF_INET), BITS(1, SOCK_TYPE, SOCK_DGRAM)),
	     WHEN(IS(0, AF_INET), BITS(1, SOCK_TYPE, SOCK_STREAM)),
	     WHEN(IS(0, AF_INET6), BITS(1, SOCK_TYPE, SOCK_DGRAM)),
	     WHEN(IS(0, AF_INET6), BITS(1, SOCK_TYPE, SOCK_STREAM)),
	     WHEN(IS(0, AF_UNIX))),
	CALL(setsockopt, FOR_NETWORK, "hearing that a name server is down",
	     WHEN(IS(1, IPPROTO_IP), IS(2, IP_RECVERR)),
	     WHEN(IS(1, IPPROTO_IPV6), IS(2, IPV6_RECVERR))),
	CALL(ioctl, FOR_NETWORK, "the size of a reply, and the interface of a link-local name server",
	     WHEN(IS(1, FIONREAD)),
	     WHEN(IS(1, SIOCGIFINDEX))),
	CALL(connect, FOR_NETWORK, "asking name servers", ANY),
	CALL(poll, FOR_NETWORK, "waiting for a name server", ANY),
	CALL(sendto, FOR_NETWORK, "queries", ANY),
	CALL(sendmmsg, FOR_NETWORK, "queries", ANY),
	CALL(writev, FOR_NETWORK, "queries over TCP", ANY),
	CALL(recvfrom, FOR_NETWORK, "replies", ANY),
	CALL(recvmsg, FOR_NETWORK, "names from the launcher", ANY),
	CALL(sendmsg, FOR_NETWORK, "addresses for the launcher", ANY),
	{ 0 },
};

/* It can open no file and make no connection. */
static const struct host_call http_calls[] = {
	CALL(epoll_wait, FOR_NETWORK, "the event loop", ANY),
	CALL(epoll_ctl, FOR_NETWORK, "the event loop", ANY),
	CALL(recvmsg, FOR_NETWORK, "the launcher's messages, and the sockets that come with them",
	     WHEN(WITHIN(2, MSG_DONTWAIT | MSG_PEEK | MSG_CMSG_CLOEXEC))),
	CALL(sendmsg, FOR_NETWORK, "those sockets, and messages to the launcher", WHEN(WITHIN(2, MSG_DONTWAIT | MSG_NOSIGNAL))),
	CALL(shutdown, FOR_NETWORK, "ending a connection", WHEN(IS(1, SHUT_WR))),
	CALL(close, FOR_NETWORK, "ending a connection", ANY),
	CALL(getrandom, FOR_NETWORK, "keys", ANY),
	CALL(getpid, FOR_NETWORK, "OpenSSL's random numbers look out for a fork", ANY),
	CALL(futex, FOR_NETWORK, "OpenSSL sets parts of itself up once", WHEN(BITS(1, FUTEX_COMMAND, FUTEX_WAKE))),
	CALL(clock_gettime, FOR_NETWORK, "the dates of certificates, on hosts whose vDSO has no clock", ANY),
	CALL(gettimeofday, FOR_NETWORK, "the same", ANY),
	CALL(time, FOR_NETWORK, "the same", ANY),
	CALL(restart_syscall, FOR_NETWORK, "the host resumes a sleep after a stop", ANY),
	CALL(brk, FOR_NETWORK, "the heap", ANY),
	CALL(mmap, FOR_NETWORK, "the heap",
	     WHEN(WITHIN(2, PROT_READ | PROT_WRITE), IS(3, MAP_PRIVATE | MAP_ANONYMOUS))),
	CALL(mremap, FOR_NETWORK, "the heap", WHEN(WITHIN(3, MREMAP_MAYMOVE))),
	CALL(munmap, FOR_NETWORK, "the heap", ANY),
	CALL(exit_group, FOR_NETWORK, "the helper ends", ANY),
	{ 0 },
};

static const struct host_call cleaner_calls[] = {
	CALL(read, ALWAYS, "hearing from the launcher", WHEN(IS(0, 0))),
	CALL(kill, ALWAYS, "ending a sandbox whose launcher has died", WHEN(IS(1, SIGKILL))),
	CALL(rmdir, ALWAYS, "removing its cgroups", ANY),
	CALL(clock_nanosleep, ALWAYS, "waiting for those to be empty", ANY),
	CALL(restart_syscall, ALWAYS, "the host resumes a sleep after a stop", ANY),
	CALL(brk, ALWAYS, "the heap", ANY),
	CALL(exit_group, ALWAYS, "the cleaner ends", ANY),
	{ 0 },
};

/* It stays in a container's network namespace, whose interfaces it hands to the sentry. */
static const struct host_call link_monitor_calls[] = {
	CALL(ppoll, ALWAYS, "waiting for a change, or for the sandbox's end", ANY),
	CALL(restart_syscall, ALWAYS, "the host resumes a sleep after a stop", ANY),
	CALL(recvfrom, ALWAYS, "the notices of changes", ANY),
	CALL(recvmsg, ALWAYS, "the sentry's answers", ANY),
	CALL(sendmsg, ALWAYS, "requests to the sentry", ANY),
	CALL(read, ALWAYS, "netlink's answers, and finding Docker's name server in /proc", ANY),
	CALL(write, ALWAYS, "requests to netlink, and the log", ANY),
	CALL(socket, ALWAYS, "a packet socket for a new interface, and a socket for Docker's name server",
	     WHEN(IS(0, AF_PACKET), BITS(1, SOCK_TYPE, SOCK_RAW), IS(2, 0)),
	     WHEN(IS(0, AF_INET), BITS(1, SOCK_TYPE, SOCK_DGRAM), IS(2, 0))),
	CALL(setsockopt, ALWAYS, "the buffers and the form of that packet socket",
	     WHEN(IS(1, SOL_SOCKET), IS(2, SO_RCVBUF)),
	     WHEN(IS(1, SOL_SOCKET), IS(2, SO_RCVBUFFORCE)),
	     WHEN(IS(1, SOL_SOCKET), IS(2, SO_SNDBUF)),
	     WHEN(IS(1, SOL_SOCKET), IS(2, SO_SNDBUFFORCE)),
	     WHEN(IS(1, SOL_PACKET), IS(2, PACKET_VNET_HDR)),
	     WHEN(IS(1, SOL_PACKET), IS(2, PACKET_IGNORE_OUTGOING)),
	     WHEN(IS(1, SOL_PACKET), IS(2, PACKET_ADD_MEMBERSHIP))),
	CALL(bind, ALWAYS, "that packet socket", ANY),
	CALL(connect, ALWAYS, "that socket for the name server", ANY),
	CALL(memfd_create, ALWAYS, "a request with many routes", WHEN(WITHIN(1, MFD_CLOEXEC))),
	CALL(pwritev2, ALWAYS, "a request with many routes", WHEN(IS(5, 0))),
	CALL(openat, ALWAYS, "finding Docker's name server in /proc, and the time zone for the log", WHEN(WITHIN(2, O_READING_FLAGS))),
	CALL(newfstatat, ALWAYS, "libc writes the log", ANY),
	CALL(fstat, ALWAYS, "libc writes the log", ANY),
	CALL(lseek, ALWAYS, "libc writes the log", ANY),
	CALL(clock_gettime, ALWAYS, "the log, on hosts whose vDSO has no clock", ANY),
	CALL(getpid, ALWAYS, "telling itself from the command that forked it", ANY),
	CALL(close, ALWAYS, "closing descriptors", ANY),
	CALL(brk, ALWAYS, "the heap", ANY),
	CALL(mmap, ALWAYS, "the heap",
	     WHEN(WITHIN(2, PROT_READ | PROT_WRITE), IS(3, MAP_PRIVATE | MAP_ANONYMOUS))),
	CALL(mremap, ALWAYS, "the heap", WHEN(WITHIN(3, MREMAP_MAYMOVE))),
	CALL(munmap, ALWAYS, "the heap", ANY),
	CALL(exit_group, ALWAYS, "the link monitor ends", ANY),
	{ 0 },
};

/* What git does to read and edit its own files. It can start no other process, and open no socket. */
static const struct host_call git_calls[] = {
	CALL(execve, ALWAYS, "starting git", ANY),
	CALL(exit_group, ALWAYS, "ending", ANY),
	CALL(arch_prctl, ALWAYS, "libc starts", ANY),
	CALL(set_tid_address, ALWAYS, "libc starts", ANY),
	CALL(futex, ALWAYS, "libc starts", ANY),
	CALL(getrandom, ALWAYS, "the seeds of hash tables, and the names of drafts", ANY),
	CALL(rt_sigaction, ALWAYS, "cleaning up after a signal", ANY),
	CALL(rt_sigprocmask, ALWAYS, "cleaning up after a signal", ANY),
	CALL(brk, ALWAYS, "the heap", ANY),
	CALL(mmap, ALWAYS, "the heap, libraries and the index", ANY),
	CALL(mprotect, ALWAYS, "libraries", ANY),
	CALL(mremap, ALWAYS, "the heap", ANY),
	CALL(munmap, ALWAYS, "the heap", ANY),
	CALL(open, ALWAYS, "opening files", ANY),
	CALL(openat, ALWAYS, "opening files", ANY),
	CALL(close, ALWAYS, "closing descriptors", ANY),
	CALL(dup, ALWAYS, "the standard streams", ANY),
	CALL(fcntl, ALWAYS, "the flags of descriptors", WHEN(IS(1, F_GETFD)), WHEN(IS(1, F_SETFD)), WHEN(IS(1, F_GETFL))),
	CALL(read, ALWAYS, "reading files", ANY),
	CALL(pread64, ALWAYS, "reading files", ANY),
	CALL(lseek, ALWAYS, "reading files", ANY),
	CALL(write, ALWAYS, "output", ANY),
	CALL(writev, ALWAYS, "output", ANY),
	CALL(access, ALWAYS, "finding files", ANY),
	CALL(stat, ALWAYS, "finding files", ANY),
	CALL(lstat, ALWAYS, "finding files", ANY),
	CALL(fstat, ALWAYS, "finding files", ANY),
	CALL(newfstatat, ALWAYS, "finding files", ANY),
	CALL(statx, ALWAYS, "finding files", ANY),
	CALL(readlink, ALWAYS, "finding files", ANY),
	CALL(getdents64, ALWAYS, "finding files", ANY),
	CALL(getcwd, ALWAYS, "finding files", ANY),
	CALL(chdir, ALWAYS, "finding files", ANY),
	CALL(getpid, ALWAYS, "telling its own lock files from others", ANY),
	CALL(geteuid, ALWAYS, "checking the owner of a repository", ANY),
	CALL(getuid, ALWAYS, "checking the owner of a repository", ANY),
	CALL(clock_gettime, ALWAYS, "the time, on hosts whose vDSO has no clock", ANY),
	CALL(chmod, FOR_WRITES, "editing a draft of settings", WHEN(LACKS(1, SET_ID_BITS))),
	CALL(rename, FOR_WRITES, "editing a draft of settings", ANY),
	CALL(unlink, FOR_WRITES, "editing a draft of settings", ANY),
	{ 0 },
};

/* The guard helper has git's calls too, since git inherits its filter. */
static const struct host_call guard_calls[] = {
	CALL(recvmsg, ALWAYS, "requests", ANY),
	CALL(ppoll, ALWAYS, "waiting for requests while a message for the user is due", ANY),
	CALL(sendmsg, ALWAYS, "replies", ANY),
	CALL(memfd_create, ALWAYS, "filtered settings, and git's input and output", ANY),
	CALL(preadv2, ALWAYS, "git's output", ANY),
	CALL(pwritev2, ALWAYS, "filtered settings, and git's input", ANY),
	CALL(readlinkat, ALWAYS, "reading symlinks", ANY),
	CALL(clock_getres, ALWAYS, "letting the clock of files move on", ANY),
	CALL(clock_nanosleep, ALWAYS, "letting the clock of files move on", ANY),
	CALL(clone, ALWAYS, "starting git; never a thread or a namespace",
	     WHEN(WITHIN(0, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | CSIGNAL))),
	CALL(wait4, ALWAYS, "reaping git", ANY),
	CALL(alarm, ALWAYS, "confining git", ANY),
	CALL(prlimit64, ALWAYS, "confining git", WHEN(IS(0, 0))),
	CALL(fchdir, ALWAYS, "confining git", ANY),
	CALL(dup2, ALWAYS, "confining git", ANY),
	CALL(close_range, ALWAYS, "confining git", ANY),
	CALL(prctl, ALWAYS, "confining git", WHEN(IS(0, PR_SET_NO_NEW_PRIVS))),
	CALL(seccomp, ALWAYS, "confining git", WHEN(IS(1, SECCOMP_FILTER_FLAG_TSYNC))),
	CALL(landlock_create_ruleset, ALWAYS, "confining git", ANY),
	CALL(landlock_add_rule, ALWAYS, "confining git", ANY),
	CALL(landlock_restrict_self, ALWAYS, "confining git", ANY),
	CALL(mkdirat, FOR_WRITES, "the directory of its records", ANY),
	CALL(symlinkat, FOR_WRITES, "putting back a protected symlink", ANY),
	CALL(fchmod, FOR_WRITES, "the mode of a protected file", WHEN(LACKS(1, SET_ID_BITS))),
	CALL(fchownat, FOR_WRITES, "the owner of a protected file", ANY),
	CALL(utimensat, FOR_WRITES, "the times of a protected file", ANY),
	CALL(renameat2, FOR_WRITES, "replacing a protected file", WHEN(IS(4, 0))),
	CALL(unlinkat, FOR_WRITES, "removing drafts, and versions that have been passed on", WHEN(IS(2, 0))),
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
