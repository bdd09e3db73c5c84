/* State that is set up once and looked at later. tests/integration/test_snapshots.py saves and restores the
 * sandbox in between. */
#include <linux/kcmp.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/guest/files.h"
#include "tests/guest/proc_text.h"
#include "tests/guest/scratch.h"

enum { MIB = 1 << 20, SET_MDWE = 65, MDWE_REFUSE_EXEC_GAIN = 1 };

static void let_time_pass(void)
{
	usleep(150000);
}

static void enter_namespaces(int kinds)
{
	if (unshare(CLONE_NEWUSER | kinds))
		test_skip("no user namespace here");
}

TEST(a_corked_datagram_is_sent_whole)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int receiver = OK(socket(AF_INET, SOCK_DGRAM, 0)), sender = OK(socket(AF_INET, SOCK_DGRAM, 0));
	OK(bind(receiver, (struct sockaddr *)&address, sizeof address));
	OK(getsockname(receiver, (struct sockaddr *)&address, &(socklen_t){ sizeof address }));
	EQUAL(sendto(sender, "one ", 4, MSG_MORE, (struct sockaddr *)&address, sizeof address), 4);
	let_time_pass();
	put(sender, "two");
	SAME_STRING(got(receiver), "one two");
}

TEST(an_open_mem_file_shows_the_memory_of_its_process)
{
	static volatile char word[] = "old";
	int fd = OK(open("/proc/self/mem", O_RDWR));
	let_time_pass();
	EQUAL(pwrite(fd, "new", 3, (off_t)word), 3);
	SAME_STRING((char *)word, "new");
}

TEST(files_of_a_reaped_process_stay_open)
{
	pid_t child = SPAWN(pause());
	int dir = OK(open(formatted("/proc/%d", child), O_RDONLY));
	int status = OK(openat(dir, formatted("task/%d/status", child), O_RDONLY));
	int begun = OK(openat(dir, "status", O_RDONLY)), mounts = OK(openat(dir, "mountinfo", O_RDONLY));
	int memory = OK(openat(dir, "mem", O_RDONLY));
	char byte;
	EQUAL(read(begun, &byte, 1), 1);
	OK(kill(child, SIGKILL));
	wait_for(child);
	FAILS(access(formatted("/proc/%d", child), F_OK), ENOENT);
	let_time_pass();
	FAILS(read(status, &byte, 1), ESRCH);
	CHECK(read(begun, &byte, 1) == 1 && byte == 'a');
	EQUAL(read(mounts, &byte, 1), 1);
	EQUAL(pread(memory, &byte, 1, (off_t)&byte), 0);
	CHECK(openat(dir, "stat", O_RDONLY) < 0);
	FAILS(syscall(SYS_pidfd_send_signal, dir, 0, NULL, 0), ESRCH);
}

TEST(an_open_table_of_mounts_keeps_its_namespace)
{
	FILE *before = fopen("/proc/self/mounts", "r");
	char *text = NULL;
	enter_namespaces(CLONE_NEWNS);
	OK(mount("added-later", ".", "tmpfs", 0, NULL));
	let_time_pass();
	CHECK(strstr(text_of("/proc/self/mounts"), "added-later"));
	OK(getdelim(&text, &(size_t){ 0 }, '\0', before));
	CHECK(!strstr(text, "added-later"));
	free(text);
	fclose(before);
}

TEST(a_namespace_that_is_bound_to_a_path_can_be_entered)
{
	char name[16];
	close(file_with("kept", ""));
	enter_namespaces(CLONE_NEWNS | CLONE_NEWUTS);
	OK(sethostname("first", 5));
	OK(mount("/proc/self/ns/uts", "kept", NULL, MS_BIND, NULL));
	OK(unshare(CLONE_NEWUTS));
	OK(sethostname("second", 6));
	let_time_pass();
	OK(setns(OK(open("kept", O_RDONLY)), CLONE_NEWUTS));
	OK(gethostname(name, sizeof name));
	SAME_STRING(name, "first");
}

TEST(a_file_keeps_its_holes_and_the_room_that_was_set_aside)
{
	int sparse = OK(memfd_create("sparse", 0)), roomy = OK(memfd_create("roomy", 0));
	EQUAL(pwrite(sparse, "x", 1, 64 * MIB), 1);
	OK(fallocate(roomy, 0, 0, 8 * MIB));
	EQUAL(pwrite(roomy, "x", 1, 8 * MIB - 1), 1);
	let_time_pass();
	CHECK(status_in(sparse).st_blocks * S_BLKSIZE < 4 * MIB);
	CHECK(status_in(roomy).st_blocks * S_BLKSIZE >= 8 * MIB);
}

TEST(memory_still_may_not_become_code)
{
	if (prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0, 0, 0))
		test_skip("needs Linux 6.3");
	let_time_pass();
	FAILS(mmap(NULL, 1, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), EACCES);
}

TEST(bytes_that_were_written_stay_counted)
{
	if (access("/proc/self/io", R_OK))
		test_skip("the host does not count I/O");
	put(file_with("file", ""), "seven b");
	let_time_pass();
	SAME_STRING(field_of("/proc/self/io", "wchar"), "7");
}

TEST(kcmp_keeps_its_order)
{
	enum { COUNT = 16 };
	int fds[COUNT];
	long order[COUNT];
	pid_t self = getpid();
	if (syscall(SYS_kcmp, self, self, KCMP_VM, 0, 0))
		test_skip("no kcmp here");
	for (int i = 0; i < COUNT; i++) {
		fds[i] = OK(open(".", O_RDONLY));
		order[i] = OK(syscall(SYS_kcmp, self, self, KCMP_FILE, fds[i], fds[i / 2]));
	}
	let_time_pass();
	for (int i = COUNT; i--;)
		EQUAL(syscall(SYS_kcmp, self, self, KCMP_FILE, fds[i], fds[i / 2]), order[i]);
}

TEST(voluntary_switches_stay_counted)
{
	for (int i = 0; i < 50; i++)
		usleep(100);
	long before = atol(field_of("/proc/self/status", "voluntary_ctxt_switches"));
	let_time_pass();
	CHECK(atol(field_of("/proc/self/status", "voluntary_ctxt_switches")) > before);
}
