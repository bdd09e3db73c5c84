/* A tool's connection to the box. Unlike the commands' client, it hands on notes, has a deadline, and records
 * an error where that would exit. Closing it, as by the end of the process, kills the command that it has
 * started. */
#pragma once

#include "cmd/box/rpc.h"

struct link {
	struct rpc rpc;
	uint64_t deadline; /* for link_receive */
	json_t *message;   /* the last that has come */
};

int link_open(struct link *l, const char *name);

/* Consumes `params`. A failure shows in the next receive. */
void link_send(struct link *l, const char *method, json_t *params);

/* The next notification, or the response to the last request; or NULL. It lasts until the next call. */
const json_t *link_receive(struct link *l);

/* Sends a request, and waits for its result. After an error, `message` has the response if there was one. */
const json_t *link_call(struct link *l, const char *method, json_t *params);

bool link_is_notification(const json_t *message, const char *method);
