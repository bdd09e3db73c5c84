/* The report, for a person. */
#pragma once

#include <jansson.h>

void summary_print(json_t *document);
