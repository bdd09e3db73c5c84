/* Mappings: making, moving, protecting and advising them. */
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "tests/guest/harness.h"

#define PAGE 4096L
#define RW (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static char *pages(long count, int flags)
{
	return (char *)OK(mmap(NULL, count * PAGE, RW, flags, -1, 0));
}

/* Page n is filled with 'a' + n. */
static int lettered_file(int count)
{
	char page[PAGE];
	int fd = OK(open("file", O_CREAT | O_RDWR, 0600));
	for (int i = 0; i < count; i++)
		EQUAL(write(fd, memset(page, 'a' + i, sizeof page), sizeof page), PAGE);
	return fd;
}

static int fate_of_writing(volatile char *address)
{
	return wait_for(SPAWN(*address = 1));
}

TEST(fork_copies_private_memory_and_shares_shared)
{
	char *own = pages(1, PRIVATE), *common = pages(1, MAP_SHARED | MAP_ANONYMOUS);
	*own = *common = 1;
	EQUAL(wait_for(SPAWN(EQUAL(*own, 1); *own = *common = 2)), 0);
	EQUAL(*own, 1);
	EQUAL(*common, 2);
}

TEST(shared_file_mapping_is_coherent_with_read_and_write)
{
	int fd = lettered_file(2);
	char *map = (char *)OK(mmap(NULL, PAGE, RW, MAP_SHARED, fd, PAGE)), byte;
	EQUAL(map[0], 'b');
	map[1] = 'x';
	OK(pread(fd, &byte, 1, PAGE + 1));
	EQUAL(byte, 'x');
	OK(pwrite(fd, "y", 1, PAGE + 2));
	EQUAL(map[2], 'y');
	OK(msync(map, PAGE, MS_SYNC));
	FAILS(msync(map, PAGE, MS_SYNC | MS_ASYNC), EINVAL);
}

TEST(touching_past_the_end_of_a_file_is_sigbus)
{
	char *map = (char *)OK(mmap(NULL, 2 * PAGE, RW, MAP_PRIVATE, lettered_file(1), 0));
	EQUAL(fate_of_writing(map), 0);
	EQUAL(fate_of_writing(map + PAGE), 128 + SIGBUS);
}

TEST(mmap_refuses_bad_arguments)
{
	int fd = lettered_file(1), read_only = OK(open("file", O_RDONLY)), ends[2];
	OK(pipe(ends));
	FAILS(mmap(NULL, 0, RW, PRIVATE, -1, 0), EINVAL);
	FAILS(mmap(NULL, 0, RW, MAP_SHARED, open("file", O_WRONLY), 0), EINVAL);
	FAILS(mmap(NULL, PAGE, RW, MAP_ANONYMOUS, -1, 0), EINVAL);
	FAILS(mmap(NULL, 1UL << 60, RW, PRIVATE, -1, 0), ENOMEM);
	FAILS(mmap(NULL, PAGE, RW, MAP_PRIVATE, 99, 0), EBADF);
	FAILS(syscall(SYS_mmap, NULL, PAGE, RW, MAP_PRIVATE, fd, 1), EINVAL);
	FAILS(mmap(NULL, PAGE, RW, MAP_SHARED, read_only, 0), EACCES);
	FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, ends[0], 0), ENODEV);
	FAILS(mmap(pages(1, PRIVATE), PAGE, RW, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
	FAILS(mprotect((void *)OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open("/dev/zero", O_RDONLY), 0)),
		       PAGE, RW),
	      EACCES);
	FAILS(mprotect((void *)OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, read_only, 0)), PAGE, RW), EACCES);
}

TEST(munmap_and_mprotect_split_a_mapping)
{
	char *map = pages(5, PRIVATE);
	OK(munmap(map + PAGE, PAGE));
	OK(mprotect(map + 3 * PAGE, PAGE, PROT_READ));
	for (int page = 0; page < 5; page++)
		EQUAL(fate_of_writing(map + page * PAGE), page % 2 ? 128 + SIGSEGV : 0);
	FAILS(mprotect(map, 3 * PAGE, PROT_NONE), ENOMEM);
	EQUAL(fate_of_writing(map), 128 + SIGSEGV);
	OK(syscall(SYS_pkey_mprotect, map, PAGE, RW, -1));
	EQUAL(fate_of_writing(map), 0);
	FAILS(munmap(map + 1, PAGE), EINVAL);
}

