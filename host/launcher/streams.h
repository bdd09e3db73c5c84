/* The launcher's standard streams, and the descriptors that arguments name, which become the command's. */
#pragma once

#include "common/protocol/process.h"

/* Notes which of descriptors 0 to 2 are open and not directories, and occupies the rest. Call it before
 * opening anything. */
int streams_claim(struct host_stdio stdio[3]);

/* Finds the open descriptors that arguments name, as a shell's <(...) does. A directory or a terminal counts
 * as closed. Call it while the launcher has no descriptor of its own. */
void streams_claim_named(struct process_spec *process);

/* Lets go of input, output and those, so that when the guest closes its end of a pipe the other side sees
 * that. */
int streams_release(const struct process_spec *process);
