/* Seccomp profiles: checked against a run, extended by it, and compiled for a container. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "common/protocol/record.h"
#include "host/error.h"
#include "host/report/output.h"
#include "host/seccomp/filter.h"
#include "host/seccomp/seccomp.h"
#include "tests/fuzz/harness/command.h"
#include "tests/fuzz/harness/fuzz.h"

#define PATH "profile.json"

static struct run_record record;

void fuzz_prepare(void)
{
	static const uint64_t calls[][RECORD_VALUES] = {
		{ SYS_read },
		{ SYS_socket, 2 },
		{ SYS_socket, 40 },
		{ SYS_mount },
		{ SYS_clone, 0x11 },
		{ SYS_clone3 },
		{ SYS_clone, 0x10000000 },
		{ SYS_personality, 8 },
		{ SYS_ioctl, 1, 0x5401 },
	};
	json_prepare();
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		record.syscalls[calls[i][0]].calls++;
		record_add(&record.lists[RECORD_ARGUMENTS], calls[i], "", 0);
	}
}

static void check_and_extend(struct reader input)
{
	const struct profile *profile = seccomp_prepare_check(PATH, &record);
	EXPECT(!profile == (error_take() != NULL));
	if (!profile)
		return;
	seccomp_check(profile, PATH, &record);
	struct output out = output_open("--record-seccomp", PATH, O_RDWR);
	EXPECT(!seccomp_prepare_record(&out, &record));
	EXPECT(seccomp_record(&out, &record));
	EXPECT(seccomp_record(&out, &record)); /* so what it wrote is a profile */
}

static void compile(struct reader input)
{
	struct sock_fprog program;
	int result = filter_compile(json_loadb((const char *)input.next, input.left, 0, NULL), &program);
	EXPECT(!result == !error_take());
}

void fuzz_one(struct reader input)
{
	memset(record.watched, 0, sizeof record.watched);
	scratch_write(PATH, input);
	run_as_command(check_and_extend, input);
	run_as_command(compile, input);
}
