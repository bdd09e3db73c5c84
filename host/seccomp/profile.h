/* Seccomp profiles in the JSON of Docker and the OCI: for sentry-oci to compile, and for --check-seccomp
 * and --record-seccomp to judge calls by. */
#pragma once

#include <seccomp.h>
#include <sys/syscall.h>

#include "common/protocol/record.h"
#include "host/json.h"

struct rule {
	json_t *json;
	uint32_t action; /* an SCMP_ACT_, with its errno */
	struct scmp_arg_cmp *tests;
	unsigned test_count, tested; /* the second has a bit for each argument */
	bool alternatives; /* one test is enough, which is how runc reads two tests of one argument */
	bool excluded;	   /* Docker would leave it out on x86-64, with the default capabilities */
};

struct profile {
	json_t *json;
	/* Docker's rules may have "name", "includes" and "excludes", and may notify a listener. */
	enum profile_dialect { PROFILE_OCI, PROFILE_DOCKER } dialect;
	uint32_t default_action;
	struct rule *rules;
	size_t rule_count;
};

/* One way in which a workload made a call. */
struct call {
	unsigned number;
	uint64_t args[6]; /* those that are not watched are 0 */
};

/* Each returns NULL on an error. The text is in Docker's dialect. */
struct profile *profile_read(json_t *json, enum profile_dialect dialect);
struct profile *profile_parse(const char *text, size_t size);

/* Reads one more rule. It is for the caller to put it in the profile's JSON. */
void profile_add_rule(struct profile *profile, json_t *json);

/* The "seccomp" object of sentry-oci's `features`. */
json_t *profile_features(void);

/* Has the record keep the arguments that the profile tests. */
void profile_watch(const struct profile *profile, struct run_record *record);

/* The rule that decides a call, or NULL if the default does. */
const struct rule *profile_find_rule(const struct profile *profile, const struct call *call);

enum verdict { VERDICT_ALLOWED, VERDICT_ENOSYS, VERDICT_BLOCKED };

enum verdict profile_judge(const struct profile *profile, const struct call *call);
