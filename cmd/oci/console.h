/* The standard streams of a process that is to be started. */
#pragma once

#include "cmd/oci/arguments.h"
#include "common/protocol/process.h"
#include "host/json.h"

/* They are the caller's own, unless the OCI process wants a terminal and there is a socket to send its master
 * to. Returns that terminal's slave, or -1. */
int console_choose_streams(const struct arguments *a, const json_t *process, bool detached,
			   struct host_stdio stdio[3]);
