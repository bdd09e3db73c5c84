/* What debuggers need beyond stops and registers: core files, extended state, watchpoints and last stops. */
#include <elf.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "tests/guest/files.h"
#include "tests/guest/harness.h"
#include "tests/guest/proc_text.h"

static volatile long watched;

static int status_of(pid_t child)
{
	int status;
	OK(waitpid(child, &status, 0));
	return status;
}

static void stop_for_tracer(void)
{
	OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
	raise(SIGSTOP);
}

static void allow_core_files(void)
{
	if (strcmp(text_of("/proc/sys/kernel/core_pattern"), "core\n") != 0 ||
	    strcmp(text_of("/proc/sys/kernel/core_uses_pid"), "0\n") != 0 ||
	    setrlimit(RLIMIT_CORE, &(struct rlimit){ 1 << 28, 1 << 28 }))
		test_skip("the host keeps core files elsewhere, or forbids them");
}

static void *sleep_forever(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

static const Elf64_Ehdr *map_core(void)
{
	struct stat file;
	int fd = OK(open("core", O_RDONLY));
	OK(fstat(fd, &file));
	EQUAL(file.st_mode & 0777, 0600);
	return (Elf64_Ehdr *)OK(mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0));
}

static const void *in_core(const Elf64_Ehdr *core, const volatile void *address)
{
	const Elf64_Phdr *segment = (const Elf64_Phdr *)((const char *)core + core->e_phoff);
	for (int i = 0; i < core->e_phnum; i++, segment++)
		if (segment->p_type == PT_LOAD && (uintptr_t)address - segment->p_vaddr < segment->p_filesz)
			return (const char *)core + segment->p_offset +
			       ((uintptr_t)address - segment->p_vaddr);
	return NULL;
}

static int count_threads(const Elf64_Ehdr *core)
{
	const Elf64_Phdr *notes = (const Elf64_Phdr *)((const char *)core + core->e_phoff);
	int count = 0;
	for (size_t at = 0; at < notes->p_filesz;) {
		const Elf64_Nhdr *note = (const Elf64_Nhdr *)((const char *)core + notes->p_offset + at);
		count += note->n_type == NT_PRSTATUS;
		at += sizeof *note + ((note->n_namesz + 3) & ~3) + ((note->n_descsz + 3) & ~3);
	}
	return count;
}

TEST(a_core_file_has_the_memory_and_every_thread)
{
	allow_core_files();
	char *secret = page_before_hole();
	*secret = 1;
	OK(madvise(secret, PAGE, MADV_DONTDUMP));
	pid_t child = SPAWN({
		pthread_t thread;
		watched = 42;
		pthread_create(&thread, NULL, sleep_forever, NULL);
		pthread_create(&thread, NULL, sleep_forever, NULL);
		abort();
	});
	siginfo_t info;
	OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	EQUAL(info.si_code, CLD_DUMPED);
	EQUAL(status_of(child), SIGABRT | WCOREFLAG);
	const Elf64_Ehdr *core = map_core();
	EQUAL(core->e_type, ET_CORE);
	EQUAL(*(const long *)in_core(core, &watched), 42);
	CHECK(!in_core(core, secret));
	EQUAL(count_threads(core), 3);
}

TEST(a_core_file_that_is_cut_short_still_counts)
{
	allow_core_files();
	EQUAL(status_of(SPAWN(setrlimit(RLIMIT_CORE, &(struct rlimit){ 4096, 4096 }); abort())),
	      SIGABRT | WCOREFLAG);
	EQUAL(map_core()->e_type, ET_CORE);
}

TEST(only_some_deaths_leave_a_core_file)
{
	allow_core_files();
	EQUAL(status_of(SPAWN(raise(SIGTERM))), SIGTERM);
	EQUAL(status_of(SPAWN(prctl(PR_SET_DUMPABLE, 0); abort())), SIGABRT);
	EQUAL(status_of(SPAWN(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }); abort())), SIGABRT);
	FAILS(access("core", F_OK), ENOENT);
	close(file_with("other", "kept"));
	OK(symlink("other", "core"));
	pid_t child = SPAWN_ASLEEP(pause());
	OK(kill(child, SIGQUIT));
	EQUAL(status_of(child), SIGQUIT | WCOREFLAG);
	SAME_STRING(text_of("other"), "kept");
}

