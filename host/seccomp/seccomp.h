/* --record-seccomp and --check-seccomp. */
#pragma once

#include "host/report/output.h"
#include "host/seccomp/profile.h"

/* Before the run. Each has the record keep the arguments that it will need, and fails on a bad file. */
struct profile *seccomp_prepare_check(const char *path, struct run_record *record);
int seccomp_prepare_record(const struct output *out, struct run_record *record);

/* Lists on stderr the calls that the profile would block, and returns whether there are none. */
bool seccomp_check(const struct profile *profile, const char *path, const struct run_record *record);

/* Adds the workload's calls to what the file holds by now. Returns false if it cannot be written. */
bool seccomp_record(const struct output *out, const struct run_record *record);