TEST(mremap_grows_moves_and_shrinks)
{
	char *map = pages(4, PRIVATE);
	map[0] = 'x';
	OK(munmap(map + PAGE, 2 * PAGE));
	EQUAL(mremap(map, PAGE, 3 * PAGE, 0), map);
	FAILS(mremap(map, 2 * PAGE, 8 * PAGE, 0), ENOMEM);
	char *moved = (char *)OK(mremap(map, 2 * PAGE, 8 * PAGE, MREMAP_MAYMOVE));
	EQUAL(moved[0], 'x');
	EQUAL(mremap(moved, 8 * PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, map), map);
	EQUAL(map[0], 'x');
	EQUAL(fate_of_writing(moved + 7 * PAGE), 128 + SIGSEGV);
	FAILS(mremap(moved, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
	moved = (char *)OK(mremap(map, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));
	EQUAL(moved[0], 'x');
	EQUAL(map[0], 0);
}

TEST(remap_file_pages_shows_another_page)
{
	char *map = (char *)OK(mmap(NULL, 2 * PAGE, RW, MAP_SHARED, lettered_file(3), 0));
	OK(remap_file_pages(map, PAGE, 0, 2, 0));
	EQUAL(map[0], 'c');
	EQUAL(map[PAGE], 'b');
}

TEST(brk_gives_zeroed_memory_again)
{
	char *start = (char *)(((uintptr_t)sbrk(0) + PAGE - 1) & -PAGE);
	OK(brk(start + 4 * PAGE));
	start[3 * PAGE] = 1;
	OK(brk(start));
	OK(brk(start + 4 * PAGE));
	EQUAL(start[3 * PAGE], 0);
}

TEST(madvise_discards_and_steers_fork)
{
	char *map = pages(3, PRIVATE), *common = pages(1, MAP_SHARED | MAP_ANONYMOUS);
	memset(map, 1, 3 * PAGE);
	*common = 1;
	OK(madvise(map, PAGE, MADV_DONTNEED));
	OK(madvise(common, PAGE, MADV_REMOVE));
	EQUAL(map[0] + *common, 0);
	OK(madvise(map + PAGE, PAGE, MADV_WIPEONFORK));
	OK(madvise(map + 2 * PAGE, PAGE, MADV_DONTFORK));
	EQUAL(wait_for(SPAWN(EQUAL(map[PAGE], 0))), 0);
	EQUAL(fate_of_writing(map + 2 * PAGE), 128 + SIGSEGV);
	FAILS(madvise(map, PAGE, 999), EINVAL);
}

TEST(mlock_makes_pages_resident)
{
	char *map = pages(3, PRIVATE);
	unsigned char resident[3];
	OK(mlock(map, PAGE));
	OK(mlock2(map + PAGE, PAGE, MLOCK_ONFAULT));
	OK(mincore(map, 3 * PAGE, resident));
	EQUAL(resident[0] << 2 | resident[1] << 1 | resident[2], 4);
	FAILS(madvise(map, PAGE, MADV_DONTNEED), EINVAL);
	OK(munlock(map, PAGE));
	OK(madvise(map, PAGE, MADV_DONTNEED));
	OK(mlockall(MCL_FUTURE));
	OK(mincore(pages(1, PRIVATE), PAGE, resident));
	EQUAL(resident[0], 1);
	OK(munlockall());
	OK(mincore(pages(1, PRIVATE), PAGE, resident));
	EQUAL(resident[0], 0);
}

TEST(a_sealed_mapping_cannot_change)
{
	enum { MSEAL = 462 };
	char *map = pages(1, PRIVATE);
	if (syscall(MSEAL, map, PAGE, 0) && errno == ENOSYS)
		test_skip("the host has no mseal");
	FAILS(munmap(map, PAGE), EPERM);
	FAILS(mprotect(map, PAGE, PROT_READ), EPERM);
	FAILS(mmap(map, PAGE, RW, PRIVATE | MAP_FIXED, -1, 0), EPERM);
}

static int descend(int depth)
{
	volatile char frame[PAGE];
	frame[0] = 1;
	__asm__("" : : "r"(frame)); /* or clang keeps only that byte */
	return depth ? descend(depth - 1) + frame[0] : 0;
}

static void descend_within(long limit, int depth)
{
	struct rlimit stack;
	OK(getrlimit(RLIMIT_STACK, &stack));
	stack.rlim_cur = limit;
	OK(setrlimit(RLIMIT_STACK, &stack));
	EQUAL(descend(depth), depth);
}

TEST(the_stack_grows_as_far_as_its_limit)
{
	EQUAL(wait_for(SPAWN(descend_within(64 << 20, 10000))), 0);
	EQUAL(wait_for(SPAWN(descend_within(16 << 20, 10000))), 128 + SIGSEGV);
}

TEST(the_stack_grows_for_a_call_that_reaches_below_it)
{
	enum { MIB = 1 << 20 };
	int ends[2];
	char first, *here = __builtin_frame_address(0);
	__asm__("" : "+r"(here));
	OK(pipe(ends));
	EQUAL(write(ends[1], here - 1 * MIB, 3), 3);
	EQUAL(read(ends[0], here - 3 * MIB, 1), 1);
	EQUAL(readv(ends[0], (struct iovec[]){ { &first, 1 }, { here - 5 * MIB, 1 } }, 2), 2);
	FAILS(access(here - 7 * MIB, F_OK), ENOENT);
}

TEST(address_space_and_data_limits_hold)
{
	OK(setrlimit(RLIMIT_AS, &(struct rlimit){ 1 << 30, 1 << 30 }));
	FAILS(mmap(NULL, 1 << 30, PROT_NONE, PRIVATE, -1, 0), ENOMEM);
	OK(setrlimit(RLIMIT_DATA, &(struct rlimit){ 1 << 24, 1 << 24 }));
	FAILS(mmap(NULL, 1 << 24, RW, PRIVATE, -1, 0), ENOMEM);
	FAILS(mprotect((void *)OK(mmap(NULL, 1 << 24, PROT_NONE, PRIVATE, -1, 0)), 1 << 24, RW), ENOMEM);
}

TEST(many_mappings_come_and_go)
{
	enum { COUNT = 3000 };
	static char *maps[COUNT];
	for (int i = 0; i < COUNT; i++)
		*(maps[i] = pages(1 + i % 3, PRIVATE)) = (char)i;
	for (int i = 0; i < COUNT; i += 2)
		OK(munmap(maps[i], (1 + i % 3) * PAGE));
	for (int i = 0; i < COUNT; i += 2)
		memset(pages(2, PRIVATE), 0xff, 2 * PAGE);
	for (int i = 1; i < COUNT; i += 2)
		EQUAL(*maps[i], (char)i);
}

TEST(process_vm_reaches_another_process)
{
	static char text[] = "before";
	char seen[sizeof text];
	int gate[2];
	OK(pipe(gate));
	pid_t child = SPAWN(OK(read(gate[0], seen, 1)); SAME_STRING(text, "after!"));
	struct iovec remote = { text, sizeof text };
	EQUAL(process_vm_readv(child, &(struct iovec){ seen, sizeof seen }, 1, &remote, 1, 0), sizeof text);
	SAME_STRING(seen, "before");
	EQUAL(process_vm_writev(child, &(struct iovec){ "after!", 7 }, 1, &remote, 1, 0), sizeof text);
	FAILS(process_vm_readv(child, &remote, 1, &(struct iovec){ bad_address, 1 }, 1, 0), EFAULT);
	OK(write(gate[1], "", 1));
	EQUAL(wait_for(child), 0);
}

TEST(memory_policies_are_checked_and_kept)
{
	unsigned long first_node = 1, nodes = 0;
	int mode;
	char *map = pages(2, PRIVATE);
	if (syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0))
		test_skip("the host has no memory policies");
	OK(access("/sys/devices/system/node/node0/meminfo", R_OK));
	FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, &nodes, 64), EINVAL);
	OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first_node, 64));
	OK(syscall(SYS_mbind, map, PAGE, MPOL_BIND, &first_node, 64, 0));
	OK(syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0));
	EQUAL(mode, MPOL_INTERLEAVE);
	OK(syscall(SYS_get_mempolicy, &mode, NULL, 0, map, MPOL_F_ADDR));
	EQUAL(mode, MPOL_BIND);
	OK(syscall(SYS_get_mempolicy, &mode, NULL, 0, map + PAGE, MPOL_F_ADDR));
	EQUAL(mode, MPOL_DEFAULT);
}

