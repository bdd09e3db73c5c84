/* Why a command does not run in the sandbox as it does on the host, and what would make it. */
#pragma once

#include "host/config/plan.h"

/* Says why exec failed with the errno `err`. */
void diagnose_exec(const struct options *o, const struct plan *plan, int err);

/* Notes a name that leads to another program than on the host. */
void diagnose_other_program(const struct options *o, const struct plan *plan);

/* Notes what the sandbox withheld from a command that has ended with this code, if that may be why. */
void diagnose_exit(const struct options *o, const struct plan *plan, int code);

/* Says whose changes were discarded. `written` has a bit for each implicit grant, in the layout's order; the
 * last bit stands for all the rest. */
void diagnose_discarded(const struct plan *plan, uint32_t written);

/* After git has failed in the sandbox: a note if it lacks any of the checkout's repository. */
void diagnose_git(const struct options *o, const struct plan *plan);

/* After a command has failed to connect to its own loopback: a note if the host has a server there. */
void diagnose_loopback(const struct options *o, uint16_t port);
