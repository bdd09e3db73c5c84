/* The report as JSON. docs/report.schema.json describes it. */
#pragma once

#include <jansson.h>

#include "common/protocol/record.h"
#include "host/launcher/launcher.h"

enum { REPORT_VERSION = 1 };

/* `status` is the exit status of the whole run. `outcome` is NULL if there has been no launch. */
json_t *document_make(const struct sandbox *sandbox, const struct outcome *outcome, int status);
