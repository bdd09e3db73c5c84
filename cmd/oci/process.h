/* The "process" object of config.json, and of an exec. */
#pragma once

#include "common/protocol/message.h"
#include "host/json.h"

extern const char *const capability_names[]; /* by number, and then NULL */

/* Fills in all but the descriptors. `config` is the container's, or what its record keeps of that. */
void process_read(const json_t *config, const json_t *process, struct process_spec *out);
