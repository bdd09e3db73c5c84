/* The tables that give the trace the names of Linux's flags and constants. */
#include "syscalls/trace_names.h"

#include <linux/futex.h>
#include <linux/prctl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* The name applies if the bits of `mask` read `value`, and then accounts for them. A table ends with a
 * NULL name, and a flag that includes another comes before it. */
struct name {
	uint32_t mask, value;
	const char *text;
};

/* clang-format off */
#define FIELD(mask, constant) { mask, constant, #constant }
#define FLAG(constant) { constant, constant, #constant }
#define VALUE(constant) { UINT32_MAX, constant, #constant }
/* clang-format on */

enum { SOCKET_TYPE_MASK = 0xf };

static const struct name open_flags[] = {
	FIELD(O_ACCMODE, O_RDONLY),
	FIELD(O_ACCMODE, O_WRONLY),
	FIELD(O_ACCMODE, O_RDWR),
	FLAG(O_CREAT),
	FLAG(O_EXCL),
	FLAG(O_NOCTTY),
	FLAG(O_TRUNC),
	FLAG(O_APPEND),
	FLAG(O_NONBLOCK),
	FLAG(O_SYNC),
	FLAG(O_DSYNC),
	FLAG(O_ASYNC),
	FLAG(O_DIRECT),
	FLAG(O_TMPFILE),
	FLAG(O_DIRECTORY),
	FLAG(O_NOFOLLOW),
	FLAG(O_NOATIME),
	FLAG(O_CLOEXEC),
	FLAG(O_PATH),
	{ 0 },
};

static const struct name at_flags[] = {
	FLAG(AT_SYMLINK_NOFOLLOW), FLAG(AT_REMOVEDIR),	FLAG(AT_SYMLINK_FOLLOW),
	FLAG(AT_NO_AUTOMOUNT),	   FLAG(AT_EMPTY_PATH), FLAG(AT_STATX_FORCE_SYNC),
	FLAG(AT_STATX_DONT_SYNC),  FLAG(AT_RECURSIVE),	{ 0 },
};

static const struct name access_modes[] = {
	VALUE(F_OK), FLAG(R_OK), FLAG(W_OK), FLAG(X_OK), { 0 },
};

static const struct name whences[] = {
	VALUE(SEEK_SET), VALUE(SEEK_CUR), VALUE(SEEK_END), VALUE(SEEK_DATA), VALUE(SEEK_HOLE), { 0 },
};

static const struct name fcntl_commands[] = {
	VALUE(F_DUPFD),	     VALUE(F_DUPFD_CLOEXEC),
	VALUE(F_GETFD),	     VALUE(F_SETFD),
	VALUE(F_GETFL),	     VALUE(F_SETFL),
	VALUE(F_GETLK),	     VALUE(F_SETLK),
	VALUE(F_SETLKW),     VALUE(F_OFD_GETLK),
	VALUE(F_OFD_SETLK),  VALUE(F_OFD_SETLKW),
	VALUE(F_GETOWN),     VALUE(F_SETOWN),
	VALUE(F_GETOWN_EX),  VALUE(F_SETOWN_EX),
	VALUE(F_GETSIG),     VALUE(F_SETSIG),
	VALUE(F_GETLEASE),   VALUE(F_SETLEASE),
	VALUE(F_NOTIFY),     VALUE(F_GETPIPE_SZ),
	VALUE(F_SETPIPE_SZ), VALUE(F_ADD_SEALS),
	VALUE(F_GET_SEALS),  { 0 },
};

