/* Why a command does not run in the sandbox as it does on the host, and what would make it. */
#pragma once

#include "cmd/plan.h"

/* Says why exec failed with the errno `err`. */
void diagnose_exec(const struct options *o, const struct plan *plan, int err);

/* Notes a name that leads to another program than on the host. */
void diagnose_other_program(const struct options *o, const struct plan *plan);

/* Notes what the sandbox withheld from a command that has ended with this code, if that may be why. */
void diagnose_exit(const struct options *o, const struct plan *plan, int code);
