/* The "process" object of config.json, and of an exec. */
#pragma once

#include "cmd/oci/parcel.h"
#include "host/json.h"

extern const char *const capability_names[]; /* by number, and then NULL */

/* Fills in the parcel's process, but for its stdio. */
void process_read(const json_t *process, struct parcel *out);