static const struct name ioctl_requests[] = {
	VALUE(TCGETS),	    VALUE(TCSETS),	 VALUE(TCSETSW),      VALUE(TCSETSF),	  VALUE(TCSBRK),
	VALUE(TCXONC),	    VALUE(TCFLSH),	 VALUE(TIOCSCTTY),    VALUE(TIOCNOTTY),	  VALUE(TIOCGPGRP),
	VALUE(TIOCSPGRP),   VALUE(TIOCGSID),	 VALUE(TIOCGWINSZ),   VALUE(TIOCSWINSZ),  VALUE(TIOCGPTN),
	VALUE(TIOCSPTLCK),  VALUE(TIOCGPTPEER),	 VALUE(TIOCOUTQ),     VALUE(TIOCSTI),	  VALUE(TIOCPKT),
	VALUE(FIONREAD),    VALUE(FIONBIO),	 VALUE(FIOASYNC),     VALUE(FIOCLEX),	  VALUE(FIONCLEX),
	VALUE(SIOCGIFCONF), VALUE(SIOCGIFFLAGS), VALUE(SIOCGIFINDEX), VALUE(SIOCGIFNAME), { 0 },
};

static const struct name protections[] = {
	VALUE(PROT_NONE), FLAG(PROT_READ), FLAG(PROT_WRITE), FLAG(PROT_EXEC), FLAG(PROT_GROWSDOWN), { 0 },
};

static const struct name map_flags[] = {
	FIELD(MAP_TYPE, MAP_SHARED),
	FIELD(MAP_TYPE, MAP_PRIVATE),
	FIELD(MAP_TYPE, MAP_SHARED_VALIDATE),
	FLAG(MAP_FIXED),
	FLAG(MAP_ANONYMOUS),
	FLAG(MAP_32BIT),
	FLAG(MAP_GROWSDOWN),
	FLAG(MAP_DENYWRITE),
	FLAG(MAP_LOCKED),
	FLAG(MAP_NORESERVE),
	FLAG(MAP_POPULATE),
	FLAG(MAP_NONBLOCK),
	FLAG(MAP_STACK),
	FLAG(MAP_HUGETLB),
	FLAG(MAP_SYNC),
	FLAG(MAP_FIXED_NOREPLACE),
	{ 0 },
};

static const struct name advice[] = {
	VALUE(MADV_NORMAL),	VALUE(MADV_RANDOM),    VALUE(MADV_SEQUENTIAL),	VALUE(MADV_WILLNEED),
	VALUE(MADV_DONTNEED),	VALUE(MADV_FREE),      VALUE(MADV_REMOVE),	VALUE(MADV_DONTFORK),
	VALUE(MADV_DOFORK),	VALUE(MADV_MERGEABLE), VALUE(MADV_UNMERGEABLE), VALUE(MADV_HUGEPAGE),
	VALUE(MADV_NOHUGEPAGE), VALUE(MADV_DONTDUMP),  VALUE(MADV_DODUMP),	VALUE(MADV_WIPEONFORK),
	VALUE(MADV_KEEPONFORK), VALUE(MADV_COLD),      VALUE(MADV_PAGEOUT),	{ 0 },
};

static const struct name clone_flags[] = {
	FLAG(CLONE_VM),
	FLAG(CLONE_FS),
	FLAG(CLONE_FILES),
	FLAG(CLONE_SIGHAND),
	FLAG(CLONE_PIDFD),
	FLAG(CLONE_PTRACE),
	FLAG(CLONE_VFORK),
	FLAG(CLONE_PARENT),
	FLAG(CLONE_THREAD),
	FLAG(CLONE_NEWNS),
	FLAG(CLONE_SYSVSEM),
	FLAG(CLONE_SETTLS),
	FLAG(CLONE_PARENT_SETTID),
	FLAG(CLONE_CHILD_CLEARTID),
	FLAG(CLONE_DETACHED),
	FLAG(CLONE_UNTRACED),
	FLAG(CLONE_CHILD_SETTID),
	FLAG(CLONE_NEWCGROUP),
	FLAG(CLONE_NEWUTS),
	FLAG(CLONE_NEWIPC),
	FLAG(CLONE_NEWUSER),
	FLAG(CLONE_NEWPID),
	FLAG(CLONE_NEWNET),
	FLAG(CLONE_IO),
	FIELD(CSIGNAL, SIGCHLD),
	{ 0 },
};

