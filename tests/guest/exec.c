/* execve: scripts, arguments, what survives, and ELF files that are wrong. */
#include <elf.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/guest/harness.h"

static void make(const char *path, const void *bytes, size_t size)
{
	int fd = OK(open(path, O_CREAT | O_WRONLY | O_TRUNC, 0755));
	EQUAL(write(fd, bytes, size), size);
	close(fd);
}

static void make_script(const char *path, const char *text)
{
	make(path, text, strlen(text));
}

/* The program's exit code, or minus the errno of its exec. */
static int run(const char *path, char *const *argv)
{
	int status = wait_for(SPAWN(execve(path, argv, environ); _exit(150 + errno)));
	return status > 150 ? 150 - status : status;
}

#define RUN(path, ...) run(path, (char *[]){ path, ##__VA_ARGS__, NULL })

TEST(a_script_gets_its_argument_and_its_name)
{
	make_script("inner", "#! /bin/sh  -e \ntest \"$0|$1|$2|$3\" = './inner|a  b|./outer|x'\nexit 3\n");
	make_script("outer", "#!./inner a  b\n");
	EQUAL(RUN("./outer", "x"), 3);
}

TEST(bad_scripts_fail)
{
	char long_line[300];
	make_script("loop", "#!./loop\n");
	make_script("empty", "#!\n");
	make_script("lost", "#!/no/such\n");
	make_script("text", "echo\n");
	make("long", memcpy(memset(long_line, 'x', sizeof long_line), "#!", 2), sizeof long_line);
	EQUAL(RUN("./loop"), -ELOOP);
	EQUAL(RUN("./empty"), -ENOEXEC);
	EQUAL(RUN("./lost"), -ENOENT);
	EQUAL(RUN("./text"), -ENOEXEC);
	EQUAL(RUN("./long"), -ENOEXEC);
	OK(chmod("text", 0644));
	EQUAL(RUN("./text"), -EACCES);
	EQUAL(RUN("."), -EACCES);
}

TEST(arguments_are_bounded_and_checked)
{
	static char huge[200000];
	EQUAL(RUN("/bin/true", memset(huge, 'x', 100000)), 0);
	EQUAL(RUN("/bin/true", memset(huge, 'x', sizeof huge - 1)), -E2BIG);
	EQUAL(RUN("/bin/true", bad_address), -EFAULT);
	EQUAL(run("/bin/true", bad_address), -EFAULT);
}

static void on_signal(int signo)
{
}

TEST(exec_closes_descriptors_and_resets_handlers)
{
	OK(dup2(OK(open("/dev/null", O_WRONLY)), 7));
	OK(dup3(7, 8, O_CLOEXEC));
	signal(SIGUSR1, SIG_IGN);
	signal(SIGUSR2, on_signal);
	EQUAL(RUN("/bin/sh", "-c", "exec 2>&7; echo >&8 || { kill -USR1 $$; kill -USR2 $$; }"),
	      128 + SIGUSR2);
}

TEST(execveat_runs_a_descriptor)
{
	make_script("script", "#!/bin/sh\nexit 4\n");
	char *argv[] = { "x", NULL };
	int kept = OK(open("script", O_RDONLY)), closing = OK(open("script", O_RDONLY | O_CLOEXEC));
	EQUAL(wait_for(SPAWN(execveat(kept, "", argv, environ, AT_EMPTY_PATH))), 4);
	FAILS(execveat(closing, "", argv, environ, AT_EMPTY_PATH), ENOENT);
	FAILS(execveat(kept, "", argv, environ, 0), ENOENT);
}

TEST(the_auxiliary_vector_describes_the_process)
{
	EQUAL(getauxval(AT_PAGESZ), 4096);
	EQUAL(getauxval(AT_UID), getuid());
	SAME_STRING((char *)getauxval(AT_PLATFORM), "x86_64");
	EQUAL(memcmp((void *)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG), 0);
}

enum { BASE = 0x400000 };

struct tiny {
	Elf64_Ehdr header;
	Elf64_Phdr load, other;
	unsigned char code[16];
	char interpreter[16];
};

/* A program that exits with 42. */
static struct tiny tiny(void)
{
	return (struct tiny){
		.header = { { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_EXEC,
			    .e_machine = EM_X86_64,
			    .e_entry = BASE + offsetof(struct tiny, code),
			    .e_phoff = offsetof(struct tiny, load),
			    .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = 2 },
		.load = { PT_LOAD, PF_R | PF_X, 0, BASE, BASE, sizeof(struct tiny), sizeof(struct tiny) },
		.other = { .p_offset = offsetof(struct tiny, interpreter), .p_filesz = 16 },
		.code = { 0xb8, SYS_exit, 0, 0, 0, 0xbf, 42, 0, 0, 0, 0x0f, 0x05 },
		.interpreter = "./other",
	};
}

#define RUN_TINY(...)                   \
	({                              \
		struct tiny e = tiny(); \
		size_t size = sizeof e; \
		__VA_ARGS__;            \
		make("tiny", &e, size); \
		RUN("./tiny");          \
	})

TEST(a_truncated_or_absurd_header_is_enoexec)
{
	EQUAL(RUN_TINY(), 42);
	EQUAL(RUN_TINY(size = 0), -ENOEXEC);
	EQUAL(RUN_TINY(size = 20), -ENOEXEC);
	EQUAL(RUN_TINY(size = 100), -ENOEXEC);
	EQUAL(RUN_TINY(e.header.e_type = ET_REL), -ENOEXEC);
	EQUAL(RUN_TINY(e.header.e_machine = 0x7777), -ENOEXEC);
	EQUAL(RUN_TINY(e.header.e_phnum = 0), -ENOEXEC);
	EQUAL(RUN_TINY(e.header.e_phnum = 0xffff), -ENOEXEC);
	EQUAL(RUN_TINY(e.header.e_phentsize = 1), -ENOEXEC);
	EQUAL(RUN_TINY(e.header.e_phoff = -8), -ENOEXEC);
}

TEST(a_bad_interpreter_has_its_own_errors)
{
	char junk[200] = "junk";
	EQUAL(RUN_TINY(e.other.p_type = PT_INTERP), -ENOENT);
	EQUAL(RUN_TINY(e.other.p_type = PT_INTERP; e.other.p_filesz = 1 << 20), -ENOEXEC);
	EQUAL(RUN_TINY(e.other.p_type = PT_INTERP; e.other.p_filesz = 3), -ENOEXEC);
	EQUAL(RUN_TINY(e.other.p_type = PT_INTERP; e.other.p_offset = 1 << 20), -EIO);
	make("other", junk, 4);
	EQUAL(RUN_TINY(e.other.p_type = PT_INTERP), -EIO);
	make("other", junk, sizeof junk);
	EQUAL(RUN_TINY(e.other.p_type = PT_INTERP), -ELIBBAD);
}

TEST(an_absurd_segment_kills_the_process)
{
	EQUAL(RUN_TINY(e.load.p_memsz = 1), 128 + SIGSEGV);
	EQUAL(RUN_TINY(e.load.p_memsz = -1), 128 + SIGSEGV);
	EQUAL(RUN_TINY(e.load.p_vaddr = -4096), 128 + SIGSEGV);
	EQUAL(RUN_TINY(e.load.p_offset = 1), 128 + SIGSEGV);
	EQUAL(RUN_TINY(e.header.e_entry = -1), 128 + SIGSEGV);
}
