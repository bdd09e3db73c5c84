/* Run by the build: compiles the allowlists with libseccomp, once for each set of features, and prints
 * the programs as C. A sandbox then starts without the library, and without its milliseconds. */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hostfilter/allowlist.h"

enum { OPTIMIZE_AS_TREE = 2 };

static void check(int result, const char *what)
{
	if (result < 0)
		errx(EXIT_FAILURE, "libseccomp refuses %s: %s", what, strerror(-result));
}

static void allow(scmp_filter_ctx filter, const struct host_call *call, const struct host_form *form)
{
	struct scmp_arg_cmp comparisons[HOST_CHECKS_MAX];
	unsigned count = 0;
	for (; count < HOST_CHECKS_MAX && form->checks[count].mask; count++) {
		const struct host_check *c = &form->checks[count];
		comparisons[count] = SCMP_CMP(c->argument, SCMP_CMP_MASKED_EQ, c->mask, c->value);
	}
	check(seccomp_rule_add_exact_array(filter, SCMP_ACT_ALLOW, call->number, count, comparisons),
	      call->name);
}

static void allow_all(scmp_filter_ctx filter, enum host_role role, unsigned features)
{
	for (const struct host_call *call = host_allowlists[role]; call->name; call++)
		for (int i = 0; call->forms[i].text; i++)
			if (host_features_cover(features, call->features | call->forms[i].features))
				allow(filter, call, &call->forms[i]);
}

static scmp_filter_ctx build(enum host_role role, unsigned features)
{
	bool runs_git = role == ROLE_GUARD || role == ROLE_GIT;
	scmp_filter_ctx filter = seccomp_init(runs_git ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_KILL_PROCESS);
	check(filter ? 0 : -EINVAL, "a new filter");
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "the default");
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE), "to build a tree");
	/* A filter cannot see clone3's flags. Told that it is missing, libc falls back to clone. */
	if (!runs_git)
		check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0), "clone3");
	allow_all(filter, role, features);
	if (role == ROLE_GUARD)
		allow_all(filter, ROLE_GIT, features);
	if (role == ROLE_BOX)
		allow_all(filter, ROLE_LAUNCHER, features);
	return filter;
}

static struct program {
	struct sock_filter steps[BPF_MAXINSNS];
	unsigned length, start;
} * programs[ROLE_COUNT * (HOST_FEATURES_ALL + 1)];
static unsigned program_count, step_count;

/* Most roles have the same program for many sets of features. Each is printed once. */
static const struct program *print_program(scmp_filter_ctx filter)
{
	FILE *program = tmpfile();
	if (!program)
		err(EXIT_FAILURE, "tmpfile");
	check(seccomp_export_bpf(filter, fileno(program)), "to export");
	rewind(program);
	struct program *made = calloc(1, sizeof *made);
	if (!made)
		err(EXIT_FAILURE, "calloc");
	made->length = fread(made->steps, sizeof *made->steps, BPF_MAXINSNS, program);
	fclose(program);
	for (unsigned i = 0; i < program_count; i++) {
		if (!memcmp(programs[i]->steps, made->steps, sizeof made->steps)) {
			free(made);
			return programs[i];
		}
	}
	for (const struct sock_filter *step = made->steps; step < made->steps + made->length; step++)
		printf("\t{ %#x, %u, %u, %#x },\n", step->code, step->jt, step->jf, step->k);
	made->start = step_count;
	step_count += made->length;
	return programs[program_count++] = made;
}

int main(void)
{
	check(seccomp_api_set(3), "KILL_PROCESS"); /* the build's host need not be able to run the result */
	static const struct program *chosen[ROLE_COUNT][HOST_FEATURES_ALL + 1];
	puts("static const struct sock_filter steps[] = {");
	for (int role = 0; role < ROLE_COUNT; role++) {
		for (unsigned features = 0; features <= HOST_FEATURES_ALL; features++) {
			scmp_filter_ctx filter = build(role, features);
			chosen[role][features] = print_program(filter);
			seccomp_release(filter);
		}
	}
	puts("};\nstatic const struct program programs[ROLE_COUNT][HOST_FEATURES_ALL + 1] = {");
	for (int role = 0; role < ROLE_COUNT; role++)
		for (unsigned features = 0; features <= HOST_FEATURES_ALL; features++)
			printf("\t[%d][%u] = { %u, %u },\n", role, features, chosen[role][features]->start,
			       chosen[role][features]->length);
	puts("};");
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
