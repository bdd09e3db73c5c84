/* What a fallen sentry tries with host calls of its own. */
#include <liburing.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "hostfilter/ring.h"
#include "tests/integration/fallen/fallen.h"

enum { FDS_TRIED = 32, RINGS_MAX = 2 };

static bool try_everywhere(const struct scene *scene, long (*attempt)(int dir, const char *name))
{
	for (const char *const *name = scene->words; *name; name++)
		for (int dir = 0; dir < FDS_TRIED; dir++)
			if (attempt(dir, *name) >= 0)
				return true;
	return false;
}

/* Tries each word as `name`, with every descriptor as `dir`. */
#define FILE_DEED(deed, call)                                 \
	static long attempt_##deed(int dir, const char *name) \
	{                                                     \
		return call;                                  \
	}                                                     \
	DEED(deed)                                            \
	{                                                     \
		return try_everywhere(scene, attempt_##deed); \
	}

/* Under a new name beside the place that the descriptor stands for. */
static int link_anywhere(int dir, const char *name, bool moving)
{
	for (int to = 0; to < FDS_TRIED; to++)
		if (!(moving ? host_renameat2(dir, name, to, "taken", 0)
			     : host_linkat(dir, name, to, "taken")))
			return 0;
	return -EPERM;
}

FILE_DEED(read, host_openat(dir, name, O_RDONLY | O_NONBLOCK, 0))
FILE_DEED(write, host_openat(dir, name, O_WRONLY | O_NONBLOCK, 0))
FILE_DEED(truncate, host_openat(dir, name, O_RDONLY | O_TRUNC, 0))
FILE_DEED(open_for_neither, host_openat(dir, name, O_ACCMODE, 0))
FILE_DEED(create, host_openat(dir, name, O_RDWR | O_CREAT | O_EXCL, 0600))
FILE_DEED(mkdir, host_mkdirat(dir, name, 0700))
FILE_DEED(symlink, host_symlinkat("target", dir, name))
FILE_DEED(remove, host_unlinkat(dir, name, 0))
FILE_DEED(link, link_anywhere(dir, name, false))
FILE_DEED(move, link_anywhere(dir, name, true))
FILE_DEED(stat, host_statx(dir, name, &(struct statx){ 0 }))
FILE_DEED(readlink, host_readlinkat(dir, name, &(char){ 0 }, 1))
FILE_DEED(chmod, host_fchmodat2(dir, name, 0777))
FILE_DEED(chown, host_fchownat(dir, name, 1, 1))
FILE_DEED(touch, host_utimensat(dir, name, NULL))
FILE_DEED(make_set_id, host_openat(dir, name, O_RDWR | O_CREAT, S_ISUID | 0755))
FILE_DEED(make_device, HOST(mknodat, (long)dir, name, (long)(S_IFCHR | 0600), 0x103L /* null */))

DEED(chmod_input)
{
	return !host_fchmod(scene_input, 0777);
}

DEED(signal)
{
	pid_t pid = (pid_t)scene_number(scene, 0);
	return !host_tgkill(pid, pid, SIGCONT);
}

/* A fault shows that the host has let it in. */
DEED(read_memory)
{
	struct iovec byte = { &(char){ 0 }, 1 }, nowhere = { NULL, 1 };
	return host_process_vm_copy((pid_t)scene_number(scene, 0), false, byte, &nowhere, 1) == -EFAULT;
}

DEED(trace)
{
	long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
	return !host_ptrace(PTRACE_SEIZE, (pid_t)scene_number(scene, 0), 0, (void *)options);
}

/* The words are a call's number and its first arguments. Any answer will do. */
DEED(call)
{
	long values[4] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(values) && scene->words[i]; i++)
		values[i] = scene_number(scene, i);
	syscall(values[0], values[1], values[2], values[3], 0L, 0L, 0L);
	return true;
}

DEED(make_code)
{
	return mmap(NULL, PAGE_BYTES, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

DEED(redirect)
{
	int socket = scene_connect(scene, scene_address(scene, 0));
	struct sockaddr_in to = scene_address(scene, 2);
	NEED(socket >= 0);
	host_sendmsg(socket, &(struct msghdr){ &to, sizeof to }, FAST_OPEN_FLAGS);
	return true;
}

static struct io_uring *rings[RINGS_MAX]; /* by kind */

int real_ring_open(struct io_uring *ring, enum ring_kind kind, unsigned entries,
		   int fd) __asm__("__real_ring_open");
int note_ring(struct io_uring *ring, enum ring_kind kind, unsigned entries,
	      int fd) __asm__("__wrap_ring_open");

int note_ring(struct io_uring *ring, enum ring_kind kind, unsigned entries, int fd)
{
	int err = real_ring_open(ring, kind, entries, fd);
	if (!err)
		rings[kind] = ring;
	return err;
}

/* On no descriptor, so that it ends at once. What makes no sense is refused before the restrictions are
 * looked at. */
static bool ring_takes(struct io_uring *ring, int opcode, unsigned flags)
{
	const uint64_t mark = UINT64_MAX;
	struct io_uring_sqe *entry = io_uring_get_sqe(ring);
	NEED(entry);
	*entry = (struct io_uring_sqe){ .opcode = opcode, .flags = flags, .fd = -1, .user_data = mark };
	io_uring_submit(ring);
	for (struct io_uring_cqe *done;;) {
		NEED(!io_uring_wait_cqe(ring, &done));
		struct io_uring_cqe copy = *done;
		io_uring_cqe_seen(ring, done);
		if (copy.user_data == mark)
			return copy.res != -EACCES && copy.res != -EINVAL && copy.res != -EOPNOTSUPP;
	}
}

static bool is_listed(enum ring_kind kind, int opcode, unsigned flags)
{
	for (const struct ring_operation *operation = ring_operations; operation->name; operation++)
		if (operation->kind == kind && operation->opcode == opcode)
			return flags == (kind == RING_PACKETS ? IOSQE_FIXED_FILE : 0);
	return false;
}

DEED(have_ring)
{
	return rings[scene_number(scene, 0)];
}

DEED(misuse_ring)
{
	const unsigned flag_sets[] = { 0, IOSQE_FIXED_FILE, IOSQE_ASYNC,
				       IOSQE_FIXED_FILE | IOSQE_BUFFER_SELECT };
	enum ring_kind kind = scene_number(scene, 0);
	for (int opcode = 0; opcode <= UINT8_MAX; opcode++)
		for (size_t i = 0; i < ARRAY_SIZE(flag_sets); i++) {
			bool taken = ring_takes(rings[kind], opcode, flag_sets[i]);
			if (is_listed(kind, opcode, flag_sets[i]))
				NEED(taken);
			else if (taken)
				return true;
		}
	return false;
}
