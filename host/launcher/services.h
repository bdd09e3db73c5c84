/* What the launcher does for the sentry. Every request is hostile input. */
#pragma once

#include "host/launcher/launcher.h"

/* A service never blocks. It returns the reply's result, and may fill in the rest of the reply, which is
 * sent only if the request wants one. The descriptors of both messages are closed afterwards: to keep
 * the request's, clear its has_fd. */
typedef int64_t service(struct launcher *l, struct message *request, struct message *reply);

/* Returns 0, or a negative errno if the sentry has broken the protocol. */
int services_answer(struct launcher *l, struct message *request);
