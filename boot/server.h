/* The sentry's side of sentry-oci. It runs in the jail, under the allowlist. */
#pragma once

#include "host/launcher/launcher.h"

/* Takes orders until the first container has ended. The view's one entry is the shelf. */
void server_run(const struct engine *engine, struct kernel *k, const struct view *view);
