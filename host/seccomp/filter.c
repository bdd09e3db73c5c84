/* Compiles a container's seccomp profile to classic BPF with libseccomp, for sentry-oci. The guest has only
 * x86-64 calls, so the other architectures of a profile need no rules. */
#include "host/seccomp/filter.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/error.h"
#include "host/seccomp/profile.h"

enum { API_WITH_EVERY_ACTION = 3 };

static void check(int result, const char *what)
{
	errno = -result;
	if (result < 0)
		error_set("linux.seccomp: cannot compile %s: %m", what);
}

/* The guest kernel may have calls that are newer than libseccomp's own table. Returns -1 for a name that
 * x86-64 lacks. */
static int number_of(const char *name)
{
	int known = seccomp_syscall_resolve_name(name);
	if (known >= 0)
		return known;
	for (int number = 0; number < SYSCALL_COUNT; number++)
		if (syscall_table[number].name && !strcmp(syscall_table[number].name, name))
			return number;
	return -1;
}

/* Returns the highest number among its calls. */
static int add_rule(scmp_filter_ctx filter, const struct rule *rule, uint32_t default_action)
{
	int highest = 0;
	for (const char **name = field_strings(rule->json, "names"); *name; name++) {
		int number = number_of(*name);
		highest = MAX(highest, number);
		/* Profiles name the calls of every architecture. */
		if (number < 0 || rule->action == default_action)
			continue;
		if (!rule->alternatives)
			check(seccomp_rule_add_array(filter, rule->action, number, rule->test_count,
						     rule->tests),
			      *name);
		for (unsigned i = 0; rule->alternatives && i < rule->test_count; i++)
			check(seccomp_rule_add_array(filter, rule->action, number, 1, rule->tests + i),
			      *name);
	}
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

int filter_compile(const json_t *json, struct sock_fprog *out)
{
	*out = (struct sock_fprog){ 0 };
	if (error_status() || !json_object_size(json))
		return error_status();
	const struct profile *profile = profile_read((json_t *)json, PROFILE_OCI);
	if (!profile)
		return error_set("linux.seccomp: %s", error_take());
	uint32_t default_action = profile->default_action;
	seccomp_api_set(API_WITH_EVERY_ACTION); /* it is not the host that will run it */
	scmp_filter_ctx filter = must_have(seccomp_init(default_action));
	int highest = 0;
	for (size_t i = 0; i < profile->rule_count; i++) {
		int number = add_rule(filter, &profile->rules[i], default_action);
		highest = MAX(highest, number);
	}

	int program = memfd_create("profile", MFD_CLOEXEC);
	check(program < 0 ? -errno : 0, "the profile");
	if (highest && default_action != SCMP_ACT_ALLOW && default_action != SCMP_ACT_LOG)
		excuse_newer_calls(program, highest);
	check(seccomp_export_bpf(filter, program), "the profile");
	out->filter = must_have(calloc(BPF_MAXINSNS + 1, sizeof *out->filter));
	ssize_t size = pread(program, out->filter, (BPF_MAXINSNS + 1) * sizeof *out->filter, 0);
	out->len = size / sizeof *out->filter;
	check(size < 0 || out->len > BPF_MAXINSNS ? -E2BIG : 0, "the profile");
	close(program);
	seccomp_release(filter);
	return error_status();
}
