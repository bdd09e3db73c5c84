/* From an OCI profile to classic BPF, by way of libseccomp. The guest has only x86-64 calls, so the other
 * architectures of a profile need no rules. */
#include "host/seccomp/filter.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/error.h"

enum { ARGUMENTS_MAX = 6, API_WITH_EVERY_ACTION = 3 };

struct named {
	const char *name; /* NULL ends a list */
	uint32_t value;
};

/* clang-format off */
#define NAMED(constant) { #constant, constant }
static const struct named actions[] = {
	NAMED(SCMP_ACT_ALLOW), NAMED(SCMP_ACT_LOG), NAMED(SCMP_ACT_TRAP), NAMED(SCMP_ACT_KILL),
	NAMED(SCMP_ACT_KILL_THREAD), NAMED(SCMP_ACT_KILL_PROCESS),
	{ "SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0) }, { "SCMP_ACT_TRACE", SCMP_ACT_TRACE(0) },
	{ 0 },
};

static const struct named operators[] = {
	NAMED(SCMP_CMP_NE), NAMED(SCMP_CMP_LT), NAMED(SCMP_CMP_LE), NAMED(SCMP_CMP_EQ), NAMED(SCMP_CMP_GE),
	NAMED(SCMP_CMP_GT), NAMED(SCMP_CMP_MASKED_EQ),
	{ 0 },
};
/* clang-format on */

static uint32_t read_named(const json_t *object, const char *key, const struct named *known)
{
	const char *name = field_required(object, key);
	for (; known->name; known++)
		if (!strcmp(known->name, name))
			return known->value;
	fatal("linux.seccomp: %s is not supported", name);
}

static uint32_t read_action(const json_t *object, const char *key, const char *errno_key)
{
	uint32_t action = read_named(object, key, actions);
	if (action != SCMP_ACT_ERRNO(0) && action != SCMP_ACT_TRACE(0))
		return action;
	return action |
	       (field(object, errno_key) ? field_within(object, errno_key, 0, SECCOMP_RET_DATA) : EPERM);
}

static void check(int result, const char *what)
{
	errno = -result;
	if (result < 0)
		fatal("linux.seccomp: cannot compile %s: %m", what);
}

/* Returns the highest number among its calls. */
static int add_rule(scmp_filter_ctx filter, const json_t *rule, uint32_t default_action)
{
	uint32_t action = read_action(rule, "action", "errnoRet");
	struct scmp_arg_cmp *tests = NULL;
	unsigned count = 0, tested = 0;
	bool alternatives = false; /* runc's reading of two tests of one argument */
	field_for_each(test, rule, "args") {
		unsigned index = field_within(test, "index", 0, ARGUMENTS_MAX - 1);
		*APPEND(tests, count) =
			(struct scmp_arg_cmp){ index, read_named(test, "op", operators),
					       field_number(test, "value"), field_number(test, "valueTwo") };
		alternatives |= tested & 1U << index;
		tested |= 1U << index;
	}
	int highest = 0;
	for (const char **name = field_strings(rule, "names"); *name; name++) {
		int number = seccomp_syscall_resolve_name(*name);
		highest = MAX(highest, number);
		if (number < 0 ||
		    action == default_action) /* profiles name the calls of every architecture */
			continue;
		for (unsigned i = 0; i < (alternatives ? count : 1); i++)
			check(seccomp_rule_add_array(filter, action, number, alternatives ? 1 : count,
						     tests + i),
			      *name);
	}
	free(tests);
	return highest;
}

/* As under runc, a call that is newer than the profile is missing rather than forbidden, so that libc falls
 * back on an older one. */
static void excuse_newer_calls(int program, int highest)
{
	const struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, highest, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
	};
	check(write(program, steps, sizeof steps) < 0 ? -errno : 0, "the profile");
}

void filter_compile(const json_t *profile, struct sock_fprog *plan)
{
	if (!json_object_size(profile))
		return;
	uint32_t default_action = read_action(profile, "defaultAction", "defaultErrnoRet");
	seccomp_api_set(API_WITH_EVERY_ACTION); /* it is not the host that will run it */
	scmp_filter_ctx filter = must_have(seccomp_init(default_action));
	int highest = 0;
	field_for_each(rule, profile, "syscalls") {
		int number = add_rule(filter, rule, default_action);
		highest = MAX(highest, number);
	}

	int program = memfd_create("profile", MFD_CLOEXEC);
	check(program < 0 ? -errno : 0, "the profile");
	if (highest && default_action != SCMP_ACT_ALLOW && default_action != SCMP_ACT_LOG)
		excuse_newer_calls(program, highest);
	check(seccomp_export_bpf(filter, program), "the profile");
	plan->filter = must_have(calloc(BPF_MAXINSNS + 1, sizeof *plan->filter));
	ssize_t size = pread(program, plan->filter, (BPF_MAXINSNS + 1) * sizeof *plan->filter, 0);
	plan->len = size / sizeof *plan->filter;
	check(size < 0 || plan->len > BPF_MAXINSNS ? -E2BIG : 0, "the profile");
	close(program);
	seccomp_release(filter);
}

static json_t *names_of(const struct named *list)
{
	json_t *names = json_array();
	for (; list->name; list++)
		json_array_append_new(names, json_string(list->name));
	return names;
}

json_t *filter_features(void)
{
	return json_pack("{sb so so s[s]}", "enabled", true, "actions", names_of(actions), "operators",
			 names_of(operators), "archs", "SCMP_ARCH_X86_64");
}
