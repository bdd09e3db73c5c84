/* kernel NAME: prints the cost of one operation in nanoseconds. With no name, lists them. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/bench/measure.h"

#define NS_EACH(count, statement)                 \
	({                                        \
		double start = now_ns();          \
		for (int i = 0; i < (count); i++) \
			statement;                \
		(now_ns() - start) / (count);     \
	})

static char data[1 << 16];

static double time_getrusage(void)
{
	return NS_EACH(20000, MUST(getrusage(RUSAGE_SELF, &(struct rusage){ 0 })));
}

static double time_smaps(void)
{
	int fd = MUST(open("/proc/self/smaps", O_RDONLY));
	return NS_EACH(200, MUST(pread(fd, data, sizeof data, 0)));
}

static double time_confined_open(void)
{
	const struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_READ_FILE,
							 MUST(open("/", O_PATH)) };
	int set = MUST(syscall(SYS_landlock_create_ruleset, &(uint64_t){ rule.allowed_access },
			       sizeof(uint64_t), 0));
	MUST(syscall(SYS_landlock_add_rule, set, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	MUST(syscall(SYS_landlock_restrict_self, set, 0));
	return NS_EACH(10000, close(MUST(open("/usr/bin/env", O_RDONLY))));
}

static double time_semop(void)
{
	static int sets[10000];
	enum { COUNT = sizeof sets / sizeof *sets };
	for (int i = 0; i < COUNT; i++)
		sets[i] = MUST(semget(IPC_PRIVATE, 1, 0600));
	double ns = NS_EACH(COUNT, MUST(semop(sets[i], &(struct sembuf){ 0, 1, SEM_UNDO }, 1)));
	for (int i = 0; i < COUNT; i++)
		semctl(sets[i], 0, IPC_RMID);
	return ns;
}

static double time_ring_reads(void)
{
	enum { BATCH = 32 };
	struct io_uring_params p = { 0 };
	int ring = MUST(syscall(SYS_io_uring_setup, BATCH, &p)),
	    file = MUST(open("out0/file", O_RDWR | O_CREAT, 0600));
	MUST(write(file, data, PAGE));
	const int both = PROT_READ | PROT_WRITE;
	char *queues = (char *)MUST(mmap(NULL, PAGE, both, MAP_SHARED, ring, IORING_OFF_SQ_RING));
	struct io_uring_sqe *entries =
		(void *)MUST(mmap(NULL, PAGE, both, MAP_SHARED, ring, IORING_OFF_SQES));
	uint32_t *array = (uint32_t *)(queues + p.sq_off.array);
	for (int i = 0; i < BATCH; i++) {
		entries[i] = (struct io_uring_sqe){ IORING_OP_READ, .fd = file, .addr = (uintptr_t)data,
						    .len = PAGE };
		array[i] = i;
	}
	return NS_EACH(1000, {
		*(uint32_t *)(queues + p.sq_off.tail) += BATCH;
		MUST(syscall(SYS_io_uring_enter, ring, BATCH, BATCH, IORING_ENTER_GETEVENTS, NULL, 0));
		*(uint32_t *)(queues + p.cq_off.head) += BATCH;
	});
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		double (*time)(void);
	} cases[] = {
		{ "getrusage", time_getrusage },
		{ "read smaps", time_smaps },
		{ "open and close under Landlock", time_confined_open },
		{ "semop among 10,000 sets", time_semop },
		{ "32 reads of 4 KiB by io_uring", time_ring_reads },
	};
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		if (argc == 1)
			puts(cases[i].name);
		else if (!strcmp(argv[1], cases[i].name))
			printf("%.1f\n", cases[i].time());
	}
	return 0;
}
