/* Stands between the kernel and libc. */
#include "tests/fuzz/machine/host.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>

#include "common/clock.h"
#include "tests/fuzz/harness/fuzz.h"
#include "tests/fuzz/machine/threads.h"
#include "tests/wrap.h"

#define EPOCH_NS (1700000000 * NS_PER_SEC)

enum { BLOCKS_MAX = 1 << 16 };

static void *blocks[BLOCKS_MAX]; /* that the kernel has had since the restart */
static size_t block_count;
static bool changed = true;
static unsigned random_state;

bool host_restart(void)
{
	bool was_changed = changed;
	changed = false;
	random_state = 1;
	block_count = 0;
	return was_changed;
}

static long fill_randomly(uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = i < 256 ? rand_r(&random_state) : 0;
	return (long)size;
}

/* The kernel walks paths itself. A name that led the host further would be a way out of a grant. */
static void check_name(long dir, long name)
{
	const char *text = (const char *)name ?: "";
	EXPECT((int)dir >= 0 && !strchr(text, '/') && strcmp(text, "..") != 0);
}

static void check_call(long number, const long args[])
{
	switch (number) {
	case SYS_openat:
		changed |= !!(args[2] & (O_ACCMODE | O_CREAT | O_TRUNC));
		__attribute__((fallthrough));
	case SYS_statx:
	case SYS_readlinkat:
		check_name(args[0], args[1]);
		break;
	case SYS_linkat:
	case SYS_renameat2:
		check_name(args[2], args[3]);
		__attribute__((fallthrough));
	case SYS_mkdirat:
	case SYS_mknodat:
	case SYS_unlinkat:
	case SYS_fchmodat2:
	case SYS_fchownat:
	case SYS_utimensat:
		check_name(args[0], args[1]);
		changed = true;
		break;
	case SYS_symlinkat:
		check_name(args[1], args[2]);
		__attribute__((fallthrough));
	case SYS_fchmod:
		changed = true;
		break;
	default:
		EXPECT(number != SYS_tgkill && number != SYS_ptrace && number != SYS_process_vm_writev);
	}
}

WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
	if (!threads_in_use())
		return real_syscall(number, a, b, c, d, e, f);
	if (number == SYS_getrandom)
		return fill_randomly((uint8_t *)a, b);
	long result;
	if (number == SYS_futex) {
		result = threads_futex((uint32_t *)a, (int)b, c, (const struct timespec *)d);
	} else {
		threads_may_pause();
		check_call(number, (long[]){ a, b, c, d });
		bool allocates = number == SYS_memfd_create || number == SYS_openat;
		result = allocates && threads_may_fail()
				 ? -EMFILE
				 : host_result(real_syscall(number, a, b, c, d, e, f));
		EXPECT(number != SYS_close || result != -EBADF || (int)a < 0);
	}
	errno = (int)-result;
	return result < 0 ? -1 : result;
}

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *time))
{
	if (!threads_in_use())
		return real_clock_gettime(clock, time);
	bool wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
	*time = timespec_from_ns(threads_now() + (wall ? EPOCH_NS : 0));
	return 0;
}

static void *noted(void *block)
{
	if (threads_in_use() && block_count < BLOCKS_MAX)
		blocks[block_count++] = block;
	return block;
}

void host_describe_blocks(void)
{
	for (size_t i = 0; i < block_count; i++)
		if (blocks[i] && !__asan_address_is_poisoned(blocks[i]))
			__asan_describe_address(blocks[i]);
}

/* The test platform uses neither of these. */
WRAP(void *, calloc, (size_t count, size_t size))
{
	return threads_may_fail() ? NULL : noted(real_calloc(count, size));
}

WRAP(void *, realloc, (void *old, size_t size))
{
	return threads_may_fail() ? NULL : noted(real_realloc(old, size));
}