ROOT_TEST(process_madvise_takes_only_hints_for_another_process)
{
	struct iovec range = { pages(1, PRIVATE), PAGE };
	pid_t child = SPAWN(pause());
	int pidfd = OK(syscall(SYS_pidfd_open, child, 0));
	long done = syscall(SYS_process_madvise, pidfd, &range, 1, MADV_COLD, 0);
	int refusal = syscall(SYS_process_madvise, pidfd, &range, 1, MADV_DONTNEED, 0) < 0 ? errno : 0;
	OK(kill(child, SIGKILL));
	if (done < 0 && refusal != EINVAL)
		test_skip("the host refuses process_madvise");
	CHECK(done == PAGE && refusal == EINVAL);
}

static void *spin(void *stop)
{
	while (!*(volatile bool *)stop)
		;
	return NULL;
}

TEST(membarrier_needs_registration_and_reaches_a_busy_thread)
{
	volatile bool stop = false;
	pthread_t thread;
	EQUAL(pthread_create(&thread, NULL, spin, (void *)&stop), 0);
	FAILS(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0), EPERM);
	OK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0));
	for (int i = 0; i < 10; i++)
		OK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0));
	stop = true;
	EQUAL(pthread_join(thread, NULL), 0);
}

TEST(mdwe_keeps_memory_from_becoming_executable)
{
	enum { SET_MDWE = 65, GET_MDWE, REFUSE_EXEC_GAIN = 1 };
	char *data = pages(1, PRIVATE);
	if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0))
		test_skip("it needs Linux 6.3");
	FAILS(mmap(NULL, PAGE, RW | PROT_EXEC, PRIVATE, -1, 0), EACCES);
	FAILS(mprotect(data, PAGE, PROT_READ | PROT_EXEC), EACCES);
	char *code = (char *)OK(mmap(NULL, PAGE, PROT_EXEC, PRIVATE, -1, 0));
	OK(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
	FAILS(prctl(SET_MDWE, 0, 0, 0, 0), EPERM);
	EQUAL(wait_for(SPAWN(EQUAL(prctl(GET_MDWE, 0, 0, 0, 0), REFUSE_EXEC_GAIN);
			     execl("/bin/true", "true", NULL); _exit(1))),
	      0);
}