TEST(a_tracer_changes_vector_registers)
{
	enum { XMM15 = 160 + 15 * 16, IN_USE = 512, SSE = 2 };
	pid_t child = SPAWN({
		uint64_t value;
		OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
		__asm__ volatile("int3; movq %%xmm15, %0" : "=r"(value));
		EQUAL(value, 77);
	});
	CHECK(WIFSTOPPED(status_of(child)));
	static char area[16384];
	struct iovec all = { area, sizeof area };
	OK(ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &all));
	CHECK(all.iov_len > IN_USE && all.iov_len < sizeof area);
	FAILS(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, (&(struct iovec){ area, IN_USE })), EFAULT);
	area[IN_USE + 20] = 1;
	FAILS(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, &all), EINVAL);
	area[IN_USE + 20] = 0;
	area[IN_USE] |= SSE;
	memcpy(area + XMM15, &(uint64_t){ 77 }, sizeof(uint64_t));
	OK(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, &all));
	OK(ptrace(PTRACE_CONT, child, 0, 0));
	EQUAL(wait_for(child), 0);
}

static size_t debug_register(int number)
{
	return offsetof(struct user, u_debugreg) + number * sizeof(long);
}

static __attribute__((noinline)) void change_watched(long value)
{
	watched = value;
}

static void expect_hit(pid_t child, int number, long value)
{
	OK(ptrace(PTRACE_CONT, child, 0, 0));
	EQUAL(status_of(child), W_STOPCODE(SIGTRAP));
	EQUAL(ptrace(PTRACE_PEEKUSER, child, debug_register(6), 0) & 0xf, 1 << number);
	EQUAL(ptrace(PTRACE_PEEKDATA, child, &watched, 0), value);
}

TEST(debug_registers_stop_at_code_and_at_writes)
{
	enum { RUN_0 = 1, WRITE_8_BYTES_1 = 1 << 2 | 0x9 << 20 };
	pid_t child = SPAWN(stop_for_tracer(); change_watched(1); getppid(); change_watched(2));
	CHECK(WIFSTOPPED(status_of(child)));
	OK(ptrace(PTRACE_POKEUSER, child, debug_register(0), change_watched));
	OK(ptrace(PTRACE_POKEUSER, child, debug_register(1), &watched));
	OK(ptrace(PTRACE_POKEUSER, child, debug_register(7), RUN_0 | WRITE_8_BYTES_1));
	FAILS(ptrace(PTRACE_POKEUSER, child, debug_register(1), (char *)&watched + 1), EINVAL);
	expect_hit(child, 0, 0);
	expect_hit(child, 1, 1);
	expect_hit(child, 0, 1);
	expect_hit(child, 1, 2);
	OK(ptrace(PTRACE_CONT, child, 0, 0));
	EQUAL(wait_for(child), 0);
}

TEST(a_killed_tracee_stops_before_it_exits)
{
	pid_t child = SPAWN_ASLEEP(pause());
	OK(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_TRACEEXIT));
	OK(kill(child, SIGKILL));
	EQUAL(status_of(child), W_STOPCODE(SIGTRAP | PTRACE_EVENT_EXIT << 8));
	unsigned long message;
	OK(ptrace(PTRACE_GETEVENTMSG, child, 0, &message));
	EQUAL(message, SIGKILL);
	OK(ptrace(PTRACE_CONT, child, 0, 0));
	EQUAL(status_of(child), SIGKILL);
}

TEST(a_tracer_peeks_at_queued_signals)
{
	block_signal(SIGRTMIN);
	pid_t child = SPAWN(stop_for_tracer());
	CHECK(WIFSTOPPED(status_of(child)));
	for (int i = 0; i < 3; i++)
		OK(sigqueue(child, SIGRTMIN, (union sigval){ i }));
	siginfo_t seen[4];
	struct __ptrace_peeksiginfo_args request = { 1, PTRACE_PEEKSIGINFO_SHARED, 4 };
	EQUAL(ptrace(PTRACE_PEEKSIGINFO, child, &request, seen), 2);
	EQUAL(seen[1].si_value.sival_int, 2);
	OK(kill(child, SIGKILL));
}
