/* --report-dir: a report and a seccomp profile for each container, which its stand-in writes as it ends. */
#pragma once

#include "cmd/oci/bundle.h"
#include "cmd/oci/record.h"

/* Opens the files, before the stand-in's fork. NULL without a directory, which the others accept. */
struct dossier *dossier_open(const char *directory, const struct record *r, const struct bundle *b);

/* Gives the sentry the memory to record in. It comes before the order to create the container. */
void dossier_hand_over(const struct dossier *d, int connection);

/* A `wait_status` of -1 is that of a process that could not be run. */
void dossier_write(struct dossier *d, int wait_status, int exit_status);
