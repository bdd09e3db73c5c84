/* The launcher's side of the HTTP helper, which holds the secrets, and speaks TLS and HTTP for it. */
#pragma once

#include "common/loop.h"
#include "common/protocol/trust.h"
#include "host/helpers/helper.h"
#include "host/http/channel.h"

struct launcher;

/* Zeroed, there is none. */
struct http_helper {
	struct helper_process process;
	struct watch watch;
	struct list waiting; /* messages that it has had no room for */
	size_t waiting_count;
	int trust[TRUST_FILE_COUNT]; /* the files that it has sent so far */
	size_t trust_count;
	bool relays; /* it has been given a connection of the guest's */
	bool died;
};

/* Starts it, if the sandbox has settings for it. Call it before the launcher's lockdown. */
int http_helper_start(struct launcher *l);
/* Lets it send on what the guest has written, and collects its log. */
void http_helper_stop(struct launcher *l);

/* Sends a message as soon as there is room, and then closes its descriptors. False if it never will. */
bool http_helper_send(struct launcher *l, struct http_message *m);
