/* From the description of a sandbox to that of its jail, for the launcher. */
#pragma once

#include "common/protocol/sandbox.h"

struct jail jail_plan(const struct sandbox *sandbox, enum jail_tier tier);
