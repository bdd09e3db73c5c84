/* The recorder fills in the record of each container that has one. It stands in front of the dispatch point
 * and of the tracer, so a kernel that records nothing never calls it. */
#pragma once

#include "common/protocol/record.h"
#include "syscalls/syscalls.h"

struct pathname;
struct socket;
struct socket_address;

/* Puts it in the configuration, also of a running kernel. A container may lose its record whenever the kernel
 * lock is dropped. */
void recorder_attach(struct kernel_config *config);

/* The names that the call under way has looked up, as absolute paths. */
struct recorded_names {
	struct recorded_name {
		struct buffer path;
		bool withheld; /* it is missing, and the host may have it */
	} list[2];
	size_t count;
};

/* Call it, if t->recorded_names is set, with the kernel's one copy of a name. Keeps the kernel lock. */
void recorder_note_name(struct task *t, const struct pathname *name);

/* Each notes where a connection or a datagram was to go, if that is outside an engine's sandbox. `result` is
 * the call's. They keep the kernel lock. */
void recorder_note_destination(struct task *t, const struct socket *s, const struct socket_address *address,
			       long result);
void recorder_note_host_socket(struct task *t, const char *path, bool allowed);

/* What the call did to those names. For recorder.c. */
void recorder_note_files(struct task *t, uint64_t number, const struct sysargs *a, long result);