TEST(mdwe_need_not_be_inherited)
{
	enum { SET_MDWE = 65, GET_MDWE, REFUSE_EXEC_GAIN = 1, NO_INHERIT = 2 };
	if (prctl(SET_MDWE, REFUSE_EXEC_GAIN | NO_INHERIT, 0, 0, 0))
		test_skip("it needs Linux 6.6");
	EQUAL(wait_for(SPAWN(EQUAL(prctl(GET_MDWE, 0, 0, 0, 0), 0))), 0);
	execlp("perl", "perl", "-e", "exit syscall(157, 66, 0, 0, 0, 0)", NULL);
	test_skip("there is no perl");
}

TEST(a_futex_past_the_end_of_its_file_is_a_fault)
{
	int fd = lettered_file(1);
	char *shared = (char *)OK(mmap(NULL, 2 * PAGE, RW, MAP_SHARED, fd, 0));
	EQUAL(syscall(SYS_futex, shared, FUTEX_WAKE, 1), 0);
	FAILS(syscall(SYS_futex, shared + PAGE, FUTEX_WAKE, 1), EFAULT);
}

TEST(locking_a_new_mapping_needs_some_allowance)
{
	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }));
	if (!getuid())
		OK(setuid(65534));
	FAILS(mmap(NULL, PAGE, RW, PRIVATE | MAP_LOCKED, -1, 0), EPERM);
}
