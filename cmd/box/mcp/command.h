/* Following a command in the box, for the tools that run one. */
#pragma once

#include "cmd/box/mcp/tools.h"

struct capture {
	struct excerpt out, err;
	struct excerpt notes; /* what the sandbox has said, such as why it refused a connection */
};

/* Adds the output or the note in a notification. Any other message adds nothing. */
void capture_add(struct capture *c, const json_t *message);

/* Collects until the command ends. Returns its status, or NULL on an error. */
const json_t *capture_until_exit(struct link *box, struct capture *c);

void capture_quote(const struct capture *c, struct result *r);
