/* The report of a run, as JSON and for a person. docs/report.schema.json describes it. */
#pragma once

#include <jansson.h>

#include "common/protocol/record.h"
#include "host/launcher/launcher.h"

enum { REPORT_VERSION = 1 };

/* `status` is the exit status of the whole run. `outcome` is NULL if there has been no launch. */
json_t *document_make(const struct sandbox *sandbox, const struct outcome *outcome, int status);
void summary_print(json_t *document);

/* For document.c. The first gives the report's "sandbox": all that the guest was given. The second adds to
 * the sandbox's log those of the record's missing files that are on the host, and were kept from the guest.
 */
json_t *describe_sandbox(const struct sandbox *sandbox, const struct outcome *outcome);
void withheld_find(const struct sandbox *sandbox);