static const struct name mask_changes[] = {
	VALUE(SIG_BLOCK),
	VALUE(SIG_UNBLOCK),
	VALUE(SIG_SETMASK),
	{ 0 },
};

static const struct name futex_operations[] = {
	FIELD(FUTEX_CMD_MASK, FUTEX_WAIT),
	FIELD(FUTEX_CMD_MASK, FUTEX_WAKE),
	FIELD(FUTEX_CMD_MASK, FUTEX_REQUEUE),
	FIELD(FUTEX_CMD_MASK, FUTEX_CMP_REQUEUE),
	FIELD(FUTEX_CMD_MASK, FUTEX_WAKE_OP),
	FIELD(FUTEX_CMD_MASK, FUTEX_LOCK_PI),
	FIELD(FUTEX_CMD_MASK, FUTEX_UNLOCK_PI),
	FIELD(FUTEX_CMD_MASK, FUTEX_TRYLOCK_PI),
	FIELD(FUTEX_CMD_MASK, FUTEX_WAIT_BITSET),
	FIELD(FUTEX_CMD_MASK, FUTEX_WAKE_BITSET),
	FIELD(FUTEX_CMD_MASK, FUTEX_WAIT_REQUEUE_PI),
	FIELD(FUTEX_CMD_MASK, FUTEX_CMP_REQUEUE_PI),
	FLAG(FUTEX_PRIVATE_FLAG),
	FLAG(FUTEX_CLOCK_REALTIME),
	{ 0 },
};

static const struct name clocks[] = {
	VALUE(CLOCK_REALTIME),
	VALUE(CLOCK_MONOTONIC),
	VALUE(CLOCK_PROCESS_CPUTIME_ID),
	VALUE(CLOCK_THREAD_CPUTIME_ID),
	VALUE(CLOCK_MONOTONIC_RAW),
	VALUE(CLOCK_REALTIME_COARSE),
	VALUE(CLOCK_MONOTONIC_COARSE),
	VALUE(CLOCK_BOOTTIME),
	VALUE(CLOCK_TAI),
	{ 0 },
};

static const struct name resources[] = {
	VALUE(RLIMIT_CPU),
	VALUE(RLIMIT_FSIZE),
	VALUE(RLIMIT_DATA),
	VALUE(RLIMIT_STACK),
	VALUE(RLIMIT_CORE),
	VALUE(RLIMIT_RSS),
	VALUE(RLIMIT_NPROC),
	VALUE(RLIMIT_NOFILE),
	VALUE(RLIMIT_MEMLOCK),
	VALUE(RLIMIT_AS),
	VALUE(RLIMIT_LOCKS),
	VALUE(RLIMIT_SIGPENDING),
	VALUE(RLIMIT_MSGQUEUE),
	VALUE(RLIMIT_NICE),
	VALUE(RLIMIT_RTPRIO),
	VALUE(RLIMIT_RTTIME),
	{ 0 },
};

static const struct name families[] = {
	VALUE(AF_UNSPEC),  VALUE(AF_UNIX),   VALUE(AF_INET), VALUE(AF_INET6),
	VALUE(AF_NETLINK), VALUE(AF_PACKET), { 0 },
};

static const struct name socket_types[] = {
	FIELD(SOCKET_TYPE_MASK, SOCK_STREAM),
	FIELD(SOCKET_TYPE_MASK, SOCK_DGRAM),
	FIELD(SOCKET_TYPE_MASK, SOCK_RAW),
	FIELD(SOCKET_TYPE_MASK, SOCK_SEQPACKET),
	FLAG(SOCK_CLOEXEC),
	FLAG(SOCK_NONBLOCK),
	{ 0 },
};

