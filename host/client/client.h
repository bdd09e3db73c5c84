/* Giving orders to a container's sentry. */
#pragma once

#include "cmd/oci/packet.h"
#include "cmd/oci/parcel.h"
#include "cmd/oci/record.h"

extern const char *const status_names[STATUS_COUNT];

/* The control socket of a new sandbox, for its launcher to read. */
int client_make_control(const struct record *r);

/* Has the launcher keep a descriptor open for as long as the sandbox lasts. */
void client_entrust(const struct record *r, int fd);

/* If the sandbox is gone, the connection's other end is closed. */
int client_connect(const struct record *r);

/* The next answer. A sandbox that is gone says that the container has stopped; one that is silent for long
 * fails with ETIMEDOUT. */
struct packet client_hear(int connection);

/* Names the container in the order, sends it, and hears the first answer. */
struct packet client_ask(const struct record *r, int connection, struct packet order);

/* The same on a connection of its own; and it returns the value, or fails. `verb` is for the message. */
int64_t client_order(const struct record *r, struct packet order, const char *verb);

/* Sends ORDER_CREATE or ORDER_EXEC, and waits until the program is found. Returns the value, or fails. */
int64_t client_launch(const struct record *r, int connection, enum packet_kind kind,
		      const struct parcel *parcel);

/* Hands over an interface or, if `packets` is -1, its new settings. */
void client_wire(const struct record *r, int index, const struct wire_config *config, int packets);

/* Hands over the `count` descriptors from 3 up, for the process that the connection is about to start. */
void client_preserve(const struct record *r, int connection, int count);

/* If `resources`, which are in force, name a cpuset, tells the sentry what the host has made of it. */
void client_show_cpus(const struct record *r, const json_t *resources);

/* Has the sentry kill the container, if it can be asked without waiting. */
void client_kill_unheard(const struct record *r);

enum status client_status(const struct record *r);

/* The host pids of the sandbox's stubs, by the pids that they have in the jail. */
json_t *client_stubs(const struct record *r);

/* What a failure to start a process says to the user. */
char *client_explain(const struct packet *failure, const struct process_spec *process);
