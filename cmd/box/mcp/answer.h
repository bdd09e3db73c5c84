/* What the interpreter in the guest answers to a request: see docs/run-code.md. The guest can forge all of
 * it. */
#pragma once

#include "cmd/box/mcp/command.h"
#include "cmd/box/mcp/lines.h"

/* Zeroed, it is at its start. */
struct answer {
	struct lines lines;
	struct capture output;
	struct excerpt values, error;
	bool done;
};

/* Takes the next bytes of a session. Images go to the result at once. */
void answer_add(struct answer *a, struct reader bytes, struct result *r);

/* Adds all the rest to the result. */
void answer_finish(struct answer *a, struct result *r);
