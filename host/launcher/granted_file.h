/* The launcher's service for files that are granted alone. The jail holds such a file but not its directory,
 * so the launcher opens the file that the host has put in its place, renames the guest's next version
 * over it, and makes and removes it. */
#pragma once

#include "host/launcher/launcher.h"

/* Before the sentry starts, and after it has ended. */
void granted_files_start(struct launcher *l);
void granted_files_stop(struct launcher *l);
