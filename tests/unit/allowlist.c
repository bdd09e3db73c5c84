/* The compiled filters allow what the tables say, and kill on anything else. */
#include <check.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "hostfilter/allowlist.h"
#include "hostfilter/host.h"

enum { NUMBERS_TRIED = 512, X32_BIT = 0x40000000, NR_URETPROBE = 335, NR_UPROBE = 336 };

/* A kill outranks an errno, so under this filter an allowed call has no effect and any other still kills. */
static void make_calls_harmless(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof steps / sizeof *steps, steps };
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
	    prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program))
		_exit(1);
}

static bool survives(enum host_role role, unsigned features, long number, const uint64_t args[6])
{
	pid_t child = fork();
	if (!child) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		make_calls_harmless();
		if (allowlist_enforce(role, features))
			_exit(1);
		syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
		syscall(SYS_exit_group, 0L);
	}
	int status;
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS));
	return !status;
}

#define SENTRY_SURVIVES(features, name, ...) \
	survives(ROLE_SENTRY, features, SYS_##name, (const uint64_t[6]){ __VA_ARGS__ })

static bool is_listed(enum host_role role, unsigned features, int number)
{
	for (const struct host_call *call = host_allowlists[role]; call->name; call++)
		if (call->number == number && host_features_cover(features, call->features))
			return true;
	return false;
}

static const struct {
	enum host_role role;
	unsigned features;
} configurations[] = { { ROLE_SENTRY, 0 },
		       { ROLE_SENTRY, HOST_FEATURES_ALL },
		       { ROLE_LAUNCHER, HOST_FEATURES_ALL } };

START_TEST(every_unlisted_call_kills)
{
	enum host_role role = configurations[_i].role;
	unsigned features = configurations[_i].features;
	const uint64_t args[6] = { 0 };
	/* clone3 is told ENOSYS, and the host lets the two probe calls past every filter. */
	for (int number = 0; number < NUMBERS_TRIED; number++)
		if (!is_listed(role, features, number) && number != SYS_clone3 && number != NR_URETPROBE &&
		    number != NR_UPROBE)
			ck_assert_msg(!survives(role, features, number, args), "call %d is allowed", number);
	ck_assert(!survives(role, features, X32_BIT | SYS_close, args));
}
END_TEST

START_TEST(every_listed_form_is_allowed)
{
	for (const struct host_call *call = host_allowlists[_i]; call->name; call++) {
		ck_assert_msg(call->forms[0].text && *call->reason, "%s lacks a form or a reason",
			      call->name);
		for (int i = 0; call->forms[i].text; i++) {
			const struct host_form *form = &call->forms[i];
			uint64_t args[6] = { 0 };
			for (int c = 0; c < HOST_CHECKS_MAX; c++)
				args[form->checks[c].argument] |= form->checks[c].value;
			ck_assert_msg(survives(_i, call->features | form->features, call->number, args),
				      "%s(%s) is refused", call->name, form->text);
		}
	}
}
END_TEST

START_TEST(dangerous_arguments_kill)
{
	unsigned all = HOST_FEATURES_ALL;
	ck_assert(!SENTRY_SURVIVES(all, clone, SIGCHLD));
	ck_assert(!SENTRY_SURVIVES(all, clone, CLONE_NEWUSER));
	ck_assert(!SENTRY_SURVIVES(all, mmap, 0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE));
	ck_assert(!SENTRY_SURVIVES(all, mprotect, 0, 4096, PROT_EXEC));
	ck_assert(!SENTRY_SURVIVES(all, futex, 0, FUTEX_CMP_REQUEUE_PI));
	ck_assert(!SENTRY_SURVIVES(all, ioctl, 0, TIOCSTI));
	ck_assert(!SENTRY_SURVIVES(all, ioctl, 0, 1ULL << 32 | TIOCSTI));
	ck_assert(!SENTRY_SURVIVES(all, openat, 0, 0, O_RDONLY));
	ck_assert(!SENTRY_SURVIVES(all, openat, 0, 0, O_NOFOLLOW | O_CREAT | O_RDWR, 04755));
}
END_TEST

START_TEST(opening_to_write_needs_a_writable_grant)
{
	const int flags[] = { O_WRONLY, O_RDWR, O_RDWR | O_CREAT | O_EXCL };
	for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
		ck_assert(!SENTRY_SURVIVES(0, openat, 0, 0, O_NOFOLLOW | flags[i]));
		ck_assert(SENTRY_SURVIVES(FOR_WRITES, openat, 0, 0, O_NOFOLLOW | flags[i], 0644));
	}
}
END_TEST

int main(void)
{
	TCase *tests = tcase_create("allowlist");
	tcase_set_timeout(tests, 50);
	tcase_add_loop_test(tests, every_unlisted_call_kills, 0,
			    sizeof configurations / sizeof *configurations);
	tcase_add_loop_test(tests, every_listed_form_is_allowed, 0, ROLE_COUNT);
	tcase_add_test(tests, dangerous_arguments_kill);
	tcase_add_test(tests, opening_to_write_needs_a_writable_grant);
	Suite *suite = suite_create("allowlist");
	suite_add_tcase(suite, tests);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	return srunner_ntests_failed(runner) != 0;
}
