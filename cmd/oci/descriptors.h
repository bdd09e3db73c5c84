/* The descriptors that pass between the caller and a process. From 3 up it inherits those of socket
 * activation, then those of --preserve-fds. */
#pragma once

#include "cmd/oci/arguments.h"
#include "common/protocol/process.h"

/* How many descriptors systemd has passed to this process. It tells `process` of them, in its variables. */
int64_t descriptors_activate(struct process_spec *process);

/* Adds the `activated` ones and the preserved ones to `process`. Fails unless each is a file, a stream that a
 * guest can read or write, or a TCP listener. A listener has the same number here as in the guest, and is
 * for the launcher to keep. */
void descriptors_find(const struct arguments *a, int64_t activated, struct process_spec *process);

/* The first is for when the sentry has the others, and the second for when the launcher has the listeners. */
void descriptors_close_passed(const struct process_spec *process);
void descriptors_close_listeners(const struct process_spec *process);

/* Sends a descriptor and its name to the Unix socket at `path`. Returns false, with errno set, if it cannot.
 */
bool descriptor_send(const char *path, int fd, const char *name);
