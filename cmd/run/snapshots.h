/* The options --snapshot and --restore. */
#pragma once

#include "host/config/options.h"
#include "host/launcher/launcher.h"

/* Opens their files, and hides their directories from the guest. Exits on an error. */
void snapshots_open(struct options *o, struct sandbox *sandbox);

/* Keeps the snapshot that the run has saved, or says that there is none. Takes and gives the exit status. */
int snapshots_finish(const struct sandbox *sandbox, const struct outcome *outcome, int status);
