/* What engines say in annotations, beside the specification. */
#pragma once

#include "common/protocol/process.h"
#include "host/json.h"

/* Of config.json. NULL if there is none of that name. */
const char *config_annotation(const json_t *config, const char *name);

bool config_is_crio(const json_t *config);
bool config_is_podman(const json_t *config);
bool config_is_kubernetes(const json_t *config);

/* Writes what the annotations ask for into the configuration itself. `bundle` is its directory. */
void config_apply_annotations(json_t *config, const char *bundle);

/* The same for a process of the container. */
void config_apply_to_process(const json_t *config, struct process_spec *process);
