/* The commands' client of docs/box-protocol.md. It waits for each answer, and exits if the box is gone. */
#pragma once

#include "cmd/box/protocol.h"

struct rpc {
	const char *name;
	int fd;
	struct byte_queue in;
	json_int_t last_id;
	json_t *error; /* of the latest call, or NULL */
};

struct rpc rpc_open(const char *name);

/* Takes the reference to `params`, which may be NULL. Returns the request's id, or 0 if the box is gone. */
json_int_t rpc_send(struct rpc *rpc, const char *method, json_t *params, const int *fds, size_t fd_count);

/* The first reads once, and returns false at the end of the stream. The second gives the next message that
 * has been read, or NULL. It prints notes itself. */
bool rpc_read(struct rpc *rpc);
json_t *rpc_next(struct rpc *rpc);

/* Returns the result of a request, or else NULL with rpc->error set. `fd` goes with it, unless it is -1. */
json_t *rpc_try(struct rpc *rpc, const char *method, json_t *params, int fd);

/* The same, but it exits on an error. */
json_t *rpc_call(struct rpc *rpc, const char *method, json_t *params);

const char *rpc_message(const json_t *error);
int rpc_errno(const json_t *error); /* or 0 */

/* A text of the protocol, which the caller may free; empty if the value is none. */
char *text_value(const json_t *value);
