/* What the grants of a run protect and withhold. */
#pragma once

#include "host/config/options.h"
#include "host/protection/scan.h"

/* Scans the writable grants. A grant of a protected or withheld file in a writable directory is taken out
 * of the options: it lifts the guard and mounts nothing, so the file can be made and replaced. */
struct scan writable_scan(struct options *o);

/* Gives each granted directory its guard, and pins the protected files that have other names. */
void writable_guard(struct sandbox *sandbox, struct scan *scan, bool unprotected);