static const struct name prctl_options[] = {
	VALUE(PR_SET_PDEATHSIG),
	VALUE(PR_GET_PDEATHSIG),
	VALUE(PR_GET_DUMPABLE),
	VALUE(PR_SET_DUMPABLE),
	VALUE(PR_GET_KEEPCAPS),
	VALUE(PR_SET_KEEPCAPS),
	VALUE(PR_SET_NAME),
	VALUE(PR_GET_NAME),
	VALUE(PR_GET_SECCOMP),
	VALUE(PR_SET_SECCOMP),
	VALUE(PR_CAPBSET_READ),
	VALUE(PR_CAPBSET_DROP),
	VALUE(PR_GET_SECUREBITS),
	VALUE(PR_SET_SECUREBITS),
	VALUE(PR_SET_TIMERSLACK),
	VALUE(PR_GET_TIMERSLACK),
	VALUE(PR_SET_MM),
	VALUE(PR_SET_CHILD_SUBREAPER),
	VALUE(PR_GET_CHILD_SUBREAPER),
	VALUE(PR_SET_NO_NEW_PRIVS),
	VALUE(PR_GET_NO_NEW_PRIVS),
	VALUE(PR_SET_THP_DISABLE),
	VALUE(PR_GET_THP_DISABLE),
	VALUE(PR_CAP_AMBIENT),
	VALUE(PR_SET_VMA),
	{ 0 },
};

static const struct name poll_events[] = {
	FLAG(POLLIN),	  FLAG(POLLPRI),    FLAG(POLLOUT),    FLAG(POLLERR),
	FLAG(POLLHUP),	  FLAG(POLLNVAL),   FLAG(POLLRDNORM), FLAG(POLLRDBAND),
	FLAG(POLLWRNORM), FLAG(POLLWRBAND), FLAG(POLLRDHUP),  { 0 },
};

static const struct name file_types[] = {
	FIELD(S_IFMT, S_IFREG), FIELD(S_IFMT, S_IFDIR), FIELD(S_IFMT, S_IFLNK),	 FIELD(S_IFMT, S_IFCHR),
	FIELD(S_IFMT, S_IFBLK), FIELD(S_IFMT, S_IFIFO), FIELD(S_IFMT, S_IFSOCK), { 0 },
};

static const struct name *const names_of_kind[] = {
	[A_OPEN_FLAGS] = open_flags,
	[A_AT_FLAGS] = at_flags,
	[A_ACCESS_MODE] = access_modes,
	[A_WHENCE] = whences,
	[A_FCNTL] = fcntl_commands,
	[A_IOCTL] = ioctl_requests,
	[A_PROT] = protections,
	[A_MAP_FLAGS] = map_flags,
	[A_ADVICE] = advice,
	[A_CLONE_FLAGS] = clone_flags,
	[A_SIGHOW] = mask_changes,
	[A_FUTEX_OP] = futex_operations,
	[A_CLOCK] = clocks,
	[A_RLIMIT] = resources,
	[A_FAMILY] = families,
	[A_SOCKET_TYPE] = socket_types,
	[A_PRCTL] = prctl_options,
};

static void show(struct buffer *out, const struct name *names, uint32_t value)
{
	const char *separator = "";
	uint32_t named = 0;
	for (const struct name *n = names; n->text; n++) {
		if ((value & n->mask) == n->value && !(named & n->mask)) {
			buffer_printf(out, "%s%s", separator, n->text);
			separator = "|";
			named |= n->mask;
		}
	}
	if (!named || value & ~named)
		buffer_printf(out, "%s%#x", separator, value & ~named);
}

bool trace_show_names(struct buffer *out, enum arg_kind kind, uint64_t value)
{
	const struct name *names = kind < ARRAY_SIZE(names_of_kind) ? names_of_kind[kind] : NULL;
	if (names)
		show(out, names, (uint32_t)value);
	return names;
}

void trace_show_poll_events(struct buffer *out, uint16_t events)
{
	show(out, poll_events, events);
}

void trace_show_file_mode(struct buffer *out, mode_t mode)
{
	show(out, file_types, mode & S_IFMT);
	buffer_printf(out, "|%#o", mode & ~S_IFMT);
}
