/* Seccomp profiles in the JSON of Docker and the OCI, judged as Docker would apply them on x86-64 to a
 * container with the default capabilities. */
#pragma once

#include <jansson.h>
#include <sys/syscall.h>

#include "common/protocol/record.h"

/* One way in which a workload made a call. */
struct call {
	unsigned number;
	uint64_t args[6]; /* those that are not watched are 0 */
};

/* Returns NULL, with what is wrong in *mistake, unless the text is a profile. */
json_t *profile_parse(const char *text, size_t size, const char **mistake);

/* Has the record keep the arguments that the profile tests. */
void profile_watch(const json_t *profile, struct run_record *record);

/* The rule that decides a call, or NULL if the default does. */
const json_t *profile_find_rule(const json_t *profile, const struct call *call);

enum verdict { VERDICT_ALLOWED, VERDICT_ENOSYS, VERDICT_BLOCKED };

enum verdict profile_judge(const json_t *profile, const struct call *call);
