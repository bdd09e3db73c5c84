/* How a container's processes are scheduled and placed: process.scheduler, process.ioPriority,
 * process.execCPUAffinity, linux.memoryPolicy and linux.personality. */
#pragma once

#include "common/protocol/process.h"
#include "host/json.h"

/* What `process` leaves out is taken from the container's own process in `config`. */
struct process_tuning tuning_read(const json_t *config, const json_t *process);

/* For `exec`: binds this process to the initial CPUs, and fills in the final ones. */
void tuning_read_exec_affinity(const json_t *config, const json_t *process, struct process_tuning *tuning);

/* For the proxy process of a sandbox's first container, from which the whole sandbox inherits. */
void tuning_apply_on_host(const json_t *config, const struct process_tuning *tuning);

/* The parts of config.json's "linux" that these need later. */
json_t *tuning_to_keep(const json_t *config);
